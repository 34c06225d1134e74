//! Keeps the keys that sites generate apart. Only the sequences' positions change, never their definitions.

use rowcast_capture::Finding;
use rowcast_model::{Result, quote_identifier};
use rowcast_sites::engine::Write;
use rowcast_sites::{ColumnType, KeyClaim, Row, SiteId, Table, Value};

use crate::site::PostgresSite;
use crate::site::relation::{Column, Mapped, Sequence};
use crate::wire::error::INSUFFICIENT_PRIVILEGE;
use crate::wire::literal;

const NOTE: &str = "key ranges";

/// The sequence of an integer column, if it counts up, and the highest value that both allow.
fn counter(column: &Column) -> Option<(&Sequence, i64)> {
    let ColumnType::Integer { bits } = column.kind() else { return None };
    let sequence = column.sequence.as_ref().filter(|sequence| sequence.step > 0)?;
    Some((sequence, sequence.max.min(i64::MAX >> (64 - bits))))
}

impl PostgresSite {
    /// Moves a sequence on, never back, so that what it gives next is above the value of `highest`.
    pub(super) fn pass(&mut self, sequence: &str, highest: &str) -> Result<()> {
        let statement = format!(
            "SELECT setval({}, highest) FROM {sequence}, (SELECT ({highest})::int8) h (highest)
             WHERE highest > last_value - (NOT is_called)::int",
            literal(sequence)
        );
        let grant = format!(
            "GRANT SELECT, UPDATE ON SEQUENCE {sequence} TO {}",
            quote_identifier(&self.link.facts.role)
        );
        self.link.change(&statement, &[]).map_err(|failure| match failure.is(&[INSUFFICIENT_PRIVILEGE]) {
            true => failure.error.with_fix(grant),
            false => failure.error,
        })
    }

    pub(super) fn claim_ranges(
        &mut self,
        tables: &[&Table],
        site: SiteId,
        is_central: bool,
    ) -> Result<Vec<Finding>> {
        let (claim, mut findings) = (KeyClaim { site, is_central }, Vec::new());
        self.link.set_private_note(NOTE, &claim)?;
        self.forget_catalog();
        self.relations(&tables.iter().map(|table| table.name()).collect::<Vec<_>>())?;
        for table in tables {
            let mapped = self.mapped(table)?;
            if table.has_surrogate {
                self.set_surrogate_defaults(table.name(), site)?;
            }
            for (place, column) in mapped.columns.iter().map(|codec| &codec.column).enumerate() {
                let is_key = mapped.key.contains(&place);
                if column.sequence.is_none() || (is_key && table.has_surrogate) {
                    continue;
                }
                let warning = |problem: &str, fix: &str| {
                    Finding::warning(format!(
                        "the generated key {:?} of {:?} {problem}",
                        column.name,
                        table.name()
                    ))
                    .with_fix(fix)
                };
                let widen =
                    "make the column and its sequence bigint with `rowcast site upgrade`, or use UUIDs";
                let Some((sequence, max)) = counter(column) else {
                    let problem = "is no rising integer, so sites get no ranges of their own and may collide";
                    findings
                        .extend(is_key.then(|| warning(problem, "give each site its own numbers by hand")));
                    continue;
                };
                let range = KeyClaim::own_range(Some(claim), is_key, max);
                let highest = format!(
                    "SELECT greatest(max({name}), {}) FROM {} WHERE {name} >= {} AND {name} <= {}",
                    range.start().saturating_sub(1),
                    mapped.relation.own_rows(),
                    range.start(),
                    range.end(),
                    name = column.quoted()
                );
                self.pass(&sequence.name, &highest)?;
                let position: i64 =
                    self.link.one(&format!("SELECT to_json(last_value) FROM {}", sequence.name))?;
                let problem = claim.problem(max, position).filter(|_| is_key);
                findings.extend(problem.map(|problem| warning(&problem, widen)));
            }
        }
        self.forget_catalog();
        Ok(findings)
    }

    pub(in crate::site) fn advance_sequences(
        &mut self,
        table: &Mapped,
        write: Write,
        rows: &[&Row],
    ) -> Result<()> {
        for (place, codec) in table.columns.iter().enumerate() {
            let is_key = table.key.contains(&place);
            let Some((sequence, max)) = counter(&codec.column).filter(|_| write == Write::Insert || !is_key)
            else {
                continue;
            };
            if self.transaction.catalog.claim.is_none() {
                self.transaction.catalog.claim = self.link.private_note(NOTE)?;
            }
            let claim = self.transaction.catalog.claim;
            let is_surrogate = table.has_surrogate && is_key;
            let range = KeyClaim::own_range(claim, is_key && !is_surrogate, max);
            // A restored site gets back surrogates that it had issued.
            let own_site = claim.map(|claim| Value::Integer(claim.site.0.into()));
            let is_ours = |row: &&&Row| {
                !is_surrogate || table.key.last().and_then(|&site| row.get(site)) == own_site.as_ref()
            };
            let numbers = rows.iter().filter(is_ours).filter_map(|row| match row.get(place) {
                Some(Value::Integer(number)) => Some(*number).filter(|number| range.contains(number)),
                _ => None,
            });
            if let Some(highest) = numbers.max() {
                self.pass(&sequence.name, &highest.to_string())?;
            }
        }
        Ok(())
    }
}
