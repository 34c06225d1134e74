//! `site add-tables` and `site upgrade`, which change what a tree replicates.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rowcast_model::{ByteSize, Error, Result};
use rowcast_sites::{Direction, Policy, Script, TableOptions};
use serde_json::json;

use super::output::{count, report, tell, with_progress};
use super::{location, typed};
use crate::cli::{AddTablesArguments, DirectionChoice, PolicyChoice, SiteArguments};

const MAX_SCRIPT_BYTES: ByteSize = ByteSize(1 << 20);

pub fn add(arguments: &AddTablesArguments) -> Result<()> {
    let mut site = location::open(&arguments.site.url)?;
    let names = (!arguments.all).then(|| typed::tables(&arguments.tables, &mut *site)).transpose()?;
    let options = TableOptions {
        journal: arguments.journal.clone(),
        journal_tables: arguments.journal_tables.clone(),
        direction: arguments.direction.map(|direction| match direction {
            DirectionChoice::Both => Direction::Both,
            DirectionChoice::Down => Direction::Down,
            DirectionChoice::Up => Direction::Up,
        }),
        route_by: arguments.route_by.as_deref().map(|text| typed::column(text, &*site)).transpose()?,
        own_triggers: arguments.own_triggers,
        surrogate: arguments.surrogate,
        policy: arguments.conflict.map(|policy| match policy {
            PolicyChoice::Latest => Policy::Latest,
            PolicyChoice::Central => Policy::Central,
            PolicyChoice::Manual => Policy::Manual,
            PolicyChoice::Merge => Policy::Merge,
        }),
        counters: typed::counters(&arguments.counter, &mut *site)?,
    };
    let findings =
        with_progress("adding tables", || rowcast_sites::add_tables(&mut *site, names.as_deref(), &options))?;
    tell(&findings);
    let status = rowcast_sites::status(&mut *site)?;
    let text = format!("site {} replicates {}", status.id, count(status.tables, "table"));
    report(arguments.site.json, &json!({ "tables": status.tables, "findings": findings }), &text)
}

pub fn upgrade(arguments: &SiteArguments, file: &Path) -> Result<()> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let script = Script::parse(&name, &read_script(file)?)?;
    let mut site = location::open(&arguments.url)?;
    let findings = with_progress(&format!("running {name}"), || rowcast_sites::upgrade(&mut *site, &script))?;
    tell(&findings);
    let version = rowcast_sites::status(&mut *site)?.schema_version;
    let text = format!("the schema version is {version}; the other sites follow as they sync");
    report(arguments.json, &json!({ "name": name, "schema_version": version, "findings": findings }), &text)
}

fn read_script(path: &Path) -> Result<String> {
    if crate::sources::may_hold_secret(&path.to_string_lossy()) && !path.exists() {
        return Err(
            Error::usage("the script is not a file").with_fix("name the database first, and then the file")
        );
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_SCRIPT_BYTES.0 + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::io(format_args!("read the script {}", path.display()), &error))?;
    if bytes.len() as u64 > MAX_SCRIPT_BYTES.0 {
        return Err(Error::failed(format!(
            "the script {} is larger than {MAX_SCRIPT_BYTES}",
            path.display()
        ))
        .with_fix("split it; rows are better written at the central site, from where they replicate"));
    }
    // A NUL is valid UTF-8, but is the mark of UTF-16.
    String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or_else(|| {
        Error::failed(format!("the script {} is not UTF-8", path.display())).with_fix("save it as UTF-8")
    })
}
