//! A cluster's catalog and store. No instance's data directory is kept.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::server::{copy_contents, write};
use crate::cluster::harness::{call, ids};
use crate::support::events::with_op;
use crate::support::server::Served;
use crate::support::tree::{Engine, SiteDb};
use crate::support::wait::wait_until;

fn unstarted(instance: &str, catalog: &SiteDb) -> Served {
    Served::unstarted(format!(
        "[sources.shop]\nurl = 'sqlite:shop.db'\n[sinks.copy]\nurl = 'sqlite:copy.db'\n\
         [cluster]\ninstance = '{instance}'\nlease = '600s'\nstore = 'store'\ncatalog = '{}'\n",
        catalog.url()
    ))
}

fn unacknowledged(served: &Served) -> Vec<Value> {
    served.open_as("sales", "kept", "billing", "until=caught-up").unwrap().collect()
}

fn copied(directory: &Path) -> Vec<i64> {
    let read = || -> rusqlite::Result<_> {
        let copy = rusqlite::Connection::open(directory.join("copy.db"))?;
        copy.prepare("SELECT id FROM items ORDER BY id")?.query_map([], |row| row.get(0))?.collect()
    };
    read().unwrap_or_default()
}

pub fn store(sample: &Path) {
    let catalog = SiteDb::postgres();
    let served = unstarted("a", &catalog);
    let directory = served.directory();
    fs::create_dir(directory.join("store")).unwrap();
    write(
        directory,
        "CREATE TABLE items (id int PRIMARY KEY, name text); CREATE TABLE other (id int PRIMARY KEY)",
    );
    served.restart();
    wait_until("the sink runs", || served.sql("SELECT * FROM V$SINK WHERE STATUS = 'DELIVERING'").len() == 1);
    served.sql(
        "CREATE USER sales IDENTIFIED BY 'kept'; GRANT YSTREAM_CAPTURE TO sales;
         EXEC DBMS_YSTREAM_ADM.CREATE('billing', 'sales'); EXEC DBMS_YSTREAM_ADM.ADD_TABLES('billing', 'main.items', NULL);
         EXEC DBMS_YSTREAM_ADM.START('billing')",
    );

    // The first row is acknowledged, the second only in the store, and the third only in the source's journal.
    write(directory, "INSERT INTO items VALUES (1, 'чай')");
    let position = json!({"position": with_op(&unacknowledged(&served), "commit")[0]["position"]});
    served.post("sales", "kept", "/v1/streams/billing/ack", &position).unwrap();
    write(directory, "INSERT INTO items VALUES (2, 'чай'); INSERT INTO other VALUES (9)");
    wait_until("the sink has both", || copied(directory) == [1, 2]);
    assert!(served.terminate().success());
    write(directory, "INSERT INTO items VALUES (3, 'чай')");

    fs::remove_file(served.config_path()).unwrap();
    fs::remove_dir_all(served.data_dir()).unwrap();
    copy_contents(directory, sample);
    catalog.dump_to(&sample.join("catalog.sql"));
}

pub fn open(sample: &Path) {
    let catalog = SiteDb::from_dump(Engine::Postgres, &sample.join("catalog.sql"));
    let served = unstarted("b", &catalog);
    let directory = served.directory();
    copy_contents(sample, directory);
    served.restart();
    write(directory, "INSERT INTO items VALUES (4, 'чай'); INSERT INTO other VALUES (10)");

    wait_until("the sink has the last row", || copied(directory).contains(&4));
    assert_eq!(copied(directory), [1, 2, 3, 4]);
    served.sql(&(call("STOP", "billing") + &call("START", "billing")));
    assert_eq!(ids(&unacknowledged(&served), "insert"), [2, 3, 4]);
}
