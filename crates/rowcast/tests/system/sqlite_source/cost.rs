//! What the triggers add to a write grows with neither the table nor the schema.

use rusqlite::StatementStatus;

use super::harness::{App, Consumer, numbers};

const ROWS: usize = 5000;

#[track_caller]
fn assert_no_write_scans(app: &App, context: &str) {
    for write in [
        "REPLACE INTO t VALUES (4000, 4000, 4000, 4000)",
        "UPDATE OR REPLACE t SET k = 9000, a = 9000, b = 9000, c = 9000 WHERE c = 4000",
        "DELETE FROM t WHERE c = 9000",
    ] {
        let mut statement = app.connection.prepare(write).unwrap();
        assert!(statement.execute([]).unwrap() > 0);
        let steps = statement.get_status(StatementStatus::VmStep) as usize;
        assert!(steps < ROWS / 2, "{steps} steps for {write} on {context}");
    }
}

#[test]
fn no_trigger_scans_its_table_even_once_an_index_is_gone() {
    for table in [
        "t(k INTEGER PRIMARY KEY, a, b, c UNIQUE)",
        "t(k TEXT, a, b, c UNIQUE, PRIMARY KEY (k COLLATE NOCASE))",
        "t(k NUMERIC, a, b, c UNIQUE, PRIMARY KEY (k DESC, a)) WITHOUT ROWID",
        "t(k, a, b, c UNIQUE)",
    ] {
        let app = App::new(&format!(
            "CREATE TABLE {table}; {} INSERT INTO t SELECT i, i, i, i FROM n;
             CREATE UNIQUE INDEX partial ON t(a COLLATE NOCASE) WHERE b > 0 AND a <> 'x';
             CREATE UNIQUE INDEX computed ON t(lower(b) COLLATE RTRIM DESC, b + 1)",
            numbers(ROWS)
        ));
        Consumer::new(&app, Default::default()).catch_up_with(&[]);
        assert_no_write_scans(&app, table);
        app.run("DROP INDEX partial; DROP INDEX computed");
        assert_no_write_scans(&app, table);
    }
}

#[test]
fn no_trigger_scans_a_large_schema_even_after_a_vacuum() {
    let filler: String = (0..1000).map(|number| format!("CREATE VIEW v{number} AS SELECT 1;")).collect();
    let indexes: String = (0..500).map(|number| format!("CREATE INDEX i{number} ON other(a);")).collect();
    let app = App::new(&format!(
        "{filler} CREATE TABLE other(a); {indexes}
         CREATE TABLE t(k INTEGER PRIMARY KEY, a, b, c UNIQUE); CREATE UNIQUE INDEX late ON t(a)"
    ));
    let mut consumer = Consumer::started(&app);
    assert_no_write_scans(&app, "a new schema");
    app.run("VACUUM; REPLACE INTO t VALUES (1, 1, 1, 1), (2, 1, 2, 2)");
    assert_eq!(consumer.follow().len(), 6);
    assert_no_write_scans(&app, "a vacuumed schema");
}
