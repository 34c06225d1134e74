use super::*;

#[test]
fn key_changes_and_truncation_travel() {
    let (central, branch) = pair(&format!("{ITEMS}; INSERT INTO items VALUES (1, 'a'), (2, 'b')"));
    central.run("UPDATE items SET id = 3 WHERE id = 1; INSERT INTO items VALUES (2, 'c') ON CONFLICT (id) DO UPDATE SET name = 'c'");
    assert_eq!(journalled(&central), ["D|1", "I|3", "U|2"]);
    central.sync(&branch);
    assert_same(&central, &branch, "items", 2);
    branch.run("TRUNCATE items; INSERT INTO items VALUES (2, 'again')");
    central.sync(&branch);
    assert_eq!(contents(&central, "items"), ["(2,again)"]);
}

#[test]
fn every_way_into_a_partition_is_journalled_as_the_table() {
    let (central, branch) = pair(
        "CREATE TABLE sales (id int, year int, note text, PRIMARY KEY (id, year)) PARTITION BY LIST (year);
         CREATE INDEX ON sales (note);
         CREATE TABLE sales_1 PARTITION OF sales FOR VALUES IN (1);
         CREATE TABLE sales_2 PARTITION OF sales FOR VALUES IN (2) PARTITION BY HASH (id);
         CREATE TABLE sales_2a (note text, year int NOT NULL, id int NOT NULL);
         ALTER TABLE sales_2 ATTACH PARTITION sales_2a FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
    );
    let add = |year| format!("CREATE TABLE sales_{year} PARTITION OF sales FOR VALUES IN ({year})");
    [&central, &branch].iter().for_each(|site| site.run(&add(3)));
    central.run(
        "INSERT INTO sales VALUES (1, 1, 'a'), (2, 1, 'b'); INSERT INTO sales_2a VALUES ('c', 2, 3);
         INSERT INTO sales_3 VALUES (4, 3, 'd'); UPDATE sales SET year = 2 WHERE id = 1",
    );
    assert_eq!(journalled(&central), ["I|[1,1]", "I|[2,1]", "I|[3,2]", "I|[4,3]", "D|[1,1]", "I|[1,2]"]);
    central.sync(&branch);
    assert_same(&central, &branch, "sales", 4);
    central.run("TRUNCATE sales_3; UPDATE sales SET note = 'e'");
    branch.run("TRUNCATE sales_1");
    central.sync(&branch);
    assert_eq!(contents(&central, "sales"), contents(&branch, "sales"));
    assert_eq!(branch.number("SELECT count(*) FROM sales_3"), 0);

    central.run(&format!("{}; INSERT INTO sales VALUES (5, 4, 'f')", add(4)));
    let before = central.number("SELECT count(*) + (SELECT count(*) FROM sales) FROM REPL$CHANGELOG");
    central.run("TRUNCATE sales");
    assert_eq!(central.number("SELECT count(*) FROM REPL$CHANGELOG"), before);
    central.run("INSERT INTO sales VALUES (6, 4, 'g')");
    let late = empty();
    late.join(3, &central);
    assert_same(&central, &late, "sales_4", 1);
}

#[test]
fn a_parent_and_its_heir_are_tables_of_their_own() {
    let (central, branch) =
        pair(&format!("{ITEMS}; CREATE TABLE heirs (more int, PRIMARY KEY (id)) INHERITS (items)"));
    branch.run("ALTER TABLE heirs INHERIT items");
    central.run("INSERT INTO items VALUES (1, 'a'); INSERT INTO heirs VALUES (1, 'b', 7); UPDATE items SET name = name || '!'");
    central.sync(&branch);
    assert_eq!(contents(&branch, "items"), ["(1,a!)", "(1,b!)"]);
    central.run("TRUNCATE ONLY items");
    central.sync(&branch);
    assert_eq!(contents(&branch, "items"), ["(1,b!)"]);
}

#[test]
fn writes_outlive_changes_to_the_columns_that_triggers_name() {
    let central = empty();
    central.run(&format!("{ITEMS}; CREATE TABLE orders (id int PRIMARY KEY, shop text)"));
    central.init(1);
    central.add_tables(&["items"]);
    central.add_tables(&["orders", "--route-by", "shop"]);
    let mut session = central.session();
    session.run("INSERT INTO items VALUES (1, 'a'); UPDATE items SET name = 'b'");
    session.run("ALTER TABLE items ALTER id TYPE bigint; INSERT INTO items VALUES (2, 'a'); DELETE FROM items WHERE id = 1");
    session.run("ALTER TABLE items RENAME id TO code; INSERT INTO items VALUES (3, 'a'); UPDATE items SET code = 4 WHERE code = 3");
    assert_eq!(journalled(&central), ["I|1", "U|1", "I|2", "D|1", "I|3", "D|3", "I|4"]);
    session.run("ALTER TABLE items DROP code; INSERT INTO items VALUES ('a'); UPDATE items SET name = 'c'; TRUNCATE items");
    assert_eq!(journalled(&central).len(), 7);

    session.run(
        "INSERT INTO orders VALUES (1, '7'), (2, NULL), (3, 'north'), (4, '99999999999999999999'), (5, '-1');
         ALTER TABLE orders RENAME shop TO store; INSERT INTO orders VALUES (6, '8');
         ALTER TABLE orders DROP store; INSERT INTO orders VALUES (7)",
    );
    let addresses =
        central.lines("SELECT togrpid FROM REPL$CHANGELOG WHERE tablename = 'orders' ORDER BY id");
    assert_eq!(addresses, ["7", "NULL", "0", "0", "0", "8", "NULL"]);
}

#[test]
fn odd_names_are_only_names() {
    let long = "я".repeat(31);
    let tables = [
        r#""a.b ""c"" 'd' $$ {journal} %s \""#.into(),
        format!("{long}1"),
        format!("{long}2"),
        "\"Select\"".into(),
    ];
    let columns = r#"("new id" int, source text, "r" int, "%1$s {names}" text, found int, tg_op int, PRIMARY KEY ("new id", source, r, "%1$s {names}", found, tg_op))"#;
    let each =
        |statement: &dyn Fn(&String) -> String| tables.iter().map(statement).collect::<Vec<_>>().join(";");
    let (central, branch) = pair(&each(&|table| format!("CREATE TABLE {table} {columns}")));
    branch.run(&each(&|table| {
        format!(
            r#"INSERT INTO {table} VALUES (1, 'a', 1, '', 1, 1); TRUNCATE {table};
               INSERT INTO {table} VALUES (2, E'"\\,]\n', 1, '', 1, 1); UPDATE {table} SET r = 2"#
        )
    }));
    central.sync(&branch);
    tables.iter().for_each(|table| assert_same(&central, &branch, table, 1));
}

#[test]
fn triggers_that_were_disabled_are_renewed() {
    let (central, branch) = pair(ITEMS);
    central.run("ALTER TABLE items DISABLE TRIGGER USER; INSERT INTO items VALUES (1, 'unseen')");
    assert!(central.sync(&branch).to_string().contains("had lost its triggers"));
    central.run("INSERT INTO items VALUES (2, 'seen')");
    assert!(!central.sync(&branch).to_string().contains("triggers"));
    assert_same(&central, &branch, "items", 2);
}

#[test]
fn check_names_the_writes_that_are_not_journalled() {
    let central = central("CREATE TABLE sales (id int PRIMARY KEY) PARTITION BY RANGE (id)");
    let said = central.command(&["check"], &[]).run().summary();
    assert!(said.contains("detaching or dropping a partition of \"sales\""), "{said}");
    assert!(said.contains("only the rows that its snapshot sees") && !said.contains("LOCK TABLE"), "{said}");
    let name = &central.database().name;
    central.run(&format!("ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'"));
    let said = central.command(&["check"], &[]).run().summary();
    assert!(said.contains("LOCK TABLE"), "{said}");
}
