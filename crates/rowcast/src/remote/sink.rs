//! `rowcast sink`.

use rowcast_model::Result;

use super::{Connection, table};
use crate::cli::{SinkArguments, SinkCommand};
use crate::print;

const LISTED_COLUMNS: &[&str] = &["SINK_NAME", "SERVER_NAME", "STATUS", "PARKED", "DESTINATION", "ERROR"];

pub fn run(arguments: &SinkArguments) -> Result<()> {
    let SinkCommand::List { json } = arguments.command;
    let connection = Connection::open(&arguments.config.path, None)?;
    let sinks = connection.statement(None, "SELECT * FROM V$SINK ORDER BY SINK_NAME", &[])?;
    print(&if json { table::json(&sinks) } else { table::summary(&sinks, LISTED_COLUMNS) })
}
