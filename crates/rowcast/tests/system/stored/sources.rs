//! What PostgreSQL, MariaDB and Firebird keep as sources: notes in the change log, and objects in the database.

use std::fs;
use std::path::Path;

use rowcast_testkit::MysqlDatabase;
use serde_json::Value;

use super::server::copy_contents;
use crate::cluster::harness::{assert_says, call, ids};
use crate::support::events::{changes, text};
use crate::support::server::Served;
use crate::support::tree::{Engine, SiteDb};
use crate::support::wait::wait_until;

const SOURCES: [(Engine, &str); 3] =
    [(Engine::Postgres, "postgres"), (Engine::Mysql, "mariadb"), (Engine::Firebird, "firebird")];

fn unstarted(source: &SiteDb) -> Served {
    let served = Served::unstarted(format!("[sources.shop]\nurl = '{}'\n", source.url()));
    fs::create_dir(served.data_dir()).unwrap();
    served
}

pub fn store(sample: &Path) {
    for (engine, name) in SOURCES {
        let source = match engine {
            // No other server can then seem to have its transactions.
            Engine::Mysql => {
                SiteDb::in_mysql(MysqlDatabase::dedicated(&["--gtid-domain-id=77", "--server-id=77"]))
            }
            _ => SiteDb::new(engine),
        };
        source.run("CREATE TABLE items (id int PRIMARY KEY, name text)");
        if engine == Engine::Postgres {
            source
                .run("CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE moods (id int PRIMARY KEY, mood mood)");
        }
        let served = unstarted(&source);
        served.restart();
        served.sql(&(call("CREATE", "s") + &call("START", "s")));
        served.sql("ALTER TABLE items ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS");
        source.run("INSERT INTO items VALUES (1, 'old')");
        source.run("UPDATE items SET name = 'чай'");
        assert_eq!(described(&served.read_all("s")), LOGGED);
        assert!(served.terminate().success());

        source.run("INSERT INTO items VALUES (2, 'later')");
        source.dump_to(&sample.join(format!("{name}.dump")));
        copy_contents(&served.data_dir(), &sample.join(name));
    }
}

const LOGGED: [&str; 2] = ["insert: none to 1 old", "update: 1 old to 1 чай"];

fn described(events: &[Value]) -> Vec<String> {
    // Firebird's names are in capitals.
    let row = |row: &Value| match serde_json::from_str::<Value>(&row.to_string().to_lowercase()).unwrap() {
        Value::Null => "none".into(),
        row => format!("{} {}", row["id"], text(&row, "name")),
    };
    let line = |it: &&Value| format!("{}: {} to {}", text(it, "op"), row(&it["before"]), row(&it["after"]));
    changes(events).iter().map(line).collect()
}

pub fn open(sample: &Path) {
    for (engine, name) in SOURCES {
        let source = SiteDb::from_dump(engine, &sample.join(format!("{name}.dump")));
        let served = unstarted(&source);
        copy_contents(&sample.join(name), &served.data_dir());
        match engine {
            Engine::Firebird => goes_on(&source, &served),
            Engine::Postgres => starts_afresh(&source, &served, "another database is at this address"),
            _ => starts_afresh(&source, &served, "another server answers now"),
        }
        assert!(served.terminate().success());
        source.command(&["uninstall"], &[]).run().succeeded();
        let left = sample.join(format!("{name}.left"));
        source.dump_to(&left);
        let left = String::from_utf8_lossy(&fs::read(left).unwrap()).to_lowercase();
        assert!(left.contains("items") && !left.contains("rowcast_") && !left.contains("rowcast$"), "{left}");
    }
}

fn goes_on(source: &SiteDb, served: &Served) {
    served.restart();
    // The triggers are still those of the release.
    source.run("UPDATE items SET name = 'new' WHERE id = 2");
    let later = ["insert: none to 2 later", "update: 2 later to 2 new"];
    assert_eq!(described(&served.read_all("s")), [LOGGED, later].concat());
}

/// A dump has no slot and no binlog.
fn starts_afresh(source: &SiteDb, served: &Served, gap: &str) {
    served.restart();
    let state = || served.sql("SELECT STATUS, ERROR FROM V$SOURCE").remove(0);
    wait_until("the source has failed", || state()["STATUS"] == "FAILED");
    assert_says(state().to_string(), &[gap, "RESET_SOURCE"]);
    let mut events = Vec::new();
    for event in served.open("s", "") {
        events.push(event);
        if changes(&events).len() == LOGGED.len() {
            break;
        }
    }
    assert_eq!(described(&events), LOGGED);

    served.sql("EXEC DBMS_YSTREAM_ADM.RESET_SOURCE()");
    assert_eq!(ids(&served.read_all("s"), "read"), [1, 2]);
    source.run("INSERT INTO items VALUES (3, 'new')");
    assert_eq!(ids(&served.read_all("s"), "insert"), [3]);
}
