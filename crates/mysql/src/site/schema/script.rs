//! Upgrade scripts. DDL commits itself and all before it, so each statement is noted as it runs, and the
//! next attempt skips those that have stayed.

use rowcast_model::{Error, Result};
use rowcast_sites::engine::Books;
use serde::{Deserialize, Serialize};

use super::statements::split;
use crate::site::MysqlSite;
use crate::store::{APPLYING, fingerprint};
use crate::wire::literal;

const NOTE: &str = "mysql/script";
/// A script's common text must mean what it does to the other engines.
const STANDARD_SQL: &str =
    "SET sql_mode = CONCAT(@@sql_mode, ',ANSI_QUOTES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES')";
const DML: [&str; 8] = ["INSERT", "UPDATE", "DELETE", "REPLACE", "SELECT", "WITH", "CALL", "DO"];
/// What they do ends with the connection, so they are never skipped.
const OF_THE_SESSION: [&str; 3] = ["SET", "PREPARE", "DEALLOCATE"];
const FORBIDDEN: [&str; 8] = ["BEGIN", "START", "COMMIT", "ROLLBACK", "USE", "LOCK", "UNLOCK", "XA"];

#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    /// The fingerprints of the statements that have run.
    done: Vec<String>,
    /// The last is DDL, and has run only if the schema no longer has this fingerprint.
    schema_before: Option<String>,
    #[serde(skip)]
    next: usize,
    #[serde(skip)]
    kept: usize,
}

impl Progress {
    pub fn kept(&self) -> usize {
        self.kept
    }
}

impl MysqlSite {
    pub(super) fn run_statements(&mut self, script: &str) -> Result<()> {
        let verb = |statement: &str| {
            statement
                .split(|c: char| !c.is_ascii_alphabetic())
                .next()
                .unwrap_or_default()
                .to_ascii_uppercase()
        };
        let statements =
            Vec::from_iter(split(script).into_iter().map(|statement| (verb(statement), statement)));
        if let Some((verb, _)) = statements.iter().find(|(verb, _)| FORBIDDEN.contains(&verb.as_str())) {
            return Err(Error::failed(format!("a script may not hold {verb}")));
        }
        let mut progress = self.transaction.script.take().map_or_else(|| self.load_progress(), Ok)?;
        self.link.run(&format!("SET {APPLYING} = 1"))?;
        let outcome = statements
            .iter()
            .try_for_each(|(verb, statement)| self.run_statement(&mut progress, verb, statement));
        self.transaction.script = Some(progress);
        self.transaction.catalog = Default::default();
        let restored = self
            .link
            .pin_settings()
            .and_then(|()| self.link.run(&format!("SET {APPLYING} = NULL, foreign_key_checks = 1")));
        outcome.and(restored)
    }

    fn run_statement(&mut self, progress: &mut Progress, verb: &str, statement: &str) -> Result<()> {
        let (name, is_ddl) = (fingerprint(statement), !DML.contains(&verb));
        if OF_THE_SESSION.contains(&verb) {
            return self.run_as_written(statement, false);
        }
        if progress.done.get(progress.next) == Some(&name) {
            progress.next += 1;
            return Ok(());
        }
        progress.kept = progress.kept.min(progress.next);
        progress.done.truncate(progress.next);
        progress.done.push(name);
        progress.schema_before = is_ddl.then(|| self.schema_fingerprint()).transpose()?;
        self.save_progress(progress)?;
        if is_ddl {
            self.link.run("COMMIT")?;
        }
        let outcome = self.run_as_written(statement, is_ddl);
        progress.next += usize::from(outcome.is_ok());
        if is_ddl {
            (progress.kept, progress.schema_before) = (progress.next, None);
            progress.done.truncate(progress.next);
            // With no connection, the next attempt finds out from the schema.
            return outcome.and(self.save_progress(progress).and_then(|()| self.link.run("COMMIT")));
        }
        outcome
    }

    fn run_as_written(&mut self, statement: &str, is_ddl: bool) -> Result<()> {
        self.link.run(&format!("SET @rowcast_mode = @@sql_mode; {STANDARD_SQL}"))?;
        let outcome = if is_ddl {
            self.link.define(statement).map_err(Error::from)
        } else {
            self.link.patiently(|link| link.run(statement))
        };
        outcome.and(self.link.run("SET sql_mode = @rowcast_mode, NAMES utf8mb4"))
    }

    fn load_progress(&mut self) -> Result<Progress> {
        let Some((_, note)) = self.notes(NOTE)?.pop() else { return Ok(Progress::default()) };
        let mut progress: Progress = serde_json::from_str(&note).map_err(|error| {
            Error::failed(format!("the row {NOTE:?} of REPL$STATE cannot be read: {error}"))
        })?;
        if let Some(before) = progress.schema_before.take()
            && before == self.schema_fingerprint()?
        {
            progress.done.pop();
        }
        progress.kept = progress.done.len();
        Ok(progress)
    }

    fn save_progress(&mut self, progress: &Progress) -> Result<()> {
        self.set_note(NOTE, serde_json::to_string(progress).ok().as_deref())
    }

    pub(in crate::site) fn forget_script(&mut self) -> Result<()> {
        if self.transaction.script.is_some() { self.set_note(NOTE, None) } else { Ok(()) }
    }

    fn schema_fingerprint(&mut self) -> Result<String> {
        let database = literal(&self.link.database);
        let mut rows = self.link.sql.texts(format!(
            "SELECT TABLE_NAME, COLUMN_NAME, ORDINAL_POSITION, COLUMN_TYPE FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = {database};
             SELECT TABLE_NAME, INDEX_NAME, COLUMN_NAME FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = {database};
             SELECT TABLE_NAME, CONSTRAINT_NAME FROM information_schema.TABLE_CONSTRAINTS WHERE TABLE_SCHEMA = {database};
             SELECT TRIGGER_NAME FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = {database};
             SELECT ROUTINE_NAME FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = {database}"
        ))?;
        rows.sort();
        Ok(fingerprint(&format!("{rows:?}")))
    }
}
