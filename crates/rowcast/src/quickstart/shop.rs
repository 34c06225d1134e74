//! The shop, and the pretend application that writes to it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rowcast_capture::StopFlag;
use rowcast_model::{Error, Result};
use rusqlite::Connection;

use crate::console;

/// Marks the file as ours, so that the pretend application never writes to anyone's real shop.
const APPLICATION_ID: i32 = 0x526f_7763;
const PACE: Duration = Duration::from_millis(700);

const SHOP: &str = "
    CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL, stock INTEGER NOT NULL);
    CREATE TABLE orders (
        id INTEGER PRIMARY KEY,
        product_id INTEGER NOT NULL REFERENCES products,
        quantity INTEGER NOT NULL,
        status TEXT NOT NULL DEFAULT 'new'
    );
    INSERT INTO products VALUES (1, 'tea', 40), (2, 'coffee', 25);";

const STORY: [(&str, &str); 4] = [
    (
        "an order and its stock change, in one transaction",
        "BEGIN; INSERT INTO orders (product_id, quantity) VALUES (1, 2);
         UPDATE products SET stock = stock - 2 WHERE id = 1; COMMIT;",
    ),
    ("a mistake that is rolled back, so nothing shows", "BEGIN; DELETE FROM orders; ROLLBACK;"),
    ("the order ships", "UPDATE orders SET status = 'shipped' WHERE status = 'new'"),
    ("shipped orders are cleared", "DELETE FROM orders WHERE status = 'shipped'"),
];

pub struct Shop {
    database: Connection,
    path: PathBuf,
}

impl Shop {
    pub fn open(dir: &Path, path: &Path) -> Result<Self> {
        std::fs::create_dir_all(dir)
            .map_err(|error| Error::io(format_args!("make {}", dir.display()), &error))?;
        Ok(Self { database: open_ours(path, SHOP)?, path: path.into() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn tell_story(&self, stop: &StopFlag) -> Result<()> {
        for (what, sql) in STORY {
            stop.check()?;
            console::write(&format!("\n# {what}\n"));
            self.database.execute_batch(sql).map_err(|error| shop_error(&self.path, &error))?;
            stop.sleep(PACE);
        }
        stop.check()
    }
}

pub fn is_made(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.len() > 0)
}

/// Makes the database with `tables` if it is missing, and refuses one that quickstart did not make.
pub fn open_ours(path: &Path, tables: &str) -> Result<Connection> {
    let is_new = !is_made(path);
    let failed = |error| shop_error(path, &error);
    let database = Connection::open(path).map_err(failed)?;
    if is_new {
        let script = format!(
            "BEGIN; PRAGMA application_id = {APPLICATION_ID}; {tables} COMMIT; PRAGMA journal_mode = WAL;"
        );
        database.execute_batch(&script).map_err(failed)?;
    }
    if database.pragma_query_value(None, "application_id", |row| row.get(0)) != Ok(APPLICATION_ID) {
        return Err(super::not_ours(path));
    }
    Ok(database)
}

pub fn shop_error(path: &Path, error: &rusqlite::Error) -> Error {
    Error::failed(format!("cannot write to {}: {error}", path.display()))
        .with_fix("remove that file, or name another directory")
}
