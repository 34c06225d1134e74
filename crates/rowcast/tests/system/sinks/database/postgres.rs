//! What only PostgreSQL has: its types, its roles and its locks.

use std::time::Duration;

use rowcast_testkit::{Database, Proxy};

use super::harness::{Pair, large_text, series};
use crate::support::tree::{Engine, SiteDb};
use crate::support::wait::wait_until;

const TYPES: &str = r#"
    CREATE SCHEMA kinds; CREATE TYPE kinds.mood AS ENUM ('sad', 'it''s ok');
    CREATE DOMAIN price AS numeric(8,2) CHECK (VALUE >= 0); CREATE TYPE spot AS (x int, feels kinds.mood);
    CREATE TYPE span AS RANGE (subtype = float8);
    CREATE TABLE v (id int PRIMARY KEY, m kinds.mood, ms kinds.mood[], p price, s spot, r span, b bytea, bs bytea[],
        f real, d float8, n numeric, j json, jb jsonb, u uuid, day date, at timestamptz, ats timestamptz[], ts timestamp(3),
        t time, tz timetz, i interval, c char(5), ok bool, bits bit(3), ip inet, words text[], boxes box[], cash money, x xml)"#;
const VALUES: &str = r#"
    (1, 'it''s ok', '{sad,NULL}', 1.5, '(1,sad)', '[1.5,2)', '\x00ff5c', '{"\\x5c00"}', 0.1, '-0', 'NaN', '{"a": 1.0,  "a": 2}',
     '{"n": 12345678901234567890.5}', gen_random_uuid(), '0044-03-15 BC', '0001-12-31 23:59:59.5+00 BC', '{infinity,"2026-03-01 10:00Z"}',
     '294276-01-01 00:00:00.125', '24:00:00', '10:00+02', '1 mon -2 days 00:00:00.5', 'ab', true, '101', '10.0.0.1',
     '[0:1][1:2]={{NULL,"NULL"},{"a,\"}\\ ",""}}', '{(1,1),(0,0);(2,2),(1,1)}', 1234.5, '<a>b</a>'),
    (2, NULL, '{}', NULL, '(,)', 'empty', '', NULL, 'NaN', 'Infinity', 1e-30, 'null', 'null', NULL, '-infinity', 'infinity', NULL,
     NULL, NULL, NULL, NULL, '', false, NULL, NULL, '{}', NULL, NULL, NULL)"#;

#[test]
fn every_type_arrives_the_same_by_snapshot_and_by_log() {
    for engine in Engine::ALL {
        let pair = Pair::new(Engine::Postgres, engine);
        pair.from.run(&format!("{TYPES}; CREATE TABLE bag (LIKE v); ALTER TABLE bag REPLICA IDENTITY FULL"));
        // SQLite would lose the sign, and so refuses it.
        let values = if engine == Engine::Sqlite { VALUES.replace("'-0'", "0") } else { VALUES.into() };
        pair.follow(&format!("INSERT INTO v VALUES {values}; INSERT INTO bag SELECT * FROM v"));
        pair.follow(&format!(
            "UPDATE v SET id = id + 10; INSERT INTO v VALUES {values}; UPDATE bag SET id = id + 10"
        ));
        pair.follow("UPDATE v SET ok = NOT ok");
        pair.follow("ALTER TYPE kinds.mood ADD VALUE 'glum' BEFORE 'sad'");
        pair.from.run("ALTER TYPE kinds.mood ADD VALUE 'glad'");
        pair.from.run("UPDATE v SET m = 'glad', ms = '{glum}' WHERE id = 1");
        pair.follow("ALTER TYPE kinds.mood RENAME VALUE 'glad' TO 'happy'");
        if engine == Engine::Postgres {
            for query in [
                "SELECT v::text FROM v ORDER BY id",
                "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'v'::regclass ORDER BY attnum",
                "SELECT m FROM unnest(enum_range(NULL::kinds.mood)) m WHERE m::text <> 'glad'",
            ] {
                assert_eq!(pair.to.lines(query), pair.from.lines(query));
            }
        }
    }
}

/// These types are sent in binary, until a value comes that has no such form.
#[test]
fn common_types_arrive_the_same_at_their_edges_and_at_random() {
    let pair = Pair::new(Engine::Postgres, Engine::Postgres);
    pair.from.run(
        "CREATE TABLE c (id serial PRIMARY KEY, ok bool, s smallint, i int, b bigint, n numeric, m numeric(14,3), t text,
             v varchar(9), c char(4), y bytea, j json, jb jsonb, day date, ts timestamp(3), at timestamptz)",
    );
    let random = r#"SELECT setseed(0.5);
        INSERT INTO c (ok, s, i, b, n, m, t, v, c, y, j, jb, day, ts, at)
        SELECT r > 0, r * 32767, r * 2e9, r * 9e18, round(r::numeric * 10::numeric ^ (k % 41 - 20), k % 23), r * 1e11,
            repeat(E'é\	
"', k % 3), nullif(left(r::text, k % 10), '0'), left(r::text, k % 5), int4send(k),
            format('{"a":  %s}', k)::json, to_jsonb(r::text), at, at, at
        FROM (SELECT k, 2 * random() - 1 AS r, timestamptz '0001-01-02Z' + random() * interval '3650000 days' AS at
              FROM generate_series(1, 4500) k) rows"#;
    pair.follow(random);
    pair.to.run(
        "CREATE SEQUENCE binary_copies START 0 MINVALUE 0;
         CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM nextval('public.binary_copies'); RETURN NULL; END $$;
         CREATE TRIGGER tally AFTER INSERT ON c WHEN (current_query() ~ 'FORMAT binary') EXECUTE FUNCTION tally();
         ALTER TABLE c ENABLE ALWAYS TRIGGER tally",
    );
    pair.follow(
        "INSERT INTO c (s, i, b, n, m, day, ts, at) VALUES
             (-32768, -2147483648, -9223372036854775808, '0.000', 0, '0001-01-01', '0001-12-31 23:59:59 BC', '1999-12-31 23:59:59.999999Z'),
             (32767, 2147483647, 9223372036854775807, 1e900, -0.001, '9999-12-31', '9999-12-31 23:59:59.999', '2000-01-01Z'),
             (0, 0, 0, -1e-900, 10000, '0001-02-29 BC', '1582-10-10', '0001-01-01Z'), (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)",
    );
    let unusual = [
        "n) VALUES ('NaN'",
        "n) VALUES (1e2000",
        "day) VALUES ('infinity'",
        "at) VALUES ('0044-03-15Z BC'",
        "ts) VALUES ('12000-01-01'",
    ];
    for value in unusual {
        pair.follow(&format!("INSERT INTO c ({value})"));
    }
    assert_eq!(pair.to.number("SELECT nextval('binary_copies')"), 1, "the edges alone go in binary");
    pair.follow(&format!("BEGIN; {random}; INSERT INTO c (n) VALUES ('NaN'); {random}; COMMIT"));
    let all = "SELECT whole::text FROM c AS whole ORDER BY id";
    assert!(pair.to.lines(all) == pair.from.lines(all));
    assert_eq!(pair.to.lines("SELECT count(*) FROM c"), ["13510"]);
}

#[test]
fn the_settings_of_the_destination_change_no_value() {
    let pair = Pair::new(Engine::Postgres, Engine::Postgres);
    for setting in ["array_nulls = off", "xmloption = document", "DateStyle = German", "exit_on_error = on"] {
        pair.to.run(&format!("ALTER DATABASE {} SET {setting}", pair.to.database().name));
    }
    pair.to.run("CREATE TABLE t (id int PRIMARY KEY, words text[], x xml, day date)");
    pair.follow("CREATE TABLE t (id int PRIMARY KEY, words text[], x xml, day date)");
    // The sink meets an error for this key, and goes on another way.
    pair.to.run("INSERT INTO t VALUES (1)");
    pair.follow("INSERT INTO t VALUES (1, '{NULL}', 'a<b/>', '2026-03-01')");
    assert_eq!(pair.to.number("SELECT count(*) FROM t WHERE words[1] IS NULL"), 1);
}

#[test]
fn identities_generated_columns_and_partitions_are_copied_and_sequences_move_on() {
    let mut pair = Pair::new(Engine::Postgres, Engine::Postgres);
    pair.from.run(&format!(
        "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n serial, down int GENERATED ALWAYS AS IDENTITY (INCREMENT -1),
             twice int GENERATED ALWAYS AS (n * 2) STORED, state text DEFAULT 'new', body text);
         ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
         CREATE TABLE parts (id int, zone int, PRIMARY KEY (id, zone)) PARTITION BY LIST (zone);
         CREATE TABLE part1 PARTITION OF parts FOR VALUES IN (1); CREATE TABLE part2 PARTITION OF parts FOR VALUES IN (2);
         INSERT INTO t (body, state) VALUES ({}, NULL), ('b', 'x'); INSERT INTO parts VALUES (1, 1), (2, 2)",
        large_text("a")
    ));
    pair.follow("");
    pair.follow("UPDATE t SET id = DEFAULT, down = DEFAULT WHERE id = 1; UPDATE t SET n = 40 WHERE id = 2; UPDATE parts SET zone = 2");
    assert_eq!(pair.to.lines("SELECT twice FROM t ORDER BY id"), ["80", "2"]);
    assert_eq!(pair.to.lines("INSERT INTO t DEFAULT VALUES RETURNING id, n, down, state"), ["4|41|-4|new"]);

    pair.start_afresh();
    pair.follow("INSERT INTO t (id, n) OVERRIDING SYSTEM VALUE VALUES (500, 7)");
    assert_eq!(pair.to.lines("INSERT INTO t DEFAULT VALUES RETURNING id, n"), ["501|42"]);
}

#[test]
fn a_narrower_column_never_rounds_or_cuts() {
    let mut pair = Pair::new(Engine::Postgres, Engine::Postgres);
    pair.flags = vec!["--on-error", "park"];
    pair.from.run("CREATE TABLE t (id int PRIMARY KEY, n numeric, s text, f float8, at timestamptz, a numeric[], i bigint)");
    pair.to.run("CREATE TABLE t (id bigint PRIMARY KEY, n numeric(5,2), s varchar(3), f real, at timestamptz(0), a numeric(3,1)[], i int)");
    pair.from.run(
        "INSERT INTO t VALUES (1, 1.5, 'abc', 0.5, '2026-03-01 10:00Z', '{1.5}', 7);
         INSERT INTO t (id, n) VALUES (2, 1.005); INSERT INTO t (id, s) VALUES (3, 'abc  '); INSERT INTO t (id, f) VALUES (4, 0.123456789);
         INSERT INTO t (id, at) VALUES (5, '2026-03-01 10:00:00.5Z'); INSERT INTO t (id, a) VALUES (6, '{1.25}');
         INSERT INTO t (id, i) VALUES (7, 3000000000)",
    );
    assert!(pair.try_catch_up().stderr.contains("6 changes are parked"));
    assert_eq!(pair.to.lines("SELECT * FROM t"), ["1|1.50|abc|0.5|2026-03-01 10:00:00+00|{1.5}|7"]);

    // It is narrowed under a running sink.
    let running = pair.pipe().capturing();
    pair.from.run("UPDATE t SET i = 8 WHERE id = 1");
    wait_until("it is applied", || pair.to.number("SELECT i FROM t") == 8);
    pair.to.run("ALTER TABLE t ALTER n TYPE numeric(5,1)");
    pair.from.run("INSERT INTO t (id, n) VALUES (8, 1.25), (9, 1.2)");
    wait_until("the second is applied", || pair.to.number("SELECT max(id) FROM t") == 9);
    assert_eq!(pair.to.lines("SELECT id FROM t ORDER BY 1"), ["1", "9"]);
    running.kill();
}

#[test]
fn rows_swap_values_under_a_deferred_constraint() {
    for engine in Engine::ALL {
        let mut pair = Pair::new(Engine::Postgres, engine);
        pair.flags = vec!["--on-error", "park"];
        pair.from.run("CREATE TABLE t (id int PRIMARY KEY, seat int UNIQUE DEFERRABLE)");
        pair.to.run("CREATE TABLE t (id int PRIMARY KEY, seat int UNIQUE CHECK (seat > 0))");
        pair.follow(&format!("INSERT INTO t {}", series(20, "i, i")));
        pair.follow("UPDATE t SET seat = 21 - seat");
        pair.from.run("UPDATE t SET seat = 3 - seat WHERE seat < 3; INSERT INTO t VALUES (21, -1)");
        assert!(pair.try_catch_up().stderr.contains("1 change is parked"));
        assert_eq!(pair.to.lines("SELECT seat FROM t WHERE id > 18 ORDER BY id"), ["1", "2"]);
    }
}

#[test]
fn a_role_that_cannot_silence_triggers_writes_only_to_tables_with_none() {
    let pair = Pair::of(SiteDb::postgres(), SiteDb::in_postgres(Database::shared().with_owner_role()));
    pair.follow("CREATE TABLE t (id serial PRIMARY KEY, v text); INSERT INTO t (v) VALUES ('a')");
    pair.to.run("CREATE TABLE child (id int REFERENCES t ON DELETE CASCADE); INSERT INTO child VALUES (1)");
    pair.from.run("DELETE FROM t");
    pair.try_catch_up().failed_with("session_replication_role", &pair.to.database().role);
    assert_eq!(pair.to.number("SELECT count(*) FROM child"), 1);
}

#[test]
fn a_change_that_cannot_be_followed_stops_the_sink_until_it_is_made_by_hand() {
    let pair = Pair::new(Engine::Postgres, Engine::Postgres);
    pair.follow("CREATE TABLE t (id int PRIMARY KEY, a int); INSERT INTO t VALUES (1, 1)");
    pair.to.run("CREATE VIEW sums AS SELECT sum(a) FROM t");
    pair.from.run("ALTER TABLE t DROP a; INSERT INTO t VALUES (2)");
    pair.try_catch_up().failed_with("view public.sums depends", "by hand");
    pair.to.run("ALTER TABLE t DROP a CASCADE");
    pair.follow("");
}

#[test]
fn a_deadlock_a_lost_answer_and_an_ended_session_double_nothing() {
    let pair =
        Pair::of(SiteDb::postgres(), SiteDb::in_postgres(Database::dedicated(&["deadlock_timeout = 300ms"])));
    pair.follow("CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE log (n int); INSERT INTO t VALUES (1, 0), (2, 0)");
    let database = pair.to.database();
    let proxy = Proxy::to(database.server.port());
    let url = database.url_for(&database.role, proxy.port());
    let running = pair.pipe_to(&url).capturing();
    let is_waiting = || pair.to.number("SELECT count(*) FROM pg_locks WHERE NOT granted") > 0;

    let mut application = pair.to.session();
    application.run("SET deadlock_timeout = '1min'; BEGIN; UPDATE t SET n = n WHERE id = 2");
    pair.from.run("INSERT INTO log VALUES (1); UPDATE t SET n = 1");
    wait_until("the sink waits", is_waiting);
    // The sink looks for a deadlock only once in each wait, so it may have to be woken.
    let outcome = application.try_run("SET LOCAL lock_timeout = '3s'; UPDATE t SET n = n WHERE id = 1");
    application.run(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" });
    wait_until("it is applied", || pair.to.number("SELECT sum(n) FROM t") == 2);

    // The commit is held up by a trigger, and goes through after the connection is cut.
    application.run(
        r#"CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
           CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON log INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold();
           ALTER TABLE log ENABLE ALWAYS TRIGGER hold; SELECT pg_advisory_lock(1)"#,
    );
    pair.from.run("INSERT INTO log VALUES (2)");
    wait_until("the commit waits", is_waiting);
    proxy.cut();
    wait_until("the next connection waits too", || {
        pair.to.number("SELECT count(*) FROM pg_locks WHERE NOT granted") > 1
    });
    application.run("SELECT pg_advisory_unlock(1)");
    pair.from.run("INSERT INTO log VALUES (3)");
    wait_until("it is applied", || pair.to.number("SELECT max(n) FROM log") == 3);

    // The server ends the session once, between two statements of a transaction.
    application.run(
        "CREATE SEQUENCE tries;
         CREATE OR REPLACE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             PERFORM set_config('idle_in_transaction_session_timeout', '1', true) WHERE nextval('public.tries') = 1;
             RETURN NULL;
         END $$;
         DROP TRIGGER hold ON log; CREATE TRIGGER hold AFTER INSERT ON log EXECUTE FUNCTION hold();
         ALTER TABLE log ENABLE ALWAYS TRIGGER hold",
    );
    proxy.delay(Duration::from_millis(5));
    pair.from.run("INSERT INTO log VALUES (4)");
    wait_until("it is applied", || pair.to.number("SELECT max(n) FROM log") == 4);
    assert_eq!(pair.to.lines("SELECT n FROM log ORDER BY 1"), ["1", "2", "3", "4"]);
    running.stop();
}

#[test]
fn a_column_that_is_generated_no_more_stops_the_sink() {
    let pair = Pair::new(Engine::Postgres, Engine::Postgres);
    pair.follow(
        "CREATE TABLE t (id int PRIMARY KEY, a int, g int GENERATED ALWAYS AS (a * 2) STORED); INSERT INTO t VALUES (1, 1)",
    );
    pair.from.run("ALTER TABLE t ALTER g DROP EXPRESSION; UPDATE t SET g = 99");
    pair.try_catch_up().failed_with("is generated here", "DROP EXPRESSION");
    pair.to.run("ALTER TABLE t ALTER g DROP EXPRESSION");
    pair.follow("");
}

#[test]
fn a_table_with_a_sequence_moves_to_another_schema_and_gains_a_column() {
    let pair = Pair::new(Engine::Postgres, Engine::Postgres);
    pair.follow("CREATE SCHEMA y; CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES");
    pair.follow("ALTER TABLE t SET SCHEMA y; ALTER TABLE y.t ADD c int; INSERT INTO y.t (c) VALUES (5)");
}
