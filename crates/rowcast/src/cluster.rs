//! `rowcast cluster`.

use std::path::Path;

use rowcast_model::Result;
use rowcast_streams::move_into_cluster;

use crate::cli::{ClusterArguments, ClusterCommand};
use crate::config::Config;
use crate::remote::{Connection, table};
use crate::{console, print};

const LISTED_COLUMNS: &[&str] = &["INSTANCE_NAME", "STATUS", "DATABASE_ROLE", "URL", "VERSION"];

pub fn run(arguments: &ClusterArguments) -> Result<()> {
    match arguments.command {
        ClusterCommand::List { json } => {
            let connection = Connection::open(&arguments.config.path, None)?;
            let instances =
                connection.statement(None, "SELECT * FROM V$INSTANCE ORDER BY INSTANCE_NAME", &[])?;
            print(&if json { table::json(&instances) } else { table::summary(&instances, LISTED_COLUMNS) })
        }
        ClusterCommand::Move { json } => move_in(&arguments.config.path, json),
    }
}

fn move_in(config: &Path, json: bool) -> Result<()> {
    let settings = Config::load(config)?.instance;
    let old_logs = settings.data_dir.join("sources");
    let moved = move_into_cluster(settings)?;
    if json {
        return print(&format!("{}\n", serde_json::json!(moved)));
    }
    let done = match moved.was_done_before {
        true => "it has been moved already".into(),
        false => format!(
            "moved into the cluster: sources {}, streams {}, users {}; {} bytes of change log are in {}",
            moved.sources, moved.streams, moved.users, moved.log_bytes, moved.store
        ),
    };
    let next = format!(
        "start it: rowcast serve -c {}; then {} can go",
        console::shell_word(config),
        old_logs.display()
    );
    print(&format!("{}\n{}\n", console::printable(&done), console::printable(&next)))
}
