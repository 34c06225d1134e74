//! Each end of each range and declared length, NULLs and types.

use super::harness::{Shop, exec};

#[test]
fn each_end_of_each_parameter_range() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    admin.call("CREATE('s')");
    let defaults = admin.run("SELECT PARAMETER, VALUE, IS_DEFAULT FROM DBA_YSTREAM_PARAMETERS ORDER BY 1");
    let expected = [
        "CHECKPOINT_INTERVAL|3|YES",
        "PARALLELISM|1|YES",
        "TXN_AGE_SPILL_THRESHOLD|600|YES",
        "TXN_LCR_SPILL_THRESHOLD|128M|YES",
    ];
    assert_eq!(defaults, expected);
    for (parameter, below, least, most, above) in [
        ("PARALLELISM", "0", "1", "128", "129"),
        ("TXN_AGE_SPILL_THRESHOLD", "0", "1", "100000", "100001"),
        ("TXN_LCR_SPILL_THRESHOLD", "32767", "32K", "1T", "1099511627777"),
        ("CHECKPOINT_INTERVAL", "0", "1", "3600", "3601"),
    ] {
        let set = |value| exec(&format!("SET_PARAMETER('s', '{}', '{value}')", parameter.to_lowercase()));
        let shown = format!("SELECT VALUE FROM DBA_YSTREAM_PARAMETERS WHERE PARAMETER = '{parameter}'");
        for value in [least, most] {
            assert_eq!(admin.run(&(set(value) + &shown)), [value]);
        }
        for value in [below, above, "-1", "", "many", "99999999999999999999999"] {
            admin.refuses(&set(value), "22023", &format!("{least} to {most}"));
        }
        assert_eq!(admin.run(&shown), [most]);
    }
    admin.refuses(&exec("SET_PARAMETER('s', 'PARALELISM', '1')"), "22023", "PARALLELISM");
}

#[test]
fn each_declared_length_counts_characters() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    let (name, user) = ("é".repeat(64), "u".repeat(64));
    admin.run(&format!("CREATE USER {user} IDENTIFIED BY 'pw'; GRANT YSTREAM_CAPTURE TO {user}"));
    let list = format!("{}{}", "é,".repeat(2045), "orders");
    let value = format!("{:0>64}", 7);
    // One more character goes in at each ^ in turn.
    for call in [
        format!("CREATE('{name}^', '{user}^')"),
        format!("ADD_TABLES('{name}^', '{list}^', '{list}^')"),
        format!("SNAPSHOT('{name}^', '{:>4096}^')", "orders"),
        format!("DROP_TABLES('{name}^', '{list}^', '{list}^')"),
        format!("SET_PARAMETER('{name}^', 'PARALLELISM', '{value}^')"),
        format!("START('{name}^')"),
        format!("TEST('{name}^', 0 || '')")
            .replace("0 || ''", &admin.run("SELECT CURRENT_SCN FROM V$DATABASE")[0]),
        format!("STOP('{name}^')"),
        format!("DROP('{name}^')"),
    ] {
        for (place, _) in call.match_indices('^') {
            let too_long = format!("{}x{}", &call[..place], &call[place..]).replace('^', "");
            admin.refuses(&exec(&too_long), "22001", "characters");
        }
        admin.call(&call.replace('^', ""));
    }
    admin.call("CREATE('s')");
    admin.refuses(&exec(&format!("SET_PARAMETER('s', '{user}', '1')")), "22023", "PARALLELISM");
    admin.refuses(
        &exec(&format!("SET_PARAMETER('s', '{user}x', '1')")),
        "22001",
        "parameter has 65 characters",
    );
    admin.refuses(&exec("CREATE('')"), "22023", "name");
}

#[test]
fn null_is_refused_where_none_is_allowed() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    admin.call("CREATE('s', NULL, NULL)");
    admin.call("ADD_TABLES('s', NULL, NULL)");
    admin.call("DROP_TABLES('s', NULL, NULL)");
    admin.call("SNAPSHOT('s', NULL)");
    for call in ["CREATE(NULL)", "START(NULL)", "STOP(NULL)", "DROP(NULL)", "SNAPSHOT(NULL)", "TEST(NULL, 1)"]
    {
        admin.refuses(&exec(call), "22004", "server_name must not be NULL");
    }
    for (call, name) in [
        ("ADD_TABLES(NULL, '', '')", "server_name"),
        ("DROP_TABLES(NULL, '', '')", "server_name"),
        ("SET_PARAMETER(NULL, 'PARALLELISM', '1')", "server_name"),
        ("SET_PARAMETER('s', NULL, '1')", "parameter"),
        ("SET_PARAMETER('s', 'PARALLELISM', NULL)", "value"),
        ("TEST('s', NULL)", "target_scn"),
        ("STOP('s', NULL)", "force"),
    ] {
        admin.refuses(&exec(call), "22004", &format!("{name} must not be NULL"));
    }
}

#[test]
fn a_value_is_converted_only_if_nothing_is_lost() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    admin.call("CREATE('s')");
    admin.call("SET_PARAMETER('s', 'PARALLELISM', 4)");
    assert_eq!(admin.run("SELECT VALUE FROM DBA_YSTREAM_PARAMETERS WHERE IS_DEFAULT = 'NO'"), ["4"]);
    admin.refuses(&exec("CREATE(TRUE)"), "42804", "server_name must be a string");
    admin.refuses(&exec("CREATE('t', NULL, 1.5)"), "42804", "start_scn must be a whole number");
    admin.refuses(&exec("TEST('s', 'now')"), "42804", "target_scn must be a whole number");
    admin.refuses(&exec("STOP('s', 2)"), "42804", "force must be TRUE or FALSE");
    admin.refuses(&exec("START($1)"), "42P02", "$1 has no value");
    admin.refuses(&exec("ADD_TABLES('s', 'a b', '')"), "22023", "at character 3");
}

#[test]
fn each_end_of_the_range_of_an_scn() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    shop.write("INSERT INTO orders DEFAULT VALUES");
    admin.run("EXEC DBMS_YSTREAM_ADM.CREATE('s'); EXEC DBMS_YSTREAM_ADM.START('s')");
    shop.write("INSERT INTO orders DEFAULT VALUES");
    let row = admin
        .client
        .query_one("SELECT OLDEST_SCN, START_SCN, CURRENT_SCN FROM V$DATABASE, V$YSTREAM_SERVER", &[]);
    let [oldest, start, now] = [0, 1, 2].map(|index| row.as_ref().unwrap().get::<_, i64>(index));
    assert!(oldest < start && start < now, "{oldest} {start} {now}");

    for scn in [oldest, now] {
        admin.call(&format!("CREATE('at_{scn}', start_scn => {scn})"));
        assert_eq!(
            admin.run(&format!("SELECT START_SCN FROM V$YSTREAM_SERVER WHERE SERVER_NAME = 'at_{scn}'")),
            [scn.to_string()]
        );
    }
    for scn in [i64::MIN, oldest - 1, now + 1, i64::MAX] {
        admin.refuses(&exec(&format!("CREATE('t', start_scn => {scn})")), "22023", &now.to_string());
    }
    [start, now].into_iter().for_each(|scn| admin.call(&format!("TEST('s', {scn})")));
    for scn in [i64::MIN, start - 1, now + 1, i64::MAX] {
        admin.refuses(&exec(&format!("TEST('s', {scn})")), "22023", "target_scn");
    }
    for scn in ["9223372036854775808", "-9223372036854775809"] {
        admin.refuses(&exec(&format!("TEST('s', {scn})")), "22003", "out of range for BIGINT");
    }
}

#[test]
fn there_can_be_32_streams() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    (1..=32).for_each(|number| admin.call(&format!("CREATE('s{number}')")));
    admin.refuses(&exec("CREATE('one_more')"), "54000", "32");
    admin.call("DROP('s7')");
    admin.call("CREATE('one_more')");
}
