//! DDL takes effect only at a commit, and Rowcast's own records must not be committed halfway. So a `Manage`
//! transaction has a second one beside it, for the application's schema and rows. That may commit several
//! times, and ends first. Whatever it does can be done again after a crash.

use std::collections::BTreeSet;

use rowcast_model::{Error, ErrorKind, Result, quote_identifier};
use rowcast_sites::engine::Books;

use super::FirebirdSite;
use super::schema::{FRESH_NOTE, Progress};
use crate::triggers::outwait_older_statements;
use crate::wire::{Options, SetAside};

#[derive(Default)]
pub struct Work {
    /// While statements run in the other transaction.
    waiting: Option<SetAside>,
    is_current: bool,
    /// Their writers are kept out.
    reserved: BTreeSet<String>,
    /// Tables have been changed in ways that statements cannot see yet.
    pub has_ddl: bool,
    /// Triggers to drop at the end. Until then they miss no write, whatever fails.
    pub doomed: BTreeSet<String>,
    /// Each trigger that its table has not had before, with that table.
    pub fresh: Vec<(String, String)>,
    /// Statements that bring back the triggers which stood in a script's way.
    pub restorers: Vec<String>,
    pub script: Option<Progress>,
}

pub fn writers_in_the_way(tables: &[&str]) -> Error {
    let more = if tables.len() > 3 { " and others" } else { "" };
    let cause = format!(
        "a transaction that has written to {}{more} does not end",
        tables[..tables.len().min(3)].join(", ")
    );
    Error::new(ErrorKind::Busy, cause).with_fix(
        "have the application commit; COMMIT RETAIN is not enough. MON$TRANSACTIONS lists what is open",
    )
}

impl FirebirdSite {
    pub(super) fn work(&mut self) -> Result<&mut Work> {
        self.transaction
            .work
            .as_mut()
            .ok_or_else(|| Error::failed("this transaction cannot change the schema"))
    }

    /// Outside `Purpose::Manage` there is only one transaction.
    pub(super) fn in_work<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let Some(work) = self.transaction.work.as_mut().filter(|work| !work.is_current) else {
            return step(self);
        };
        work.is_current = true;
        let books = self.connection.set_aside();
        work.waiting.take().into_iter().for_each(|waiting| self.connection.resume(waiting));
        let begun = if self.connection.is_in_transaction() {
            Ok(())
        } else {
            self.connection.begin(Options::READ_COMMITTED)
        };
        let outcome = begun.map_err(Error::from).and_then(|()| step(self));
        let waiting = self.connection.set_aside();
        self.connection.resume(books);
        let work = self.work()?;
        (work.waiting, work.is_current) = (Some(waiting), false);
        outcome
    }

    /// As `in_work`, once the tables can be used in their newest shapes.
    pub(super) fn with_rows<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.in_work(|site| {
            if site.transaction.work.as_ref().is_some_and(|work| work.has_ddl) {
                site.checkpoint()?;
            }
            step(site)
        })
    }

    pub(super) fn run_ddl(&mut self, sql: &str) -> Result<()> {
        Ok(self.connection.patiently(|connection| connection.run(sql))?)
    }

    /// Commits the work so far, and keeps its tables reserved.
    pub(super) fn checkpoint(&mut self) -> Result<()> {
        self.commit_work(true)
    }

    fn commit_work(&mut self, retains: bool) -> Result<()> {
        self.save_progress()?;
        let committed =
            self.connection.patiently(|c| if retains { c.end_retaining(true) } else { c.commit() });
        let work = self.work()?;
        work.has_ddl = false;
        match &mut work.script {
            Some(progress) => progress.after_commit(committed.map_err(Error::from)),
            None => Ok(committed?),
        }
    }

    /// Waits for the writers of the tables, and keeps out new ones. Only a new transaction can do that.
    pub(super) fn reserve(&mut self, tables: &[&str]) -> Result<()> {
        let mut reserved = self.work()?.reserved.clone();
        if tables.iter().all(|table| reserved.contains(*table)) {
            return Ok(());
        }
        let present = self.all_tables()?;
        reserved.extend(tables.iter().map(|&table| table.to_owned()));
        reserved.retain(|table| present.contains(table));
        self.commit_work(false)?;
        let exclusive = Vec::from_iter(reserved.iter().map(String::as_str));
        self.connection.begin(Options { exclusive: &exclusive, ..Options::READ_COMMITTED }).map_err(
            |error| {
                if error.error.kind == ErrorKind::Busy {
                    writers_in_the_way(&exclusive)
                } else {
                    error.into()
                }
            },
        )?;
        self.work()?.reserved = reserved;
        Ok(())
    }

    pub(super) fn finish_work(&mut self) -> Result<()> {
        if self.transaction.work.as_ref().is_none_or(|work| work.waiting.is_none()) {
            return Ok(());
        }
        self.in_work(|site| {
            let doomed = std::mem::take(&mut site.work()?.doomed);
            if !doomed.is_empty() {
                for trigger in site.own_triggers()?.into_keys().filter(|name| doomed.contains(name)) {
                    site.run_ddl(&format!("DROP TRIGGER {}", quote_identifier(&trigger)))?;
                }
            }
            site.commit_work(false)
        })?;
        let Work { fresh, script, .. } = std::mem::take(self.work()?);
        if !fresh.is_empty() {
            let tables = Vec::from_iter(fresh.iter().map(|(_, table)| table.as_str()));
            // Triggers that some writes pass by must not be taken for working ones.
            outwait_older_statements(&mut self.connection, &tables).inspect_err(|_| {
                let mut drops =
                    fresh.iter().map(|(name, _)| format!("DROP TRIGGER {}", quote_identifier(name)));
                self.connection
                    .transact(Options::READ_COMMITTED, |c| drops.try_for_each(|sql| c.run(&sql)))
                    .ok();
            })?;
        }
        fresh.iter().try_for_each(|(name, _)| self.set_note(&format!("{FRESH_NOTE}{name}"), None))?;
        script.map_or(Ok(()), |_| self.forget_progress())
    }

    /// A trigger that cannot be brought back is found missing by the next sync.
    pub(super) fn abandon_work(&mut self) {
        let Some(Work { waiting: Some(waiting), restorers, .. }) = self.transaction.work.take() else {
            return;
        };
        let books = self.connection.set_aside();
        self.connection.resume(waiting);
        if !restorers.is_empty() && self.connection.end_retaining(false).is_ok() {
            restorers.iter().for_each(|sql| drop(self.connection.run(sql)));
            self.connection.commit().ok();
        }
        self.connection.resume(books);
    }
}
