//! What a sink keeps in PostgreSQL, MariaDB and Firebird, with the state of the `pipe` that feeds it.

use std::path::Path;

use super::server::write;
use crate::support::process::rowcast;
use crate::support::tree::{Engine, SiteDb};

const SINKS: [(Engine, &str); 3] =
    [(Engine::Postgres, "postgres"), (Engine::Mysql, "mariadb"), (Engine::Firebird, "firebird")];

fn catch_up(directory: &Path, sink: &SiteDb) {
    let pipe =
        rowcast(["pipe", "shop.db", &sink.url(), "--snapshot", "--state", "state", "--until-caught-up"]);
    pipe.in_directory(directory).run().succeeded();
}

pub fn store(sample: &Path) {
    for (engine, name) in SINKS {
        let (directory, sink) = (&sample.join(name), SiteDb::new(engine));
        std::fs::create_dir(directory).unwrap();
        write(
            directory,
            "CREATE TABLE items (id int PRIMARY KEY, name text); CREATE TABLE visits (item int);
             INSERT INTO items VALUES (1, 'чай')",
        );
        catch_up(directory, &sink);
        write(directory, "INSERT INTO items VALUES (2, 'чай'); INSERT INTO visits VALUES (2)");
        catch_up(directory, &sink);
        write(directory, "INSERT INTO items VALUES (3, 'чай'); INSERT INTO visits VALUES (3)");
        sink.dump_to(&directory.join("sink.dump"));
    }
}

pub fn open(sample: &Path) {
    for (engine, name) in SINKS {
        let directory = &sample.join(name);
        let sink = SiteDb::from_dump(engine, &directory.join("sink.dump"));
        // A new snapshot would undo this.
        sink.run("UPDATE items SET name = 'ours' WHERE id = 1");
        write(directory, "INSERT INTO visits VALUES (4)");
        catch_up(directory, &sink);
        assert_eq!(sink.lines("SELECT * FROM items ORDER BY id"), ["1|ours", "2|чай", "3|чай"], "{name}");
        assert_eq!(sink.lines("SELECT item FROM visits ORDER BY item"), ["2", "3", "4"], "{name}");

        write(directory, "ALTER TABLE items RENAME name TO title; INSERT INTO items VALUES (4, 'tea')");
        catch_up(directory, &sink);
        assert_eq!(sink.lines("SELECT * FROM items WHERE title = 'tea'"), ["4|tea"], "{name}");
    }
}
