//! Gives a table, `t`, the rows of its snapshot, `s`, and leaves alone those that it has already.

use rowcast_apply::Missing;

use super::rows::Table;
use crate::database::Database;
use crate::failure::Outcome;
use crate::schema::joined;

impl Table {
    pub(super) fn mark(&self, database: &Database, time: &str, condition: &str) -> Outcome<()> {
        let marker = self.slots.last().map_or("", |slot| &slot.name);
        let sql = format!(
            "UPDATE {} {} AS t SET {marker} = ?1 WHERE t.{marker} IS NULL AND {condition}",
            self.on_conflict, self.name
        );
        Ok(database.execute(&sql, [time]).map(drop)?)
    }

    pub(super) fn merge(&self, database: &Database, snapshot: &str, missing: Missing<'_>) -> Outcome<()> {
        let (table, rowid, places) = (&self.name, self.rowid, self.written());
        // `quote` stops at a NUL, and `hex` alone would round a real.
        let image_of = |alias: &str| {
            let value = |&place: &usize| {
                format!(
                    "iif(typeof({0}) = 'text', 't' || hex({0}), quote({0}))",
                    format!("{alias}.{}", self.slots[place].name)
                )
            };
            let groups = places
                .chunks(100)
                .map(|group| format!("concat_ws(',', {})", joined(group.iter().map(value))));
            format!("concat_ws(',', {})", joined(groups))
        };
        let same_key = self.key.iter().map(|&place| format!("t.{0} = s.{0}", self.slots[place].name));
        let same_key = Vec::from_iter(same_key).join(" AND ");
        // With no key, the second of some equal rows is matched by the second on the other side.
        let unmatched = |own: &str, other: &str| {
            let image = image_of("r");
            format!(
                "{rowid} IN (SELECT place FROM (
                     SELECT place, row_number() OVER (PARTITION BY image, side) AS n, sum(side) OVER (PARTITION BY image) AS others, side
                     FROM (SELECT r.{rowid} AS place, {image} AS image, 0 AS side FROM {own} r
                           UNION ALL SELECT 0, {image}, 1 FROM {other} r))
                 WHERE side = 0 AND n > others)"
            )
        };
        let (is_missing, is_new) = match self.key.is_empty() {
            true => (unmatched(table, snapshot), unmatched(snapshot, table)),
            false => (
                format!("NOT EXISTS (SELECT 1 FROM {snapshot} s WHERE {same_key})"),
                format!("NOT EXISTS (SELECT 1 FROM {table} t WHERE {same_key})"),
            ),
        };
        match missing {
            Missing::Deleted => {
                database.execute_batch(&format!("DELETE FROM {table} AS t WHERE {is_missing}"))?
            }
            Missing::Marked(time) => self.mark(database, time, &is_missing)?,
            Missing::Kept => {}
        }
        if !self.key.is_empty() {
            // All go out before any comes back, as they may swap unique values.
            let differs = format!("{same_key} AND {} <> {}", image_of("t"), image_of("s"));
            let is_written = |name: &String| self.slots.iter().any(|slot| slot.name == *name);
            let value = |name: &String| format!("{}.{name}", if is_written(name) { "s" } else { "t" });
            database.execute_batch(&format!(
                "INSERT INTO {} SELECT {} FROM {table} t JOIN {snapshot} s ON {differs};
                 DELETE FROM {table} AS t WHERE EXISTS (SELECT 1 FROM {snapshot} s WHERE {differs})",
                self.hold(database)?,
                joined(self.stored_names().iter().map(value))
            ))?;
            self.put_back(database)?;
        }
        let names = self.names(&places);
        Ok(database.execute_batch(&format!(
            "INSERT {} INTO {table} ({names}) SELECT {names} FROM {snapshot} s WHERE {is_new}",
            self.on_conflict
        ))?)
    }
}
