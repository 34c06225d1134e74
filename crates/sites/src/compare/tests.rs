use super::*;
use crate::ColumnShape;

const MONEY: ColumnType = ColumnType::Decimal { precision: Some(5), scale: Some(2) };
const DECIMAL: ColumnType = ColumnType::Decimal { precision: None, scale: None };
const DOUBLE: ColumnType = ColumnType::Float { bits: 64 };
const BIGINT: ColumnType = ColumnType::Integer { bits: 64 };

fn text(text: &str) -> Value {
    Value::Text(text.into())
}

#[test]
fn spellings_of_one_value_come_to_its_usual_form() {
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    for (kind, spelling, usual) in [
        (MONEY, Value::Float(1.5), text("1.50")),
        (MONEY, Value::Integer(-3), text("-3.00")),
        (MONEY, text("-0.000"), text("0.00")),
        (MONEY, text("5e-2"), text("0.05")),
        (DECIMAL, text("+012.3400e3"), text("12340")),
        (DECIMAL, Value::Float(f64::NEG_INFINITY), text("-Infinity")),
        (DOUBLE, Value::Integer(3), Value::Float(3.0)),
        (DOUBLE, text("0.1"), Value::Float(0.1)),
        (BIGINT, Value::Float(2f64.powi(62)), Value::Integer(1 << 62)),
        (BIGINT, text("7.0"), Value::Integer(7)),
        (ColumnType::Boolean, text("TRUE"), Value::Integer(1)),
        (ColumnType::Uuid, text(&uuid.to_uppercase().replace('-', "")), text(uuid)),
        (ColumnType::Date, text("2026-03-01T00:00:00"), text("2026-03-01")),
        (ColumnType::Time, text("10:00"), text("10:00:00")),
        (ColumnType::Timestamp, text("2026-03-01T10:00:10.500Z"), text("2026-03-01 10:00:10.5")),
        (ColumnType::TimestampWithZone, text("2026-03-01 01:00+05:30"), text("2026-02-28 19:30:00+00:00")),
        (
            ColumnType::Json,
            text(r#" {"b": [1.50, {}], "\u0061": null} "#),
            text(r#"{"a":null,"b":[1.5,{}]}"#),
        ),
        (ColumnType::Json, Value::Integer(100), text("100")),
        (ColumnType::Json, text(r#"{"b":2,"a":0,"b":1}"#), text(r#"{"a":0,"b":2,"b":1}"#)),
    ] {
        assert_eq!(*canonical(&spelling, kind), usual);
        assert_eq!(*canonical(&usual, kind), usual);
    }
}

#[test]
fn nothing_is_rounded_and_what_is_not_of_the_type_is_unchanged() {
    for (kind, value) in [
        (MONEY, text("1.005")),
        (MONEY, text("1e999999999")),
        (MONEY, text("")),
        (DECIMAL, text("12345678901234567890.123456789012345678901")),
        (DOUBLE, Value::Integer((1 << 53) + 1)),
        (DOUBLE, Value::Integer(i64::MAX)),
        (DOUBLE, text("0.10000000000000000001")),
        (DOUBLE, text("1e999")),
        (BIGINT, Value::Float(1.5)),
        (BIGINT, Value::Float(2f64.powi(63))),
        (ColumnType::Boolean, Value::Integer(2)),
        (ColumnType::Date, text("2026-02-30")),
        (ColumnType::Date, text("2026-03-01 00:00:01")),
        (ColumnType::Date, text("2026-03-0я")),
        (ColumnType::Timestamp, text("2026-03-01 10:00:00.1234567891")),
        (ColumnType::Timestamp, text("2026-03-01 10:00:00+02:00")),
        (ColumnType::Json, text("[0.12345678901234567890123]")),
        (ColumnType::Json, text("[1 2]")),
        (ColumnType::Json, text(&["[ ".repeat(5000), "]".repeat(5000)].concat())),
        (ColumnType::Text { max_chars: None }, text("1.50")),
        (ColumnType::Any, Value::Float(1.0)),
    ] {
        assert_eq!(*canonical(&value, kind), value);
    }
}

#[test]
fn rows_compare_by_value_and_print_as_json() {
    let column = |(name, kind): (&str, _)| ColumnShape {
        name: name.into(),
        kind,
        native_type: String::new(),
        is_nullable: true,
        default: None,
    };
    let shape = TableShape {
        name: "t".into(),
        engine: "sqlite".into(),
        columns: [("z", MONEY), ("f", DOUBLE), ("b", ColumnType::Binary), ("\"", ColumnType::Any)]
            .map(column)
            .into(),
        key: vec![0],
        has_generated_key: false,
        indexes: Vec::new(),
        foreign_keys: Vec::new(),
        native: serde_json::Value::Null,
        not_portable: Vec::new(),
    };
    let row = |price, float| [price, float, Value::Binary(vec![0xff]), text("a\0")];
    let first = row(text("1.50"), Value::Float(f64::NAN));
    assert!(is_same_row(&shape, &first, &row(Value::Float(1.5), text("NaN"))));
    assert!(!is_same_row(&shape, &first, &row(Value::Float(1.501), text("NaN"))));
    assert!(!is_same_row(&shape, &first, &row(text("1.50"), Value::Null)));
    assert_eq!(row_as_json(&shape, &first), r#"{"z":"1.50","f":"NaN","b":"/w==","\"":"a\u0000"}"#);
}
