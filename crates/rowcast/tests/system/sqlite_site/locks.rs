use std::sync::atomic::{AtomicBool, Ordering};

use rowcast_capture::StopFlag;
use rowcast_model::ErrorKind;
use rowcast_sites::engine::{Database, Purpose, Rows, Schema};
use rowcast_sites::{Table, TableId, Value};
use rowcast_sqlite::SqliteSite;

use super::harness::Pair;
use crate::sqlite_source::harness::JOURNAL_MODES;
use crate::support::tree::SiteDb;

const ACCOUNTS: &str =
    "CREATE TABLE accounts(id INTEGER PRIMARY KEY, balance INT); INSERT INTO accounts VALUES (1, 0), (2, 0)";

#[test]
fn a_file_that_a_join_creates_is_in_wal_mode_and_another_keeps_its_mode() {
    let pair = Pair::of(SiteDb::missing_sqlite(), SiteDb::missing_sqlite(), ACCOUNTS, &["--all"]);
    assert_eq!(pair.central.lines("PRAGMA journal_mode"), ["delete"]);
    assert_eq!(pair.branch.lines("PRAGMA journal_mode"), ["wal"]);
}

#[test]
fn syncs_beside_a_busy_writer_carry_whole_transactions() {
    for mode in JOURNAL_MODES {
        let schema = format!("PRAGMA journal_mode = {mode}; {ACCOUNTS}");
        let pair = Pair::of(SiteDb::missing_sqlite(), SiteDb::missing_sqlite(), &schema, &["--all"]);
        let (mut writer, is_done) = (pair.central.session(), AtomicBool::new(false));
        let syncs = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::SeqCst) {
                    writer.run(
                        "BEGIN IMMEDIATE; UPDATE accounts SET balance = balance + iif(id = 1, 1, -1); COMMIT",
                    );
                    std::thread::sleep(std::time::Duration::from_millis(1));
                }
            });
            let sync = |_| {
                (
                    pair.central.syncing(&pair.branch).run(),
                    pair.branch.number("SELECT sum(balance) FROM accounts"),
                )
            };
            let syncs = Vec::from_iter((0..5).map(sync));
            is_done.store(true, Ordering::SeqCst);
            syncs
        });
        for (output, sum) in syncs {
            output.succeeded();
            assert_eq!(sum, 0);
        }
        pair.sync(&["accounts"]);
    }
}

/// The moment between two steps of a send cannot be reached from outside the process.
#[test]
fn a_send_lets_writers_go_on_and_still_reads_its_own_snapshot() {
    let pair = Pair::new(ACCOUNTS);
    let mut site = SqliteSite::open(&pair.central.path(), false, &StopFlag::default()).unwrap();
    let write = "PRAGMA busy_timeout = 0; UPDATE accounts SET balance = 5";
    site.begin(Purpose::Send).unwrap();
    assert!(pair.central.try_run(write).is_err());
    site.stop_writing().unwrap();
    pair.central.run(write);

    let table = Table {
        id: TableId(1),
        shape: site.describe(&["accounts"]).unwrap().remove(0).unwrap(),
        journal: String::new(),
        direction: Default::default(),
        route_by: None,
        has_own_triggers: false,
        has_surrogate: false,
        policy: Default::default(),
        counters: Vec::new(),
    };
    let mut balances = Vec::new();
    site.scan_rows(&table, &mut |mut row| {
        balances.extend(row.pop());
        Ok(())
    })
    .unwrap();
    assert_eq!(balances, [Value::Integer(0), Value::Integer(0)]);
}

#[test]
fn the_wait_for_the_applications_lock_ends_when_asked() {
    let (file, stop) = (SiteDb::sqlite(), StopFlag::default());
    let mut site = SqliteSite::open(&file.path(), false, &stop).unwrap();
    let mut application = file.session();
    application.run("BEGIN IMMEDIATE");
    stop.raise();
    assert_eq!(site.begin(Purpose::Manage).unwrap_err().kind, ErrorKind::Stopped);
}
