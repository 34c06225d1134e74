//! What this role and these tables lack.

use rowcast_capture::Finding;
use rowcast_model::{Error, Result, quote_identifier};
use rowcast_sites::Table;

use super::SILENCE_TRIGGERS;
use crate::site::PostgresSite;
use crate::site::link::Link;
use crate::site::relation::{Relation, hidden_rows, oid_array};
use crate::wire::error::INSUFFICIENT_PRIVILEGE;
use crate::wire::literal;

pub fn cannot_apply(link: &Link) -> Error {
    let role = quote_identifier(&link.facts.role);
    let cause = format!(
        "the role {role} may not set session_replication_role, which keeps triggers from firing on applied rows"
    );
    Error::failed(cause).with_fix(match link.facts.version {
        ..150_000 => format!("PostgreSQL 14 allows that to superusers alone: ALTER ROLE {role} SUPERUSER"),
        _ => format!("as a superuser: GRANT SET ON PARAMETER session_replication_role TO {role}"),
    })
}

impl PostgresSite {
    pub(super) fn findings(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        if self.link.is_standby() {
            findings.push(Finding::problem("the server is a standby").with_fix("connect to the primary"));
        }
        let usual: String = self.link.one("SELECT to_json(current_setting('session_replication_role'))")?;
        let probe = format!("{SILENCE_TRIGGERS}; SET LOCAL session_replication_role = {}", literal(usual));
        match self.link.attempt(|link| link.execute(&probe)) {
            Err(failure) if failure.is(&[INSUFFICIENT_PRIVILEGE]) => {
                findings.push(cannot_apply(&self.link).into())
            }
            outcome => outcome?,
        }
        if !tables.is_empty() {
            findings.push(self.truncation_finding()?);
        }
        let relations = self.relations(&tables.iter().map(|table| table.name()).collect::<Vec<_>>())?;
        for (table, relation) in tables.iter().zip(relations) {
            if let Some(relation) = relation {
                findings.extend(self.table_findings(table, &relation)?);
            }
        }
        Ok(findings)
    }

    /// A trigger sees the transaction's snapshot, and `TRUNCATE` also takes the rows that came later.
    fn truncation_finding(&mut self) -> Result<Finding> {
        let is_usual: bool = self.link.one(
            "SELECT to_json(boot_val <> reset_val OR EXISTS (
             SELECT FROM pg_db_role_setting, unnest(setconfig) item
             WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
               AND item ~* '^default_transaction_isolation=(repeatable|serializable)'))
         FROM pg_settings WHERE name = 'default_transaction_isolation'",
        )?;
        let limit =
            "under REPEATABLE READ or SERIALIZABLE, TRUNCATE journals only the rows that its snapshot sees";
        Ok(match is_usual {
            true => Finding::warning(format!("{limit}, and some sessions have such a level by default"))
                .with_fix("use DELETE there, or make LOCK TABLE the transaction's first statement"),
            false => Finding::ok(format!("TRUNCATE travels as deletes; {limit}")),
        })
    }

    fn table_findings(&mut self, table: &Table, relation: &Relation) -> Result<Vec<Finding>> {
        let (name, role, mut findings) = (table.name(), quote_identifier(&self.link.facts.role), Vec::new());
        if relation.hides_rows {
            findings.push(hidden_rows(name, &self.link.facts.role).into());
        }
        let (oid, oids) = (relation.oid, oid_array(relation.oids()));
        let sequences =
            relation.columns.iter().filter_map(|column| Some(literal(&column.sequence.as_ref()?.name)));
        let facts: Vec<(String, String, String)> = self.link.all(&format!(
            "SELECT json_build_array(kind, object, detail) FROM (
                 SELECT 'rights', 'TABLE ' || {oid}::regclass, string_agg(needed, ', ')
                 FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE', 'TRIGGER']) needed
                 WHERE NOT has_table_privilege({oid}::oid, needed) HAVING count(*) > 0
                 UNION SELECT 'rights', 'SEQUENCE ' || name, 'SELECT, UPDATE' FROM unnest(ARRAY[{}]::text[]) name
                 WHERE NOT (has_sequence_privilege(name, 'SELECT') AND has_sequence_privilege(name, 'UPDATE'))
                 UNION SELECT 'rights', 'TABLE ' || confrelid::regclass, 'SELECT, UPDATE' FROM pg_constraint
                 WHERE conrelid = {oid} AND contype = 'f' AND conparentid = 0 AND confrelid <> {oid}
                   AND NOT (has_any_column_privilege(confrelid, 'SELECT') AND has_any_column_privilege(confrelid, 'UPDATE'))
                 UNION SELECT 'rights', 'TABLE ' || conrelid::regclass, 'SELECT' FROM pg_constraint
                 WHERE confrelid = {oid} AND conparentid = 0 AND conrelid <> {oid} AND NOT has_any_column_privilege(conrelid, 'SELECT')
                 UNION SELECT 'TRIGGER', tgrelid::regclass::text, quote_ident(tgname) FROM pg_trigger
                 WHERE tgrelid = ANY ({oids}) AND tgenabled IN ('A', 'R') AND tgparentid = 0
                 UNION SELECT 'RULE', ev_class::regclass::text, quote_ident(rulename) FROM pg_rewrite
                 WHERE ev_class = {oid} AND ev_enabled IN ('A', 'R')
                 UNION SELECT 'subscribed', '', '' FROM pg_subscription_rel WHERE srrelid = ANY ({oids})
                 UNION SELECT 'unlogged', '', '' FROM pg_class WHERE oid = ANY ({oids}) AND relpersistence = 'u'
                 UNION SELECT 'partitioned', '', '' FROM pg_class WHERE oid = {oid} AND relkind = 'p'
             ) facts (kind, object, detail) ORDER BY kind, object, detail",
            sequences.collect::<Vec<_>>().join(", ")
        ))?;
        const REPAIR: &str = "afterwards, run `rowcast verify --repair`";
        findings.extend(facts.into_iter().map(|(kind, object, detail)| match kind.as_str() {
            "rights" => Finding::problem(format!("the role {role} lacks rights that the table {name:?} calls for"))
                .with_fix(format!("GRANT {detail} ON {object} TO {role}")),
            "subscribed" => Finding::warning(format!("a subscription writes to {name:?}, and its writes fire no trigger"))
                .with_fix("replicate the table by one means alone"),
            "unlogged" => Finding::warning(format!("{name:?} is unlogged: a crash empties it, and fires no trigger"))
                .with_fix(format!("ALTER TABLE {} SET LOGGED", relation.name)),
            "partitioned" => Finding::warning(format!("attaching, detaching or dropping a partition of {name:?} fires no trigger"))
                .with_fix(format!("do that at all sites with `rowcast site upgrade`; or, {REPAIR}")),
            _ => Finding::warning(format!(
                "the {} {detail} on {name:?} is enabled ALWAYS or REPLICA, so it fires again on applied rows",
                kind.to_lowercase()
            ))
            .with_fix(format!("unless that is meant: ALTER TABLE {object} ENABLE {kind} {detail}")),
        }));
        Ok(findings)
    }
}
