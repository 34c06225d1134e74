//! Values in the protocol's text and binary formats.

use bytes::{BufMut, BytesMut};
use jiff::Timestamp;
use pgwire::api::Type as Postgres;
use pgwire::messages::data::{DataRow, FieldDescription, RowDescription};

use crate::sql::error::{Result, SqlError, State};
use crate::sql::value::{Column, Type, Value};

/// Binary times count from the year 2000.
const EPOCH_MICROS: i64 = 946_684_800_000_000;

/// The format codes of a `Bind`: none for all text, one for all, or one each.
#[derive(Clone, Default)]
pub struct Formats(Vec<i16>);

impl Formats {
    pub fn new(codes: Vec<i16>, count: usize) -> Result<Self> {
        if (codes.len() > 1 && codes.len() != count) || codes.iter().any(|code| !(0..=1).contains(code)) {
            let fix = "give no code, one, or one for each value; 0 is text and 1 is binary";
            return Err(SqlError::new(State::PROTOCOL, "the format codes do not fit the statement", fix));
        }
        Ok(Self(codes))
    }

    pub fn is_binary(&self, index: usize) -> bool {
        self.0.get(index).or(self.0.first()) == Some(&1)
    }
}

pub fn oid_of(kind: Type) -> u32 {
    match kind {
        Type::Boolean => Postgres::BOOL,
        Type::Integer => Postgres::INT8,
        Type::Float => Postgres::FLOAT8,
        Type::Time => Postgres::TIMESTAMPTZ,
        Type::Text | Type::Unknown => Postgres::TEXT,
    }
    .oid()
}

pub fn type_of(oid: u32) -> Type {
    Postgres::from_oid(oid).and_then(|known| Type::named(known.name())).unwrap_or(Type::Unknown)
}

/// Whether the client leaves the type of a parameter to the server.
pub fn is_unspecified(oid: u32) -> bool {
    oid == 0 || oid == Postgres::UNKNOWN.oid()
}

pub fn row_description(columns: &[Column], formats: &Formats) -> RowDescription {
    let field = |(index, column): (usize, &Column)| {
        let size = match column.kind {
            Type::Boolean => 1,
            Type::Integer | Type::Float | Type::Time => 8,
            Type::Text | Type::Unknown => -1,
        };
        FieldDescription::new(
            column.name.clone(),
            0,
            0,
            oid_of(column.kind),
            size,
            -1,
            formats.is_binary(index).into(),
        )
    };
    RowDescription::new(columns.iter().enumerate().map(field).collect())
}

pub fn data_row(columns: &[Column], formats: &Formats, values: Vec<Value>) -> Result<DataRow> {
    let mut data = BytesMut::new();
    for (index, (column, value)) in columns.iter().zip(values).enumerate() {
        let is_textual = !formats.is_binary(index) || matches!(column.kind, Type::Text | Type::Unknown);
        let bytes = match (value.towards(column.kind), column.kind) {
            (Value::Null, _) => None,
            (value, _) if is_textual => value.into_text().map(String::into_bytes),
            (Value::Boolean(value), Type::Boolean) => Some(vec![value.into()]),
            (Value::Integer(number), Type::Integer) => Some(number.to_be_bytes().to_vec()),
            (Value::Float(number), Type::Float) => Some(number.to_be_bytes().to_vec()),
            (Value::Time(time), Type::Time) => {
                Some((time.as_microsecond() - EPOCH_MICROS).to_be_bytes().to_vec())
            }
            _ => {
                let message = format!("the column {} has values of more than one type", column.name);
                return Err(SqlError::new(State::WRONG_TYPE, message, "give it one type with CAST"));
            }
        };
        data.put_i32(bytes.as_ref().map_or(-1, |bytes| bytes.len() as i32));
        data.extend(bytes.unwrap_or_default());
    }
    Ok(DataRow::new(data, columns.len() as i16))
}

pub fn parameter(bytes: Option<&[u8]>, oid: u32, is_binary: bool, number: usize) -> Result<Value> {
    let Some(bytes) = bytes else { return Ok(Value::Null) };
    let kind = type_of(oid);
    if !is_binary || kind == Type::Text {
        let text = str::from_utf8(bytes).map_err(|_| {
            SqlError::new(
                State::ENCODING,
                format!("parameter ${number} is not UTF-8"),
                "set the client to UTF8",
            )
        })?;
        return Ok(Value::from(text).towards(kind));
    }
    binary_parameter(bytes, oid).ok_or_else(|| {
        let message = format!("parameter ${number} is binary data that cannot be read as its type");
        SqlError::new(State::WRONG_TYPE, message, "send it as a string, a whole number or a boolean")
    })
}

fn binary_parameter(bytes: &[u8], oid: u32) -> Option<Value> {
    Some(match Postgres::from_oid(oid)? {
        Postgres::BOOL => Value::Boolean(u8::from_be_bytes(bytes.try_into().ok()?) != 0),
        Postgres::INT2 => Value::Integer(i16::from_be_bytes(bytes.try_into().ok()?).into()),
        Postgres::INT4 => Value::Integer(i32::from_be_bytes(bytes.try_into().ok()?).into()),
        Postgres::INT8 => Value::Integer(i64::from_be_bytes(bytes.try_into().ok()?)),
        Postgres::FLOAT4 => Value::Float(f32::from_be_bytes(bytes.try_into().ok()?).into()),
        Postgres::FLOAT8 => Value::Float(f64::from_be_bytes(bytes.try_into().ok()?)),
        Postgres::NUMERIC => Value::Text(numeric_text(bytes)?).towards(Type::Float),
        Postgres::TIMESTAMP | Postgres::TIMESTAMPTZ => {
            let micros = i64::from_be_bytes(bytes.try_into().ok()?).checked_add(EPOCH_MICROS)?;
            Value::Time(Timestamp::from_microsecond(micros).ok()?)
        }
        _ => return None,
    })
}

/// A header of count, weight, sign and scale, then digits in base 10,000.
fn numeric_text(bytes: &[u8]) -> Option<String> {
    let words: Vec<i16> = bytes.as_chunks().0.iter().map(|word| i16::from_be_bytes(*word)).collect();
    let (&[count, weight, sign, _], digits) = words.split_first_chunk()?;
    let is_sound =
        usize::try_from(count) == Ok(digits.len()) && digits.iter().all(|digit| (0..10_000).contains(digit));
    let sign = [(0, ""), (0x4000, "-")].into_iter().find(|(code, _)| is_sound && *code == sign)?.1;
    let digits: String = digits.iter().map(|digit| format!("{digit:04}")).collect();
    Some(match (i32::from(weight) + 1 - i32::from(count)) * 4 {
        zeros @ 0..=20 => format!("{sign}0{digits}{}", "0".repeat(zeros as usize)),
        exponent => format!("{sign}0{digits}e{exponent}"),
    })
}
