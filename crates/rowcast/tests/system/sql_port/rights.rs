//! Who may do and see what.

use std::path::Path;

use super::harness::{Shop, exec, sqlstate};
use crate::support::server::ADMIN_PASSWORD;

#[test]
fn every_procedure_needs_the_privilege_at_the_time_of_the_call() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    admin.run("CREATE USER ann IDENTIFIED BY 'pw'; EXEC DBMS_YSTREAM_ADM.CREATE('s')");
    let mut ann = shop.log_in("ann", "pw", "shop").unwrap();
    for call in [
        "CREATE('t')",
        "ADD_TABLES('s', 'orders', '')",
        "DROP_TABLES('s', 'orders', '')",
        "SET_PARAMETER('s', 'PARALLELISM', '2')",
        "START('s')",
        "TEST('s', 1)",
        "STOP('s')",
        "DROP('s')",
        "SNAPSHOT('s')",
        "RESET_SOURCE",
    ] {
        ann.refuses(&exec(call), "42501", "YSTREAM_CAPTURE");
    }
    ann.refuses("ALTER DATABASE ADD SUPPLEMENTAL LOG DATA", "42501", "YSTREAM_CAPTURE");
    admin.refuses(&exec("CREATE('t', 'ann')"), "42501", "YSTREAM_CAPTURE");

    admin.run("grant ystream_capture to ANN");
    ann.call("START('s')");
    admin.run("REVOKE YSTREAM_CAPTURE FROM ann");
    ann.refuses(&exec("STOP('s')"), "42501", "YSTREAM_CAPTURE");
    assert_eq!(admin.run("SELECT SERVER_NAME, STATUS FROM V$YSTREAM_SERVER"), ["s|STARTED"]);
}

#[test]
fn only_admin_manages_users() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    admin.run(
        "CREATE USER ann IDENTIFIED BY 'pw'; CREATE USER bob IDENTIFIED BY pw; GRANT YSTREAM_CAPTURE TO ann",
    );
    let mut ann = shop.log_in("ann", "pw", "shop").unwrap();
    for text in [
        "CREATE USER eve IDENTIFIED BY 'pw'",
        "ALTER USER admin IDENTIFIED BY 'pw'",
        "DROP USER bob",
        "DROP USER IF EXISTS eve",
        "GRANT YSTREAM_CAPTURE TO bob",
        "REVOKE YSTREAM_CAPTURE FROM admin",
    ] {
        ann.refuses(text, "42501", "admin");
    }
    assert_eq!(ann.run("SELECT * FROM DBA_USERS"), ["ann|YES"]);
    assert_eq!(admin.run("SELECT * FROM DBA_USERS ORDER BY 1"), ["admin|YES", "ann|YES", "bob|NO"]);
    admin.refuses("CREATE USER Bob IDENTIFIED BY 'pw'", "42710", "exists");
    admin.refuses("DROP USER eve", "42704", "eve");
    admin.run("DROP USER IF EXISTS eve");
    admin.error("DROP USER admin");
}

#[test]
fn a_dropped_user_can_do_nothing_in_a_session_that_is_still_open() {
    let shop = Shop::start();
    let make_ann = "CREATE USER ann IDENTIFIED BY 'pw'; GRANT YSTREAM_CAPTURE TO ann";
    shop.admin().run(make_ann);
    let mut ann = shop.log_in("ann", "pw", "shop").unwrap();
    shop.admin().run("DROP USER ann");
    assert_eq!(sqlstate(shop.log_in("ann", "pw", "shop")), "28P01");
    // Another user of the same name is not the one that logged in.
    shop.admin().run(make_ann);
    ann.refuses(&exec("CREATE('s')"), "42501", "ann");
    ann.refuses("SELECT * FROM V$DATABASE", "42501", "ann");
}

#[test]
fn a_reader_sees_only_the_streams_that_it_may_read() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    admin.run("CREATE USER ann IDENTIFIED BY 'pw'");
    for call in [
        "CREATE('open')",
        "CREATE('closed', 'admin')",
        "ADD_TABLES('open', 'a', '')",
        "ADD_TABLES('closed', 'b', '')",
    ] {
        admin.call(call);
    }
    let mut ann = shop.log_in("ann", "pw", "shop").unwrap();
    for view in ["V$YSTREAM_SERVER", "V$YSTREAM_STAT", "DBA_YSTREAM_TABLES", "DBA_YSTREAM_PARAMETERS"] {
        let names = format!("SELECT DISTINCT SERVER_NAME FROM {view} ORDER BY 1");
        assert_eq!(
            (ann.run(&names).join(" "), admin.run(&names).join(" ")),
            ("open".into(), "closed open".into())
        );
    }
    let hidden = "SELECT SOURCE_NAME, LOCATION IS NULL FROM V$SOURCE";
    assert_eq!([ann.run(hidden), admin.run(hidden)].concat(), ["shop|t", "shop|f"]);
}

fn all_text_under(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| all_text_under(&entry.unwrap().path())).collect(),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned(),
    }
}

#[test]
fn passwords_work_after_a_crash_and_are_kept_nowhere() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    admin.run("CREATE USER annabel IDENTIFIED BY 'first-hunter2'");
    // The ligature and the no-break space are normalised by clients, so the server must do so too.
    let password = "it's; \"ﬁne\"\u{a0}hunter2";
    admin.client.execute("ALTER USER annabel IDENTIFIED BY $1", &[&password]).unwrap();
    assert_eq!(sqlstate(shop.log_in("annabel", "first-hunter2", "shop")), "28P01");
    shop.kill();
    let kept = all_text_under(&shop.data_dir());
    shop.restart();
    assert_eq!(shop.log_in("ANNABEL", password, "shop").unwrap().run("SELECT USER FROM DUAL"), ["annabel"]);

    assert!(kept.contains("annabel"));
    let kept = kept + &shop.log_text();
    assert!(!kept.contains("hunter2") && !kept.contains(ADMIN_PASSWORD));
}
