//! Supplemental logging, as replica identity.

use rowcast_testkit::Database;

use crate::postgres_source::harness::run_superuser_script;
use crate::served_sources::reader::{Reader, SOURCE, serve, wait_for_source, warnings_of};
use crate::served_sources::scenarios::{self, Engine, key_only, old_values, whole_rows};
use crate::support::wait::wait_until;

const ALL: &str = "SUPPLEMENTAL LOG DATA (ALL) COLUMNS";
const KEY: &str = "SUPPLEMENTAL LOG DATA (PRIMARY KEY) COLUMNS";

/// Each table's `relreplident`.
fn identities(db: &Database, tables: &[&str]) -> String {
    let of = |table| db.value(&format!("SELECT relreplident FROM pg_class WHERE oid = '{table}'::regclass"));
    tables.iter().map(of).collect()
}

#[test]
fn it_decides_the_old_values() {
    scenarios::supplemental_logging_decides_the_old_values(&Database::shared());
}

#[test]
fn it_decides_the_old_values_with_no_superuser() {
    scenarios::supplemental_logging_decides_the_old_values(&Database::shared().with_owner_role());
}

#[test]
fn a_table_gains_the_identity_that_its_updates_need_and_keeps_it() {
    let db = Database::shared().with_owner_role();
    db.run(
        "CREATE TABLE keyless (id int, n int);
         CREATE TABLE muted (id int PRIMARY KEY, n int); ALTER TABLE muted REPLICA IDENTITY NOTHING",
    );
    let served = serve(&db.url(), "");
    let mut reader = Reader::start(&served, "s");
    served.sql(&format!("ALTER DATABASE ADD {KEY}"));
    assert_eq!(old_values(&db, &mut reader, "keyless"), whole_rows());
    assert_eq!(old_values(&db, &mut reader, "muted"), key_only());

    for drop in [format!("ALTER DATABASE DROP {KEY}"), format!("ALTER TABLE keyless DROP {ALL}")] {
        assert!(warnings_of(&served, &drop).contains("public.keyless keeps REPLICA IDENTITY FULL"));
        assert_eq!(old_values(&db, &mut reader, "keyless"), whole_rows());
    }
    assert_eq!(identities(&db, &["keyless", "muted"]), "fd");
}

#[test]
fn dropping_it_puts_back_what_each_table_had() {
    let db = Database::shared();
    db.run(
        "CREATE TABLE plain (id int PRIMARY KEY);
         CREATE TABLE full_before (id int PRIMARY KEY); ALTER TABLE full_before REPLICA IDENTITY FULL;
         CREATE TABLE indexed (id int NOT NULL); CREATE UNIQUE INDEX \"It's\" ON indexed (id);
         ALTER TABLE indexed REPLICA IDENTITY USING INDEX \"It's\";
         CREATE TABLE parted (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
         CREATE TABLE early PARTITION OF parted FOR VALUES FROM (0) TO (10)",
    );
    let served = serve(&db.url(), "");
    let mut reader = Reader::start(&served, "s");
    let tables = ["plain", "full_before", "indexed", "early", "late"];
    assert!(warnings_of(&served, &format!("ALTER DATABASE ADD {ALL}")).contains("is not its key"));
    assert_eq!(old_values(&db, &mut reader, "parted"), whole_rows());
    db.run("CREATE TABLE late PARTITION OF parted FOR VALUES FROM (10) TO (20)");
    wait_until("the new partition is covered", || identities(&db, &tables) == "fffff");

    served.restart();
    wait_for_source(&served, SOURCE);
    served.sql(&format!("ALTER DATABASE DROP {ALL}"));
    assert_eq!(identities(&db, &tables), "dfidd");
    assert_eq!(old_values(&db, &mut reader, "parted"), key_only());
    served.sql(&format!("ALTER TABLE full_before DROP {ALL}"));
    assert_eq!(identities(&db, &["full_before"]), "d");
}

#[test]
fn no_identity_is_set_under_which_updates_would_fail() {
    let db = Database::shared();
    db.run("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)");
    let mut obstacles = Vec::new();
    if db.major_version() >= 15 {
        obstacles.push(("CREATE PUBLICATION theirs FOR TABLE t (id)", "DROP PUBLICATION theirs"));
    }
    if db.major_version() >= 18 {
        obstacles.push(("ALTER TABLE t ADD v int GENERATED ALWAYS AS (n) VIRTUAL", "ALTER TABLE t DROP v"));
    }
    let served = serve(&db.url(), "");
    for (add, remove) in obstacles {
        db.run(add);
        assert!(served.sql_error(&format!("ALTER TABLE t ADD {ALL}")).contains("would refuse its updates"));
        assert!(
            warnings_of(&served, &format!("ALTER DATABASE ADD {ALL}")).contains("would refuse its updates")
        );
        db.run("UPDATE t SET n = n + 1");
        db.run(remove);
        served.sql(&format!("ALTER DATABASE ADD {ALL}"));
        assert_eq!(identities(&db, &["t"]), "f");
        db.run(add);
        wait_until("the identity is given up", || identities(&db, &["t"]) == "d");
        db.run("UPDATE t SET n = n + 1");
        served.sql(&format!("ALTER DATABASE DROP {ALL}"));
        db.run(remove);
    }
    served.sql(&format!("ALTER TABLE t ADD {ALL}"));
    assert_eq!(identities(&db, &["t"]), "f");
    if db.major_version() >= 15 {
        db.run("CREATE PUBLICATION theirs FOR TABLE t WHERE (n > 0)");
        assert!(warnings_of(&served, &format!("ALTER TABLE t DROP {ALL}")).contains("filters its rows"));
        db.run("UPDATE t SET n = n + 1");
    }
}

#[test]
fn a_role_that_does_not_own_the_table_is_told_the_statement() {
    let db = Database::shared();
    db.run("CREATE TABLE t (id int PRIMARY KEY, n int)");
    run_superuser_script(&db);
    let role = db.create_role("reader", "REPLICATION");
    let served = serve(&db.url_for(&role, db.server.port()), "");
    for target in ["TABLE t", "DATABASE"] {
        let error = served.sql_error(&format!("ALTER {target} ADD {ALL}"));
        let statement = r#"ALTER TABLE "public"."t" REPLICA IDENTITY FULL;"#;
        assert!(error.starts_with("42501") && error.contains(statement), "{error}");
    }
    let reader = Reader::start(&served, "s");
    assert!(served.sql_error(&reader.statement("SNAPSHOT", "")).contains("GRANT SELECT ON public.t"));
    db.run("ALTER TABLE t REPLICA IDENTITY FULL");
    served.sql(&format!("ALTER DATABASE ADD {ALL}"));
}

#[test]
fn a_locked_table_is_not_waited_for() {
    let db = Database::dedicated(&[]);
    db.run("CREATE TABLE busy (id int PRIMARY KEY); CREATE TABLE calm (id int PRIMARY KEY)");
    let served = serve(&db.url(), "");
    let mut run = db.connect();
    run("BEGIN; INSERT INTO busy VALUES (1)");
    assert!(served.sql_error(&format!("ALTER TABLE busy ADD {ALL}")).contains("is locked"));
    assert!(warnings_of(&served, &format!("ALTER DATABASE ADD {ALL}")).contains("public.busy is locked"));
    assert_eq!(identities(&db, &["busy", "calm"]), "df");
    run("COMMIT");
    wait_until("the table is covered", || identities(&db, &["busy"]) == "f");
    // The request that was refused has left nothing behind.
    served.sql(&format!("ALTER DATABASE DROP {ALL}"));
    assert_eq!(identities(&db, &["busy", "calm"]), "dd");
}
