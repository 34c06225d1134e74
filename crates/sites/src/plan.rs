//! What a tree replicates, and how. Central decides it, and it travels down with the rows.

use serde::{Deserialize, Serialize};

use crate::{TableId, TableShape};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Rises with every change. A site sends rows up only once it has its parent's.
    pub version: u64,
    /// How many upgrade scripts have been run.
    pub upgrades: u64,
    pub journals: Vec<Journal>,
    pub tables: Vec<Table>,
    pub last_table_id: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub id: TableId,
    /// As central has it. Each site's own table has the same columns, perhaps in another order or type.
    pub shape: TableShape,
    /// `Journal::name`.
    pub journal: String,
    pub direction: Direction,
    /// The column that holds a row's address.
    pub route_by: Option<String>,
    /// The user's triggers write the journal, and Rowcast makes none.
    pub has_own_triggers: bool,
    pub has_surrogate: bool,
    pub policy: Policy,
}

impl Table {
    pub fn name(&self) -> &str {
        &self.shape.name
    }

    pub fn is_routed(&self) -> bool {
        self.route_by.is_some() || self.has_own_triggers
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    #[default]
    Both,
    Down,
    Up,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    #[default]
    Latest,
    Central,
    Manual,
}

/// A journal and its ledger. Each has an archive, named as it is with `_OLD` at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Journal {
    /// In upper case. The main journal's is empty.
    pub name: String,
    /// Like `REPL$CHANGELOG`. It needs no quotes, and each engine folds it as it does such names.
    pub changes_table: String,
    pub ledger_table: String,
}

impl Journal {
    pub const MAIN: &str = "";
    pub const UPGRADES: &str = "UPG";

    pub fn named(name: &str) -> Self {
        let changes_table = format!("REPL${name}CHANGELOG");
        Self { name: name.into(), ledger_table: format!("{changes_table}DET"), changes_table }
    }
}
