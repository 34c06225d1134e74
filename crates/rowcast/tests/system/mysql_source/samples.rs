//! Sakila comes out value for value.

use std::fs::File;
use std::path::PathBuf;

use rowcast_testkit::{Database, MysqlDatabase};

use super::harness::{Consumer, assert_rebuilt, snapshot};
use crate::support::events::with_op;
use crate::support::process::rowcast;
use crate::support::replay::Replay;

const SAKILA_ROWS: usize = 47_273;

#[test]
#[ignore = "needs ROWCAST_SAMPLES"]
fn the_sakila_sample_comes_out_whole_and_is_piped_to_postgres() {
    let samples = PathBuf::from(std::env::var_os("ROWCAST_SAMPLES").expect("ROWCAST_SAMPLES is set"));
    // Its script drops the database and makes it again, under the capture.
    let db = MysqlDatabase { name: "sakila".into(), ..MysqlDatabase::shared() };
    db.server.root_session().run("CREATE DATABASE sakila");
    let (mut consumer, target) = (Consumer::start(&db), Database::shared());
    let state = tempfile::tempdir().unwrap();
    let pipe =
        || rowcast(["pipe", &db.url(), &target.url(), "--until-caught-up", "--state"]).args([state.path()]);
    pipe().run().succeeded();
    for file in ["sakila/schema.sql", "sakila/data.sql"] {
        let mut client = db.client_program("mariadb");
        client.arg("--default-character-set=utf8mb4").stdin(File::open(samples.join(file)).unwrap());
        assert!(client.status().unwrap().success());
    }

    let output = consumer.follow_without_snapshot("DO 0");
    assert_eq!(with_op(&output.events, "insert").len(), SAKILA_ROWS);
    let output = snapshot(&db, &[]);
    assert_eq!(with_op(&output.events, "read").len(), SAKILA_ROWS);
    assert_rebuilt(&db, Replay::strict().feed(&output));

    // The new key cascades to three tables.
    db.run("UPDATE film SET film_id = 5000, rating = 'R' WHERE film_id = 1; DELETE FROM rental WHERE rental_id = 1");
    pipe().run().succeeded();
    let verified = rowcast(["verify", &db.url(), &target.url()]).run().succeeded();
    assert!(verified.stdout().contains("film_actor"), "{}", verified.summary());
}
