//! MySQL and MariaDB as a site: the journal and its triggers, and the application's rows in bulk.

mod books;
mod catalog;
mod references;
mod replid;
mod rows;
mod schema;

use std::collections::HashMap;
use std::time::Duration;

use rowcast_capture::StopFlag;
use rowcast_model::Result;
use rowcast_sites::Table;
use rowcast_sites::engine::{Books, Database, Lookup, Purpose};

use self::catalog::Catalog;
use crate::config::Config;
use crate::store::catalog::Relations;
use crate::store::undo::{self, Step};
use crate::store::{APPLYING, Link};

const ENGINE: &str = "mysql";
/// How long to wait for another Rowcast process before the caller is told.
const SITE_LOCK_PATIENCE: Duration = Duration::from_secs(300);
/// How long an apply waits for the application's row, unless it has lost too often.
const ROW_WAIT_SECONDS: u64 = 1;
const UNDO_NOTE: &str = "mysql/undo";

pub fn site(url: &str, stop: &StopFlag) -> Result<Box<dyn Database>> {
    let link = Link::open(&Config::from_url(url)?, stop)?;
    Ok(Box::new(MysqlSite { link, relations: Relations::default(), transaction: Transaction::default() }))
}

struct MysqlSite {
    link: Link,
    relations: Relations,
    transaction: Transaction,
}

/// What holds until the transaction ends.
#[derive(Default)]
struct Transaction {
    is_open: bool,
    has_lock: bool,
    /// It may queue for the application's rows, and so take part in a deadlock.
    waits_for_rows: bool,
    catalog: Catalog,
    /// By the journal's name: the IDs that are left of a backlog that is being taken.
    backlogs: HashMap<String, (i64, i64)>,
    steps: Vec<Step>,
    /// They stay until the commit, so that the application is journalled during a script and after a failure.
    unwanted_triggers: Vec<String>,
    script: Option<schema::Progress>,
}

impl MysqlSite {
    /// Runs DDL, which commits what the transaction has done so far.
    fn define(&mut self, statement: &str) -> Result<(), crate::wire::SqlError> {
        self.transaction.catalog = Catalog::default();
        self.link.define(statement)
    }

    fn announce(&mut self, step: Step) -> Result<()> {
        self.transaction.steps.push(step);
        self.set_note(UNDO_NOTE, Some(&undo::to_note(&self.transaction.steps)))
    }

    fn undo_steps(&mut self) -> Result<()> {
        if let Some((_, note)) = self.notes(UNDO_NOTE)?.pop() {
            undo::from_note(&note)?.iter().rev().try_for_each(|step| self.link.undo(step))?;
            self.set_note(UNDO_NOTE, None)?;
        }
        self.link.run("COMMIT")
    }

    /// Rows that are inserted later are not kept out, but are found as duplicates.
    fn lock_every_row(&mut self, table: &Table) -> Result<()> {
        let query = format!("SELECT count(*) FROM {} FOR UPDATE", self.view(table)?.by_key);
        self.link.patiently(|link| link.run(&query))
    }

    fn abort(&mut self) -> Result<()> {
        let Transaction { steps, has_lock, .. } = std::mem::take(&mut self.transaction);
        self.link.run("ROLLBACK")?;
        if !steps.is_empty() {
            // If this fails, the next transaction does it.
            let _ = self.undo_steps();
            self.link.run("ROLLBACK")?;
        }
        if has_lock { self.link.unlock() } else { Ok(()) }
    }
}

impl Database for MysqlSite {
    fn engine(&self) -> &'static str {
        ENGINE
    }

    fn location(&self) -> String {
        Link::name(&self.link.config)
    }

    fn lookup(&mut self) -> Option<&mut dyn Lookup> {
        Some(self)
    }

    fn begin(&mut self, purpose: Purpose<'_>) -> Result<()> {
        self.roll_back();
        // The server may have restarted since the last transaction.
        if self.link.run("ROLLBACK").is_err() {
            self.link = Link::open(&self.link.config, &self.link.stop)?;
        }
        self.link.sql.patience = self.link.config.timeouts.answer;
        self.transaction.is_open = true;
        if !matches!(purpose, Purpose::Look) {
            self.transaction.has_lock = true;
            self.link.lock("site", SITE_LOCK_PATIENCE)?;
            self.undo_steps()?;
        }
        let (applying, checks) = if let Purpose::Apply { .. } = purpose { ("1", 0) } else { ("NULL", 1) };
        let yields = matches!(purpose, Purpose::Apply { exclusive: [] });
        let wait = if yields { ROW_WAIT_SECONDS } else { self.link.lock_wait_seconds() };
        let start = match purpose {
            Purpose::Look | Purpose::Send => {
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT"
            }
            Purpose::Apply { .. } | Purpose::Manage => "START TRANSACTION",
        };
        self.link.run(&format!(
            "SET {APPLYING} = {applying}, foreign_key_checks = {checks}, innodb_lock_wait_timeout = {wait}; {start}"
        ))?;
        self.transaction.waits_for_rows = !yields;
        match purpose {
            Purpose::Apply { exclusive } => exclusive.iter().try_for_each(|table| self.lock_every_row(table)),
            _ => Ok(()),
        }
    }

    fn commit(&mut self) -> Result<()> {
        if !self.transaction.steps.is_empty() {
            self.set_note(UNDO_NOTE, None)?;
        }
        self.forget_script()?;
        if !self.transaction.has_lock {
            self.transaction = Transaction::default();
            return self.link.run("COMMIT");
        }
        self.link.commit()?;
        // The work is done whatever becomes of these, and the next sync finds any that are left.
        let _ = self.drop_unwanted_triggers();
        self.transaction = Transaction::default();
        let _ = self.link.unlock();
        Ok(())
    }

    fn roll_back(&mut self) {
        if self.transaction.is_open && self.abort().is_err() {
            self.link.sql.hang_up();
        }
    }

    fn kept_statements(&self) -> usize {
        self.transaction.script.as_ref().map_or(0, schema::Progress::kept)
    }
}
