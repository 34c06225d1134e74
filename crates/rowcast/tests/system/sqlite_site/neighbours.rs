//! What else lives on a replicated table: the application's triggers, a full-text index, and a stream.

use super::harness::{Pair, check, schema};
use crate::sqlite_source::harness::outline;
use crate::support::tree::SiteDb;

const NOTES: &str = "CREATE TABLE notes(id INTEGER PRIMARY KEY, body TEXT UNIQUE)";

#[test]
fn a_full_text_index_follows_applied_rows_and_other_triggers_do_not_fire() {
    let pair = Pair::with(
        &format!(
            "{NOTES}; CREATE TABLE audit(id); CREATE VIRTUAL TABLE search USING fts5(body, content = notes, content_rowid = id);
             CREATE TRIGGER audited AFTER INSERT ON notes BEGIN INSERT INTO audit VALUES (new.id); END;
             create trigger if not exists main.added after insert on main.notes begin
                 INSERT INTO search(rowid, body) VALUES (new.id, new.body);
             END;
             CREATE TRIGGER removed AFTER DELETE ON notes BEGIN
                 INSERT INTO search(search, rowid, body) VALUES ('delete', old.id, old.body);
             END;"
        ),
        &["notes"],
    );
    pair.branch.run("INSERT INTO notes VALUES (1, 'green tea'), (2, 'black tea')");
    pair.sync(&["notes"]);
    pair.branch.run("DELETE FROM notes WHERE id = 1");
    pair.sync(&["notes"]);
    assert_eq!(pair.central.lines("SELECT rowid FROM search('tea')"), ["2"]);
    assert_eq!(pair.central.number("SELECT count(*) FROM audit"), 0);

    pair.central.run(
        "CREATE TRIGGER both AFTER UPDATE ON notes BEGIN
             INSERT INTO audit VALUES (new.id); INSERT INTO search(rowid, body) VALUES (new.id, new.body);
         END",
    );
    assert!(
        check(&pair.central)
            .contains("the trigger \"both\" writes to a virtual table and to an ordinary one")
    );
}

#[test]
fn a_stream_of_a_site_gets_applied_rows_and_none_of_the_sites_tables() {
    let (central, state) = (SiteDb::sqlite(), tempfile::tempdir().unwrap());
    central.run(&format!("{NOTES}; CREATE TABLE log(line)"));
    let before = schema(&central);
    let options = ["--all", "--surrogate", "--journal", "slow", "--journal-tables", "SLOW_LOG,SLOW_SENT"];
    let pair = Pair::of(central, SiteDb::missing_sqlite(), "", &options);
    let follow = || {
        let tail = pair.central.command(&["tail"], &["--until-caught-up", "--state"]).args([state.path()]);
        let output = tail.run().succeeded();
        assert!(
            !output.stdout().contains("REPL$") && !output.stdout().contains("SLOW_"),
            "{}",
            output.summary()
        );
        outline(&output)
    };
    follow();

    pair.branch.run("INSERT INTO notes VALUES (1, 'a'), (2, 'b')");
    pair.sync(&["notes"]);
    pair.central.run("INSERT INTO notes VALUES (3, 'c')");
    assert_eq!(follow(), ["insert 1", "insert 2", "insert 3"]);
    pair.branch.run("DELETE FROM notes WHERE id = 1; UPDATE notes SET body = 'B'");
    pair.sync(&["notes"]);
    assert_eq!(follow(), ["delete 1", "update 2"]);
    pair.branch.run("INSERT INTO log(line) VALUES ('x')");
    pair.sync(&["log"]);
    assert!(matches!(&follow()[..], [only] if only.starts_with("insert") && only.contains("\"x\"")));

    pair.central.command(&["uninstall"], &[]).run().succeeded();
    assert_eq!(schema(&pair.central), before);
}
