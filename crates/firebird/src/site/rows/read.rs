//! Reads the application's rows.
//!
//! A byte that its column's character set leaves undefined, such as 0x98 in WIN1251, is read as NUL with no error.
//! So a value with a NUL in it is read again as bytes.

use rowcast_model::{Error, Result};
use rowcast_sites::{Key, Row};

use crate::catalog::FieldType;
use crate::lookup::{for_keys, is_comparable};
use crate::names::joined;
use crate::site::FirebirdSite;
use crate::site::mapping::Mapped;
use crate::wire::{Connection, Datum, SqlError, code};

fn undefined_bytes(table: &Mapped) -> Error {
    Error::failed(format!(
        "a row of {} holds bytes that are not text in their column's character set",
        table.name
    ))
    .with_fix("mend that value: in WIN1251 it has the byte 0x98, and in ASCII one above 0x7F")
}

fn explained(table: &Mapped, error: SqlError) -> Error {
    if error.is(&[code::TRANSLITERATION, code::MALFORMED_STRING]) {
        undefined_bytes(table)
    } else {
        error.into()
    }
}

/// The columns, and then the row's physical address.
fn select(table: &Mapped, places: &[usize]) -> String {
    let columns = places.iter().map(|&place| table.columns[place].column.selected("t."));
    format!("SELECT {}, t.RDB$DB_KEY FROM {} t", joined(columns, ", "), table.quoted)
}

/// In pieces, as the server converts a whole blob whatever it is cast to.
fn stored_bytes(
    connection: &mut Connection,
    table: &Mapped,
    column: &str,
    address: &[Datum],
) -> Result<Vec<u8>> {
    const PIECE_BYTES: usize = 30_000;
    let sql = format!(
        "SELECT CAST(SUBSTRING(CAST(t.{column} AS BLOB SUB_TYPE BINARY) FROM CAST(? AS INTEGER) FOR {PIECE_BYTES}) \
         AS VARCHAR({PIECE_BYTES}) CHARACTER SET OCTETS) FROM {} t WHERE t.RDB$DB_KEY = ?",
        table.quoted
    );
    let mut bytes = Vec::new();
    loop {
        let piece = connection.value(&sql, &[&[(bytes.len() as i64 + 1).into()], address].concat())?;
        let piece = piece.bytes().unwrap_or_default();
        bytes.extend_from_slice(piece);
        if piece.len() < PIECE_BYTES {
            return Ok(bytes);
        }
    }
}

fn decode(connection: &mut Connection, table: &Mapped, places: &[usize], mut row: Vec<Datum>) -> Result<Row> {
    let address = Vec::from_iter(row.pop());
    let value = |(&place, mut datum): (&usize, Datum)| {
        let codec = &table.columns[place];
        let zeros = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte == 0).count();
        if let Some(text) = datum.text().filter(|text| codec.column.may_lose_bytes() && text.contains('\0')) {
            let mut bytes = stored_bytes(connection, table, &codec.quoted(), &address)?;
            while matches!(codec.column.kind, FieldType::Char { .. })
                && bytes.pop_if(|byte| *byte == b' ').is_some()
            {}
            match zeros(&bytes) == zeros(text.as_bytes()) {
                true => {}
                // No statement could find the row by such a key.
                false if table.key.contains(&place) => return Err(undefined_bytes(table)),
                false => datum = Datum::RawText(bytes),
            }
        }
        Ok(codec.decode(datum))
    };
    places.iter().zip(row).map(value).collect()
}

impl FirebirdSite {
    /// `None` if no row can have it.
    pub(super) fn findable(&mut self, table: &Mapped, key: &Key) -> Result<Option<Vec<Datum>>> {
        let Some(parts) = table.encode_key(key) else { return Ok(None) };
        Ok(is_comparable(&mut self.connection, table.key_columns().zip(&parts))?.then_some(parts))
    }

    /// Gives the columns at `places`. `ending` follows the statement.
    pub(super) fn find_rows(
        &mut self,
        table: &Mapped,
        places: &[usize],
        ending: &str,
        keys: &[&Key],
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let keys = keys
            .iter()
            .filter_map(|key| self.findable(table, key).transpose())
            .collect::<Result<Vec<_>>>()?;
        let visit = |connection: &mut Connection, row| visit(decode(connection, table, places, row)?);
        for_keys(&mut self.connection, [&select(table, places), &table.has_key(), ending], &keys, visit)
            .map_err(|error| explained(table, error))
    }

    pub(in crate::site) fn scan(
        &mut self,
        table: &Mapped,
        places: &[usize],
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let visit = |connection: &mut Connection, row| visit(decode(connection, table, places, row)?);
        self.connection
            .for_each_with(&select(table, places), &[], visit)
            .map_err(|error| explained(table, error))
    }

    pub(super) fn lock(&mut self, table: &Mapped, keys: &[&Key]) -> Result<Vec<Key>> {
        let mut found = Vec::new();
        self.find_rows(table, &table.key, "WITH LOCK", keys, |key| {
            found.push(Key::of(&key));
            Ok(())
        })?;
        Ok(found)
    }
}
