//! The application's tables as this database has them, and how they line up with the plan's.

use std::collections::HashMap;
use std::sync::Arc;

use rowcast_model::{Error, ErrorKind, Result, quote_identifier};
use rowcast_sites::{ColumnType, Table};
use serde::Deserialize;

use super::PostgresSite;
use super::values::Codec;
use crate::catalog::Oid;
use crate::wire::literal;

/// The comment on each of Rowcast's tables and sequences. A journal may have any name.
pub const OWN_COMMENT: &str = "Kept by Rowcast for replication between sites";
pub const SURROGATE: [&str; 2] = ["replid", "replgrpid"];

#[derive(Clone, Deserialize)]
pub struct Relation {
    pub oid: Oid,
    /// With its schema, and quoted, as are the other names here but those of columns.
    pub name: String,
    pub owner: String,
    pub is_partitioned: bool,
    /// It has partitions, inherits or is inherited, so a statement on another table may change its rows.
    pub has_relatives: bool,
    pub hides_rows: bool,
    /// At every level.
    pub partitions: Vec<(Oid, String)>,
    pub has_deferrable_key: bool,
    primary_key: Vec<i16>,
    pub columns: Vec<Column>,
}

#[derive(Clone, Deserialize)]
pub struct Column {
    pub name: String,
    pub number: i16,
    pub declared_type: String,
    /// Under all domains, and with no modifier: a cast to it cuts nothing.
    pub base_type: String,
    pub base_oid: Oid,
    pub element_oid: Oid,
    pub is_enum: bool,
    pub modifier: i32,
    pub is_nullable: bool,
    pub is_computed: bool,
    pub is_always_identity: bool,
    /// Where the key's `=` is, for a type of an extension.
    operator_schema: Option<String>,
    pub sequence: Option<Sequence>,
}

#[derive(Clone, Deserialize)]
pub struct Sequence {
    pub name: String,
    pub max: i64,
    pub step: i64,
}

impl Column {
    pub fn quoted(&self) -> String {
        quote_identifier(&self.name)
    }

    pub fn equals(&self) -> String {
        format!("OPERATOR({}.=)", self.operator_schema.as_deref().unwrap_or("pg_catalog"))
    }
}

impl Relation {
    /// A partitioned table with its partitions; a parent without its children, which are tables of their own.
    pub fn own_rows(&self) -> String {
        format!("{}{}", if self.is_partitioned { "" } else { "ONLY " }, self.name)
    }

    /// The table and its partitions.
    pub fn oids(&self) -> impl Iterator<Item = Oid> {
        std::iter::once(self.oid).chain(self.partitions.iter().map(|(oid, _)| *oid))
    }

    pub fn stored_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !column.is_computed)
    }

    /// By its exact name, or else in any letter case.
    pub fn column(&self, name: &str) -> Option<&Column> {
        (self.columns.iter().find(|column| column.name == name))
            .or_else(|| self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)))
    }

    /// None if there is none, or if a part of it is computed and so does not travel.
    pub fn primary_key(&self) -> Option<Vec<&Column>> {
        let column = |number: &i16| self.stored_columns().find(|column| column.number == *number);
        self.primary_key.iter().map(column).collect::<Option<Vec<_>>>().filter(|key| !key.is_empty())
    }

    pub fn surrogate_key(&self) -> Option<Vec<&Column>> {
        SURROGATE.iter().map(|name| self.column(name)).collect()
    }
}

/// The application's tables, named as in `TableShape::name`.
#[derive(Default)]
pub struct Names {
    pub in_order: Vec<String>,
    by_oid: HashMap<Oid, String>,
    exact: HashMap<String, Oid>,
    folded: HashMap<String, Oid>,
}

impl Names {
    pub fn of(&self, oid: Oid) -> Option<&str> {
        self.by_oid.get(&oid).map(String::as_str)
    }

    pub fn find(&self, name: &str) -> Option<Oid> {
        self.exact.get(name).or_else(|| self.folded.get(&name.to_lowercase())).copied()
    }
}

/// A table of the plan, here.
pub struct Mapped {
    pub relation: Arc<Relation>,
    /// In the plan's order.
    pub columns: Vec<Codec>,
    /// Indexes into `columns`.
    pub key: Vec<usize>,
    pub has_surrogate: bool,
}

impl Mapped {
    pub fn key_columns(&self) -> impl Iterator<Item = &Codec> {
        self.key.iter().filter_map(|&index| self.columns.get(index))
    }
}

pub fn oid_array(oids: impl IntoIterator<Item = Oid>) -> String {
    format!("'{{{}}}'::oid[]", oids.into_iter().map(|oid| oid.to_string()).collect::<Vec<_>>().join(","))
}

pub fn hidden_rows(table: &str, role: &str) -> Error {
    Error::failed(format!("row-level security hides rows of the table {table:?} from the role {role:?}"))
        .with_fix(format!("ALTER ROLE {} BYPASSRLS", quote_identifier(role)))
}

impl PostgresSite {
    pub(super) fn names(&mut self) -> Result<Arc<Names>> {
        if let Some(names) = &self.transaction.catalog.names {
            return Ok(names.clone());
        }
        let tables: Vec<(Oid, String, String, bool)> = self.link.all_by_key(&format!(
            "SELECT json_build_array(c.oid::int8, nspname, relname, EXISTS (
                 SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e' OFFSET 0))
             FROM pg_class c, LATERAL (SELECT nspname FROM pg_namespace WHERE oid = relnamespace OFFSET 0) n
             WHERE relkind IN ('r', 'p') AND NOT relispartition AND relpersistence <> 't' AND c.oid >= 16384
               AND nspname <> 'information_schema' AND relname NOT ILIKE 'repl$%' AND NOT EXISTS (
                   SELECT FROM pg_description
                   WHERE objoid = c.oid AND classoid = 'pg_class'::regclass AND description = '{OWN_COMMENT}' OFFSET 0)
             ORDER BY nspname <> {}, nspname, relname",
            literal(&self.link.facts.schema)
        ))?;
        let mut names = Names::default();
        for (oid, schema, table, is_an_extensions) in tables {
            let qualified = format!("{schema}.{table}");
            let name = if schema == self.link.facts.schema { table } else { qualified.clone() };
            names.by_oid.insert(oid, name.clone());
            names.exact.entry(name.clone()).or_insert(oid);
            names.folded.entry(name.to_lowercase()).or_insert(oid);
            names.folded.entry(qualified.to_lowercase()).or_insert(oid);
            names.in_order.extend((!is_an_extensions).then_some(name));
        }
        Ok(self.transaction.catalog.names.insert(Arc::new(names)).clone())
    }

    /// One for each name, in order.
    pub(super) fn relations(&mut self, names: &[&str]) -> Result<Vec<Option<Arc<Relation>>>> {
        let known = self.names()?;
        let oids: Vec<Option<Oid>> = names.iter().map(|name| known.find(name)).collect();
        let cache = &mut self.transaction.catalog.relations;
        let unread: Vec<Oid> =
            oids.iter().flatten().copied().filter(|oid| !cache.contains_key(oid)).collect();
        if !unread.is_empty() {
            let query = include_str!("relation.sql").replace("{oids}", &oid_array(unread));
            let relations: Vec<Relation> = self.link.all_by_key(&query)?;
            cache.extend(relations.into_iter().map(|relation| (relation.oid, Arc::new(relation))));
        }
        Ok(oids.into_iter().map(|oid| cache.get(&oid?).cloned()).collect())
    }

    pub(super) fn relation(&mut self, name: &str) -> Result<Arc<Relation>> {
        self.relations(&[name])?.pop().flatten().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("there is no table {name:?}"))
                .with_fix("make it again as it was, or correct the name")
        })
    }

    pub(super) fn mapped(&mut self, table: &Table) -> Result<Arc<Mapped>> {
        let kinds = || table.shape.columns.iter().map(|column| column.kind);
        let is_current = |mapped: &&Arc<Mapped>| {
            mapped.key == table.shape.key && mapped.columns.iter().map(|codec| codec.planned).eq(kinds())
        };
        if let Some(mapped) = self.transaction.catalog.tables.get(&table.id).filter(is_current) {
            return Ok(mapped.clone());
        }
        let relation = self.relation(table.name())?;
        if relation.hides_rows {
            return Err(hidden_rows(table.name(), &self.link.facts.role));
        }
        let codec = |name: &str, kind: ColumnType| match relation.column(name) {
            Some(column) => Ok(Codec::new(column.clone(), kind, &self.link.facts.encoding)),
            None => Err(Error::failed(format!("the table {:?} has no column {name:?}", table.name()))
                .with_fix("undo that change, and make it for all sites with `rowcast site upgrade`")),
        };
        let columns = table.shape.columns.iter().map(|column| codec(&column.name, column.kind));
        let mapped = Arc::new(Mapped {
            columns: columns.collect::<Result<_>>()?,
            key: table.shape.key.clone(),
            has_surrogate: table.has_surrogate,
            relation,
        });
        self.transaction.catalog.tables.insert(table.id, mapped.clone());
        Ok(mapped)
    }

    /// After DDL.
    pub(super) fn forget_catalog(&mut self) {
        self.transaction.catalog = Default::default();
    }
}
