//! The trigger that journals a table's changes. No value can make it fail.

use rowcast_model::quote_identifier;
use rowcast_sites::Table;

use crate::catalog::{Column, FieldType};
use crate::names::{joined, literal};
use crate::site::books::replid::{MAX_REPLID_BYTES, UNSPELT, is_bare};
use crate::triggers::{APPLYING, EVERY_TABLE};
use crate::wire::MAX_TEXT_BYTES;

/// The most bytes that a column's text takes.
fn width(column: &Column) -> usize {
    match column.kind {
        FieldType::Char { chars } | FieldType::Varchar { chars } => {
            (4 * chars as usize).min(MAX_TEXT_BYTES - 1)
        }
        FieldType::Binary { bytes } | FieldType::Varbinary { bytes } => (bytes as usize).max(36),
        _ => 64,
    }
}

/// The column's bytes, as `replid` reads them.
fn spelt(column: &Column, row: &str) -> String {
    let (value, width) = (format!("{row}.{}", quote_identifier(&column.name)), width(column));
    let text = match column.kind {
        FieldType::Char { .. } | FieldType::Varchar { .. } => {
            let is_padded = matches!(column.kind, FieldType::Char { .. });
            let value = if is_padded { format!("TRIM(TRAILING FROM {value})") } else { value };
            let converted = format!("CAST({value} AS VARCHAR({}) CHARACTER SET UTF8)", width / 4);
            let bytes = |text: &str| format!("CAST({text} AS VARCHAR({width}) CHARACTER SET OCTETS)");
            match &column.charset {
                Some(charset) if column.may_lose_bytes() => {
                    let back = bytes(&format!(
                        "CAST({converted} AS VARCHAR({}) CHARACTER SET {charset})",
                        width / 4
                    ));
                    format!("IIF({back} = {}, {converted}, NULL)", bytes(&value))
                }
                _ if column.has_no_charset() => value,
                _ => converted,
            }
        }
        FieldType::Binary { bytes: 16 } => format!("UUID_TO_CHAR({value})"),
        FieldType::Float | FieldType::Double => {
            let value = format!("CAST({value} AS DOUBLE PRECISION)");
            let exponent = format!("MINVALUE(1023, CAST(FLOOR(LOG(2, ABS({value}))) AS INTEGER))");
            let scaled = format!("({value} / POWER(2e0, {exponent}) * 268435456e0)");
            format!(
                "IIF({value} = TRUNC({value}) AND ABS({value}) < 1e15, \
                 TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM CAST({value} AS VARCHAR(30)))), \
                 CAST(TRUNC({scaled}) AS INTEGER) || ':' || CAST(({scaled} - TRUNC({scaled})) * 268435456e0 AS INTEGER) || ':' || {exponent})"
            )
        }
        _ => value,
    };
    format!("CAST({text} AS VARCHAR({width}) CHARACTER SET OCTETS)")
}

fn key_bytes(key: &[&Column], row: &str) -> String {
    let element = |column: &&Column| match spelt(column, row) {
        bytes if is_bare(column.kind) => bytes,
        bytes => format!(r#"'"' || REPLACE(REPLACE({bytes}, '\', '\\'), '"', '\"') || '"'"#),
    };
    match key {
        [only] => spelt(only, row),
        _ => format!("'[' || {} || ']'", joined(key.iter().map(element), " || ',' || ")),
    }
}

/// `key` has the table's own columns. `journal` is quoted.
pub fn body(table: &Table, key: &[&Column], route: Option<&Column>, journal: &str) -> String {
    let (key, issuer) = match key {
        [id, issuer] if table.has_surrogate => (std::slice::from_ref(id), Some(*issuer)),
        key => (key, None),
    };
    let is_plain = matches!(key, [only] if matches!(only.kind, FieldType::Integer { .. }));
    let bytes = key.iter().map(|column| 2 * width(column) + 4).sum::<usize>().min(MAX_TEXT_BYTES);
    let (name, mut variables) = (literal(table.name()), String::new());
    let [old, new] = ["OLD", "NEW"].map(|row| {
        let of = |column: &Column| format!("{row}.{}", quote_identifier(&column.name));
        let (mut steps, mut id, mut exact, mut address) =
            (String::new(), of(key[0]), "NULL".into(), "NULL".into());
        if !is_plain {
            variables += &format!(
                "DECLARE {row}_KEY VARCHAR({bytes}) CHARACTER SET OCTETS;\n\
                 DECLARE {row}_ID VARCHAR({MAX_REPLID_BYTES}) CHARACTER SET UTF8;\n"
            );
            steps += &format!(
                "    BEGIN
      {row}_KEY = {};
      IF (OCTET_LENGTH({row}_KEY) <= {MAX_REPLID_BYTES}) THEN {row}_ID = {row}_KEY;
      WHEN ANY DO {row}_ID = NULL;
    END\n",
                key_bytes(key, row)
            );
            id = format!("COALESCE(:{row}_ID, '#' || HASH(:{row}_KEY), '{UNSPELT}')");
            exact = format!("IIF(:{row}_ID IS NULL, :{row}_KEY, NULL)");
        }
        if let Some(route) = route.map(of) {
            variables += &format!("DECLARE {row}_ADDRESS INTEGER;\n");
            steps += &format!(
                "    BEGIN
      {row}_ADDRESS = CAST({route} AS DOUBLE PRECISION);
      IF ({row}_ADDRESS < 1 OR {row}_ADDRESS <> CAST({route} AS DOUBLE PRECISION)) THEN {row}_ADDRESS = 0;
      WHEN ANY DO {row}_ADDRESS = 0;
    END\n"
            );
            address = format!(":{row}_ADDRESS");
        }
        let operation = if row == "OLD" { "'D'" } else { "IIF(:IS_SAME = 1, 'U', 'I')" };
        let insert = format!(
            "INSERT INTO {journal} (TABLENAME, OP, REPLID, REPLGRPID, TOGRPID, EXACTID)\n    \
             VALUES ({name}, {operation}, {id}, {}, {address}, {exact});",
            issuer.map_or("0".into(), of)
        );
        (steps, insert)
    });
    let is_equal = |column: &Column| format!("OLD.{0} = NEW.{0}", quote_identifier(&column.name));
    // By its bytes, as a key is equal to one that differs in trailing spaces, or in some collations in case.
    let same_bytes = "OLD_KEY = NEW_KEY AND OCTET_LENGTH(OLD_KEY) = OCTET_LENGTH(NEW_KEY)";
    let is_same = joined(
        [if is_plain { is_equal(key[0]) } else { same_bytes.into() }].into_iter().chain(issuer.map(is_equal)),
        " AND ",
    );
    format!(
        "AS
DECLARE IS_SAME SMALLINT = 0;
{variables}BEGIN
  IF ({APPLYING} IN ('{EVERY_TABLE}', CAST({name} AS VARCHAR(512) CHARACTER SET NONE))) THEN EXIT;
  IF (NOT INSERTING) THEN BEGIN\n{}  END
  IF (NOT DELETING) THEN BEGIN\n{}  END
  IF (UPDATING AND {is_same}) THEN IS_SAME = 1;
  IF (NOT INSERTING AND IS_SAME = 0) THEN {}
  IF (NOT DELETING) THEN {}
END",
        old.0, new.0, old.1, new.1
    )
}
