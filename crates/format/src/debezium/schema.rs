//! Debezium's default mapping of each engine's types.

use std::borrow::Cow;

use rowcast_model::{Column, Details, Kind, Value};

use super::time::Unit;
use super::value::Encoding;
use crate::json;

/// A Kafka Connect schema: the text before `optional`, and the text after it.
pub struct Schema(&'static str, Cow<'static, str>);

const BOOLEAN: &str = r#""boolean""#;
const INT32: &str = r#""int32""#;
const INT64: &str = r#""int64""#;
const DOUBLE: &str = r#""double""#;
const STRING: &str = r#""string""#;
const BYTES: &str = r#""bytes""#;
const VARIABLE_DECIMAL: &str = concat!(
    r#""struct","fields":[{"type":"int32","optional":false,"field":"scale"},"#,
    r#"{"type":"bytes","optional":false,"field":"value"}]"#
);
const POINT: &str = concat!(
    r#""struct","fields":[{"type":"double","optional":false,"field":"x"},{"type":"double","optional":false,"field":"y"},"#,
    r#"{"type":"bytes","optional":true,"field":"wkb"},{"type":"int32","optional":true,"field":"srid"}]"#
);
const GEOMETRY: &str = concat!(
    r#""struct","fields":[{"type":"bytes","optional":false,"field":"wkb"},"#,
    r#"{"type":"int32","optional":true,"field":"srid"}]"#
);
const DOUBLES: &str = r#""array","items":{"type":"double","optional":false}"#;
const FLOATS: &str = r#""array","items":{"type":"float","optional":false}"#;
const SPARSE_VECTOR: &str = concat!(
    r#""struct","fields":[{"type":"int16","optional":false,"field":"dimensions"},{"type":"map","#,
    r#""keys":{"type":"int16","optional":false},"values":{"type":"double","optional":false},"#,
    r#""optional":false,"field":"vector"}]"#
);

impl Schema {
    fn plain(literal: &'static str) -> Self {
        Self(literal, Cow::Borrowed(""))
    }

    fn named(literal: &'static str, name: &str) -> Self {
        Self(literal, format!(r#","name":"io.debezium.{name}","version":1"#).into())
    }

    fn with(self, name: &str, json: &str) -> Self {
        Self(self.0, format!(r#"{},"{name}":{json}"#, self.1).into())
    }

    /// As a struct's field, inside so many arrays. `name` and `default` are JSON.
    pub fn write(
        &self,
        out: &mut Vec<u8>,
        arrays: usize,
        is_optional: bool,
        default: Option<&[u8]>,
        name: &[u8],
    ) {
        let optional = |depth: usize| -> &[u8] {
            if is_optional || depth > 0 { br#","optional":true"# } else { br#","optional":false"# }
        };
        (0..arrays).for_each(|_| out.extend_from_slice(br#"{"type":"array","items":"#));
        for piece in [br#"{"type":"#, self.0.as_bytes(), optional(arrays), self.1.as_bytes()] {
            out.extend_from_slice(piece);
        }
        for depth in (0..arrays).rev() {
            out.push(b'}');
            out.extend_from_slice(optional(depth));
        }
        if let Some(default) = default {
            out.extend_from_slice(br#","default":"#);
            out.extend_from_slice(default);
        }
        out.extend_from_slice(br#","field":"#);
        out.extend_from_slice(name);
        out.push(b'}');
    }
}

/// For a value in its native form, or for its elements.
pub fn of_value(value: Value<'_>) -> Schema {
    fn literal(value: Value<'_>) -> Option<&'static str> {
        match value {
            Value::Null | Value::Absent => None,
            Value::Boolean(_) => Some(BOOLEAN),
            Value::Integer(_) => Some(INT64),
            Value::Float(_) => Some(DOUBLE),
            Value::Text(_) => Some(STRING),
            Value::Binary(_) | Value::RawText(_) => Some(BYTES),
            Value::Array(array) => array.elements().find_map(literal),
        }
    }
    Schema::plain(literal(value).unwrap_or(STRING))
}

pub fn of_column(column: &Column, engine: &str) -> (Encoding, Schema) {
    let own = match engine {
        "postgresql" => of_postgres(column),
        "mysql" => of_mysql(column),
        "sqlite" => of_sqlite(column),
        _ => None,
    };
    own.unwrap_or_else(|| of_kind(column))
}

fn of_postgres(column: &Column) -> Option<(Encoding, Schema)> {
    let length = column.details.precision.unwrap_or(i32::MAX as u32);
    let text = |name| (Encoding::Text, Schema::named(STRING, name));
    let geometry = |name: &str| {
        let schema = Schema::named(GEOMETRY, &format!("data.geometry.{name}"));
        (Encoding::Geometry, schema.with("doc", &format!("\"{name}\"")))
    };
    Some(match column.details.base_type.as_str() {
        "int2" => (Encoding::Integer, Schema::plain(r#""int16""#)),
        "int4" => (Encoding::Integer, Schema::plain(INT32)),
        "float4" => (Encoding::Float, Schema::plain(r#""float""#)),
        "money" => (Encoding::Money, decimal(r#"{"scale":"2"}"#)),
        "interval" => (Encoding::Interval, Schema::named(INT64, "time.MicroDuration")),
        "bit" | "varbit" if length == 1 => (Encoding::Bit, Schema::plain(BOOLEAN)),
        "bit" | "varbit" => (Encoding::Bits, bits(length)),
        "point" => (
            Encoding::Point,
            Schema::named(POINT, "data.geometry.Point").with("doc", r#""Geometry (POINT)""#),
        ),
        "xml" => text("data.Xml"),
        "ltree" => text("data.Ltree"),
        "tsvector" => text("data.Tsvector"),
        "hstore" => (Encoding::Hstore, Schema::named(STRING, "data.Json")),
        "geometry" => geometry("Geometry"),
        "geography" => geometry("Geography"),
        "vector" => (Encoding::Vector, Schema::named(DOUBLES, "data.DoubleVector")),
        "halfvec" => (Encoding::Vector, Schema::named(FLOATS, "data.FloatVector")),
        "sparsevec" => (Encoding::SparseVector, Schema::named(SPARSE_VECTOR, "data.SparseDoubleVector")),
        _ => return None,
    })
}

fn of_mysql(column: &Column) -> Option<(Encoding, Schema)> {
    let Details { base_type, precision, labels, .. } = &column.details;
    let integer = |literal| (Encoding::Integer, Schema::plain(literal));
    let geometry = |is_point, literal, name, doc| {
        (Encoding::StoredGeometry { is_point }, Schema::named(literal, name).with("doc", doc))
    };
    Some(match (base_type.as_str(), column.type_name.ends_with(" unsigned")) {
        ("tinyint", _) | ("smallint", false) => integer(r#""int16""#),
        ("smallint" | "mediumint", _) | ("int", false) => integer(INT32),
        ("bigint", true) => (Encoding::Unsigned, Schema::plain(INT64)),
        ("float", _) => (Encoding::Float, Schema::plain(r#""float""#)),
        ("year", _) => (Encoding::Integer, Schema::named(INT32, "time.Year")),
        ("time", _) => (Encoding::Time(Unit::Micros), Schema::named(INT64, "time.MicroTime")),
        ("bit", _) => match precision.unwrap_or(1) {
            1 => (Encoding::NumberAsBits(1), Schema::plain(BOOLEAN)),
            length => (Encoding::NumberAsBits(length), bits(length)),
        },
        ("set", _) => (Encoding::Text, labelled("data.EnumSet", labels.as_deref()?)),
        ("point", _) => geometry(true, POINT, "data.geometry.Point", r#""Geometry (POINT)""#),
        (name, _)
            if ["geometry", "multi", "linestring", "polygon"].iter().any(|start| name.starts_with(start)) =>
        {
            geometry(false, GEOMETRY, "data.geometry.Geometry", r#""Geometry""#)
        }
        _ => return None,
    })
}

/// A guess at what such a column mostly holds, so that its schema seldom changes.
fn of_sqlite(column: &Column) -> Option<(Encoding, Schema)> {
    let declared = column.type_name.to_ascii_uppercase();
    match column.kind {
        Kind::Any if declared.contains("BOOL") => Some((Encoding::Integer, Schema::plain(INT64))),
        Kind::Any if declared.contains("NUM") || declared.contains("DEC") => {
            Some((Encoding::Float, Schema::plain(DOUBLE)))
        }
        _ => None,
    }
}

fn of_kind(column: &Column) -> (Encoding, Schema) {
    let Details { precision, scale, labels, .. } = &column.details;
    let digits = precision.unwrap_or(6);
    match column.kind {
        Kind::Boolean => (Encoding::Boolean, Schema::plain(BOOLEAN)),
        Kind::Integer => (Encoding::Integer, Schema::plain(INT64)),
        Kind::Float => (Encoding::Float, Schema::plain(DOUBLE)),
        Kind::Binary => (Encoding::Binary, Schema::plain(BYTES)),
        Kind::Decimal => match precision.zip(*scale) {
            Some((precision, scale)) => {
                let parameters =
                    format!(r#"{{"scale":"{scale}","connect.decimal.precision":"{precision}"}}"#);
                (Encoding::Decimal(scale), decimal(&parameters))
            }
            None => {
                let schema = Schema::named(VARIABLE_DECIMAL, "data.VariableScaleDecimal");
                (Encoding::VariableDecimal, schema.with("doc", r#""Variable scaled decimal""#))
            }
        },
        Kind::Json => (Encoding::Text, Schema::named(STRING, "data.Json")),
        Kind::Uuid => (Encoding::Uuid, Schema::named(STRING, "data.Uuid")),
        Kind::Date => (Encoding::Date, Schema::named(INT32, "time.Date")),
        Kind::Time if digits <= 3 && !column.is_array => {
            (Encoding::Time(Unit::Millis), Schema::named(INT32, "time.Time"))
        }
        Kind::Time => (Encoding::Time(Unit::Micros), Schema::named(INT64, "time.MicroTime")),
        Kind::TimeWithZone => (Encoding::ZonedTime, Schema::named(STRING, "time.ZonedTime")),
        Kind::Timestamp if digits <= 3 => {
            (Encoding::Timestamp(Unit::Millis), Schema::named(INT64, "time.Timestamp"))
        }
        Kind::Timestamp => (Encoding::Timestamp(Unit::Micros), Schema::named(INT64, "time.MicroTimestamp")),
        Kind::TimestampWithZone => {
            (Encoding::ZonedTimestamp(digits.min(9) as usize), Schema::named(STRING, "time.ZonedTimestamp"))
        }
        Kind::Text | Kind::Other | Kind::Any => (
            Encoding::Text,
            labels.as_deref().map_or(Schema::plain(STRING), |all| labelled("data.Enum", all)),
        ),
    }
}

fn decimal(parameters: &str) -> Schema {
    Schema(BYTES, r#","name":"org.apache.kafka.connect.data.Decimal","version":1"#.into())
        .with("parameters", parameters)
}

fn bits(length: u32) -> Schema {
    Schema::named(BYTES, "data.Bits").with("parameters", &format!(r#"{{"length":"{length}"}}"#))
}

fn labelled(name: &str, labels: &[String]) -> Schema {
    let mut allowed = Vec::new();
    json::string(&mut allowed, labels.join(",").as_bytes());
    let parameters = format!(r#"{{"allowed":{}}}"#, String::from_utf8_lossy(&allowed));
    Schema::named(STRING, name).with("parameters", &parameters)
}
