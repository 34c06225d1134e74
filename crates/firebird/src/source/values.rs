//! To the log's form of a value. The journal and snapshots both come through here, so they cannot disagree.

use rowcast_model::{RowWriter, Value};

use crate::catalog::{Column, FieldType};
use crate::wire::Datum;

pub fn push(row: &mut RowWriter<'_>, column: &Column, datum: &Datum) {
    match datum {
        Datum::Null => row.push(Value::Null),
        Datum::Boolean(truth) => row.push(Value::Boolean(*truth)),
        Datum::Number { .. } if matches!(column.kind, FieldType::Integer { bits: ..=64 }) => {
            row.push(Value::Integer(datum.to_string().as_bytes()));
        }
        Datum::Float(_) | Datum::Double(_) => {
            let digits = datum.to_string().replace("inf", "Infinity");
            row.push(Value::Float(digits.strip_suffix(".0").unwrap_or(&digits).as_bytes()));
        }
        Datum::Text(text) => row.push(Value::Text(text.as_bytes())),
        Datum::RawText(bytes) => row.push(Value::RawText(bytes)),
        Datum::Binary(bytes) => row.push(Value::Binary(bytes)),
        Datum::Timestamp(moment) => row.push(Value::Text(moment.to_string().as_bytes())),
        Datum::Instant(moment) => row.push(Value::Text(format!("{moment}Z").as_bytes())),
        Datum::Number { .. } | Datum::Date(_) | Datum::Time(_) => {
            row.push(Value::Text(datum.to_string().as_bytes()))
        }
    }
}
