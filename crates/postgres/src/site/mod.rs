//! PostgreSQL as a site: the journal and its triggers, and the application's rows in bulk.

pub(crate) mod attempts;
mod books;
pub(crate) mod link;
pub(crate) mod relation;
pub(crate) mod rows;
pub(crate) mod schema;
pub(crate) mod values;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Identifier, NameCase, Result};
use rowcast_sites::engine::{Database, Lookup, Purpose};
use rowcast_sites::{KeyClaim, Table, TableId};

use self::link::Link;
use self::relation::{Mapped, Names, Relation};
use crate::catalog::Oid;
use crate::config::Config;
use crate::wire::Connection;
use crate::wire::error::{INSUFFICIENT_PRIVILEGE, LOCK_NOT_AVAILABLE};

/// Starts the name of each of a site's own objects. Streams leave them out.
pub const OWN_PREFIX: &str = "repl$";
/// How long to wait for another Rowcast process before the caller is told.
const SITE_LOCK_PATIENCE: Duration = Duration::from_secs(300);
/// DDL and scripts may be silent for hours. TCP's keepalives still notice a server that is gone.
pub(crate) const MANAGE_PATIENCE: Duration = Duration::from_secs(24 * 3600);

fn with_own_prefix(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    if name.starts_with(OWN_PREFIX) { name } else { format!("{OWN_PREFIX}{name}") }
}

/// Whether it is a table of a journal that has been named freely.
pub fn is_journal(sql: &mut Connection, table: Oid) -> Result<bool> {
    Ok(sql.one(&format!(
        "SELECT to_json(EXISTS (
             SELECT FROM pg_constraint WHERE conrelid = {table} AND contype = 'p' AND starts_with(conname, '{OWN_PREFIX}')))"
    ))?)
}

pub struct PostgresSite {
    config: Config,
    stop: StopFlag,
    link: Link,
    transaction: Transaction,
}

/// What holds until the transaction ends.
#[derive(Default)]
struct Transaction {
    is_open: bool,
    /// Every statement sees the same rows.
    has_one_snapshot: bool,
    catalog: CatalogCache,
    /// By the journal's name.
    untaken: HashMap<String, books::Untaken>,
    /// The versions that were read last, if none has been written since.
    pages: Option<books::Pages>,
}

#[derive(Default)]
struct CatalogCache {
    names: Option<Arc<Names>>,
    relations: HashMap<Oid, Arc<Relation>>,
    tables: HashMap<TableId, Arc<Mapped>>,
    /// The tables that the snapshot is known to show rightly.
    pinned: HashSet<Oid>,
    claim: Option<KeyClaim>,
    constraints: HashMap<TableId, Arc<rows::Constraints>>,
}

impl PostgresSite {
    /// Takes a `postgres://` URL. What it leaves out comes from the `PG*` variables.
    pub fn connect(url: &str, stop: &StopFlag) -> Result<Self> {
        let config = Config::from_url(url)?;
        let link = Link::open(&config, stop)?;
        Ok(Self { config, stop: stop.clone(), link, transaction: Transaction::default() })
    }

    /// The lock is the session's, as one of the transaction's would come after its snapshot.
    fn lock_site(&mut self) -> Result<()> {
        let (started, round) = (Instant::now(), self.config.timeouts.answer / 2);
        let statement = format!(
            "SET LOCAL lock_timeout = {}; SELECT pg_advisory_lock({})",
            round.min(SITE_LOCK_PATIENCE).as_millis().max(1),
            self.link.site_lock()
        );
        loop {
            match self.link.execute(&statement) {
                Err(error) if error.is(&[LOCK_NOT_AVAILABLE]) && started.elapsed() < SITE_LOCK_PATIENCE => {}
                Err(error) if error.is(&[LOCK_NOT_AVAILABLE]) => {
                    let cause = format!("another Rowcast process is at work on {}", self.location());
                    return Err(Error::new(ErrorKind::Busy, cause).with_fix("let it finish, or stop it"));
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    fn begin_apply(&mut self, exclusive: &[&Table]) -> Result<()> {
        let timeout = self.link.row_lock_timeout_ms();
        let begin = format!("BEGIN; SET LOCAL lock_timeout = {timeout}; {}", schema::SILENCE_TRIGGERS);
        match self.link.execute(&begin) {
            Err(error) if error.is(&[INSUFFICIENT_PRIVILEGE]) => {
                return Err(schema::cannot_apply(&self.link));
            }
            outcome => outcome?,
        }
        let tables = exclusive.iter().map(|table| Ok(self.mapped(table)?.relation.own_rows()));
        let tables = tables.collect::<Result<Vec<_>>>()?;
        self.link.lock_tables(&tables, "EXCLUSIVE")
    }

    fn end(&mut self, verb: &str) -> Result<()> {
        self.transaction = Transaction::default();
        self.link.end_transaction(verb)
    }
}

impl Database for PostgresSite {
    fn engine(&self) -> &'static str {
        "postgresql"
    }

    fn location(&self) -> String {
        self.config.name()
    }

    fn usual_schema(&self) -> Option<&'static str> {
        Some("public")
    }

    fn name_of(&self, typed: &Identifier) -> String {
        NameCase::FoldsToLower.fold(typed)
    }

    fn lookup(&mut self) -> Option<&mut dyn Lookup> {
        Some(self)
    }

    fn begin(&mut self, purpose: Purpose<'_>) -> Result<()> {
        self.roll_back();
        // The server may have restarted since the last transaction.
        if !self.link.is_alive() {
            self.link = Link::open(&self.config, &self.stop)?;
        }
        self.link.set_patience(self.config.timeouts.answer);
        self.transaction.is_open = true;
        self.transaction.has_one_snapshot = matches!(purpose, Purpose::Look | Purpose::Send);
        if !matches!(purpose, Purpose::Look) {
            self.lock_site()?;
        }
        let timeout = self.link.table_lock_timeout_ms();
        let begin = match purpose {
            Purpose::Apply { exclusive } => return self.begin_apply(exclusive),
            Purpose::Look => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Purpose::Send => "BEGIN ISOLATION LEVEL REPEATABLE READ",
            Purpose::Manage => {
                self.link.set_patience(MANAGE_PATIENCE.max(self.config.timeouts.answer));
                "BEGIN"
            }
        };
        Ok(self.link.execute(&format!("{begin}; SET LOCAL lock_timeout = {timeout}; SELECT"))?)
    }

    fn commit(&mut self) -> Result<()> {
        self.save_untaken()?;
        // Alone, a COMMIT of a transaction that has failed would report no error.
        let committed = self.end("SELECT; COMMIT");
        self.transaction.is_open = committed.is_err();
        committed
    }

    fn roll_back(&mut self) {
        if self.transaction.is_open {
            // If this fails, the connection is closed, and that rolls back too.
            let _ = self.end("ROLLBACK");
        }
    }
}
