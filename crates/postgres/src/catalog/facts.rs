//! A table as the catalog describes it. One query serves both our polls and the event trigger.

use std::collections::BTreeMap;

use rowcast_model::{Result, TableName};
use serde::{Deserialize, Serialize};

use crate::install::Publications;
use crate::wire::Connection;

pub type Oid = u32;
/// By the label's oid: its type, its text, and a number that orders it.
pub type EnumLabels = BTreeMap<Oid, (Oid, String, f64)>;

/// Generated columns are in the stream only from version 18, and only if stored.
const IS_SENT: &str = "(a.attgenerated = '' OR (a.attgenerated = 's' AND current_setting('server_version_num')::int >= 180000))";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableFacts {
    pub oid: Oid,
    pub name: TableName,
    pub is_partitioned: bool,
    pub columns: Vec<ColumnFacts>,
    /// The replica identity's index, else the primary key. A deferrable key is none, as rows may share
    /// it in the middle of a transaction.
    pub key: Vec<String>,
    /// Whether updates and deletes can be published without making them fail.
    pub has_identity: bool,
    pub has_full_identity: bool,
    /// Where the rows are: the partitions, or the table itself.
    pub leaves: Vec<Leaf>,
    /// Partitions that have had rows since the catalog was read. One may be gone before the next look.
    #[serde(default)]
    pub leaves_seen_in_stream: Vec<Oid>,
    /// Columns that were added with a default, which old rows took without being written.
    pub filled_columns: Vec<String>,
    /// Our publications that hold the table, each with a number that changes if it is added anew.
    /// The number is 0 for a publication of all tables.
    pub publications: BTreeMap<String, Oid>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnFacts {
    pub id: u32,
    pub name: String,
    pub type_oid: Oid,
    pub modifier: i32,
    /// The transaction that last altered the column.
    pub version: u32,
    #[serde(default)]
    pub is_required: bool,
    /// The expression, or `?` for one that is not safe to ask for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leaf {
    pub oid: Oid,
    /// Changes when the table is rewritten or truncated.
    pub file: Oid,
    pub was_born_attached: bool,
    /// Changes when it, or a partition above it, is attached anew.
    pub link: u64,
}

impl TableFacts {
    pub fn column(&self, name: &str) -> Option<&ColumnFacts> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn leaf_oids(&self) -> Vec<Oid> {
        self.leaves.iter().map(|leaf| leaf.oid).collect()
    }

    pub fn has_leaf(&self, oid: Oid) -> bool {
        self.leaves.iter().any(|leaf| leaf.oid == oid) || self.leaves_seen_in_stream.contains(&oid)
    }

    pub fn is_in(&self, publication: &str) -> bool {
        self.publications.contains_key(publication)
    }

    /// The table's rows in a `FROM`: a partitioned table's with its partitions, a parent's without
    /// its inheritance children, which are tables of their own.
    pub fn own_rows(&self) -> String {
        format!("{}{}", if self.is_partitioned { "" } else { "ONLY " }, self.name.quoted())
    }

    /// Why updates and deletes are not captured, and the fix.
    pub fn inserts_only(&self, publications: &Publications) -> Option<(&'static str, String)> {
        let name = &self.name;
        match (self.has_identity, self.is_partitioned) {
            (true, _) if self.is_in(&publications.updates) => None,
            (true, _) => Some((
                "its updates and deletes are not published yet",
                "none is needed: Rowcast publishes them when it gets the lock, and takes a snapshot".into(),
            )),
            (false, false) => Some((
                "it has no usable replica identity",
                format!(
                    "ALTER TABLE {name} ADD PRIMARY KEY (...), not deferrable and with REPLICA IDENTITY DEFAULT; \
                     or ALTER TABLE {name} REPLICA IDENTITY FULL"
                ),
            )),
            (false, true) => Some((
                "its partitions share no replica identity",
                format!(
                    "ALTER TABLE {name} ADD PRIMARY KEY (...); or give every partition REPLICA IDENTITY FULL"
                ),
            )),
        }
    }
}

/// The query for the tables that can be captured and meet `condition`, in which `c` is `pg_class`.
pub fn describe_sql(condition: &str) -> String {
    let key_of = |table| include_str!("key.sql").trim_end().replace("{table}", table);
    (include_str!("describe.sql").trim_end())
        .replace("{key of c}", &key_of("c"))
        .replace("{key of l}", &key_of("l"))
        .replace("{default}", include_str!("default.sql").trim_end())
        .replace("{is_sent}", IS_SENT)
        .replace("{condition}", condition)
}

pub fn describe_all(sql: &mut Connection) -> Result<Vec<TableFacts>> {
    Ok(sql.all(&(describe_sql("true") + " ORDER BY n.nspname, c.relname"))?)
}

pub fn describe(sql: &mut Connection, table: Oid) -> Result<Option<TableFacts>> {
    Ok(sql.all(&describe_sql(&format!("c.oid = {table}")))?.pop())
}
