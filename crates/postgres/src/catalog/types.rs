//! What each type's values are. A type's nature never changes, so asking now is right for any time.

use std::collections::HashMap;

use rowcast_model::{Kind, Result};
use serde::Deserialize;

use super::Oid;
use crate::wire::{Connection, literal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColumnType {
    pub kind: Kind,
    /// What stands between the elements, if it is an array.
    pub delimiter: Option<u8>,
    /// The type under all domains and arrays.
    pub base: Oid,
    /// That of the domain, as a column of a domain has none.
    pub modifier: i32,
    pub is_enum: bool,
}

#[derive(Deserialize)]
struct Definition {
    is_enum: bool,
    /// Only of a type that is written in C.
    name: Option<String>,
    modifier: i32,
    domain_of: Oid,
    array_of: Oid,
    delimiter: u8,
}

#[derive(Default)]
pub struct Types {
    resolved: HashMap<Oid, ColumnType>,
    names: HashMap<(Oid, i32), String>,
    base_names: HashMap<Oid, String>,
    /// What the stream said of a type: all there is to know once it has been dropped. For a domain it
    /// names the base type. The schema is empty for `pg_catalog`.
    announced: HashMap<Oid, (String, String)>,
}

impl Types {
    pub fn announce(&mut self, oid: Oid, schema: String, name: String) {
        self.announced.insert(oid, (schema, name));
    }

    pub fn resolve(&mut self, sql: &mut Connection, oid: Oid) -> Result<ColumnType> {
        if let Some(known) = self.resolved.get(&oid) {
            return Ok(*known);
        }
        let definition: Option<Definition> = sql
            .all(&format!(
                "SELECT json_build_object('is_enum', typtype = 'e', 'domain_of', typbasetype::int8,
                     'array_of', CASE typoutput WHEN 'array_out'::regproc THEN typelem::int8 ELSE 0 END,
                     'delimiter', ascii(typdelim::text), 'modifier', typtypmod,
                     'name', CASE typtype WHEN 'b' THEN typname END)
                 FROM pg_type WHERE oid = {oid}"
            ))?
            .pop();
        self.base_names.extend(definition.as_ref().and_then(|found| Some((oid, found.name.clone()?))));
        let plain = |kind| ColumnType { kind, delimiter: None, base: oid, modifier: -1, is_enum: false };
        let resolved = match definition {
            None => self.resolve_dropped(sql, oid)?,
            Some(Definition { domain_of: base @ 1.., modifier, .. }) => {
                let base = self.resolve(sql, base)?;
                ColumnType { modifier: base.modifier.max(modifier), ..base }
            }
            Some(Definition { array_of: element @ 1.., delimiter, .. }) => {
                let element = self.resolve(sql, element)?;
                // Elements that are arrays themselves, through a domain, stay text.
                let kind = if element.delimiter.is_some() { Kind::Other } else { element.kind };
                ColumnType { kind, delimiter: Some(delimiter), ..element }
            }
            Some(Definition { is_enum: true, .. }) => ColumnType { is_enum: true, ..plain(Kind::Text) },
            Some(_) => plain(built_in_kind(oid)),
        };
        self.resolved.insert(oid, resolved);
        Ok(resolved)
    }

    fn resolve_dropped(&mut self, sql: &mut Connection, oid: Oid) -> Result<ColumnType> {
        let (schema, name) = self.announced.get(&oid).cloned().unwrap_or_default();
        let query = format!(
            "SELECT to_json(oid::int8) FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace AND typname = {}",
            literal(&name)
        );
        match if schema.is_empty() { sql.all(&query)?.pop() } else { None } {
            Some(built_in) => self.resolve(sql, built_in),
            None => Ok(ColumnType {
                kind: Kind::Other,
                delimiter: name.starts_with('_').then_some(b','),
                base: oid,
                modifier: -1,
                is_enum: false,
            }),
        }
    }

    /// Such as `int4`. Empty for an enum, a range or a composite, and for elements that are arrays.
    pub fn base_name(&self, of: ColumnType) -> &str {
        let is_whole = of.kind != Kind::Other || built_in_kind(of.base) == Kind::Other;
        self.base_names.get(&of.base).filter(|_| is_whole).map_or("", String::as_str)
    }

    pub fn name(&mut self, sql: &mut Connection, oid: Oid, modifier: i32) -> Result<String> {
        if let Some(name) = self.names.get(&(oid, modifier)) {
            return Ok(name.clone());
        }
        let found = sql
            .all(&format!("SELECT to_json(format_type(oid, {modifier})) FROM pg_type WHERE oid = {oid}"))?
            .pop();
        let name = found
            .unwrap_or_else(|| self.announced.get(&oid).map_or("unknown".into(), |(_, name)| name.clone()));
        self.names.insert((oid, modifier), name.clone());
        Ok(name)
    }
}

fn built_in_kind(oid: Oid) -> Kind {
    match oid {
        16 => Kind::Boolean,
        17 => Kind::Binary,
        20 | 21 | 23 | 26 => Kind::Integer,
        18 | 19 | 25 | 1042 | 1043 => Kind::Text,
        114 | 3802 => Kind::Json,
        700 | 701 => Kind::Float,
        1082 => Kind::Date,
        1083 => Kind::Time,
        1114 => Kind::Timestamp,
        1184 => Kind::TimestampWithZone,
        1266 => Kind::TimeWithZone,
        1700 => Kind::Decimal,
        2950 => Kind::Uuid,
        _ => Kind::Other,
    }
}
