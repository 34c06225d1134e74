//! `rowcast quickstart`: a small SQLite shop, a pretend application that writes to it, and `tail`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use rowcast_capture::StopFlag;
use rowcast_model::{Error, Result};
use rusqlite::Connection;

use crate::cli::{Cli, Command, QuickstartArguments};
use crate::console::Console;
use crate::{signals, tail};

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

pub fn run(arguments: &QuickstartArguments) -> Result<()> {
    let path = arguments.dir.join("shop.db");
    let shop = open_shop(&arguments.dir, &path)?;
    if arguments.no_serve {
        eprintln!("Made {0}. To see its changes:\n  rowcast tail {0}", path.display());
        return Ok(());
    }
    let url = format!("sqlite:{}", path.display());
    let Command::Tail(tail_arguments) = Cli::parse_from(["rowcast", "tail", &url]).command else {
        unreachable!("the command is tail");
    };
    let (stop, console) = (signals::install()?, Arc::new(Console::default()));
    eprintln!("A small shop is in {0}. What follows is: rowcast tail {0}", path.display());
    std::thread::scope(|scope| {
        let (stop, console, path) = (&stop, &console, &path);
        let application =
            scope.spawn(move || tell_story(&shop, path, console, stop).inspect_err(|_| stop.raise()));
        let tailed = tail::run_with_console(&tail_arguments, stop, console.clone());
        stop.raise();
        tailed.and(application.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn open_shop(dir: &Path, path: &Path) -> Result<Connection> {
    std::fs::create_dir_all(dir)
        .map_err(|error| Error::io(format_args!("make {}", dir.display()), &error))?;
    let is_new = !path.metadata().is_ok_and(|metadata| metadata.len() > 0);
    let failed = |error| shop_error(path, &error);
    let shop = Connection::open(path).map_err(failed)?;
    if is_new {
        let script = format!(
            "BEGIN; PRAGMA application_id = {APPLICATION_ID}; {SHOP} COMMIT; PRAGMA journal_mode = WAL;"
        );
        shop.execute_batch(&script).map_err(failed)?;
    }
    if shop.pragma_query_value(None, "application_id", |row| row.get(0)) != Ok(APPLICATION_ID) {
        return Err(Error::failed(format!(
            "{} is there already, and quickstart did not make it",
            path.display()
        ))
        .with_fix("name another directory, as in: rowcast quickstart demo"));
    }
    Ok(shop)
}

fn tell_story(shop: &Connection, path: &Path, console: &Console, stop: &StopFlag) -> Result<()> {
    while !console.is_capturing() && !stop.is_raised() {
        stop.sleep(Duration::from_millis(10));
    }
    for (what, sql) in STORY {
        stop.check()?;
        eprintln!("\n# {what}");
        shop.execute_batch(sql).map_err(|error| shop_error(path, &error))?;
        stop.sleep(PACE);
    }
    stop.check()?;
    eprintln!(
        "\nYour turn. Write to it from another terminal, with any program:\n  \
         sqlite3 {} \"INSERT INTO products VALUES (NULL, 'cocoa', 12)\"\nPress Ctrl-C to stop.",
        path.display()
    );
    Ok(())
}

fn shop_error(path: &Path, error: &rusqlite::Error) -> Error {
    Error::failed(format!("cannot write to {}: {error}", path.display()))
        .with_fix("remove that file, or name another directory")
}
