//! Firebird defers no constraint and silences no trigger.

use super::{central, firebird, parked};
use crate::sites::harness::{assert_equal, joined, numbers, verifying};
use crate::support::tree::{Engine, SiteDb};

#[test]
fn changes_that_are_valid_together_are_written_in_an_order_that_works() {
    let hq = central(
        SiteDb::postgres(),
        &format!(
            "CREATE TABLE stores (id int PRIMARY KEY, code varchar(5) NOT NULL UNIQUE, manager int);
             CREATE TABLE staff (id int PRIMARY KEY, store int NOT NULL REFERENCES stores ON UPDATE CASCADE ON DELETE CASCADE, boss int REFERENCES staff);
             CREATE TABLE desks (id int PRIMARY KEY, owner int NOT NULL UNIQUE DEFERRABLE REFERENCES staff);
             ALTER TABLE stores ADD FOREIGN KEY (manager) REFERENCES staff;
             INSERT INTO stores VALUES (1, 'a', NULL), (2, 'b', NULL);
             INSERT INTO staff SELECT n, n % 2 + 1, nullif(n + 1, 301) FROM {};
             INSERT INTO desks VALUES (1, 1), (2, 2); UPDATE stores SET manager = id",
            numbers(300)
        ),
    );
    let shop = joined(Engine::Firebird, 2, &hq);
    shop.run("CREATE UNIQUE INDEX one_desk ON desks (owner)");
    for sql in [
        "UPDATE stores SET code = code || '!'; UPDATE stores SET code = translate(code, 'ab!', 'ba'); UPDATE desks SET owner = 3 - owner",
        "UPDATE stores SET id = id + 10",
    ] {
        hq.run(sql);
        shop.sync(&hq);
        assert_equal(&hq, &shop);
    }
    // A repair deletes each row that differs before it inserts any.
    shop.run("ALTER TABLE stores ADD CHECK (id > 0)");
    hq.run("SET session_replication_role = replica; UPDATE stores SET code = 'x' || code");
    verifying(&hq, &shop, &["--repair"]).run().succeeded();
    assert_eq!(assert_equal(&hq, &shop)["tables"].as_array().unwrap().len(), 3);

    hq.run("DELETE FROM desks; UPDATE stores SET manager = NULL; DELETE FROM stores");
    shop.sync(&hq);
    assert_eq!((shop.number("SELECT count(*) FROM staff"), parked(&shop)), (0, vec![]));
    assert_eq!(shop.number("SELECT count(*) FROM REPL$CHANGELOG WHERE OWNGRPID = 2"), 0);
}

#[test]
fn a_trigger_with_no_guard_stops_the_apply_and_is_named() {
    let hq = central(SiteDb::sqlite(), "CREATE TABLE items (id int PRIMARY KEY, name varchar(9))");
    let shop = firebird("UTF8", 3);
    shop.join(2, &hq);
    shop.firebird().run(
        "CREATE EXCEPTION rude 'no rude names';
         CREATE TRIGGER polite FOR items BEFORE INSERT AS BEGIN IF (NEW.name = 'rude') THEN EXCEPTION rude; END",
    );
    hq.run("INSERT INTO items VALUES (1, 'kind'), (2, 'rude')");
    shop.syncing(&hq).run().failed_with("the trigger POLITE of ITEMS", "RDB$GET_CONTEXT");
    assert!(shop.command(&["check"], &[]).run().summary().contains("the trigger POLITE"));
    shop.firebird().run("COMMENT ON TRIGGER polite IS 'fires under Rowcast'");
    shop.sync_with_parked(&hq);
    assert_eq!(shop.lines("SELECT name FROM items"), ["kind"]);
    assert!(parked(&shop)[0].contains("no rude names"), "{:?}", parked(&shop));
}

#[test]
fn an_update_of_a_parent_does_not_cascade_to_a_row_that_meant_another() {
    let hq = central(
        SiteDb::postgres(),
        "CREATE TABLE p (id int PRIMARY KEY, code varchar(5) UNIQUE); INSERT INTO p VALUES (1, 'a'), (2, 'b');
         CREATE TABLE c (id int PRIMARY KEY, code varchar(5) REFERENCES p (code) ON UPDATE CASCADE)",
    );
    let shop = joined(Engine::Firebird, 2, &hq);
    hq.run(
        "UPDATE p SET code = 'c' WHERE id = 2; UPDATE p SET code = 'b' WHERE id = 1;
         INSERT INTO p VALUES (3, 'a'); INSERT INTO c VALUES (1, 'a')",
    );
    shop.sync(&hq);
    assert_eq!(shop.lines("SELECT * FROM c"), ["1|a"]);
}
