//! `rowcast sink`.

use rowcast_model::Result;

use super::Connection;
use crate::cli::{SinkArguments, SinkCommand};

const LISTED_COLUMNS: &[&str] =
    &["SINK_NAME", "SERVER_NAME", "STATUS", "INSTANCE_NAME", "PARKED", "DESTINATION", "ERROR"];

pub fn run(arguments: &SinkArguments) -> Result<()> {
    let SinkCommand::List { json } = arguments.command;
    let connection = Connection::open(&arguments.config.path, None)?;
    let sinks = connection.statement(None, "SELECT * FROM V$SINK ORDER BY SINK_NAME", &[])?;
    connection.print_list(&sinks, LISTED_COLUMNS, json)
}
