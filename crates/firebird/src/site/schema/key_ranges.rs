//! Keeps the keys that sites generate apart. Only the generators' values change, and only upward.

use rowcast_capture::Finding;
use rowcast_model::Result;
use rowcast_sites::engine::{Books, Write};
use rowcast_sites::{KeyClaim, Row, SiteId, Table, Value};

use crate::catalog::{Column, FieldType};
use crate::site::FirebirdSite;
use crate::triggers::{generator_of, raise_generator};

const NOTE: &str = "firebird/key ranges";
/// A generator that several triggers draw on may also fill a narrower column than ours.
const USERS: &str = "SELECT COUNT(DISTINCT RDB$DEPENDENT_NAME) FROM RDB$DEPENDENCIES \
    WHERE RDB$DEPENDED_ON_NAME = ? AND RDB$DEPENDED_ON_TYPE = 14";

impl FirebirdSite {
    /// The highest value that the column allows, and so does any other that the generator fills.
    fn highest_allowed(&mut self, column: &Column, generator: &str) -> Result<Option<i64>> {
        let bits = match column.kind {
            FieldType::Integer { bits } | FieldType::Decimal { bits, scale: 0, .. } => bits.min(64),
            FieldType::Double => 32,
            _ => return Ok(None),
        };
        let is_shared = self.connection.value(USERS, &[generator.into()])?.integer() > Some(1);
        // Dialect 1 cuts a generator's value to 32 bits.
        let bits = if is_shared || self.connection.facts.dialect == 1 { bits.min(32) } else { bits };
        Ok(Some(i64::MAX >> (64 - bits)))
    }

    pub(super) fn claim_ranges(
        &mut self,
        tables: &[&Table],
        site: SiteId,
        is_central: bool,
    ) -> Result<Vec<Finding>> {
        let (claim, mut findings) = (KeyClaim { site, is_central }, Vec::new());
        self.set_note(NOTE, Some(&serde_json::json!(claim).to_string()))?;
        for table in tables.iter().filter(|table| !table.has_surrogate) {
            let mapped = self.mapped(table)?;
            let rules = self.rules(&mapped.name)?;
            for (place, codec) in mapped.columns.iter().enumerate() {
                let Some(generator) = generator_of(&codec.column, &rules.triggers) else { continue };
                let Some(max) = self.highest_allowed(&codec.column, generator)? else { continue };
                let is_key = mapped.key.contains(&place);
                let range = KeyClaim::own_range(Some(claim), is_key, max);
                let position = self.with_rows(|site| {
                    let sql = format!(
                        "SELECT MAX({0}) FROM {1} WHERE {0} BETWEEN ? AND ?",
                        codec.quoted(),
                        mapped.quoted
                    );
                    let first = (*range.start()).max(0);
                    let highest = site
                        .connection
                        .patiently(|c| c.value(&sql, &[first.into(), (*range.end()).into()]))?;
                    raise_generator(
                        &mut site.connection,
                        generator,
                        highest.integer().unwrap_or((first - 1).max(0)),
                    )
                })?;
                let warning = |problem| {
                    Finding::warning(format!(
                        "the generated key {:?} of {:?} {problem}",
                        table.shape.columns[place].name,
                        table.name()
                    ))
                    .with_fix("make the column BIGINT with `rowcast site upgrade`, or use UUIDs")
                };
                findings.extend(claim.problem(max, position).filter(|_| is_key).map(warning));
            }
        }
        Ok(findings)
    }

    pub(in crate::site) fn advance_generators(
        &mut self,
        table: &Table,
        write: Write,
        rows: &[&Row],
    ) -> Result<()> {
        let mapped = self.mapped(table)?;
        let rules = self.rules(&mapped.name)?;
        for (place, codec) in mapped.columns.iter().enumerate() {
            let (is_key, is_surrogate) =
                (mapped.key.contains(&place), table.has_surrogate && mapped.key[0] == place);
            let generator = if is_surrogate {
                Some("REPL$SURROGATE")
            } else {
                generator_of(&codec.column, &rules.triggers)
            };
            let Some(generator) = generator.filter(|_| write == Write::Insert || !is_key) else { continue };
            let max =
                if is_surrogate { Some(i64::MAX) } else { self.highest_allowed(&codec.column, generator)? };
            let Some(max) = max else { continue };
            let claim: Option<KeyClaim> =
                self.notes(NOTE)?.pop().and_then(|(_, note)| serde_json::from_str(&note).ok());
            let range = KeyClaim::own_range(claim, is_key && !is_surrogate, max);
            // A restored site gets back surrogates that it had issued.
            let own_site = claim.map(|claim| Value::Integer(claim.site.0.into()));
            let ours = rows.iter().filter(|row| !is_surrogate || row.get(mapped.key[1]) == own_site.as_ref());
            let numbers = ours.filter_map(|row| codec.encode(row.get(place)?)?.integer());
            if let Some(highest) = numbers.filter(|number| range.contains(number)).max() {
                raise_generator(&mut self.connection, generator, highest)?;
            }
        }
        Ok(())
    }
}
