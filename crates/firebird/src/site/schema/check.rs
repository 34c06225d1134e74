//! What the owner of a site should know about its tables.

use rowcast_capture::{Finding, Level};
use rowcast_model::{Result, quote_identifier};
use rowcast_sites::Table;

use crate::site::FirebirdSite;
use crate::triggers::unguarded;

const OTHERS: &str = "SELECT COUNT(*) FROM MON$ATTACHMENTS WHERE MON$ATTACHMENT_ID <> CURRENT_CONNECTION \
    AND MON$SYSTEM_FLAG = 0 AND COALESCE(MON$REMOTE_PROCESS, '') <> 'rowcast'";
const WRITERS: &str = "SELECT DISTINCT RDB$DEPENDENT_NAME FROM RDB$DEPENDENCIES WHERE RDB$DEPENDED_ON_NAME = ? \
    AND RDB$DEPENDENT_TYPE IN (2, 5) AND RDB$DEPENDENT_NAME NOT STARTING WITH 'REPL$' \
    AND RDB$DEPENDENT_NAME NOT STARTING WITH 'CHECK_' AND RDB$DEPENDENT_NAME NOT CONTAINING 'ROWCAST'";

impl FirebirdSite {
    fn missing_guards(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for name in self.stored_names(tables.iter().map(|table| table.name()))? {
            findings.extend(unguarded(&name, &self.rules(&name)?.triggers).into_iter().map(Finding::from));
        }
        Ok(findings)
    }

    /// For tables that are being added.
    pub(super) fn trigger_findings(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        let mut findings = self.missing_guards(tables)?;
        findings.iter_mut().for_each(|finding| finding.level = Level::Warning);
        let mut are_used_by_routines = false;
        for name in self.stored_names(tables.iter().map(|table| table.name()))? {
            are_used_by_routines |= !self.connection.rows(WRITERS, &[name.into()])?.is_empty();
        }
        if are_used_by_routines && self.connection.value(OTHERS, &[])?.integer() > Some(0) {
            findings.push(
                Finding::warning("in connections that are open now, procedures and triggers may write to these tables without firing Rowcast's new triggers")
                    .with_fix("have the application reconnect, and run `rowcast verify` after the next sync"),
            );
        }
        Ok(findings)
    }

    pub(super) fn findings(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        let mut findings = self.missing_guards(tables)?;
        if !self.connection.facts.has_forced_writes {
            findings.push(
                Finding::warning("forced writes are off, so a power cut may lose changes that other sites count as delivered")
                    .with_fix("gfix -write sync DATABASE"),
            );
        }
        for table in tables {
            let Some(relation) = self.relation(table.name())? else { continue };
            let quoted = quote_identifier(&relation.name);
            let column = relation
                .columns
                .iter()
                .find(|column| !column.is_computed)
                .map(|column| quote_identifier(&column.name));
            // Rights are checked when a statement is prepared, and these never run.
            let probe = format!(
                "EXECUTE BLOCK AS BEGIN IF (1 = 0) THEN BEGIN DELETE FROM {quoted} WHERE {0} IS NULL; UPDATE {quoted} SET {0} = {0}; \
                 INSERT INTO {quoted} DEFAULT VALUES; END END",
                column.unwrap_or_default()
            );
            match self.connection.run(&probe) {
                Err(error) if error.is(&[crate::wire::code::NO_PERMISSION]) => findings.push(
                    Finding::problem(error.reason())
                        .with_fix(format!("GRANT ALL ON {quoted} TO {}", self.config.user)),
                ),
                outcome => outcome?,
            }
            let is_read_as_utf8 = self.connection.charset == crate::charset::Charset::Utf8;
            if let Some(column) =
                relation.columns.iter().find(|column| column.has_no_charset() && is_read_as_utf8)
            {
                findings.push(
                    Finding::warning(format!("the column {} of {} has the character set NONE, and is read as UTF8", column.name, relation.name))
                        .with_fix("if the application writes another, name it in every URL of this database, as in ?charset=WIN1251"),
                );
            }
        }
        Ok(findings)
    }
}
