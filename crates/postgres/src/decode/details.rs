//! What the catalog adds to a column's type.

use rowcast_model::{ColumnDefault, Details, Kind, Row, RowWriter, Value};

use super::values::push_scalar;
use crate::catalog::{ColumnFacts, ColumnType, EnumLabels, Oid};

/// `modifier` is the column's own.
pub fn details(of: ColumnType, base_name: &str, modifier: i32, facts: Option<&ColumnFacts>) -> Details {
    let modifier = u32::try_from(modifier.max(of.modifier)).ok();
    let (precision, scale) = match (base_name, modifier) {
        // The scale is the low 11 bits, with a sign.
        ("numeric", Some(packed @ 4..)) => {
            (Some((packed - 4) >> 16), Some((((packed - 4) << 21) as i32) >> 21))
        }
        ("time" | "timetz" | "timestamp" | "timestamptz" | "bit" | "varbit", _) => (modifier, None),
        _ => (None, None),
    };
    let expression = facts.and_then(|facts| facts.default.as_deref()).filter(|sql| !sql.starts_with("NULL"));
    let default = |sql| match literal(sql).filter(|_| of.delimiter.is_none()) {
        Some(text) => as_in_a_row(of.kind, text).map(ColumnDefault::Constant),
        None => Some(ColumnDefault::Computed),
    };
    Details {
        is_required: facts.is_some_and(|facts| facts.is_required),
        default: expression.and_then(default),
        base_type: base_name.to_owned(),
        precision,
        scale,
        labels: None,
    }
}

/// `None` if it knows no label of that type.
pub fn labels_of(labels: &EnumLabels, enum_type: Oid) -> Option<Vec<String>> {
    let mut own: Vec<_> = labels.values().filter(|(of, ..)| *of == enum_type).collect();
    own.sort_by(|one, other| one.2.total_cmp(&other.2));
    (!own.is_empty()).then(|| own.into_iter().map(|(_, label, _)| label.clone()).collect())
}

/// The text of a constant that has nothing but casts around it, such as `('-1'::integer)::bigint`.
fn literal(sql: &str) -> Option<String> {
    let sql = sql.trim_start_matches('(');
    let (text, casts) = match sql.strip_prefix('\'') {
        Some(quoted) => {
            quoted.rsplit_once('\'').filter(|(text, _)| !text.replace("''", "").contains('\''))?
        }
        None => Some(sql.split_at(sql.find([':', ')']).unwrap_or(sql.len())))
            .filter(|(text, _)| ["true", "false"].contains(text) || text.parse::<f64>().is_ok())?,
    };
    let is_cast = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || ":(), \"".contains(c);
    casts.chars().all(is_cast).then(|| text.replace("''", "'"))
}

fn as_in_a_row(kind: Kind, text: String) -> Option<String> {
    match kind {
        Kind::Binary => None,
        Kind::Date | Kind::Timestamp | Kind::TimestampWithZone => {
            let mut row = Vec::new();
            push_scalar(&mut RowWriter::new(&mut row), kind, text.as_bytes());
            let Some(Value::Text(iso)) = Row::new(&row).next() else { return None };
            String::from_utf8(iso.to_vec()).ok()
        }
        _ => Some(text),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_constant_under_casts_is_a_literal() {
        for (sql, text) in [
            ("'it''s'::character varying", Some("it's")),
            ("('-1'::integer)::numeric(5,2)", Some("-1")),
            ("1.50", Some("1.50")),
            ("true", Some("true")),
            ("('a'::text || 'b'::text)", None),
            ("(1 + 2)", None),
            ("('1'::bigint + 2)", None),
            ("now()", None),
            ("?", None),
        ] {
            assert_eq!(super::literal(sql).as_deref(), text, "{sql}");
        }
    }
}
