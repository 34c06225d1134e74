//! What the owner of a site should know about its server and its tables.

use rowcast_capture::Finding;
use rowcast_model::Result;
use rowcast_sites::{Journal, Table};

use super::cascades::{MOST_PATHS, has_effect};
use super::triggers::Journalled;
use crate::site::MysqlSite;
use crate::store::joined;

impl MysqlSite {
    pub(super) fn findings(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        let mut findings = vec![Finding::ok(
            "TRUNCATE, dropping or exchanging a partition, and other DDL fire no trigger, so what they do to rows is not replicated",
        )];
        if self.link.number("SELECT @@log_bin AND @@binlog_format = 'STATEMENT'")? == 1 {
            findings.push(
                Finding::problem("binlog_format is STATEMENT, under which InnoDB refuses a sync's writes")
                    .with_fix("SET GLOBAL binlog_format = 'ROW'"),
            );
        }
        if !self.link.flushes_at_commit {
            findings.push(
                Finding::warning("innodb_flush_log_at_trx_commit is not 1, so a crash of the machine may lose changes that a sync has acknowledged")
                    .with_fix("SET GLOBAL innodb_flush_log_at_trx_commit = 1"),
            );
        }
        let (triggers, references, mut journalled) = (self.triggers()?, self.foreign_keys()?, Vec::new());
        for table in tables {
            let Some(relation) = self.find(table.name())? else { continue };
            let name = &relation.name;
            let guards = triggers
                .iter()
                .filter(|trigger| trigger.table == *name)
                .map(|trigger| trigger.require_guard());
            findings.extend(
                guards.chain([relation.require_transactions()]).filter_map(Result::err).map(Finding::from),
            );
            for reference in references.iter().filter(|reference| reference.child == *name) {
                let problem = match reference.leads_outside {
                    true => {
                        "leads to another database, so a sync does not check it, and what it cascades is not replicated"
                    }
                    false if table.has_own_triggers && has_effect(reference) => {
                        "cascades, which fires none of your triggers"
                    }
                    false => continue,
                };
                let message = format!("the foreign key {:?} of {name:?} {problem}", reference.name);
                findings.push(
                    Finding::warning(message).with_fix("have the application change those rows itself"),
                );
            }
            journalled.extend(Journalled::new(table, relation, &Journal::named(Journal::MAIN)));
        }
        findings.extend(self.cascade_triggers(&journalled)?.1.iter().map(|name| {
            Finding::warning(format!(
                "cascades from {name:?} have more than {MOST_PATHS} paths, and the longest are not journalled"
            ))
            .with_fix("have the application change the most distant rows itself")
        }));
        Ok([findings, self.key_warnings(tables)?].concat())
    }

    pub(super) fn key_warnings(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        let generated = tables.iter().filter(|table| table.shape.has_generated_key);
        let names = joined(generated.map(|table| format!("{:?}", table.name())), ", ");
        if names.is_empty() || self.link.number("SELECT @@global.auto_increment_increment")? > 1 {
            return Ok(Vec::new());
        }
        let message = format!(
            "a MySQL site has no range of generated keys of its own, so two sites may make the same key in {names}"
        );
        Ok(vec![Finding::warning(message).with_fix(
            "use UUIDs; or, if all sites that insert are MySQL, give each server an auto_increment_offset of its \
             own, and an auto_increment_increment above them all",
        )])
    }
}
