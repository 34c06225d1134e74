//! `journal cleanup`, `site upgrade`, `check` and `uninstall`.

use std::fs;

use rowcast_testkit::Database;

use super::{ITEMS, branch, items, pair};
use crate::support::tree::{Engine, SiteDb};

#[test]
fn cleanup_archives_to_a_new_file_and_purges_only_when_asked() {
    let ((central, branch), archive) = (pair(Engine::Sqlite), SiteDb::missing_sqlite());
    central.run("INSERT INTO items VALUES (2, 'coffee'); DELETE FROM items WHERE id = 1");
    central.sync(&branch);
    let clean_up = |flags: &[&str]| {
        let launch = central.command(&["journal", "cleanup"], &["--archive", &archive.url(), "--json"]);
        launch.args(flags).run().succeeded().events.remove(0)
    };
    let archived = || archive.number("SELECT count(*) FROM REPL$CHANGELOG_OLD");

    assert_eq!(clean_up(&[])["archived"], 2);
    let early = clean_up(&["--purge-before", "2001-01-01", "--purge-tombstones-before", "2001-01-01"]);
    assert!(archived() == 2 && early["purged_tombstones"] == 0, "{early}");
    let late = clean_up(&["--purge-before", "2999-01-01 10:00", "--purge-tombstones-before", "2999-01-01"]);
    assert!(archived() == 0 && late["purged_tombstones"] == 1, "{late}");
}

#[test]
fn an_upgrade_runs_each_engine_s_own_text_once() {
    let (central, branch) = pair(Engine::Postgres);
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("002.sql");
    let upgrade = |site: &SiteDb| site.command(&["site", "upgrade"], &[]).args([&path]).run();
    assert_eq!(upgrade(&central).code, 1);
    fs::write(&path, b"A\0L\0").unwrap();
    upgrade(&central).failed_with("not UTF-8", "UTF-8");

    let script = "\u{feff}-- rowcast:engine postgresql\nALTER TABLE items ADD stock int DEFAULT 5;\n\
                  -- rowcast:engine sqlite\nALTER TABLE items ADD stock INTEGER DEFAULT 5;";
    fs::write(&path, script).unwrap();
    upgrade(&branch).failed_with("central", "");
    for _ in 0..2 {
        upgrade(&central).succeeded();
        central.sync(&branch);
    }
    assert_eq!(branch.lines("SELECT * FROM items"), ["1|tea|5"]);
    assert_eq!(branch.status()["schema_version"], 1);
}

#[test]
fn a_site_needs_no_logical_wal() {
    let central = SiteDb::in_postgres(Database::dedicated(&["wal_level = replica"]));
    central.run(ITEMS);
    assert_eq!(central.command(&["check"], &[]).run().code, 1);
    central.init(1);
    central.add_tables(&["--all"]);

    let text = central.command(&["check"], &[]).run().succeeded().stdout();
    assert!(text.contains("for streams and tail only: wal_level"), "{text}");
    assert_eq!(items(&branch(2, &central)), ["1|tea"]);
    central.command(&["uninstall"], &[]).run().succeeded();
    assert_eq!(central.number("SELECT count(*) FROM pg_class WHERE relname ILIKE 'repl$%'"), 0);
}

#[test]
fn uninstall_warns_of_what_was_never_sent() {
    let (_central, branch) = pair(Engine::Sqlite);
    branch.run("INSERT INTO items VALUES (2, 'coffee')");

    let output = branch.command(&["uninstall"], &[]).run().succeeded();
    assert!(
        output.stderr.contains("1 change pending") && output.stderr.contains("--id 2"),
        "{}",
        output.stderr
    );
    assert_eq!(
        branch.lines("SELECT name FROM sqlite_schema WHERE name NOT LIKE 'sqlite%' AND tbl_name <> 'items'"),
        [""; 0]
    );
    assert_eq!(items(&branch).len(), 2);
    assert!(branch.command(&["uninstall"], &[]).run().succeeded().stdout().contains("nothing of Rowcast's"));
}
