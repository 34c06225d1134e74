//! A table that is ready to be written to, and how each of its columns takes a value.

use std::rc::Rc;
use std::sync::atomic::Ordering;

use rowcast_apply::{Failure, Field, Layout, Outcome};
use rowcast_model::{Error, Result, TableName, Value};
use rowcast_sites::ColumnType;
use serde::Deserialize;

use super::dialect::{plain_text, push_text};
use super::{ENGINE, PostgresTarget};
use crate::catalog::Oid;
use crate::site::link::Access;
use crate::site::relation::{Column, Relation, hidden_rows, oid_array};
use crate::site::schema::cannot_apply;
use crate::site::values::Codec;
use crate::wire::literal;

/// After this many in a row, other writers are kept out of each table until the commit.
const MOST_DEADLOCKS: u32 = 2;

/// What the catalog says of a table.
pub struct Known {
    pub relation: Relation,
    details: Details,
    /// Changes with its columns, indexes and triggers.
    version: String,
}

#[derive(Deserialize)]
struct Details {
    /// The columns of each whole index, and whether it refuses a duplicate at once.
    indexes: Vec<(Vec<i16>, bool)>,
    /// A foreign key has triggers too.
    has_triggers: bool,
}

impl PostgresTarget {
    /// Keeps the table's definition as it is until the commit.
    pub(super) fn lock(&mut self, name: &TableName) -> Result<Rc<Known>> {
        if let Some(known) = self.opened.get(name) {
            return Ok(known.clone());
        }
        let is_losing = self.deadlocks.load(Ordering::Relaxed) >= MOST_DEADLOCKS;
        let known = self.describe(name, if is_losing { "EXCLUSIVE" } else { "ROW EXCLUSIVE" })?;
        if known.relation.hides_rows {
            return Err(hidden_rows(&name.table, &self.link.facts.role));
        } else if known.details.has_triggers && !self.has_silenced_triggers {
            return Err(
                cannot_apply(&self.link).during(format_args!("{name} has triggers, rules or foreign keys"))
            );
        }
        self.opened.insert(name.clone(), known.clone());
        Ok(known)
    }

    pub(super) fn describe(&mut self, name: &TableName, lock: &str) -> Result<Rc<Known>> {
        let versions = |catalog, column| {
            format!(
                "(SELECT pg_catalog.sum(xmin::text::int8 + cmin::text::int8) FROM pg_catalog.{catalog} WHERE {column} = c.oid)"
            )
        };
        let query = format!(
            "LOCK ONLY {} IN {lock} MODE;
             SELECT pg_catalog.json_build_array(c.oid::int8, pg_catalog.concat_ws(' ', c.oid, c.relrowsecurity, c.relhasrules, {}, {}, {}))
             FROM pg_catalog.pg_class c WHERE c.oid = {}::regclass",
            name.quoted(),
            versions("pg_attribute", "attrelid"),
            versions("pg_index", "indrelid"),
            versions("pg_trigger", "tgrelid"),
            literal(name.quoted())
        );
        let (oid, version): (Oid, String) = self.link.one(&query).map_err(|failure| self.judge(failure))?;
        if let Some(known) = self.known.get(name).filter(|known| known.version == version) {
            return Ok(known.clone());
        }
        let relation: Relation =
            self.link.one(&include_str!("../site/relation.sql").replace("{oids}", &oid_array([oid])))?;
        let details = self.link.one(&format!(
            "SELECT json_build_object(
                 'indexes', ARRAY(
                     SELECT json_build_array((indkey::int2[])[0:indnkeyatts - 1], indisunique AND indimmediate)
                     FROM pg_index WHERE indrelid = {oid} AND indisvalid AND indpred IS NULL),
                 'has_triggers', EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY ({family}) AND tgenabled = 'O')
                     OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = {oid} AND ev_enabled = 'O'))",
            family = oid_array(relation.oids())
        ))?;
        let known = Rc::new(Known { relation, details, version });
        self.known.insert(name.clone(), known.clone());
        Ok(known)
    }
}

pub struct Table {
    pub known: Rc<Known>,
    /// In the layout's order.
    pub slots: Vec<Slot>,
    pub key: Vec<usize>,
    pub refuses_duplicates: bool,
    /// How rows are found.
    pub key_access: Access,
}

pub struct Slot {
    pub field: Field,
    pub codec: Codec,
    /// It has the source's very type, so every value fits.
    pub is_verbatim: bool,
    is_in_key: bool,
}

impl Table {
    pub fn new(known: Rc<Known>, layout: &Layout, encoding: &str) -> Result<Self> {
        let slot = |(place, field): (usize, &Field)| {
            let column = known.relation.column(&field.name).ok_or_else(|| {
                Error::failed(format!("it has lost the column {:?}", field.name))
                    .with_fix("start the sink again, which adds it, and take a snapshot of the table")
            })?;
            // Two domains of one name may differ in their width.
            let has_own_width = column.modifier >= 0 && column.declared_type.contains('.');
            let is_same = field.native(ENGINE).is_some_and(|source| source.type_name == column.declared_type);
            Ok(Slot {
                field: field.clone(),
                codec: Codec::new(column.clone(), field.kind, encoding),
                is_verbatim: is_same && !has_own_width,
                is_in_key: layout.key.contains(&place),
            })
        };
        let slots: Vec<Slot> = layout.fields.iter().enumerate().map(slot).collect::<Result<_>>()?;
        let key = Vec::from_iter(layout.key.iter().map(|&place| slots[place].column().number));
        let is_of_key = |columns: &[i16]| columns.iter().all(|column| key.contains(column));
        let indexes = || known.details.indexes.iter();
        let has_index = indexes().any(|(columns, _)| columns.get(..key.len()).is_some_and(is_of_key));
        Ok(Self {
            refuses_duplicates: indexes().any(|(columns, is_unique)| *is_unique && is_of_key(columns)),
            key_access: if has_index && !key.is_empty() { Access::Writing } else { Access::Scanning },
            key: layout.key.clone(),
            slots,
            known,
        })
    }

    /// The places of the columns that the server does not compute.
    pub fn written(&self) -> Vec<usize> {
        (0..self.slots.len()).filter(|&place| !self.slots[place].column().is_computed).collect()
    }

    pub fn name(&self) -> &str {
        &self.known.relation.name
    }

    pub fn own_rows(&self) -> String {
        self.known.relation.own_rows()
    }
}

impl Slot {
    pub fn column(&self) -> &Column {
        &self.codec.column
    }

    /// The value as the server reads it, which may be put in `buffer`. `None` is NULL.
    #[inline]
    pub fn text<'a>(&self, value: Value<'a>, buffer: &'a mut Vec<u8>) -> Outcome<Option<&'a [u8]>> {
        if matches!(value, Value::Null | Value::Absent) {
            return Ok(None);
        }
        buffer.clear();
        match self.field.source.as_ref().filter(|_| self.is_verbatim) {
            Some(column) => match plain_text(value, column) {
                Some(text) => return Ok(Some(text)),
                None => push_text(buffer, value, column),
            },
            None => self.convert(value, buffer)?,
        }
        Ok(Some(buffer))
    }

    fn convert(&self, value: Value<'_>, buffer: &mut Vec<u8>) -> Outcome {
        let (codec, value) = (&self.codec, self.field.portable(value));
        let text = codec.encode(&value).map_err(|_| unfit(codec.cannot_hold(&value)))?;
        // Two keys of the source must not become one.
        if self.is_in_key && codec.is_predictable() && codec.decode(text.as_deref()) != value {
            return Err(unfit(codec.would_alter(&value, &codec.decode(text.as_deref()))));
        }
        buffer.extend_from_slice(text.as_deref().unwrap_or_default());
        Ok(())
    }

    /// Whether only the server can tell that it keeps all of a value.
    pub fn is_doubtful(&self) -> bool {
        !self.is_verbatim && self.codec.kind == ColumnType::Other
    }
}

pub fn unfit(cause: String) -> Failure {
    Failure::Refused(rowcast_apply::unfit_value(cause))
}
