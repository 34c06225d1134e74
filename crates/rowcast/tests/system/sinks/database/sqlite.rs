//! What only SQLite does as a destination.

use super::harness::Pair;
use crate::support::tree::Engine;

/// The destination keeps a full-text index of `notes`, by a trigger that spells its name otherwise.
fn indexed_notes() -> Pair {
    let pair = Pair::new(Engine::Sqlite, Engine::Sqlite);
    pair.follow("CREATE TABLE notes(id INT PRIMARY KEY, body TEXT); INSERT INTO notes VALUES (1, 'tea')");
    pair.to.run(
        "CREATE VIRTUAL TABLE search USING fts5(body); INSERT INTO search(rowid, body) SELECT * FROM notes;
         CREATE TRIGGER added AFTER INSERT ON Notes BEGIN
             INSERT OR REPLACE INTO search(rowid, body) VALUES (new.id, new.body);
         END",
    );
    pair
}

fn indexed(pair: &Pair) -> Vec<String> {
    pair.to.lines("SELECT rowid, body FROM search ORDER BY rowid")
}

#[test]
fn the_trigger_of_a_full_text_index_may_replace() {
    let pair = indexed_notes();
    pair.follow("DELETE FROM notes");
    pair.follow("INSERT INTO notes VALUES (1, 'jam')");
    assert_eq!(indexed(&pair), ["1|jam"]);
}

#[test]
fn a_trigger_outlasts_a_new_key_that_is_first_refused() {
    let pair = indexed_notes();
    pair.follow(
        "INSERT INTO notes VALUES (2, 'jam');
         CREATE TABLE fresh(id INT, body TEXT, code TEXT NOT NULL PRIMARY KEY);
         INSERT INTO fresh SELECT *, 'c' || id FROM notes; DROP TABLE notes; ALTER TABLE fresh RENAME TO notes",
    );
    pair.follow("INSERT INTO notes VALUES (3, 'rye', 'c3')");
    assert_eq!(indexed(&pair), ["1|tea", "2|jam", "3|rye"]);
}

#[test]
fn text_that_a_utf16_database_would_alter_is_refused() {
    let pair = Pair::new(Engine::Sqlite, Engine::Sqlite);
    let table = "CREATE TABLE t(id INT PRIMARY KEY, name TEXT)";
    pair.to.run(&format!("PRAGMA encoding = 'UTF-16'; {table}"));
    pair.follow(&format!("{table}; INSERT INTO t VALUES (1, 'чай')"));
    pair.from.run("INSERT INTO t VALUES (2, CAST(x'f7e0e9' AS TEXT))");
    pair.try_catch_up().failed_with("cannot hold", "park");
}
