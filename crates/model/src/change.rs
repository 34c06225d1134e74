use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::{Position, Row, Table, TableName, UnitId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UnixMicros(pub i64);

impl From<SystemTime> for UnixMicros {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64))
    }
}

impl UnixMicros {
    pub fn now() -> Self {
        SystemTime::now().into()
    }
}

/// The one stream that a snapshot is for, by its id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Audience(pub u64);

impl Audience {
    pub const ALL: Self = Self(0);
}

/// A run of events that enters the log whole or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unit {
    pub kind: UnitKind,
    /// The source's transaction id, or 0.
    pub xid: u64,
    pub time: UnixMicros,
    pub audience: Audience,
    /// Where a transaction began in the source's log; for a piece of a snapshot, the first piece.
    pub began: UnitId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitKind {
    /// Committed in the source. Delivered between `begin` and `commit`.
    Transaction,
    /// Made by Rowcast: a piece of a snapshot, or shapes that it saw change. Delivered bare.
    Interlude,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ddl {
    /// Such as `ALTER TABLE`.
    pub command: String,
    pub schema: Option<String>,
    pub table: Option<String>,
    /// `None` where the statement cannot be told apart from others sent with it.
    pub sql: Option<String>,
    /// What unqualified names in `sql` were looked up in.
    pub search_path: Option<String>,
    /// The table's name before the statement, if that renamed or moved it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former: Option<TableName>,
}

impl Ddl {
    /// `None` for a statement on something else, such as a schema.
    pub fn table_name(&self) -> Option<TableName> {
        Some(TableName::new(self.schema.as_ref()?, self.table.as_ref()?))
    }
}

#[derive(Clone, Debug)]
pub enum Change<'a> {
    Begin,
    Commit,
    Insert {
        table: &'a Arc<Table>,
        after: Row<'a>,
    },
    Update {
        table: &'a Arc<Table>,
        before: Option<Row<'a>>,
        after: Row<'a>,
    },
    Delete {
        table: &'a Arc<Table>,
        before: Row<'a>,
    },
    Truncate {
        table: &'a Arc<Table>,
    },
    Ddl(Box<Ddl>),
    /// The table has this shape from here on, whether or not a row follows.
    Describe {
        table: &'a Arc<Table>,
    },
    SnapshotBegin {
        table: &'a Arc<Table>,
        reason: &'a str,
    },
    Read {
        table: &'a Arc<Table>,
        row: Row<'a>,
    },
    SnapshotEnd {
        table: &'a Arc<Table>,
    },
}

impl<'a> Change<'a> {
    #[inline]
    pub fn table(&self) -> Option<&'a Arc<Table>> {
        match self {
            Self::Begin | Self::Commit | Self::Ddl(_) => None,
            Self::Insert { table, .. }
            | Self::Update { table, .. }
            | Self::Delete { table, .. }
            | Self::Truncate { table }
            | Self::Describe { table }
            | Self::SnapshotBegin { table, .. }
            | Self::Read { table, .. }
            | Self::SnapshotEnd { table } => Some(table),
        }
    }

    /// The same change, said of another table with the same columns.
    #[must_use]
    pub fn with_table(mut self, other: &'a Arc<Table>) -> Self {
        match &mut self {
            Self::Begin | Self::Commit | Self::Ddl(_) => {}
            Self::Insert { table, .. }
            | Self::Update { table, .. }
            | Self::Delete { table, .. }
            | Self::Truncate { table }
            | Self::Describe { table }
            | Self::SnapshotBegin { table, .. }
            | Self::Read { table, .. }
            | Self::SnapshotEnd { table } => *table = other,
        }
        self
    }
}

#[derive(Clone, Debug)]
pub struct Event<'a> {
    pub position: Position,
    pub unit: Unit,
    pub change: Change<'a>,
}

impl Event<'_> {
    /// The first event of this one's unit.
    pub fn begin(&self) -> Event<'static> {
        Event { position: Position { index: 0, ..self.position }, unit: self.unit, change: Change::Begin }
    }
}
