//! `rowcast source`.

use rowcast_model::Result;

use super::Connection;
use crate::cli::{SourceArguments, SourceCommand};
use crate::console;

const LISTED_COLUMNS: &[&str] =
    &["SOURCE_NAME", "ENGINE", "STATUS", "INSTANCE_NAME", "CAPTURE_SCN", "LOG_BYTES", "LOCATION", "ERROR"];

pub fn run(arguments: &SourceArguments) -> Result<()> {
    let connection = Connection::open(&arguments.config.path, None)?;
    match &arguments.command {
        SourceCommand::List { json } => {
            let sources = connection.statement(None, "SELECT * FROM V$SOURCE ORDER BY SOURCE_NAME", &[])?;
            connection.print_list(&sources, LISTED_COLUMNS, *json)
        }
        SourceCommand::Reset { name } => {
            connection.statement(name.as_deref(), "CALL DBMS_YSTREAM_ADM.RESET_SOURCE()", &[])?;
            console::say("", "the source starts afresh, and each of its streams gets a snapshot", None);
            Ok(())
        }
    }
}
