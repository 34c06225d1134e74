use rowcast_testkit::SUPERUSER;

use super::*;

#[test]
fn a_role_with_no_rights_on_the_journal_writes_whatever_its_settings() {
    let (central, branch) = pair(
        "CREATE TABLE readings (at timestamptz, day date, tag bytea, size float8, PRIMARY KEY (at, day, tag, size));
         GRANT ALL ON readings TO PUBLIC",
    );
    let clerk = central.database().create_role("clerk", "");
    central.database().run_as(
        &clerk,
        "CREATE TEMP TABLE repl$changelog (id int); CREATE TEMP TABLE inserted (id int);
         SET search_path = pg_temp; SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Tokyo';
         SET bytea_output = escape; SET extra_float_digits = -10;
         INSERT INTO public.readings SELECT '2026-03-01 10:00+02', '2026-03-02', 'a', 0.1::float8 + i FROM generate_series(1, 2) i;
         UPDATE public.readings SET size = 0.1::float8 + 0.2 WHERE size > 2",
    );
    assert_eq!(
        journalled(&central)[3],
        r#"I|["2026-03-01 08:00:00+00","2026-03-02","\\x61","0.30000000000000004"]"#
    );
    central.sync(&branch);
    assert_same(&central, &branch, "readings", 2);
    for statement in
        ["TABLE REPL$CHANGELOG", "INSERT INTO REPL$CHANGELOG (tablename, replid, op) VALUES ('a', '1', 'I')"]
    {
        assert!(
            central
                .try_run(&format!("SET ROLE {clerk}; {statement}"))
                .unwrap_err()
                .contains("permission denied")
        );
    }
}

#[test]
fn a_users_own_trigger_journals_for_any_role() {
    let (central, branch) = (empty(), empty());
    central.run(&format!("{ITEMS}; GRANT ALL ON items TO PUBLIC"));
    central.init(1);
    central.add_tables(&["items", "--own-triggers"]);
    branch.join(2, &central);
    let clerk = central.database().create_role("clerk", "");
    central.run(&format!(
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO REPL$CHANGELOG (TABLENAME, REPLID, OP, TOGRPID) VALUES ('ITEMS', NEW.id, 'I', NEW.id);
             RETURN NULL;
         END $$;
         CREATE TRIGGER note AFTER INSERT ON items FOR EACH ROW EXECUTE FUNCTION note();
         SET ROLE {clerk}; INSERT INTO items VALUES (2, 'here'), (3, 'elsewhere')"
    ));
    let by_hand = format!(
        "SET ROLE {clerk}; INSERT INTO REPL$CHANGELOG (tablename, replid, op) VALUES ('a', '1', 'I')"
    );
    assert!(central.try_run(&by_hand).unwrap_err().contains("only triggers"));
    central.sync(&branch);
    assert_eq!(contents(&branch, "items"), ["(2,here)"]);

    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, "SET TimeZone = 'Asia/Tokyo'; INSERT INTO items VALUES (9, 'scripted');")
        .unwrap();
    central.command(&["site", "upgrade"], &[script.path().to_str().unwrap()]).run().succeeded();
    assert_eq!(journalled(&central), ["I|2", "I|3"]);
}

#[test]
fn an_owner_is_told_the_grant_that_it_lacks_and_that_rows_are_hidden() {
    let (central, branch) = (central(ITEMS), SiteDb::in_postgres(database_with("").with_owner_role()));
    let (db, role) = (branch.database(), &branch.database().role);
    central.run("INSERT INTO items VALUES (1, 'tea')");
    if db.major_version() < 15 {
        branch.joining(2, &central).run().failed_with("session_replication_role", "SUPERUSER");
        return;
    }
    let grant = format!("GRANT SET ON PARAMETER session_replication_role TO \"{role}\"");
    branch.joining(2, &central).run().failed_with("session_replication_role", &grant);
    assert!(branch.command(&["check"], &[]).run().summary().contains(&grant));
    db.run_as(SUPERUSER, &grant);
    branch.join(2, &central);
    assert_same(&central, &branch, "items", 1);

    branch.run("UPDATE items SET name = 'milk'; ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY");
    central.syncing(&branch).run().failed_with("row-level security", "BYPASSRLS");
    db.run_as(SUPERUSER, &format!("ALTER ROLE {role} BYPASSRLS"));
    central.sync(&branch);
    assert_eq!(contents(&central, "items"), ["(1,milk)"]);
}

#[test]
fn a_site_lives_in_its_own_default_schema() {
    let central = central(
        "CREATE TYPE mood AS ENUM ('fine'); CREATE SCHEMA other;
         CREATE TABLE items (id serial PRIMARY KEY, mood mood); CREATE TABLE other.items (id int PRIMARY KEY REFERENCES items)",
    );
    let branch = empty();
    branch.run(&format!(
        "CREATE SCHEMA \"My App\"; ALTER DATABASE {} SET search_path = \"My App\"",
        branch.database().name
    ));
    branch.join(2, &central);
    branch.run("INSERT INTO items (mood) VALUES ('fine'); INSERT INTO other.items SELECT id FROM items");
    central.sync(&branch);
    assert_same(&central, &branch, "items", 1);
    assert_same(&central, &branch, "other.items", 1);
    assert_eq!(branch.number("SELECT count(*) FROM pg_class WHERE relnamespace = 'public'::regnamespace"), 0);
}
