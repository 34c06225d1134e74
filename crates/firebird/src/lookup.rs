//! Finds rows by their keys, many in one statement.

use rowcast_model::Result;

use crate::names::joined;
use crate::values::Codec;
use crate::wire::{Connection, Datum, SqlError};

/// Firebird tests each row that it finds against every key of the statement, so more would be slower.
const MOST_KEYS: usize = 48;

/// `a = ? AND b = ?`.
pub fn has_key<'a>(key: impl Iterator<Item = &'a Codec>) -> String {
    joined(key.map(|codec| format!("t.{} = ?", codec.quoted())), " AND ")
}

/// Runs `SELECT ... WHERE` with `condition` for each key, and then `ending`.
pub fn for_keys(
    connection: &mut Connection,
    [select, condition, ending]: [&str; 3],
    keys: &[Vec<Datum>],
    mut visit: impl FnMut(&mut Connection, Vec<Datum>) -> Result<()>,
) -> Result<(), SqlError> {
    for keys in keys.chunks(MOST_KEYS) {
        // The last key fills the list, so that few statements need preparing.
        let count = [1, 8].into_iter().find(|&count| keys.len() <= count).unwrap_or(MOST_KEYS);
        let filled = keys.iter().chain(keys.last().into_iter().cycle()).take(count);
        let sql = format!("{select} WHERE ({}) {ending}", vec![condition; count].join(") OR ("));
        connection.for_each_with(&sql, &Vec::from_iter(filled.flatten().cloned()), &mut visit)?;
    }
    Ok(())
}

/// Whether the server can even compare a column with this key. It fails on a character that the column lacks.
pub fn is_comparable<'a>(
    connection: &mut Connection,
    key: impl Iterator<Item = (&'a Codec, &'a Datum)>,
) -> Result<bool> {
    for (codec, datum) in key.filter(|(codec, datum)| codec.is_in_doubt(datum)) {
        let sql = format!("EXECUTE BLOCK (v {} = ?) AS BEGIN END", codec.column.type_sql());
        match connection.execute(&sql, std::slice::from_ref(datum)) {
            Err(error) if error.is_about_the_data() => return Ok(false),
            outcome => outcome?,
        };
    }
    Ok(true)
}
