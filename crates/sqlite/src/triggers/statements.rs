//! The statements that write one journal entry.

use super::ROW;
use crate::journal::{Op, VALUES_PER_ROW};
use crate::schema::Definition;
use crate::values::absent_literal;

/// Result columns that give each name its second meaning.
pub fn fallbacks(names: impl IntoIterator<Item = String>) -> Vec<String> {
    names.into_iter().map(|name| format!("{} AS {name}", absent_literal())).collect()
}

/// What to select for one journal row.
struct Selection {
    rowid: String,
    values: Vec<String>,
    /// All that follows the result columns.
    source: String,
}

pub struct Statements<'a> {
    pub layout: i64,
    pub table: &'a Definition,
}

impl Statements<'_> {
    /// The rowid if it is what tells the table's rows apart.
    pub fn rowid(&self) -> &str {
        self.table.rowid.as_deref().filter(|_| self.table.is_keyless()).unwrap_or("NULL")
    }

    /// Journals the stored row that meets `condition`, if there is one.
    pub fn stored_row(&self, op: &str, condition: &str) -> String {
        let source = self.stored(condition);
        self.entry(op, &self.table.journal_order(), |columns| {
            if self.table.allows_star {
                self.select_by_star(columns, &source)
            } else {
                self.select_one_by_one(columns, &source)
            }
        })
    }

    /// Journals the key of the stored row that meets `condition`, if there is one.
    pub fn stored_key(&self, op: Op, condition: &str) -> String {
        self.key(op, ROW, &self.stored(condition))
    }

    pub fn old_key(&self, op: Op, condition: &str) -> String {
        self.key(op, "old", &format!("WHERE {condition}"))
    }

    /// Journals the trigger's `new` or `old` row.
    pub fn changed_row(&self, op: &str, version: &str) -> String {
        self.entry(op, &self.table.journal_order(), |columns| self.select_changed(columns, version))
    }

    /// Journals again the image of `old` that was kept before the change, or left by an update since.
    pub fn kept_row(&self, op: &str) -> String {
        let kept = format!(
            "(SELECT id FROM rowcast_journal WHERE layout = {} AND rid = old.{} AND op IN ({}, {}) ORDER BY id DESC LIMIT 1)",
            self.layout,
            self.rowid(),
            Op::Kept.literal(),
            Op::Update.literal()
        );
        self.entry(op, &self.table.journal_order(), |columns| Selection {
            rowid: "rid".into(),
            values: (0..columns.len()).map(|index| format!("c{index}")).collect(),
            source: format!("FROM rowcast_journal WHERE id = {kept} + {}", columns[0] / VALUES_PER_ROW),
        })
    }

    /// Statements that do nothing but name the first `count` columns of `new`.
    pub fn mention_columns(&self, count: usize) -> String {
        let columns = Vec::from_iter((0..self.table.columns.len()).take(count));
        let mention = |columns| {
            let Selection { values, source, .. } = self.select_changed(columns, "new");
            format!("SELECT {} {source} WHERE 0;\n", values.join(", "))
        };
        columns.chunks(VALUES_PER_ROW).map(mention).collect()
    }

    fn stored(&self, condition: &str) -> String {
        format!("FROM {} AS {ROW} WHERE {condition}", self.table.quoted_name())
    }

    fn names(&self, columns: &[usize]) -> Vec<String> {
        columns.iter().map(|column| self.table.quoted_column(*column)).collect()
    }

    /// A key column cannot be dropped, so it needs no fallback.
    fn key(&self, op: Op, version: &str, source: &str) -> String {
        self.entry(&op.literal(), &Vec::from_iter(self.table.key_columns()), |columns| Selection {
            rowid: "NULL".into(),
            values: self.names(columns).iter().map(|name| format!("{version}.{name}")).collect(),
            source: source.into(),
        })
    }

    /// One look-up for the whole row. Of two result columns with one name, the first counts.
    fn select_by_star(&self, columns: &[usize], source: &str) -> Selection {
        let mut inner = vec![format!("{} AS rowcast_rowid", self.rowid())];
        let (mut values, mut droppable) = (Vec::new(), Vec::new());
        for (column, name) in columns.iter().zip(self.names(columns)) {
            if self.table.key_columns().any(|key| key == *column) {
                inner.push(format!("{ROW}.{name} AS rowcast_key_{column}"));
                values.push(format!("rowcast_key_{column}"));
            } else {
                values.push(name.clone());
                droppable.push(name);
            }
        }
        inner.push("*".into());
        inner.extend(fallbacks(droppable));
        Selection {
            rowid: "rowcast_rowid".into(),
            values,
            source: format!("FROM (SELECT {} {source})", inner.join(", ")),
        }
    }

    /// One look-up for each value. A name that the table lacks is found in the query around it.
    fn select_one_by_one(&self, columns: &[usize], source: &str) -> Selection {
        let names = self.names(columns);
        let look_up = |name: &str| format!("(SELECT {name} {source})");
        Selection {
            rowid: look_up(self.rowid()),
            values: names.iter().map(|name| look_up(name)).collect(),
            source: format!("FROM (SELECT {}) WHERE EXISTS {}", fallbacks(names).join(", "), look_up("1")),
        }
    }

    /// In a subquery, `new.a` is sought in the trigger's row first, and then in the query around it.
    fn select_changed(&self, columns: &[usize], version: &str) -> Selection {
        let names = self.names(columns);
        Selection {
            rowid: format!("(SELECT {version}.{})", self.rowid()),
            values: names.iter().map(|name| format!("(SELECT {version}.{name})")).collect(),
            source: format!("FROM (SELECT {}) AS {version}", fallbacks(names).join(", ")),
        }
    }

    fn entry(&self, op: &str, columns: &[usize], select: impl Fn(&[usize]) -> Selection) -> String {
        let part = |(number, columns): (usize, &[usize])| {
            let Selection { rowid, values, source } = select(columns);
            let op = if number == 0 { op } else { &Op::More.literal() };
            let targets = Vec::from_iter((0..columns.len()).map(|index| format!("c{index}")));
            format!(
                "INSERT INTO rowcast_journal(at, layout, op, rid, {}) SELECT julianday('now'), {}, {op}, {rowid}, {} {source};\n",
                targets.join(", "),
                self.layout,
                values.join(", ")
            )
        };
        columns.chunks(VALUES_PER_ROW).enumerate().map(part).collect()
    }
}
