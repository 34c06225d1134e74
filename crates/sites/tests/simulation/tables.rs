//! The application's tables. Each has the columns `id`, `mark` and `extra`, and tests one feature.

use std::collections::BTreeMap;

use rowcast_sites::{
    ColumnShape, ColumnType, Direction, ForeignKey, Index, Key, Policy, ReferentialAction, Row, SiteId,
    TableOptions, TableShape, Value,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Every site fights over its rows.
    Shared,
    /// `extra` is a balance. A site's own accounts add up to nothing.
    Account,
    Down,
    Up,
    /// `extra` is the address.
    Routed,
    /// A new row's key follows the largest present, as in SQLite.
    Generated,
    /// `extra` is unique.
    Unique,
    Parent,
    /// `extra` refers to a parent.
    Child,
    /// Writes to a journal of its own.
    Apart,
    /// Is merged by column, and has histories of its own.
    Stock,
}

pub const SECOND_JOURNAL: &str = "SLOW";

pub type RowId = (Kind, i64);
pub type Records = BTreeMap<RowId, Record>;

/// Numbers a write. No two writes store the same.
pub type Mark = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub mark: Mark,
    pub extra: Option<i64>,
}

impl Kind {
    pub const ALL: [Self; 10] = {
        use Kind::*;
        [Shared, Account, Down, Up, Routed, Generated, Unique, Parent, Child, Apart]
    };

    pub fn name(self) -> &'static str {
        [
            "shared",
            "account",
            "down",
            "up",
            "routed",
            "generated",
            "unique",
            "parent",
            "child",
            "apart",
            "stock",
        ][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().chain([Self::Stock]).find(|kind| kind.name() == name)
    }

    pub fn journal(self) -> &'static str {
        if self == Self::Apart { SECOND_JOURNAL } else { "" }
    }

    pub fn goes_everywhere(self) -> bool {
        !matches!(self, Self::Down | Self::Up | Self::Routed)
    }

    pub fn can_be_parked(self) -> bool {
        matches!(self, Self::Generated | Self::Unique | Self::Parent | Self::Child)
    }

    pub fn options(self, policy: Policy) -> TableOptions {
        TableOptions {
            journal: (self == Self::Apart).then(|| SECOND_JOURNAL.into()),
            direction: match self {
                Self::Down => Some(Direction::Down),
                Self::Up => Some(Direction::Up),
                _ => None,
            },
            route_by: (self == Self::Routed).then(|| "extra".into()),
            policy: Some(if self == Self::Stock { Policy::Merge } else { policy }),
            counters: Vec::from_iter((self == Self::Stock).then(|| (self.name().into(), "extra".into()))),
            ..TableOptions::default()
        }
    }

    pub fn shape(self) -> TableShape {
        let column = |name: &str| ColumnShape {
            name: name.into(),
            kind: ColumnType::Integer { bits: 64 },
            native_type: "bigint".into(),
            is_nullable: name == "extra",
            default: None,
        };
        let index = || Index { name: "one_each".into(), columns: vec!["extra".into()], is_unique: true };
        let foreign_key = || ForeignKey {
            columns: vec!["extra".into()],
            parent: Self::Parent.name().into(),
            parent_columns: vec!["id".into()],
            on_delete: ReferentialAction::Cascade,
            on_update: ReferentialAction::NoAction,
            is_deferred: false,
        };
        TableShape {
            name: self.name().into(),
            engine: "memory".into(),
            columns: ["id", "mark", "extra"].map(column).into(),
            key: vec![0],
            has_generated_key: self == Self::Generated,
            indexes: (self == Self::Unique).then(index).into_iter().collect(),
            foreign_keys: (self == Self::Child).then(foreign_key).into_iter().collect(),
            native: serde_json::Value::Null,
            not_portable: Vec::new(),
        }
    }
}

impl Record {
    pub fn to_row(self, id: i64) -> Row {
        vec![
            Value::Integer(id),
            Value::Integer(self.mark as i64),
            self.extra.map_or(Value::Null, Value::Integer),
        ]
    }

    pub fn from_row(row: &[Value]) -> (i64, Self) {
        let (id, mark, extra) = match *row {
            [Value::Integer(id), Value::Integer(mark), Value::Integer(extra)] => (id, mark, Some(extra)),
            [Value::Integer(id), Value::Integer(mark), Value::Null] => (id, mark, None),
            _ => panic!("no site wrote the row {row:?}"),
        };
        (id, Self { mark: mark as Mark, extra })
    }

    pub fn address(self, kind: Kind) -> Option<SiteId> {
        self.extra.filter(|_| kind == Kind::Routed).map(|site| SiteId(site as u32))
    }
}

pub fn key(id: i64) -> Key {
    Key::of([&Value::Integer(id)])
}

pub fn id_of(key: &Key) -> i64 {
    key.as_str().parse().unwrap()
}

pub fn rows_of(records: &Records, kind: Kind) -> impl Iterator<Item = (i64, Record)> + '_ {
    records.range((kind, i64::MIN)..=(kind, i64::MAX)).map(|(&(_, id), &record)| (id, record))
}

/// Whether another row holds the unique value.
pub fn is_taken(records: &Records, (kind, id): RowId, record: Record) -> bool {
    kind == Kind::Unique
        && record.extra.is_some()
        && rows_of(records, kind).any(|(other, held)| other != id && held.extra == record.extra)
}

pub fn is_orphan(records: &Records, child: Record) -> bool {
    child.extra.is_some_and(|parent| !records.contains_key(&(Kind::Parent, parent)))
}

pub fn account(owner: SiteId, number: i64) -> RowId {
    (Kind::Account, i64::from(owner.0) * 10 + number)
}

pub fn owner_of(account: i64) -> SiteId {
    SiteId((account / 10) as u32)
}
