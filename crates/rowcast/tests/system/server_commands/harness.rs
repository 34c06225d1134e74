//! A served SQLite shop.

use std::io::{Seek, Write};

use rusqlite::Connection;
use serde_json::Value;

use crate::support::events::changes;
use crate::support::process::{Launch, Output};
use crate::support::server::Served;

pub const SHOP_CONFIG: &str = "[sources.shop]\nurl = \"sqlite:shop.db\"\n";

pub struct Shop {
    pub served: Served,
    pub app: Connection,
}

impl Shop {
    pub fn start() -> Self {
        let shop = Self::unstarted(SHOP_CONFIG);
        shop.served.restart();
        shop
    }

    pub fn unstarted(config: &str) -> Self {
        let served = Served::unstarted(config);
        let app = Connection::open(served.directory().join("shop.db")).unwrap();
        app.busy_timeout(std::time::Duration::from_secs(60)).unwrap();
        app.execute_batch(
            "PRAGMA journal_mode = WAL;
             CREATE TABLE orders (id INTEGER PRIMARY KEY, note TEXT);
             CREATE TABLE staff (id INTEGER PRIMARY KEY, pay INTEGER)",
        )
        .unwrap();
        Self { served, app }
    }

    /// With the started stream `s`.
    pub fn with_stream() -> Self {
        let shop = Self::start();
        shop.start_stream("s");
        shop
    }

    pub fn start_stream(&self, name: &str) {
        self.run(&["stream", "create", name]);
        self.run(&["stream", "start", name]);
    }

    pub fn add_orders(&self, first: u32, last: u32) {
        let insert = "WITH RECURSIVE n(i) AS (SELECT ?1 UNION ALL SELECT i + 1 FROM n WHERE i < ?2)
                      INSERT INTO orders SELECT i, 'order ' || i FROM n";
        self.app.execute(insert, [first, last]).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Launch {
        self.served.command(arguments.iter().copied())
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).run().succeeded()
    }

    #[track_caller]
    pub fn run_with_stdin(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Output {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).unwrap();
        file.rewind().unwrap();
        self.command(arguments).stdin(file).run()
    }

    /// The ids that `stream read` prints until it is caught up.
    #[track_caller]
    pub fn read(&self, stream: &str, flags: &[&str]) -> Vec<u64> {
        ids(&self.run(&[&["stream", "read", stream, "--until-caught-up"], flags].concat()).events)
    }

    /// The first value of a query.
    #[track_caller]
    pub fn value(&self, query: &str) -> Value {
        self.served.sql(query)[0].as_object().unwrap().values().next().unwrap().clone()
    }
}

pub fn ids(events: &[Value]) -> Vec<u64> {
    changes(events).iter().map(|event| event["key"]["id"].as_u64().unwrap()).collect()
}
