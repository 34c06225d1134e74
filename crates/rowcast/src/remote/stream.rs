//! `rowcast stream`: each command but `list` and `read` calls the procedure of its name.

use rowcast_model::{Error, Result};
use serde_json::{Value, json};

use super::{Connection, lists, read};
use crate::cli::{ListArguments, StreamArguments, StreamCommand};
use crate::sources::{are_schemas, are_tables};
use crate::{console, signals};

const LISTED_COLUMNS: &[&str] = &[
    "SERVER_NAME",
    "SOURCE_NAME",
    "STATUS",
    "INSTANCE_NAME",
    "CONNECT_USER",
    "CAPTURE_SCN",
    "APPLIED_SCN",
    "RETAINED_BYTES",
    "ERROR",
];

pub fn run(arguments: &StreamArguments) -> Result<()> {
    let connect = |user| Connection::open(&arguments.config.path, user);
    // Each call is the arguments after the stream's name.
    let (procedure, name, calls, done) = match &arguments.command {
        StreamCommand::List { json } => return list(&connect(None)?, arguments.source.as_deref(), *json),
        StreamCommand::Read(options) => {
            return read::run(&connect(options.user.as_deref())?, options, &signals::install()?);
        }
        StreamCommand::Create { name, connect_user, start_scn } => {
            let connect_user = connect_user.as_ref().filter(|user| !user.is_empty());
            ("CREATE", name, vec![vec![json!(connect_user), json!(start_scn)]], "created")
        }
        StreamCommand::AddTables(lists) => {
            let calls = filter_calls(lists)?;
            let is_empty = calls.iter().flatten().all(Value::is_null);
            (
                "ADD_TABLES",
                &lists.name,
                calls,
                if is_empty { "removed the filter of" } else { "added to the filter of" },
            )
        }
        StreamCommand::DropTables(lists) => {
            ("DROP_TABLES", &lists.name, filter_calls(lists)?, "dropped from the filter of")
        }
        StreamCommand::Set { name, parameter, value } => {
            ("SET_PARAMETER", name, vec![vec![json!(parameter), json!(value)]], "set the parameter of")
        }
        StreamCommand::Start { name } => ("START", name, vec![vec![]], "started"),
        StreamCommand::Test { name, target_scn } => {
            ("TEST", name, vec![vec![json!(target_scn)]], "found no fault in")
        }
        StreamCommand::Stop { name, is_forced, force } => {
            ("STOP", name, vec![vec![json!(is_forced.unwrap_or(*force))]], "stopped")
        }
        StreamCommand::Drop { name } => ("DROP", name, vec![vec![]], "dropped"),
        StreamCommand::Snapshot { name, tables } => {
            ("SNAPSHOT", name, snapshot_calls(tables.as_deref())?, "queued a snapshot for")
        }
    };
    let connection = connect(None)?;
    let count = calls.len();
    let progress =
        if count > 1 { indicatif::ProgressBar::new(count as u64) } else { indicatif::ProgressBar::hidden() };
    for (made, rest) in progress.wrap_iter(calls.into_iter().enumerate()) {
        let parameters = [vec![json!(name)], rest].concat();
        let marks: Vec<_> = (1..=parameters.len()).map(|number| format!("${number}")).collect();
        let text = format!("CALL DBMS_YSTREAM_ADM.{procedure}({})", marks.join(", "));
        connection.statement(arguments.source.as_deref(), &text, &parameters).map_err(
            |error| match made {
                0 => error,
                _ => error.during(format_args!("only {made} of the list's {count} parts were applied")),
            },
        )?;
    }
    progress.finish_and_clear();
    console::say("", &format!("{done} stream {name:?}"), None);
    Ok(())
}

fn filter_calls(arguments: &ListArguments) -> Result<Vec<Vec<Value>>> {
    if arguments.tables == "-" && arguments.schemas == "-" {
        return Err(
            Error::usage("only one list can come from stdin").with_fix("run the command once for each")
        );
    }
    let tables = lists::parts(&arguments.tables, |list| are_tables(&list))?;
    let schemas = lists::parts(&arguments.schemas, |list| are_schemas(&list))?;
    let call = |part| vec![json!(tables.get(part)), json!(schemas.get(part))];
    Ok((0..tables.len().max(schemas.len()).max(1)).map(call).collect())
}

fn snapshot_calls(tables: Option<&str>) -> Result<Vec<Vec<Value>>> {
    let Some(tables) = tables else { return Ok(vec![vec![]]) };
    let parts = lists::parts(tables, |list| are_tables(&list))?;
    if parts.is_empty() {
        return Err(
            Error::usage("--tables names no table").with_fix("leave it out for all of the stream's tables")
        );
    }
    Ok(parts.into_iter().map(|part| vec![part.into()]).collect())
}

fn list(connection: &Connection, source: Option<&str>, as_json: bool) -> Result<()> {
    let query = "SELECT * FROM V$YSTREAM_SERVER WHERE $1 IS NULL OR SOURCE_NAME = $1 ORDER BY SERVER_NAME";
    let streams = connection.statement(source, query, &[json!(source)])?;
    connection.print_list(&streams, LISTED_COLUMNS, as_json)
}
