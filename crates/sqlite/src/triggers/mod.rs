//! The SQL of our triggers.
//!
//! They run in the application's SQLite, which may be old, so they use only plain SQL. They must also
//! outlive any `ALTER TABLE` made while Rowcast is not there to renew them. SQLite refuses to drop a
//! column that a trigger could no longer resolve, so each name that can go has a second meaning behind
//! its first: a constant, which the reader turns into an absent value. Wherever they can, they reach
//! columns through `SELECT *`: a rename would rewrite a direct name, and part it from its second meaning.
//!
//! For a table with a key, each entry states what is stored at that moment: "this is the row" or "no
//! row has this key". So the last entry for a key is true in whatever order triggers and cascades ran.

mod guards;
mod rows;
mod statements;

pub use guards::{is_in_way_of_insert, update_guard};
pub use rows::{ROW, all, has_exact_key, is_at, is_identical, keeps_key};
use statements::Statements;

use crate::journal::Op;
use crate::schema::Definition;

const PREFIX: &str = "rowcast_";
const HAS_READER: &str =
    "EXISTS (SELECT 1 FROM rowcast_readers WHERE expires IS NULL OR expires > julianday('now'))";

/// The layout that a trigger writes, if the trigger is ours.
pub fn layout_of(trigger_name: &str) -> Option<i64> {
    trigger_name.strip_prefix(PREFIX)?.split_once('_')?.0.parse().ok()
}

/// The `CREATE TRIGGER` statements, exactly as SQLite stores them.
pub fn generate(layout: i64, table: &Definition) -> Vec<String> {
    let write = Statements { layout, table };
    let mut triggers = Vec::new();
    let mut add = |role: &str, event: &str, body: String| {
        let (name, on) = (format!("{PREFIX}{layout}_{role}"), table.quoted_name());
        let sql = format!("CREATE TRIGGER {name} {event} ON {on} WHEN {HAS_READER} BEGIN\n{body}END");
        triggers.push(sql);
    };
    if table.keeps_old_rows || (table.is_keyless() && table.allows_star) {
        let keep = write.stored_row(&Op::Kept.literal(), &rows::is_at(table, |name| format!("old.{name}")));
        add("keep_updated", "BEFORE UPDATE", keep.clone());
        add("keep_deleted", "BEFORE DELETE", keep);
    }
    let [insert, update, delete] = if !table.is_keyless() {
        keyed_bodies(&write)
    } else if table.allows_star {
        let at_new = rows::is_at(table, |name| format!("new.{name}"));
        keyless_bodies(&write, |op| write.kept_row(op), |op| write.stored_row(op, &at_new))
    } else {
        keyless_bodies(&write, |op| write.changed_row(op, "old"), |op| write.changed_row(op, "new"))
    };
    add("insert", "AFTER INSERT", insert);
    add("update", "AFTER UPDATE", update);
    add("delete", "AFTER DELETE", delete);
    add("guard", "BEFORE INSERT", guards::before_insert(&write));
    for (number, unique) in table.uniques.iter().enumerate() {
        let (event, body) = guards::before_update(&write, unique);
        add(&format!("guard_{number}"), &event, body);
    }
    // This one does nothing. SQLite rewrites its list when a column is renamed, which is how we can
    // tell that from a column dropped and another added.
    triggers.push(format!(
        "CREATE TRIGGER {PREFIX}{layout}_columns AFTER UPDATE OF {} ON {} WHEN 0 BEGIN SELECT 1; END",
        table.column_list(),
        table.quoted_name()
    ));
    triggers
}

fn either(condition: &str, then: Op, otherwise: Op) -> String {
    format!("CASE WHEN {condition} THEN {} ELSE {} END", then.literal(), otherwise.literal())
}

fn keyed_bodies(write: &Statements) -> [String; 3] {
    let table = write.table;
    let at_new = rows::is_at(table, |name| format!("new.{name}"));
    let keeps_key = rows::keeps_key(table);
    let is_vacant = format!(
        "NOT EXISTS (SELECT 1 FROM {} AS {ROW} WHERE {})",
        table.quoted_name(),
        has_exact_key(table, |place| format!("old.{}", table.quoted_column(table.key[place].column)))
    );
    [
        write.stored_row(&Op::Insert.literal(), &at_new),
        write.old_key(Op::MovedFrom, &format!("NOT ({keeps_key}) AND {is_vacant}"))
            + &write.stored_row(&either(&keeps_key, Op::Update, Op::MovedTo), &at_new),
        write.old_key(Op::Delete, &is_vacant),
    ]
}

/// Rows without a key are known only by their values, so each entry must be the change itself.
fn keyless_bodies(
    write: &Statements,
    old_row: impl Fn(&str) -> String,
    new_row: impl Fn(&str) -> String,
) -> [String; 3] {
    let stays = format!("new.{0} = old.{0}", write.rowid());
    [
        new_row(&Op::Insert.literal()),
        old_row(&either(&stays, Op::Before, Op::MovedFrom))
            + &new_row(&either(&stays, Op::Update, Op::MovedTo)),
        old_row(&Op::Delete.literal()),
    ]
}
