//! What a source's database must offer a server, and what it is spared.

use rowcast_testkit::{Database, MysqlDatabase};

use crate::support::server::Served;
use crate::support::tree::{Engine, SiteDb};
use crate::support::wait::wait_until;

#[track_caller]
fn assert_create_names(url: &str, setting: &str) {
    let served = Served::with_sources(&[("shop", url)]);
    wait_until("the source has failed", || {
        served.sql("SELECT STATUS FROM V$SOURCE")[0]["STATUS"] == "FAILED"
    });
    let error = served.sql_error("EXEC DBMS_YSTREAM_ADM.CREATE('s')");
    assert!(error.split_once("\nfix: ").unwrap().1.contains(setting), "{error}");
    assert!(served.sql("SELECT 1 FROM V$YSTREAM_SERVER").is_empty());
}

#[test]
fn create_gives_the_fix_for_a_wal_that_is_not_logical() {
    assert_create_names(
        &Database::dedicated(&["wal_level = replica"]).url(),
        "ALTER SYSTEM SET wal_level = logical",
    );
}

#[test]
fn create_gives_the_fix_for_a_binlog_of_statements() {
    assert_create_names(&MysqlDatabase::dedicated(&["--binlog-format=STATEMENT"]).url(), "binlog_format");
}

#[test]
fn the_name_of_a_stream_is_unique_across_sources() {
    let (east, west) = (SiteDb::sqlite(), SiteDb::sqlite());
    let served = Served::with_sources(&[("east", east.url()), ("west", west.url())]);
    served.sql_on("west", "EXEC DBMS_YSTREAM_ADM.CREATE('other')");
    served.sql_on("east", "EXEC DBMS_YSTREAM_ADM.CREATE('s')");
    let refused = served.command(["stream", "create", "s", "--source", "west"]).run();
    assert!(refused.code == 1 && refused.stderr.contains("already"), "{}", refused.summary());
}

#[test]
fn capture_does_not_hold_back_firebirds_garbage_collection() {
    let db = SiteDb::new(Engine::Firebird);
    db.run("CREATE TABLE items (id int PRIMARY KEY)");
    let served = Served::with_sources(&[("shop", db.url())]);
    served.sql("EXEC DBMS_YSTREAM_ADM.CREATE('s'); EXEC DBMS_YSTREAM_ADM.START('s')");
    served.sql("EXEC DBMS_YSTREAM_ADM.SNAPSHOT('s')");
    db.run("INSERT INTO items VALUES (1)");
    assert!(served.read_all("s").iter().any(|event| event["op"] == "insert"));
    let now = db.number("SELECT CURRENT_TRANSACTION FROM RDB$DATABASE");
    wait_until("no older snapshot is open", || {
        db.number("SELECT MON$OLDEST_SNAPSHOT FROM MON$DATABASE") > now
    });
}
