//! Inserts by `COPY`; updates and deletes by joining the table, `t`, to arrays, `u`.

use rowcast_apply::{Failure, Outcome, Updates};
use rowcast_model::{Row, Value};
use rowcast_sites::{self as shared, ColumnType};

use super::PostgresTarget;
use super::binary::Forms;
use super::table::{Slot, Table, unfit};
use crate::site::link::Access;
use crate::site::relation::Column;
use crate::site::rows::keys::{typed, unnested};
use crate::site::rows::write::push_copy_text;
use crate::wire::{BinaryRows, Format, Parameter};

const ROWS_A_PART: usize = 2000;

impl PostgresTarget {
    pub(super) fn insert_rows(&mut self, table: &Table, rows: &[Row<'_>]) -> Outcome {
        let written = table.written();
        self.inspect(table, &written, rows.iter())?;
        let names = list(written.iter().map(|&place| table.slots[place].column().quoted()));
        let names = if written.is_empty() { names } else { format!("({names})") };
        let statement = format!("COPY {} {names} FROM STDIN", table.name());
        let copied = Forms::of(table).map_or(Ok(0), |forms| self.copy_binary(&statement, &forms, rows))?;
        let rows = &rows[copied..];
        if rows.is_empty() {
            return Ok(());
        }
        // A row that is unfit ends the `COPY` early, and the attempt undoes those before it.
        let mut encoded = Ok(());
        let parts = rows
            .chunks(ROWS_A_PART)
            .map_while(|rows| copy_text(table, rows).map_err(|unfit| encoded = Err(unfit)).ok());
        (self.link.plan(Access::Writing).and_then(|()| self.link.copy_parts(&statement, parts)))
            .map_err(|failure| self.judge(failure))?;
        encoded
    }

    /// Stops before the first part that has a value with no form, and says how many rows it has inserted.
    fn copy_binary(&mut self, statement: &str, forms: &Forms, rows: &[Row<'_>]) -> Outcome<usize> {
        let mut copied = 0;
        let encode = |rows: &[Row<'_>]| forms.encode(rows).inspect(|_| copied += rows.len());
        let mut parts = rows.chunks(ROWS_A_PART).map_while(encode);
        let Some(first) = parts.next() else { return Ok(0) };
        let parts = [BinaryRows::HEADER.to_vec(), first].into_iter().chain(parts);
        let (statement, parts) =
            (format!("{statement} (FORMAT binary)"), parts.chain([BinaryRows::TRAILER.to_vec()]));
        (self.link.plan(Access::Writing).and_then(|()| self.link.copy_parts(&statement, parts)))
            .map_err(|failure| self.judge(failure))?;
        Ok(copied)
    }

    pub(super) fn update_rows(&mut self, table: &Table, updates: &Updates<'_>) -> Outcome<Vec<usize>> {
        let mut set = updates.columns.to_vec();
        set.retain(|&place| !table.slots[place].column().is_computed);
        let afters = || updates.rows.iter().map(|update| &update.after);
        self.inspect(table, &set, afters())?;
        let mut parameters = arrays(table, &table.key, updates.rows.iter().map(|update| &update.before))?;
        parameters.extend(arrays(table, &set, afters())?);

        let (source, condition) = (unnested(parameters.len()), has_key(table));
        let values = set.iter().enumerate().map(|(index, &place)| {
            (table.slots[place].column(), typed(table.key.len() + index, &table.slots[place].codec))
        });
        let values = Vec::from_iter(values);
        let statement = match () {
            () if values.is_empty() => {
                format!("SELECT u.n FROM {source}, {} t WHERE {condition}", table.own_rows())
            }
            // No UPDATE may set an identity that is always generated.
            () if updates.all_at_once || values.iter().any(|(column, _)| column.is_always_identity) => {
                rewriting(table, &source, &condition, &values, "u.n") + " SELECT n FROM gone"
            }
            () => format!(
                "UPDATE {} t SET {} FROM {source} WHERE {condition} RETURNING u.n",
                table.own_rows(),
                list(values.iter().map(|(column, value)| format!("{} = {value}", column.quoted())))
            ),
        };
        let mut is_found = vec![false; updates.rows.len()];
        let outcome =
            self.link.query(table.key_access, &statement, &parameters, Format::Binary, |mut fields| {
                is_found
                    .get_mut((fields.integer()? as usize).wrapping_sub(1))
                    .into_iter()
                    .for_each(|is| *is = true);
                Ok(())
            });
        outcome.map_err(|failure| self.judge(failure))?;
        Ok((0..is_found.len()).filter(|&place| !is_found[place]).collect())
    }

    pub(super) fn delete_rows(&mut self, table: &Table, rows: &[Row<'_>]) -> Outcome {
        let places = if table.key.is_empty() { table.written() } else { table.key.clone() };
        // What the table cannot hold is not in it.
        let could_be_there = |row: &&Row<'_>| {
            let mut values = (*row).clone().enumerate().filter(|(place, _)| places.contains(place));
            values.all(|(place, value)| table.slots[place].text(value, &mut Vec::new()).is_ok())
        };
        let rows = Vec::from_iter(rows.iter().filter(could_be_there));
        self.rehearse(table, &places, rows.iter().copied())?;
        let statement = match table.key.is_empty() {
            true => deleting_equal_rows(table, &places),
            false => format!(
                "DELETE FROM {} t USING {} WHERE {}",
                table.own_rows(),
                unnested(places.len()),
                has_key(table)
            ),
        };
        let parameters = arrays(table, &places, rows.into_iter())?;
        (self.link.query(table.key_access, &statement, &parameters, Format::Binary, |_| Ok(())))
            .map_err(|failure| self.judge(failure))
    }

    /// To be done to all values that are stored.
    fn inspect<'a>(
        &mut self,
        table: &Table,
        places: &[usize],
        rows: impl Iterator<Item = &'a Row<'a>> + Clone,
    ) -> Outcome {
        for &place in places {
            self.sequences.note(table.slots[place].column(), column(rows.clone(), place));
        }
        self.rehearse(table, places, rows)
    }

    /// Has the server read and write back the values that it might change in silence.
    fn rehearse<'a>(
        &mut self,
        table: &Table,
        places: &[usize],
        rows: impl Iterator<Item = &'a Row<'a>> + Clone,
    ) -> Outcome {
        for &place in places.iter().filter(|&&place| table.slots[place].is_doubtful()) {
            let (slot, mut texts) = (&table.slots[place], Vec::new());
            for value in column(rows.clone(), place) {
                let mut buffer = Vec::new();
                texts.extend(
                    slot.text(value, &mut buffer)?
                        .filter(|text| slot.column().may_alter(text))
                        .map(Vec::from),
                );
            }
            if texts.is_empty() {
                continue;
            }
            let query = format!("SELECT u.v1::{} FROM {}", slot.column().declared_type, unnested(1));
            let (mut given, mut altered) = (texts.iter(), None);
            let outcome = self.link.query(
                Access::Writing,
                &query,
                &[Parameter::texts(&texts)],
                Format::Text,
                |mut fields| {
                    let stored = fields.next().flatten();
                    if let Some(text) = given.next().filter(|text| stored != Some(text)) {
                        let value = shared::Value::Text(String::from_utf8_lossy(text).into());
                        altered = Some(slot.codec.would_alter(&value, &slot.codec.decode(stored)));
                    }
                    Ok(())
                },
            );
            outcome.map_err(|failure| self.judge(failure))?;
            altered.map_or(Ok(()), |cause| Err(unfit(cause)))?;
        }
        Ok(())
    }
}

fn copy_text(table: &Table, rows: &[Row<'_>]) -> Outcome<Vec<u8>> {
    let (mut data, mut buffer) =
        (Vec::with_capacity(rows.iter().map(|row| row.encoded_bytes() + 16).sum()), Vec::new());
    for row in rows {
        let start = data.len();
        for (slot, value) in
            table.slots.iter().zip(row.clone()).filter(|(slot, _)| !slot.column().is_computed)
        {
            push_copy_text(&mut data, slot.text(value, &mut buffer)?);
            data.push(b'\t');
        }
        data.truncate(start.max(data.len().saturating_sub(1)));
        data.push(b'\n');
    }
    Ok(data)
}

pub fn list(parts: impl Iterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}

pub fn column<'a>(rows: impl Iterator<Item = &'a Row<'a>>, place: usize) -> impl Iterator<Item = Value<'a>> {
    rows.map(move |row| row.clone().nth(place).unwrap_or(Value::Null))
}

/// One array of text for each of those columns.
fn arrays<'a>(
    table: &Table,
    places: &[usize],
    rows: impl Iterator<Item = &'a Row<'a>>,
) -> Result<Vec<Parameter>, Failure> {
    let mut arrays = Vec::from_iter(places.iter().map(|_| Parameter::no_texts()));
    let (mut values, mut buffer) = (Vec::new(), Vec::new());
    let width = places.iter().max().map_or(0, |last| last + 1);
    for row in rows {
        values.clear();
        values.extend(row.clone().chain(std::iter::repeat(Value::Null)).take(width));
        for (array, &place) in arrays.iter_mut().zip(places) {
            array.push(table.slots[place].text(values[place], &mut buffer)?);
        }
    }
    Ok(arrays)
}

fn has_key(table: &Table) -> String {
    let equal = |(index, &place): (usize, &usize)| {
        let codec = &table.slots[place].codec;
        format!("t.{} {} {}", codec.column.quoted(), codec.column.equals(), typed(index, codec))
    };
    Vec::from_iter(table.key.iter().enumerate().map(equal)).join(" AND ")
}

/// A `WITH` that takes the matching rows out as `gone`, each with its number `n`, and only then puts them
/// back with the new values.
pub fn rewriting(
    table: &Table,
    source: &str,
    condition: &str,
    values: &[(&Column, String)],
    number: &str,
) -> String {
    let stored = Vec::from_iter(table.known.relation.stored_columns());
    let value =
        |(index, column): (usize, &&Column)| match values.iter().find(|(set, _)| set.number == column.number)
        {
            Some((_, value)) => format!("{value} AS c{index}"),
            None => format!("t.{} AS c{index}", column.quoted()),
        };
    format!(
        "WITH gone AS (DELETE FROM {} t USING {source} WHERE {condition} RETURNING {}, {number} AS n),
         back AS (INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM gone WHERE (SELECT count(*) FROM gone) > 0)",
        table.own_rows(),
        list(stored.iter().enumerate().map(value)),
        table.name(),
        list(stored.iter().map(|column| column.quoted())),
        list((0..stored.len()).map(|index| format!("c{index}")))
    )
}

/// A row as text, which tells apart all that `=` does not, and works for types that have no `=`.
pub fn image(values: impl Iterator<Item = String>) -> String {
    format!("(ROW({})::text COLLATE \"C\")", list(values))
}

fn deleting_equal_rows(table: &Table, places: &[usize]) -> String {
    let slots = || places.iter().map(|&place| &table.slots[place]).enumerate();
    let given = |(index, slot): (usize, &Slot)| format!("u.v{}::{}", index + 1, slot.column().declared_type);
    // Spares making the text of most rows, and lets an index serve.
    let is_plain =
        |(_, slot): &(usize, &Slot)| matches!(slot.codec.kind, ColumnType::Integer { .. } | ColumnType::Uuid);
    let may_match = slots().find(is_plain).map_or("true".into(), |(index, slot)| {
        let (name, base) = (slot.column().quoted(), &slot.column().base_type);
        format!("t.{name} IS NULL OR t.{name} IN (SELECT pg_catalog.unnest(${})::{base})", index + 1)
    });
    format!(
        "DELETE FROM {rows} WHERE (tableoid, ctid) IN (
             SELECT part, place FROM (
                 SELECT t.tableoid AS part, t.ctid AS place, g.wanted, row_number() OVER (PARTITION BY g.image) AS number
                 FROM {rows} t JOIN (SELECT {} AS image, count(*) AS wanted FROM {} GROUP BY 1) g ON {} = g.image
                 WHERE {may_match}) equal
             WHERE number <= wanted)",
        image(slots().map(given)),
        unnested(places.len()),
        image(slots().map(|(_, slot)| format!("t.{}", slot.column().quoted()))),
        rows = table.own_rows(),
    )
}
