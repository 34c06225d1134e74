//! What is MySQL's and MariaDB's alone about a sink: DDL that commits, and loose comparisons.

use rowcast_testkit::{MysqlDatabase, MysqlServer};

use crate::sinks::database::harness::Pair;
use crate::support::tree::{Engine, SiteDb};

/// Fails each commit of a position after `allowed` more, as a crash just before it would.
fn fail_commits(pair: &Pair, allowed: u32) {
    pair.to.mysql().run(&format!(
        "CREATE TRIGGER crash BEFORE UPDATE ON repl$sink FOR EACH ROW IF NEW.part = -1 THEN
             SET @commits = coalesce(@commits, 0) + 1;
             IF @commits > {allowed} THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'crash'; END IF;
         END IF"
    ));
}

#[test]
fn rows_and_ddl_are_applied_once_wherever_a_run_ends() {
    let pair = Pair::new(Engine::Postgres, Engine::Mysql);
    pair.follow(
        "CREATE TABLE log (n int); CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (1, 10, 20);
         CREATE TABLE x (id int PRIMARY KEY); CREATE TABLE y (id int PRIMARY KEY); INSERT INTO x VALUES (1); INSERT INTO y VALUES (2)",
    );
    pair.from.run(
        "BEGIN; INSERT INTO log VALUES (1); CREATE TABLE fresh (n int); INSERT INTO fresh VALUES (1); INSERT INTO log VALUES (2);
         ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME c TO b; INSERT INTO t VALUES (2, 1, 2);
         INSERT INTO log VALUES (3); ALTER TABLE x RENAME TO z; ALTER TABLE y RENAME TO x; ALTER TABLE z RENAME TO y;
         INSERT INTO x VALUES (3); INSERT INTO y VALUES (4); INSERT INTO log VALUES (4); COMMIT",
    );
    let mut crashes = 0;
    loop {
        fail_commits(&pair, crashes % 2);
        let output = pair.try_catch_up();
        pair.to.mysql().run("DROP TRIGGER crash");
        if output.code == 0 {
            break;
        }
        assert!(output.stderr.contains("says: crash"), "{}", output.summary());
        crashes += 1;
        assert!(crashes < 30, "it gets no further");
    }
    assert!(crashes > 3, "{crashes}");
    pair.verify(&[]);
    assert_eq!(pair.own_tables(), ["repl$sink"]);
}

#[test]
fn a_table_of_the_users_neither_merges_keys_nor_fires_triggers() {
    let pair = Pair::new(Engine::Sqlite, Engine::Mysql);
    pair.to.mysql().run(
        "CREATE TABLE t (name varchar(9) PRIMARY KEY, n int);
         CREATE TRIGGER doubling BEFORE INSERT ON t FOR EACH ROW SET NEW.n = 2 * NEW.n",
    );
    pair.from.run("CREATE TABLE t (name text PRIMARY KEY, n int); INSERT INTO t VALUES ('a', 1)");
    let database = pair.to.mysql();
    let user = database
        .create_user("blind", &[&format!("SELECT, INSERT, UPDATE, DELETE, CREATE ON {}.*", database.name)]);
    let blind = pair.pipe_to(&database.url_for(&user, database.server.port()));
    blind.args(["--until-caught-up"]).run().failed_with("cannot see whether", "GRANT TRIGGER");
    pair.try_catch_up().failed_with("\"doubling\" would fire again", "@rowcast_applying");
    pair.to.mysql().run("DROP TRIGGER doubling");
    pair.follow("UPDATE t SET name = 'A'");
    pair.from.run("INSERT INTO t VALUES ('a', 2)");
    pair.try_catch_up().failed_with("Duplicate entry", "");
    assert_eq!(pair.to.lines("SELECT * FROM t"), ["A|1"]);
}

#[test]
fn a_database_of_the_same_name_on_another_server_with_the_same_id_is_not_the_source() {
    let from = MysqlDatabase::shared();
    // Nor may a table with no key get one there, as it would by MySQL's option.
    let to = MysqlDatabase {
        server: MysqlServer::start(&["--loose-sql-generate-invisible-primary-key=ON"]),
        name: from.name.clone(),
    };
    to.server.root_session().run(&format!("CREATE DATABASE {}", to.name));
    Pair::of(SiteDb::in_mysql(from), SiteDb::in_mysql(to))
        .follow("CREATE TABLE t (id int); INSERT INTO t VALUES (1)");
}

#[test]
fn another_mysql_gets_the_sources_own_types() {
    let pair = Pair::new(Engine::Mysql, Engine::Mysql);
    pair.from.mysql().run(
        "CREATE TABLE t (id bigint unsigned PRIMARY KEY, flag tinyint(1), m mediumint, f float, b bit(64), y year, c char(4),
             v varchar(9) CHARACTER SET cp1251, bin binary(3), e enum('a', 'it''s'), s set('x', 'y'), j json, p point,
             da date, ti time(1), dt datetime(6), ts timestamp(3) NULL)",
    );
    pair.catch_up();
    pair.from.mysql().run(
        r#"SET sql_mode = ''; INSERT INTO t VALUES (18446744073709551615, -1, -5, 1.2345678, x'ffffffffffffffff', 0, 'a', 'Привет', 'a',
               'it''s', 'x,y', '{"a": [1.5]}', Point(1, 2), '0000-00-00', '-838:59:58.5', '2026-00-00 10:00:00.5', 0)"#,
    );
    pair.catch_up();
    for query in [
        "SELECT t.*, f + 0e0 FROM t",
        "SELECT column_type FROM information_schema.columns WHERE table_schema = database() AND table_name = 't' ORDER BY ordinal_position",
    ] {
        assert_eq!(pair.to.mysql().rows(query), pair.from.mysql().rows(query));
    }
    pair.follow("DELETE FROM t");
}
