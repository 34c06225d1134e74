use super::*;

#[test]
fn only_the_offenders_of_a_large_block_are_parked() {
    let (central, branch) = pair(ITEMS);
    branch.run("ALTER TABLE items ADD CONSTRAINT not_round CHECK (id % 1000 > 1)");
    branch.run("ALTER TABLE items ADD CONSTRAINT waits_for_standbys CHECK (current_setting('synchronous_commit') = 'on')");
    central.run("INSERT INTO items SELECT i, 'tea' FROM generate_series(2, 3500) i");
    central.sync_with_parked(&branch);
    let parked = parked(&branch);
    assert!(parked.len() == 6 && parked.iter().all(|row| row.contains("not_round")), "{parked:?}");
    assert_eq!(branch.number("SELECT count(*) FROM items"), 3493);
}

#[test]
fn deferrable_constraints_are_checked_on_applied_rows() {
    let (central, branch) = pair(
        "CREATE TABLE seats (id int PRIMARY KEY DEFERRABLE, place int UNIQUE DEFERRABLE, stay int4range,
                             EXCLUDE USING gist (stay WITH &&) WHERE (id > 0) DEFERRABLE INITIALLY DEFERRED);
         INSERT INTO seats VALUES (1, 1), (2, 2)",
    );
    central.run("UPDATE seats SET place = 3 - place, id = id + 1");
    assert_eq!(journalled(&central), ["D|1", "I|2", "D|2", "I|2", "I|3"]);
    central.sync(&branch);
    assert_same(&central, &branch, "seats", 2);
    central.run("INSERT INTO seats VALUES (10, 7, NULL), (11, NULL, '[1,5)'), (12, NULL, NULL)");
    branch.run("INSERT INTO seats VALUES (20, 7, NULL), (21, NULL, '[4,9)'), (22, NULL, NULL)");
    central.sync_with_parked(&branch);
    assert_eq!(branch.lines("SELECT id FROM seats ORDER BY 1"), ["2", "3", "12", "20", "21", "22"]);
    let parked = parked(&branch);
    assert!(parked[0].contains("seats_place_key") && parked[1].contains("seats_stay_excl"), "{parked:?}");
}

#[test]
fn foreign_keys_hold_and_nothing_cascades_or_fires_twice() {
    let (central, branch) = pair(
        "CREATE TABLE parents (id int PRIMARY KEY, code text COLLATE \"POSIX\", UNIQUE (id, code));
         CREATE TABLE children (id int PRIMARY KEY, parent bigint, code varchar(9) COLLATE \"C\",
             FOREIGN KEY (parent, code) REFERENCES parents (id, code) MATCH FULL ON DELETE CASCADE);
         INSERT INTO parents VALUES (1, 'a'), (2, 'b'), (3, 'c')",
    );
    branch.run(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''fired''; END';
         CREATE TRIGGER refuse BEFORE DELETE ON parents FOR EACH ROW EXECUTE FUNCTION refuse();
         INSERT INTO children VALUES (1, 1, 'a'), (2, NULL, NULL), (3, 3, 'c')",
    );
    central.run("DELETE FROM parents WHERE id < 3");
    central.sync_with_parked(&branch);
    assert_eq!(contents(&branch, "parents"), ["(1,a)", "(3,c)"]);
    assert_eq!(contents(&central, "children"), ["(2,,)", "(3,3,c)"]);
    assert!(parked(&branch)[0].contains("children") && parked(&central)[0].contains("foreign key"));

    branch.run("ALTER TABLE parents ENABLE ALWAYS TRIGGER refuse");
    let said = branch.command(&["check"], &[]).run().summary();
    assert!(said.contains("ALTER TABLE public.parents ENABLE TRIGGER refuse"), "{said}");
}
