//! Firebird as a site. `docs/firebird-targets.md` is the manual.

mod books;
mod mapping;
mod rows;
mod schema;
mod work;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_sites::engine::{Database, Lookup, Purpose};

use self::mapping::CatalogCache;
use self::work::Work;
use crate::config::Config;
use crate::triggers::{self, EVERY_TABLE};
use crate::wire::{Connection, Options, code};

/// Reserving it is the site's lock. It has no rows.
const LOCK_TABLE: &str = "REPL$LOCK";
/// How long to wait for another Rowcast process before the caller is told.
const SITE_LOCK_PATIENCE: Duration = Duration::from_secs(300);

/// Takes a `firebird://` URL.
pub fn site(url: &str, stop: &StopFlag) -> Result<Box<dyn Database>> {
    let config = Config::from_url(url)?;
    let connection = Connection::connect(&config, stop)?;
    Ok(Box::new(FirebirdSite { config, stop: stop.clone(), connection, transaction: Transaction::default() }))
}

struct FirebirdSite {
    config: Config,
    stop: StopFlag,
    connection: Connection,
    transaction: Transaction,
}

/// What holds until the transaction ends.
#[derive(Default)]
struct Transaction {
    /// Every statement sees the same rows.
    has_one_snapshot: bool,
    is_locked: bool,
    /// Only in `Purpose::Manage`.
    work: Option<Work>,
    catalog: CatalogCache,
    /// By the journal's name.
    untaken: HashMap<String, books::Untaken>,
    backlog: rows::Backlog,
}

impl FirebirdSite {
    /// Firebird takes reserved tables first and the snapshot after. A database that is no site has no lock.
    fn begin_locked(&mut self, options: Options<'_>) -> Result<()> {
        let (started, tables) = (Instant::now(), [&[LOCK_TABLE], options.exclusive].concat());
        loop {
            let Err(error) = self.connection.begin(Options { exclusive: &tables, ..options }) else {
                self.transaction.is_locked = true;
                return Ok(());
            };
            if error.is(&[code::UNKNOWN_RESERVED_TABLE]) {
                return Ok(self.connection.begin(options)?);
            } else if error.error.kind != ErrorKind::Busy {
                return Err(error.into());
            } else if !options.exclusive.is_empty() {
                return Err(work::writers_in_the_way(options.exclusive));
            } else if started.elapsed() > SITE_LOCK_PATIENCE {
                let cause = format!("another Rowcast process is at work on {}", self.location());
                return Err(Error::new(ErrorKind::Busy, cause).with_fix("let it finish, or stop it"));
            }
        }
    }
}

impl Database for FirebirdSite {
    fn engine(&self) -> &'static str {
        "firebird"
    }

    fn usual_schema(&self) -> Option<&'static str> {
        Some(crate::names::SCHEMA)
    }

    fn location(&self) -> String {
        format!("Firebird database {:?} at {}", self.config.database, self.config.address)
    }

    fn lookup(&mut self) -> Option<&mut dyn Lookup> {
        Some(self)
    }

    fn begin(&mut self, purpose: Purpose<'_>) -> Result<()> {
        self.roll_back();
        self.stop.check()?;
        // The server may have restarted since the last transaction.
        if !self.connection.is_alive() {
            self.connection = Connection::connect(&self.config, &self.stop)?;
        }
        self.transaction.has_one_snapshot = matches!(purpose, Purpose::Look | Purpose::Send);
        match purpose {
            Purpose::Look => Ok(self.connection.begin(Options::READ_ONLY_SNAPSHOT)?),
            Purpose::Send => {
                self.begin_locked(Options::SNAPSHOT)?;
                if self.transaction.is_locked { schema::set_utc_offset(&mut self.connection) } else { Ok(()) }
            }
            Purpose::Apply { exclusive } => {
                let mut names = Vec::new();
                if !exclusive.is_empty() {
                    self.connection.begin(Options::READ_ONLY_SNAPSHOT)?;
                    names = self.stored_names(exclusive.iter().map(|table| table.name()))?;
                }
                let exclusive = Vec::from_iter(names.iter().map(String::as_str));
                self.begin_locked(Options { exclusive: &exclusive, ..Options::READ_COMMITTED })?;
                triggers::announce(&mut self.connection, EVERY_TABLE)
            }
            Purpose::Manage => {
                self.transaction.work = Some(Work::default());
                self.begin_locked(Options::READ_COMMITTED)
            }
        }
    }

    fn kept_statements(&self) -> usize {
        let script = self.transaction.work.as_ref().and_then(|work| work.script.as_ref());
        script.map_or(0, schema::Progress::kept_statements)
    }

    fn commit(&mut self) -> Result<()> {
        self.require_no_backlog()?;
        self.finish_work()?;
        self.transaction = Transaction::default();
        Ok(self.connection.commit()?)
    }

    fn roll_back(&mut self) {
        self.abandon_work();
        self.connection.roll_back();
        self.transaction = Transaction::default();
    }
}
