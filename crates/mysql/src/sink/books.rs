//! The table of each sink's position and notes.

use std::time::Duration;

use rowcast_apply::{BOOKS, check_format};
use rowcast_model::{Error, Result};

use super::MysqlTarget;
use crate::store::undo::{self, Step};
use crate::store::{Frame, Link};
use crate::wire::{Connection, literal, quote_name};

const POSITION: i64 = -1;
const STEPS: i64 = -2;
const LONGEST_IDLE_SECONDS: u64 = 2_147_483;

pub fn make(link: &mut Link) -> Result<()> {
    if link.probe(BOOKS)?.is_none() {
        link.create_own(BOOKS, "sink varchar(255), part int, format int NOT NULL, value longtext NOT NULL, PRIMARY KEY (sink, part)")?;
    }
    link.run("COMMIT")
}

pub fn lock_of(sink: &str) -> String {
    format!("sink {sink}")
}

/// Removes the sinks' own tables from the connection's database, and says what that was.
pub fn uninstall(sql: &mut Connection) -> Result<Vec<String>> {
    let query = "SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() ORDER BY 1";
    let mut names = sql.all(query, |row| Ok(row.text()))?;
    names.retain(|name| name.starts_with(BOOKS));
    for name in &names {
        sql.execute(format!("SET lock_wait_timeout = 10; DROP TABLE {}", quote_name(name))).map_err(
            |failure| {
                Error::from(failure)
                    .during("cannot drop the tables of sinks")
                    .with_fix("stop the sinks that write here, and connect as the account that they used")
            },
        )?;
    }
    Ok(names.iter().map(|name| format!("the table {name}")).collect())
}

impl MysqlTarget {
    /// Also clears up after a run that ended between DDL and its commit.
    pub(super) fn open_books(&mut self) -> Result<Option<String>> {
        let patience = Duration::from_secs(self.link.lock_wait_seconds());
        self.link.lock(&lock_of(&self.context.id), patience)?;
        // A session that lost us in silence must let go of the position in the end.
        let idle = self.link.config.timeouts.answer.as_secs().saturating_mul(4).min(LONGEST_IDLE_SECONDS);
        let query = format!(
            "SET wait_timeout = {idle}; SELECT part, format, value FROM {BOOKS} WHERE {} AND part < 0",
            self.ours()
        );
        let rows: Vec<(i64, i64, String)> =
            self.link.sql.all(query, |row| Ok((row.number()?, row.number()?, row.text())))?;
        check_format(rows.iter().map(|(_, format, _)| *format).max())?;
        let value = |wanted| rows.iter().find(|(part, ..)| *part == wanted).map(|(.., value)| value.clone());
        self.steps = value(STEPS).map_or(Ok(Vec::new()), |note| undo::from_note(&note))?;
        for place in (0..self.steps.len()).rev() {
            if !matches!(self.steps[place], Step::Altered { .. }) {
                self.link.undo(&self.steps.remove(place))?;
                self.save_steps()?;
                self.link.run("COMMIT")?;
            }
        }
        Ok(value(POSITION))
    }

    pub(super) fn close_books(&mut self, position: Option<&str>) -> Result<()> {
        let had_steps = !self.steps.is_empty();
        if position.is_some() {
            self.write_note(POSITION, position)?;
            self.steps.clear();
        }
        let discarded = std::mem::take(&mut self.discarded);
        self.steps.extend_from_slice(&discarded);
        if had_steps || !discarded.is_empty() {
            self.save_steps()?;
        }
        self.link.commit()?;
        if !discarded.is_empty() {
            discarded.iter().try_for_each(|step| self.link.undo(step))?;
            self.steps.retain(|step| !discarded.contains(step));
            self.save_steps()?;
        }
        self.link.run(&format!("COMMIT; SET wait_timeout = {LONGEST_IDLE_SECONDS}; DO RELEASE_ALL_LOCKS()"))
    }

    pub(super) fn save_steps(&mut self) -> Result<()> {
        self.write_note(STEPS, (!self.steps.is_empty()).then(|| undo::to_note(&self.steps)).as_deref())
    }

    pub(super) fn read_notes(&mut self) -> Result<Vec<String>> {
        let query = format!("SELECT value FROM {BOOKS} WHERE {} AND part >= 0 ORDER BY part", self.ours());
        Ok(self.link.sql.all(query, |row| Ok(row.text()))?)
    }

    pub(super) fn write_note(&mut self, part: i64, value: Option<&str>) -> Result<()> {
        let Some(value) = value else {
            return self.link.run(&format!("DELETE FROM {BOOKS} WHERE {} AND part = {part}", self.ours()));
        };
        let head = format!(
            "INSERT INTO {BOOKS} VALUES ({}, {part}, {}, ",
            literal(&self.context.id),
            check_format(None)?
        );
        let tail = ") ON DUPLICATE KEY UPDATE format = VALUES(format), value = VALUES(value)";
        Ok(self
            .link
            .write_each(Frame::list(&head, tail), [value], |sql, value| _ = sql.text(value))
            .map(drop)?)
    }

    pub(super) fn delete_notes(&mut self) -> Result<()> {
        self.link.run(&format!("DELETE FROM {BOOKS} WHERE {}", self.ours()))
    }

    fn ours(&self) -> String {
        format!("sink = {}", literal(&self.context.id))
    }
}
