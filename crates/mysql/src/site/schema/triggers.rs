//! The text of Rowcast's triggers. Each is named after it, so a name tells whether a trigger is up to date.

use std::sync::Arc;

use rowcast_sites::{Journal, Table};

use crate::site::books::{CHANGE_COLUMNS, LEDGER_COLUMNS, Names};
use crate::site::replid;
use crate::store::catalog::Relation;
use crate::store::column::{Class, Column};
use crate::store::{APPLYING, fingerprint, joined};
use crate::wire::{literal, quote_name};

/// The cut of a journal row that says that a write to its table could not be journalled.
pub const MISSED: i64 = -1;
pub const ROW_EVENTS: [&str; 3] = ["AFTER INSERT", "AFTER UPDATE", "AFTER DELETE"];

pub struct Wanted {
    pub name: String,
    pub table: String,
    pub statement: String,
    /// For each path of a cascade: the table that it ends in, and a word that only a body which follows it has.
    pub paths: Vec<(String, String)>,
}

/// Both are quoted.
pub fn missed_entry(journal: &str, table: &str) -> String {
    format!("INSERT INTO {journal} (TABLENAME, OP, REPLID, CUT) VALUES ({table}, 'U', '', {MISSED})")
}

pub fn name_start(event: &str) -> String {
    format!("REPL${}_", event.replace(' ', "_"))
}

impl Wanted {
    pub fn new(table: &str, event: &str, body: &str) -> Self {
        let definition = format!("{event} ON {} FOR EACH ROW\n{body}", quote_name(table));
        let name = name_start(event) + &fingerprint(&definition);
        Self {
            statement: format!("CREATE TRIGGER {name} {definition}"),
            name,
            table: table.into(),
            paths: Vec::new(),
        }
    }
}

/// A table whose changes Rowcast's triggers write to a journal.
pub struct Journalled {
    pub relation: Arc<Relation>,
    /// As `TABLENAME`, quoted.
    name: String,
    journal: String,
    pub key: Vec<Column>,
    route: Option<Column>,
    has_surrogate: bool,
}

impl Journalled {
    /// `None` if the table lacks a column.
    pub fn new(table: &Table, relation: Arc<Relation>, journal: &Journal) -> Option<Self> {
        let key =
            table.shape.key.iter().map(|&place| relation.column(&table.shape.columns[place].name).cloned());
        Some(Self {
            name: literal(table.name()),
            journal: Names::of(journal).changes,
            key: key.collect::<Option<_>>()?,
            route: table
                .route_by
                .as_ref()
                .map_or(Some(None), |name| relation.column(name).cloned().map(Some))?,
            has_surrogate: table.has_surrogate,
            relation,
        })
    }

    /// The SQL for `REPLID`, `REPLGRPID` and `TOGRPID`, given that for each column's value.
    pub fn values(&self, value: impl Fn(&Column) -> String) -> [String; 3] {
        let parts = Vec::from_iter(self.key.iter().map(|column| (column, value(column))));
        let [id, site] = replid::expressions(&parts, self.has_surrogate);
        [id, site, self.route.as_ref().map_or("NULL".into(), |column| address(column, &value(column)))]
    }

    /// One row to a statement: `INSERT ... SELECT` may lock the journal's counter against other writers.
    pub fn entry(&self, operation: char, values: &[String; 3]) -> String {
        let Self { journal, name, .. } = self;
        format!(
            "INSERT INTO {journal} (TABLENAME, OP, REPLID, REPLGRPID, TOGRPID) VALUES ({name}, '{operation}', {});",
            values.join(", ")
        )
    }

    /// For the start of a block. A column that was renamed or dropped must not fail the application's write.
    pub fn handler(&self) -> String {
        let Self { journal, name, .. } = self;
        format!("DECLARE EXIT HANDLER FOR 1054 {};", missed_entry(journal, name))
    }

    pub fn triggers(&self) -> [Wanted; 3] {
        let [old, new] = ["OLD", "NEW"].map(|row| self.values(|column| format!("{row}.{}", column.quoted)));
        let (insert, delete) = (self.entry('I', &new), self.entry('D', &old));
        let update = format!(
            "IF {} THEN {} ELSE {delete} {insert} END IF;",
            is_unchanged(&self.key),
            self.entry('U', &new)
        );
        let trigger = |event, action: &str| {
            let body = format!("BEGIN {}\nIF {APPLYING} IS NULL THEN {action} END IF;\nEND", self.handler());
            Wanted::new(&self.relation.name, event, &body)
        };
        [trigger(ROW_EVENTS[0], &insert), trigger(ROW_EVENTS[1], &update), trigger(ROW_EVENTS[2], &delete)]
    }
}

/// To the letter: `a` to `A` is a change of key, whatever the collation says.
pub fn is_unchanged<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    let same = |column: &Column| {
        let [old, new] = ["OLD", "NEW"].map(|row| match column.class {
            // Two instants may have one local time.
            Class::Timestamp { .. } => format!("UNIX_TIMESTAMP({row}.{})", column.quoted),
            _ => column.exact(&format!("{row}.{}", column.quoted)),
        });
        format!("{old} <=> {new}")
    };
    joined(columns.into_iter().map(same), " AND ")
}

/// 0 for a value that names no site. A `CAST` of one would be an error.
fn address(column: &Column, value: &str) -> String {
    let text = format!("trim(CAST({} AS CHAR CHARACTER SET utf8mb4))", column.readable(value));
    let number = match column.class {
        Class::Bytes { .. } => "0".into(),
        _ if column.is_whole_number() => {
            format!("IF({value} BETWEEN 1 AND 2147483647, {}, 0)", column.readable(value))
        }
        _ => format!(
            "IF({text} REGEXP '^[0-9]{{1,10}}([.]0*)?$' AND {text} NOT REGEXP '[^0-9.]', CAST(substring_index({text}, '.', 1) AS SIGNED), 0)"
        ),
    };
    format!("IF({value} IS NULL, NULL, {number})")
}

/// The ledger's rows go with the journal's by a foreign key, which fires no trigger.
pub fn of_journal(journal: &Journal) -> [Wanted; 2] {
    let Names { ledger, old_changes, old_ledger, .. } = Names::of(journal);
    let old = |columns: &str| joined(columns.split(", ").map(|column| format!("OLD.{column}")), ", ");
    let archive_change = format!(
        "IF OLD.CUT IS NULL THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = \
         'Rowcast has not read this journal row yet, and its change would be lost: run rowcast sync or rowcast journal cleanup first';\n\
         ELSEIF OLD.CUT > 0 THEN REPLACE INTO {old_changes} ({CHANGE_COLUMNS}) VALUES ({});\n\
         REPLACE INTO {old_ledger} ({LEDGER_COLUMNS}) SELECT {LEDGER_COLUMNS} FROM {ledger} WHERE ID = OLD.ID;\nEND IF",
        old(CHANGE_COLUMNS)
    );
    let archive_ledger =
        format!("REPLACE INTO {old_ledger} ({LEDGER_COLUMNS}) VALUES ({})", old(LEDGER_COLUMNS));
    [
        Wanted::new(&journal.changes_table, "BEFORE DELETE", &archive_change),
        Wanted::new(&journal.ledger_table, "AFTER DELETE", &archive_ledger),
    ]
}
