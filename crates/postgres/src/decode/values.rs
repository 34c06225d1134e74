//! From the server's text form of a value to the log's. The stream and snapshots both come through
//! here, with the same session settings, so they cannot disagree.

use rowcast_model::{Kind, RowWriter, Value};

use super::array;
use crate::catalog::ColumnType;

#[inline]
pub fn push_value(row: &mut RowWriter<'_>, column: ColumnType, text: &[u8]) {
    match column.delimiter {
        None => push_scalar(row, column.kind, text),
        Some(delimiter) => array::push(row, column.kind, delimiter, text),
    }
}

#[inline]
pub fn push_scalar(row: &mut RowWriter<'_>, kind: Kind, text: &[u8]) {
    match kind {
        Kind::Boolean => row.push(Value::Boolean(text == b"t")),
        Kind::Integer => row.push(Value::Integer(text)),
        Kind::Float => row.push(Value::Float(text)),
        Kind::Binary => {
            let digit = |hex: u8| (hex & 15) + 9 * (hex >> 6);
            let pairs = text.get(2..).unwrap_or_default().chunks_exact(2);
            row.push_binary_from(pairs.map(|pair| digit(pair[0]) << 4 | digit(pair[1])));
        }
        Kind::Date | Kind::Timestamp | Kind::TimestampWithZone => push_iso_date(row, text),
        _ => row.push(Value::from_text(text)),
    }
}

/// `2026-03-01 10:00:00+00` becomes `2026-03-01T10:00:00Z`. ISO 8601 has a year 0, which is 1 BC, and
/// a sign on years outside 0 to 9999.
#[inline]
fn push_iso_date(row: &mut RowWriter<'_>, text: &[u8]) {
    let Some(year_digits @ 4..) = text.iter().position(|byte| !byte.is_ascii_digit()) else {
        return row.push(Value::from_text(text));
    };
    let (year, rest) = text.split_at(year_digits);
    let unusual_year;
    let (year, rest) = match rest.strip_suffix(b" BC") {
        None if year_digits == 4 => (year, rest),
        before_christ => {
            let year = String::from_utf8_lossy(year).parse::<i64>().unwrap_or_default();
            let year = if before_christ.is_some() { 1 - year } else { year };
            unusual_year = if year == 0 { "0000".into() } else { format!("{year:+05}") };
            (unusual_year.as_bytes(), before_christ.unwrap_or(rest))
        }
    };
    match rest.split_at_checked("-03-01".len()) {
        Some((day, [b' ', time @ ..])) => match time.strip_suffix(b"+00") {
            Some(time) => row.push_text_pieces(&[year, day, b"T", time, b"Z"]),
            None => row.push_text_pieces(&[year, day, b"T", time]),
        },
        _ => row.push_text_pieces(&[year, rest]),
    }
}

#[cfg(test)]
mod tests {
    use rowcast_model::Row;

    use super::*;

    #[test]
    fn dates_become_iso_8601() {
        for (text, iso) in [
            ("2026-03-01", "2026-03-01"),
            ("2026-03-01 10:20:30.5+00", "2026-03-01T10:20:30.5Z"),
            ("0001-12-31 23:59:59 BC", "0000-12-31T23:59:59"),
            ("0044-03-15 12:00:00+00 BC", "-0043-03-15T12:00:00Z"),
            ("294276-01-01", "+294276-01-01"),
            ("-infinity", "-infinity"),
        ] {
            let mut buffer = Vec::new();
            push_scalar(&mut RowWriter::new(&mut buffer), Kind::Timestamp, text.as_bytes());
            assert_eq!(Row::new(&buffer).collect::<Vec<_>>(), [Value::Text(iso.as_bytes())]);
        }
    }
}
