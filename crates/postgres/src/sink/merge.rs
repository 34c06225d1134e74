//! Gives a table, `t`, the rows of its snapshot, `s`, and leaves alone those that it has already.

use rowcast_apply::Missing;
use rowcast_model::{Result, TableName};

use super::PostgresTarget;
use super::rows::{image, list, rewriting};
use super::table::Table;
use crate::site::link::Access;
use crate::wire::literal;

impl PostgresTarget {
    pub(super) fn run_whole(&mut self, statement: &str) -> Result<()> {
        (self.link.plan(Access::Scanning).and_then(|()| self.link.execute(statement)))
            .map_err(|failure| self.judge(failure).into())
    }

    pub(super) fn merge_snapshot(
        &mut self,
        table: &Table,
        snapshot: &TableName,
        missing: Missing<'_>,
    ) -> Result<()> {
        let snapshot = snapshot.quoted();
        let columns = Vec::from_iter(table.written().into_iter().map(|place| table.slots[place].column()));
        let image_of =
            |alias: &str| image(columns.iter().map(|column| format!("{alias}.{}", column.quoted())));
        let equal = table.key.iter().map(|&place| table.slots[place].column());
        let same_key =
            Vec::from_iter(equal.map(|part| format!("t.{0} {1} s.{0}", part.quoted(), part.equals())))
                .join(" AND ");
        // With no key, the second of some equal rows is matched by the second on the other side.
        let unmatched = |own: &str, other: &str| {
            let numbered = |rows: &str| {
                let image = image_of("r");
                format!(
                    "(SELECT tableoid AS part, ctid AS place, {image} AS image, row_number() OVER (PARTITION BY {image}) AS n FROM {rows} r)"
                )
            };
            format!(
                "(tableoid, ctid) IN (SELECT part, place FROM {} a WHERE NOT EXISTS (SELECT FROM {} b WHERE a.image = b.image AND a.n = b.n))",
                numbered(own),
                numbered(other)
            )
        };
        let rows = table.own_rows();
        let (is_missing, is_new) = match table.key.is_empty() {
            true => (unmatched(&rows, &snapshot), unmatched(&snapshot, &rows)),
            false => (
                format!("NOT EXISTS (SELECT FROM {snapshot} s WHERE {same_key})"),
                format!("NOT EXISTS (SELECT FROM {rows} t WHERE {same_key})"),
            ),
        };
        let mut statements = vec![format!("ANALYZE {snapshot}")];
        statements.extend(match missing {
            Missing::Deleted => Some(format!("DELETE FROM {rows} t WHERE {is_missing}")),
            Missing::Marked(time) => Some(marking(table, time, &is_missing)),
            Missing::Kept => None,
        });
        if !table.key.is_empty() {
            let values =
                Vec::from_iter(columns.iter().map(|&column| (column, format!("s.{}", column.quoted()))));
            let differs = format!("{same_key} AND {} <> {}", image_of("t"), image_of("s"));
            statements.push(rewriting(table, &format!("{snapshot} s"), &differs, &values, "0") + " SELECT");
        }
        let names = list(columns.iter().map(|column| column.quoted()));
        statements.push(format!(
            "INSERT INTO {} ({names}) OVERRIDING SYSTEM VALUE SELECT {names} FROM {snapshot} s WHERE {is_new}",
            table.name()
        ));
        statements.iter().try_for_each(|statement| self.run_whole(statement))?;
        columns.iter().try_for_each(|column| self.sequences.note_stored(&mut self.link, column, &snapshot))
    }
}

pub fn marking(table: &Table, time: &str, condition: &str) -> String {
    let marker = table.slots.last().map(|slot| slot.column().quoted()).unwrap_or_default();
    format!(
        "UPDATE {} t SET {marker} = {} WHERE t.{marker} IS NULL AND {condition}",
        table.own_rows(),
        literal(time)
    )
}
