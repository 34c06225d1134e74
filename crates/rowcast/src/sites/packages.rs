//! `rowcast package`.

use std::fs::File;
use std::io::{BufWriter, ErrorKind};
use std::path::Path;

use rowcast_model::{ByteSize, Error, Result};
use rowcast_sites::engine::Database;
use rowcast_sites::{Delivery, Journals, Sealed, SiteId, Summary, Token};
use serde_json::json;

use super::output::{count, report, tell, time, with_progress};
use super::sync::{describe_way, journals};
use crate::cli::PackageCommand;
use crate::console::{self, printable, shell_word};
use crate::remote::table;
use crate::sources::{Location, may_hold_secret};

pub fn run(command: PackageCommand) -> Result<()> {
    match command {
        PackageCommand::Export { site, to, output, journal } => {
            let mut db = super::location::open(&site.url)?;
            let to = to.map_or_else(|| parent_of(&mut *db), Ok)?;
            let made = with_progress("exporting", || export(&mut *db, to, &journals(&journal), &output))?;
            let (rows, file) = (count(made.rows, "row"), printable(&output.to_string_lossy()));
            report(
                site.json,
                &made,
                &format!("package {} for site {to}, with {rows}, is in {file}", made.number),
            )
        }
        PackageCommand::Import { site, files, token, limit } => {
            let location = Location::typed(&site.url)?;
            let mut db = location.connect(&Default::default()).map_err(|error| match &location {
                Location::Sqlite(path) if !path.exists() => error.with_fix(format!(
                    "check the path, or make a new site with `rowcast site join {} --parent PACKAGE --token TOKEN`",
                    location.shell_word()
                )),
                _ => error,
            })?;
            let (token, mut failure, mut last) = (token.parse()?, None::<Error>, None);
            for file in &files {
                let work = || {
                    require_apart(file, &location)?;
                    import(&mut *db, file, limit.max_package_size, token.as_ref())
                };
                let outcome = with_progress("importing", work)
                    .and_then(|delivery| report_delivery(site.json, last.insert(delivery)));
                if let Some(earlier) = outcome.err().and_then(|error| failure.replace(error)) {
                    console::say("error: ", &earlier.cause, earlier.fix.as_deref());
                }
            }
            let parked = last.filter(|last| last.parked_here > 0).map(|last| {
                Error::failed(format!("site {} has {} parked", last.to, count(last.parked_here, "change")))
                    .with_fix(format!(
                        "see why with `rowcast conflicts list {} --status parked`",
                        location.shell_word()
                    ))
            });
            failure.or(parked).map_or(Ok(()), Err)
        }
        PackageCommand::Inspect { file, json, limit } => {
            let summary =
                rowcast_sites::inspect(&mut open(&file, limit.max_package_size)?).map_err(about(&file))?;
            report(json, &summary, describe_summary(&summary).trim_end())
        }
    }
}

/// A `*` may name the site's own files, and to open and close one would drop SQLite's locks on it.
fn require_apart(file: &Path, site: &Location) -> Result<()> {
    let Location::Sqlite(database) = site else { return Ok(()) };
    match (file.canonicalize(), database.canonicalize()) {
        (Ok(real), Ok(database)) if rowcast_sqlite::files_of(&database).contains(&real) => {
            Err(Error::failed(format!("{} is a file of the site's database, and no package", file.display()))
                .with_fix("name only packages, as with *.rcpkg"))
        }
        _ => Ok(()),
    }
}

fn parent_of(db: &mut dyn Database) -> Result<SiteId> {
    rowcast_sites::status(db)?.parent.ok_or_else(|| {
        Error::usage("the central site has no parent to export to").with_fix("name a child with --to ID")
    })
}

fn report_delivery(as_json: bool, delivery: &Delivery) -> Result<()> {
    tell(&delivery.imported.findings);
    report(as_json, delivery, &describe(delivery))?;
    if delivery.is_senders_last && !delivery.is_applied {
        let cause = format!("site {} has not left yet, and its last changes are not here", delivery.from);
        return Err(
            Error::failed(cause).with_fix("do not uninstall it; carry a package down to it, and then one up")
        );
    }
    Ok(())
}

fn about(path: &Path) -> impl Fn(Error) -> Error {
    move |error| error.during(path.display())
}

pub fn open(path: &Path, max_size: ByteSize) -> Result<Sealed<File>> {
    if !path.is_file() {
        let shown =
            if may_hold_secret(&path.to_string_lossy()) { "the package".into() } else { shell_word(path) };
        return Err(Error::failed(format!("{shown} is not a file"))
            .with_fix("name a file that `rowcast package export` has written"));
    }
    let file =
        File::open(path).map_err(|error| Error::io(format_args!("read {}", path.display()), &error))?;
    Sealed::read(file, max_size).map_err(about(path))
}

pub fn import(
    db: &mut dyn Database,
    path: &Path,
    max_size: ByteSize,
    token: Option<&Token>,
) -> Result<Delivery> {
    rowcast_sites::import_file(db, open(path, max_size)?, token).map_err(about(path))
}

/// The file appears whole or not at all, takes the place of nothing but another package, and is durable on return.
pub fn export(db: &mut dyn Database, to: SiteId, journals: &Journals, path: &Path) -> Result<Summary> {
    let failed = |error: std::io::Error| Error::io(format_args!("write {}", path.display()), &error);
    let is_replaceable = |old: std::fs::Metadata| {
        old.is_file() && (old.len() == 0 || File::open(path).is_ok_and(rowcast_sites::is_package))
    };
    if path.metadata().is_ok_and(|old| !is_replaceable(old)) {
        return Err(Error::failed(format!("{} is there already, and is no package", path.display()))
            .with_fix("name another file"));
    }
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let file = builder.prefix(".rowcast").tempfile_in(directory).map_err(failed)?;
    let summary = rowcast_sites::export_file(db, to, journals, BufWriter::new(file.as_file()))?;
    file.as_file()
        .sync_all()
        .and_then(|()| file.persist(path).map_err(|error| error.error))
        .map_err(failed)?;
    match rowcast_log::sync_with_ancestors(directory) {
        // Some shares and removable devices have no way to sync a directory.
        Err(error) if !matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Err(Error::io(format_args!("sync the directory of {}", path.display()), &error))
        }
        _ => Ok(summary),
    }
}

fn describe(delivery: &Delivery) -> String {
    match delivery.is_applied {
        true if delivery.is_senders_last => {
            format!(
                "{}\nsite {} has left",
                describe_way(delivery.from, delivery.to, &delivery.imported),
                delivery.from
            )
        }
        true => describe_way(delivery.from, delivery.to, &delivery.imported),
        false => {
            format!("no row was taken from this package of site {}; send it one in reply", delivery.from)
        }
    }
}

fn describe_summary(summary: &Summary) -> String {
    let first_load = if summary.is_first_load { " (a first load)" } else { "" };
    let facts = [
        ("tree", summary.tree.clone()),
        ("from", format!("site {}", summary.from)),
        ("to", format!("site {}", summary.to)),
        ("number", format!("{}{first_load}", summary.number)),
        ("acknowledges", summary.acknowledges.to_string()),
        ("made", time(summary.made_micros)),
        ("rows", summary.rows.to_string()),
    ];
    let mut text: String = facts.iter().map(|(name, value)| format!("{name:14}{value}\n")).collect();
    if !summary.tables.is_empty() {
        let rows =
            Vec::from_iter(summary.tables.iter().map(|table| vec![json!(table.table), json!(table.rows)]));
        text += &format!("\n{}", table::text(&["TABLE", "ROWS"].map(String::from), &rows));
    }
    text
}
