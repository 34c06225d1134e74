//! Keeps each sequence past the values that are written to its column.

use std::collections::BTreeMap;

use rowcast_model::{Result, Value};
use rowcast_sites::ColumnType;

use crate::site::link::Link;
use crate::site::relation::Column;
use crate::wire::literal;

/// By name: the furthest value since the last commit, and whether the sequence counts up.
#[derive(Default)]
pub struct Sequences(BTreeMap<String, (i64, bool)>);

impl Sequences {
    pub fn note<'a>(&mut self, column: &Column, values: impl Iterator<Item = Value<'a>>) {
        let Some(sequence) = &column.sequence else { return };
        let numbers = values.filter_map(|value| match value {
            Value::Integer(digits) => str::from_utf8(digits).ok()?.parse::<i64>().ok(),
            _ => None,
        });
        let is_rising = sequence.step > 0;
        let all = numbers.chain(self.0.get(&sequence.name).map(|(furthest, _)| *furthest));
        if let Some(furthest) = if is_rising { all.max() } else { all.min() } {
            self.0.insert(sequence.name.clone(), (furthest, is_rising));
        }
    }

    pub fn note_stored(&mut self, link: &mut Link, column: &Column, table: &str) -> Result<()> {
        if column.sequence.is_some() && matches!(column.kind(), ColumnType::Integer { .. }) {
            let name = column.quoted();
            let ends: [Option<String>; 2] = link.one(&format!(
                "SELECT json_build_array(min({name})::text, max({name})::text) FROM {table}"
            ))?;
            self.note(column, ends.iter().flatten().map(|digits| Value::Integer(digits.as_bytes())));
        }
        Ok(())
    }

    /// Statements that never move a sequence back, and that pass over one that is gone or not ours to set.
    pub fn take_advances(&mut self) -> String {
        let advance = |(name, (furthest, is_rising)): (String, (i64, bool))| {
            format!(
                "SELECT pg_catalog.setval(seqrelid, least(greatest({furthest}, seqmin), seqmax)) FROM pg_catalog.pg_sequence
                 WHERE seqrelid = pg_catalog.to_regclass({}) AND CASE WHEN pg_catalog.has_sequence_privilege(seqrelid, 'UPDATE')
                     AND pg_catalog.has_sequence_privilege(seqrelid, 'SELECT, USAGE')
                     THEN {furthest} {} coalesce(pg_catalog.pg_sequence_last_value(seqrelid)::numeric + seqincrement / abs(seqincrement), seqstart) END;",
                literal(name),
                if is_rising { ">=" } else { "<=" }
            )
        };
        std::mem::take(&mut self.0).into_iter().map(advance).collect()
    }
}
