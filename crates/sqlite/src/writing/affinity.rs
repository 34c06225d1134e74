//! What a column does to the values that it is given, and how they are read back.

use std::borrow::Cow;

use rowcast_sites::{ColumnType, Value, canonical, is_same_value};
use rusqlite::types::ValueRef;

/// SQLite's `INTEGER` affinity stores values just as `NUMERIC` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Affinity {
    Text,
    Numeric,
    Real,
    None,
}

impl Affinity {
    pub fn of(type_name: &str, is_strict: bool) -> Self {
        let declared = type_name.to_ascii_uppercase();
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        match () {
            () if has(&["INT"]) => Self::Numeric,
            () if has(&["CHAR", "CLOB", "TEXT"]) => Self::Text,
            () if has(&["BLOB"]) || declared.is_empty() || (is_strict && declared == "ANY") => Self::None,
            () if has(&["REAL", "FLOA", "DOUB"]) => Self::Real,
            () => Self::Numeric,
        }
    }

    /// What the column would store. We bind that, so nothing depends on how SQLite reads or prints a float.
    pub fn apply(self, value: &Value) -> Cow<'_, Value> {
        let changed = match (self, value) {
            // SQLite would store NULL.
            (_, Value::Float(number)) if number.is_nan() => Some(Value::Text("NaN".into())),
            (Self::Text, Value::Integer(number)) => Some(Value::Text(number.to_string())),
            (Self::Text, Value::Float(number)) => Some(Value::Text(format!("{number:?}"))),
            (Self::Real, Value::Integer(number)) => Some(Value::Float(*number as f64)),
            (Self::Numeric, Value::Float(number)) => whole(*number).map(Value::Integer),
            (Self::Numeric | Self::Real, Value::Text(text)) => {
                number_in(text).map(|number| self.apply(&number).into_owned())
            }
            _ => None,
        };
        changed.map_or(Cow::Borrowed(value), Cow::Owned)
    }
}

fn whole(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&number)).then_some(number as i64)
}

/// The number that SQLite sees in a text. It looks no further than a NUL.
fn number_in(text: &str) -> Option<Value> {
    let text = text.split('\0').next()?.trim_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']);
    if !text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte)) {
        return None;
    }
    let whole = text.split_once('.').filter(|(_, zeros)| zeros.bytes().all(|byte| byte == b'0'));
    let whole = whole.map_or(text, |(digits, _)| digits);
    whole.parse().map(Value::Integer).ok().or_else(|| text.parse().map(Value::Float).ok())
}

/// A column of this database, under the type that the plan gives it.
#[derive(Clone, Copy, Debug)]
pub struct Storage {
    pub affinity: Affinity,
    pub kind: ColumnType,
    /// The database converts all text, and puts U+FFFD for what is not UTF-8.
    pub is_utf16: bool,
}

impl Storage {
    /// What to store, unless that would be another value.
    pub fn store(self, value: &Value) -> Option<Cow<'_, Value>> {
        // A column of numbers stores a whole float as an integer, and those have one zero.
        let is_minus_zero =
            matches!(value, Value::Float(number) if *number == 0.0 && number.is_sign_negative());
        if is_minus_zero && matches!(self.affinity, Affinity::Real | Affinity::Numeric) {
            return None;
        }
        if self.is_utf16 && matches!(value, Value::RawText(_)) {
            return None;
        }
        match self.affinity.apply(value) {
            Cow::Owned(stored) => {
                is_same_value(&self.read(stored.clone()), value, self.kind).then_some(Cow::Owned(stored))
            }
            unchanged => Some(unchanged),
        }
    }

    /// The usual form of the plan's type, if storing that gives back what is stored now. So the text of a
    /// date or a document keeps its spelling, and a key that was read finds its row.
    pub fn read(self, stored: Value) -> Value {
        use ColumnType::{Boolean, Decimal, Float, Integer, Json, Other, Text};
        let usual = match (self.kind, &stored) {
            (Boolean | Integer { .. }, Value::Float(_) | Value::Text(_))
            | (Float { .. }, Value::Integer(_) | Value::Text(_))
            | (Decimal { .. } | Json, Value::Integer(_) | Value::Float(_)) => canonical(&stored, self.kind),
            (Text { .. } | Other, Value::Integer(_) | Value::Float(_)) => Affinity::Text.apply(&stored),
            _ => return stored,
        };
        match usual {
            Cow::Owned(usual) if *self.affinity.apply(&usual) == stored => usual,
            _ => stored,
        }
    }
}

pub fn value_of(stored: ValueRef) -> Value {
    match stored {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Float(number),
        ValueRef::Text(bytes) => str::from_utf8(bytes)
            .map_or_else(|_| Value::RawText(bytes.into()), |text| Value::Text(text.into())),
        ValueRef::Blob(bytes) => Value::Binary(bytes.into()),
    }
}

pub fn bound(value: &Value) -> ValueRef<'_> {
    match value {
        Value::Null => ValueRef::Null,
        Value::Integer(number) => ValueRef::Integer(*number),
        Value::Float(number) => ValueRef::Real(*number),
        Value::Text(text) => ValueRef::Text(text.as_bytes()),
        Value::RawText(bytes) => ValueRef::Text(bytes),
        Value::Binary(bytes) => ValueRef::Blob(bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(text: &str) -> Value {
        Value::Text(text.into())
    }

    #[test]
    fn sqlite_stores_unchanged_what_we_say_it_will_store() {
        let texts = [
            "", "7", " 7 ", "+7", "7.", ".5", "1e3", "1e", "-", ".", "0x10", "1 2", "inf", "1e999", "7\0",
            "1.5\0x",
        ];
        let floats = [1.0, 1.5, 1e17, 1e19, f64::INFINITY, f64::NAN, i64::MIN as f64, i64::MAX as f64];
        let mut values =
            vec![Value::Integer(i64::MAX), text("9223372036854775808"), Value::Binary(b"1".into())];
        values.extend(texts.map(text).into_iter().chain(floats.map(Value::Float)));
        let connection = rusqlite::Connection::open_in_memory().unwrap();
        for type_name in ["TEXT", "DECIMAL(5,2)", "POINT", "DOUBLE", "", "ANY"] {
            connection
                .execute_batch(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t(v {type_name})"))
                .unwrap();
            for value in &values {
                let expected = Affinity::of(type_name, false).apply(value);
                connection.execute("REPLACE INTO t(rowid, v) VALUES (1, ?1)", [bound(&expected)]).unwrap();
                let stored = connection.query_row("SELECT v FROM t", [], |row| row.get_ref(0).map(value_of));
                assert_eq!(stored.unwrap(), *expected, "{value:?} in {type_name}");
            }
        }
    }

    #[test]
    fn a_value_is_stored_only_if_it_stays_the_same() {
        let kind = ColumnType::Decimal { precision: Some(30), scale: Some(2) };
        let money = Storage { affinity: Affinity::Numeric, kind, is_utf16: false };
        for exact in ["1.50", "-3.00", "9007199254740993.00", "NaN"].map(text) {
            assert_eq!(money.read(money.store(&exact).unwrap().into_owned()), exact);
        }
        assert_eq!(money.store(&text("12345678901234567.89")), None);

        let code = Storage { kind: ColumnType::Text { max_chars: None }, ..money };
        assert_eq!((code.store(&text("007")), code.store(&text("7\0"))), (None, None));
        assert_eq!(code.read(code.store(&text("7")).unwrap().into_owned()), text("7"));

        let count = Storage { affinity: Affinity::Real, kind: ColumnType::Integer { bits: 64 }, ..money };
        assert_eq!(count.store(&Value::Integer((1 << 53) + 1)), None);
        assert_eq!(count.read(Value::Float(2.0)), Value::Integer(2));
    }
}
