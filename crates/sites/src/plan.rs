//! What a tree replicates, and how. Central decides it, and it travels down with the rows.

use serde::{Deserialize, Serialize};

use crate::{TableId, TableShape};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Rises with every change. Rows travel only between two sites that have the same plan.
    pub version: u64,
    /// Random, to tell two plans with one version apart after central has been restored.
    pub token: u64,
    /// How many upgrade scripts have been run.
    pub upgrades: u64,
    pub journals: Vec<Journal>,
    pub tables: Vec<Table>,
    /// Names that tables had before an upgrade. Journal rows keep them, and a user's triggers may go on writing them.
    #[serde(default)]
    pub former_names: Vec<(String, TableId)>,
}

impl Plan {
    pub fn table(&self, id: TableId) -> Option<&Table> {
        self.tables.iter().find(|table| table.id == id)
    }

    /// By its exact name, or else in any letter case.
    pub fn table_named(&self, name: &str) -> Option<&Table> {
        let exact = self.tables.iter().find(|table| table.name() == name);
        exact.or_else(|| self.tables.iter().find(|table| table.name().eq_ignore_ascii_case(name)))
    }

    /// The table that a journal row with this `TABLENAME` is about.
    pub(crate) fn table_of_change(&self, name: &str) -> Option<&Table> {
        let former = || self.former_names.iter().find(|(former, _)| former.eq_ignore_ascii_case(name));
        self.table_named(name).or_else(|| self.table(former()?.1))
    }

    /// Each `TABLENAME` that the table's journal rows may have.
    pub(crate) fn names_of<'a>(&'a self, table: &'a Table) -> impl Iterator<Item = &'a str> {
        let former =
            self.former_names.iter().filter(|(name, id)| *id == table.id && self.table_named(name).is_none());
        former.map(|(name, _)| name.as_str()).chain([table.name()])
    }

    pub fn journal(&self, name: &str) -> Option<&Journal> {
        self.journals.iter().find(|journal| journal.name == name)
    }

    pub(crate) fn tables_of<'a>(&'a self, journal: &'a Journal) -> impl Iterator<Item = &'a Table> + Clone {
        self.tables.iter().filter(|table| table.journal == journal.name)
    }

    /// What to cover so that no table has Rowcast's triggers.
    pub(crate) fn without_tables(&self) -> Self {
        Self {
            tables: Vec::new(),
            journals: self.journals.clone(),
            former_names: self.former_names.clone(),
            ..*self
        }
    }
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
    /// Under the policy `merge`, the columns whose concurrent changes add up.
    pub counters: Vec<String>,
}

impl Table {
    pub fn name(&self) -> &str {
        &self.shape.name
    }

    pub fn is_counter(&self, column: &str) -> bool {
        self.counters.iter().any(|counter| counter == column)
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
    Merge,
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

    /// Its changes, its ledger, and then the archive of each.
    pub fn tables(&self) -> [String; 4] {
        let (changes, ledger) = (&self.changes_table, &self.ledger_table);
        [changes.clone(), ledger.clone(), format!("{changes}_OLD"), format!("{ledger}_OLD")]
    }
}
