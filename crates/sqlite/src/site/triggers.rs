//! The SQL of a replicated table's triggers. They run in the application's SQLite, which may be old.
//!
//! Each journal row states what is stored at that moment, so the last one for a key is true in whatever
//! order triggers and cascades ran.
//!
//! `REPLACE` deletes the rows in its way without firing a delete trigger. So before a write, guards note
//! those rows in `REPL$SUSPECT`, and after it the ones that are gone are journalled. A write that is ignored
//! leaves its suspects behind, where they do no harm while their rows exist.

use rowcast_model::quote_identifier;
use rowcast_sites::{Journal, SiteId, Table};

use super::mapping::Mapping;
use super::objects::TRIGGER_PREFIX;
use super::{replid, surrogate};
use crate::schema::{Unique, joined, quote_text};
use crate::triggers::{ROW, is_at, is_in_way_of_insert, keeps_key, update_guard};

const SUSPECTS: &str = r#""REPL$SUSPECT""#;
/// Beyond those of one write, for writes that the application's triggers make in the midst of it.
const SPARE_SUSPECTS: usize = 8;

pub struct Trigger {
    pub name: String,
    /// Exactly as SQLite stores it.
    pub sql: String,
}

impl Trigger {
    pub fn new(name: String, rest: &str) -> Self {
        Self { sql: format!("CREATE TRIGGER {} {rest}", quote_identifier(&name)), name }
    }
}

/// Whether it is one of ours on an application's table.
pub fn is_table_trigger(name: &str) -> bool {
    name.strip_prefix(TRIGGER_PREFIX).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

pub struct Generator<'a> {
    pub table: &'a Table,
    pub mapping: &'a Mapping,
    pub journal: &'a Journal,
    pub site: SiteId,
}

impl Generator<'_> {
    pub fn triggers(&self) -> Vec<Trigger> {
        let definition = &self.mapping.definition;
        let has_surrogate = self.mapping.local.has_surrogate;
        let fill = if has_surrogate { surrogate::fill_new_row(definition, self.site) } else { String::new() };
        if self.table.has_own_triggers {
            return Vec::from_iter(
                has_surrogate.then(|| self.trigger("surrogate", "AFTER INSERT", "", &fill)),
            );
        }
        let guarded = Vec::from_iter(definition.uniques.iter().filter(|unique| !self.is_exact_key(unique)));
        let if_guarded = |sql: String| if guarded.is_empty() { String::new() } else { sql };
        let (replaced, acquit) = (if_guarded(self.journal_replaced()), if_guarded(self.acquit_old()));
        let keeps_key = keeps_key(definition);
        let stored = |op: &str| {
            let at_new = is_at(definition, |name| format!("new.{name}"));
            self.entry(
                op,
                &self.key(ROW),
                &self.address(ROW),
                &format!("FROM {} WHERE {at_new}", self.aliased()),
            )
        };
        let deleted = |condition: &str| {
            let source = format!("WHERE {condition} AND {}", self.is_vacant(&self.key("old")));
            self.entry("'D'", &self.key("old"), &self.address("old"), &source)
        };
        let moved = deleted(&format!("NOT ({keeps_key})"));
        let updated = stored(&format!("CASE WHEN {keeps_key} THEN 'U' ELSE 'I' END"));
        // The update that gives a new row its surrogate is no change of its own.
        let when = if has_surrogate { " WHEN old.REPLID NOTNULL" } else { "" };
        let refill =
            if has_surrogate { surrogate::fill_changed_row(definition, self.site) } else { String::new() };
        let mut triggers = vec![
            self.trigger("insert", "AFTER INSERT", "", &[&*replaced, &fill, &stored("'I'")].concat()),
            self.trigger(
                "update",
                "AFTER UPDATE",
                when,
                &[&*acquit, &replaced, &refill, &moved, &updated].concat(),
            ),
            self.trigger("delete", "AFTER DELETE", when, &[acquit, deleted("1")].concat()),
        ];
        for unique in guarded {
            let role = format!("guard_{:08x}", fingerprint(unique));
            if triggers.iter().any(|trigger| trigger.name.contains(&role)) {
                continue;
            }
            let insert = self.suspect(&is_in_way_of_insert(definition, unique));
            let (event, update) = update_guard(definition, unique, |condition| self.suspect(condition));
            triggers.push(self.trigger(&format!("{role}_insert"), "BEFORE INSERT", "", &insert));
            triggers.push(self.trigger(&format!("{role}_update"), &event, "", &update));
        }
        triggers
    }

    fn trigger(&self, role: &str, event: &str, when: &str, body: &str) -> Trigger {
        let on = self.mapping.definition.quoted_name();
        let name = format!("{TRIGGER_PREFIX}{}_{role}", self.table.id.0);
        Trigger::new(name, &format!("{event} ON {on}{when} BEGIN\n{body}END"))
    }

    /// Whether a row that it finds in the way has the very key of the new row, which is journalled anyway.
    fn is_exact_key(&self, unique: &Unique) -> bool {
        let definition = &self.mapping.definition;
        let is_matched = |column: usize| {
            let name = definition.quoted_column(column);
            !definition.mixes_numbers(column)
                && unique
                    .terms
                    .iter()
                    .any(|term| term.sql == name && term.collation.eq_ignore_ascii_case("BINARY"))
        };
        definition.key_columns().all(is_matched)
    }

    fn aliased(&self) -> String {
        format!("{} AS {ROW}", self.mapping.definition.quoted_name())
    }

    fn key(&self, version: &str) -> Vec<String> {
        self.mapping.key_columns().map(|column| format!("{version}.{}", column.quoted)).collect()
    }

    fn noted_key(&self, prefix: &str) -> Vec<String> {
        (1..=self.mapping.key.len()).map(|part| format!("{prefix}KEY{part}")).collect()
    }

    fn address(&self, version: &str) -> String {
        self.table
            .route_by
            .as_ref()
            .map_or("NULL".into(), |column| format!("{version}.{}", quote_identifier(column)))
    }

    fn is_vacant(&self, key: &[String]) -> String {
        let has_key = self.mapping.has_exact_key(|place| key[place].clone());
        format!("NOT EXISTS (SELECT 1 FROM {} WHERE {has_key})", self.aliased())
    }

    fn is_same(&self, left: &[String], right: &[String]) -> String {
        self.mapping.is_same_key(|place| left[place].clone(), |place| right[place].clone())
    }

    fn entry(&self, op: &str, key: &[String], address: &str, source: &str) -> String {
        let (columns, values) = if replid::needs_parts(self.mapping) {
            let columns = format!("REPLID, KEYPARTS, {}", joined(self.noted_key("")));
            (columns, format!("{}, {}, {}", replid::expression(key), key.len(), key.join(", ")))
        } else {
            (["REPLID", "REPLGRPID"][..key.len()].join(", "), key.join(", "))
        };
        format!(
            "INSERT INTO {}(TABLENAME, OP, OWNGRPID, FROMGRPID, TOGRPID, {columns}) \
             SELECT {}, {op}, {site}, {site}, {address}, {values} {source};\n",
            quote_identifier(&self.journal.changes_table),
            quote_text(self.table.name()),
            site = self.site
        )
    }

    /// Notes the row that meets the condition, and forgets the oldest suspects.
    fn suspect(&self, condition: &str) -> String {
        let (id, key) = (self.table.id.0, self.key(ROW));
        // A rowid that SQLite has yet to choose shows as -1.
        let is_chosen =
            if self.mapping.local.has_rowid_key { format!(" AND {} <> -1", key[0]) } else { String::new() };
        format!(
            "INSERT INTO {SUSPECTS}(TABLEID, TOGRPID, {}) SELECT {id}, {}, {} FROM {} WHERE {condition} AND NOT ({}{is_chosen});\n\
             DELETE FROM {SUSPECTS} WHERE TABLEID = {id} AND ID <= \
             (SELECT ID FROM {SUSPECTS} WHERE TABLEID = {id} ORDER BY ID DESC LIMIT 1 OFFSET {});\n",
            joined(self.noted_key("")),
            self.address(ROW),
            key.join(", "),
            self.aliased(),
            self.is_same(&key, &self.key("new")),
            self.mapping.definition.uniques.len() + SPARE_SUSPECTS
        )
    }

    fn journal_replaced(&self) -> String {
        let (id, key) = (self.table.id.0, self.noted_key(&format!("{SUSPECTS}.")));
        let gone = format!("FROM {SUSPECTS} WHERE TABLEID = {id} AND {}", self.is_vacant(&key));
        let is_latest = format!(
            "NOT EXISTS (SELECT 1 FROM {SUSPECTS} AS later WHERE later.TABLEID = {id} AND later.ID > {SUSPECTS}.ID AND {})",
            self.is_same(&self.noted_key("later."), &key)
        );
        self.entry("'D'", &key, "TOGRPID", &format!("{gone} AND {is_latest}")) + &format!("DELETE {gone};\n")
    }

    /// A row that leaves its key in the open is journalled as that.
    fn acquit_old(&self) -> String {
        let old = self.key("old");
        let is_old = self.is_same(&self.noted_key(""), &old);
        format!(
            "DELETE FROM {SUSPECTS} WHERE TABLEID = {} AND {is_old} AND {};\n",
            self.table.id.0,
            self.is_vacant(&old)
        )
    }
}

/// Names a guard by what it guards, so that a missing one shows that a unique index is new.
fn fingerprint(unique: &Unique) -> u32 {
    let terms = joined(unique.terms.iter().map(|term| format!("{} {}", term.sql, term.collation)));
    let index = unique.index.as_ref().map_or("", |index| &index.sql);
    crc32fast::hash([&terms, index].concat().as_bytes())
}
