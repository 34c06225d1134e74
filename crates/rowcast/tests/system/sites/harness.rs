//! Trees on a mix of engines, and the little SQL that engines spell differently.

use serde_json::Value;

use crate::support::process::{Launch, Output};
use crate::support::spelling::counting;
use crate::support::tree::{Engine, SiteDb};

/// `int`, as SQLite would generate a key that is declared `integer`.
pub const ITEMS: &str = "CREATE TABLE items (id int PRIMARY KEY, name text);";
pub const ALL_ITEMS: &str = "SELECT id, name FROM items ORDER BY id";
pub const ORDERS: &str = "CREATE TABLE orders (id int PRIMARY KEY, note text);
    CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders (id) ON DELETE CASCADE);";
pub const NONE: [&str; 0] = [];

#[derive(Clone, Copy)]
pub struct Mix {
    pub upper: Engine,
    pub lower: Engine,
}

impl Mix {
    /// Site 1, after one `add-tables` for each list of arguments.
    pub fn central(self, sql: &str, add_tables: &[&[&str]]) -> SiteDb {
        let hq = SiteDb::new(self.upper);
        hq.run(sql);
        hq.init(1);
        add_tables.iter().for_each(|arguments| drop(hq.add_tables(arguments)));
        hq
    }

    /// Sites 1 and 2, which replicate every table.
    pub fn pair(self, sql: &str) -> (SiteDb, SiteDb) {
        self.pair_with(sql, &[&["--all"]])
    }

    pub fn pair_with(self, sql: &str, add_tables: &[&[&str]]) -> (SiteDb, SiteDb) {
        let hq = self.central(sql, add_tables);
        let shop = joined(self.lower, 2, &hq);
        (hq, shop)
    }

    pub fn tree(self, sql: &str) -> Tree {
        self.tree_below(self.central(sql, &[&["--all"]]))
    }

    pub fn tree_below(self, hq: SiteDb) -> Tree {
        let hub = joined(self.lower, 2, &hq);
        let (east, west) = (joined(self.lower, 11, &hub), joined(self.upper, 12, &hub));
        let tree = Tree { hq, hub, east, west };
        tree.sync();
        tree
    }
}

#[track_caller]
pub fn joined(engine: Engine, id: u32, parent: &SiteDb) -> SiteDb {
    let site = SiteDb::new(engine);
    site.join(id, parent);
    site
}

/// Central 1, its distributor 2, and the branches 11 and 12 below that. The two mixes give every kind of edge.
pub struct Tree {
    pub hq: SiteDb,
    pub hub: SiteDb,
    pub east: SiteDb,
    pub west: SiteDb,
}

impl Tree {
    pub fn sites(&self) -> [&SiteDb; 4] {
        [&self.hq, &self.hub, &self.east, &self.west]
    }

    /// Up, and down again.
    #[track_caller]
    pub fn sync(&self) {
        for site in [&self.east, &self.west, &self.hq, &self.east, &self.west] {
            site.sync(&self.hub);
        }
    }

    /// The lines of each site, joined by spaces.
    #[track_caller]
    pub fn each(&self, sql: &str) -> [String; 4] {
        self.sites().map(|site| site.lines(sql).join(" "))
    }

    #[track_caller]
    pub fn assert_everywhere(&self, sql: &str, expected: &str) {
        assert_eq!(self.each(sql), [expected; 4], "{sql}");
    }
}

/// The numbers from 1 to `count`, as the column `n`.
pub fn numbers(count: u32) -> String {
    format!("({} SELECT n FROM s ORDER BY n) AS s", counting("n", count))
}

pub fn generated_key(engine: Engine) -> &'static str {
    match engine {
        Engine::Sqlite => "integer PRIMARY KEY",
        Engine::Postgres | Engine::Mysql | Engine::Firebird => "serial PRIMARY KEY",
    }
}

/// A trigger of the application's, which runs one statement for each row.
pub fn create_trigger(site: &SiteDb, name: &str, event: &str, table: &str, statement: &str) {
    let head = format!("CREATE TRIGGER {name} AFTER {event} ON {table} FOR EACH ROW");
    site.run(&match site.engine() {
        Engine::Sqlite => format!("{head} BEGIN {statement}; END"),
        Engine::Mysql => {
            let body = format!("IF @rowcast_applying IS NULL THEN {statement}; END IF");
            return site
                .mysql()
                .run(&format!("CREATE TRIGGER {name} AFTER {event} ON `{table}` FOR EACH ROW {body}"));
        }
        Engine::Firebird => {
            format!(
                "CREATE TRIGGER {name} AFTER {event} ON {table} AS BEGIN
             IF (RDB$GET_CONTEXT('USER_TRANSACTION', 'ROWCAST') IS NOT NULL) THEN EXIT; {statement}; END"
            )
        }
        Engine::Postgres => format!(
            "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {}; RETURN NULL; END';
             {head} EXECUTE FUNCTION {name}()",
            statement.replace('\'', "''")
        ),
    });
}

/// Drops Rowcast's triggers from a table that has no others.
pub fn drop_triggers(site: &SiteDb, table: &str) {
    let statements = site.lines(&match site.engine() {
        Engine::Sqlite => format!(
            "SELECT 'DROP TRIGGER \"' || name || '\"' FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = '{table}'"
        ),
        Engine::Postgres => format!(
            "SELECT format('DROP TRIGGER %I ON {table}', tgname) FROM pg_trigger
             WHERE tgrelid = '{table}'::regclass AND NOT tgisinternal"
        ),
        Engine::Mysql => format!(
            "SELECT 'DROP TRIGGER \"' || trigger_name || '\"' FROM information_schema.triggers
             WHERE trigger_schema = database() AND event_object_table = '{table}'"
        ),
        Engine::Firebird => format!(
            "SELECT 'DROP TRIGGER \"' || trim(RDB$TRIGGER_NAME) || '\"' FROM RDB$TRIGGERS
             WHERE RDB$RELATION_NAME = upper('{table}') AND RDB$SYSTEM_FLAG = 0"
        ),
    });
    site.run(&statements.join(";"));
}

/// The database as it is now, to use in its place later.
pub fn backup(site: &SiteDb) -> SiteDb {
    let dump = tempfile::tempdir().unwrap();
    let file = dump.path().join("dump");
    site.dump_to(&file);
    SiteDb::from_dump(site.engine(), &file)
}

/// So that the next write is later by the coarsest clock of any engine.
pub fn tick() {
    std::thread::sleep(std::time::Duration::from_millis(5));
}

#[track_caller]
pub fn json(output: &Output) -> Value {
    serde_json::from_str(&output.stdout()).unwrap_or_else(|error| panic!("{error}\n{}", output.summary()))
}

pub fn verifying(a: &SiteDb, b: &SiteDb, more: &[&str]) -> Launch {
    a.command(&["verify"], &[&b.url(), "--json"]).args(more)
}

#[track_caller]
pub fn assert_equal(a: &SiteDb, b: &SiteDb) -> Value {
    json(&verifying(a, b, &[]).run().succeeded())
}

#[track_caller]
pub fn clean_up(site: &SiteDb, more: &[&str]) -> Value {
    json(&site.command(&["journal", "cleanup"], &["--json"]).args(more).run().succeeded())
}

pub fn resolving(site: &SiteDb, conflict: &Value, keep: &str) -> Launch {
    site.command(&["conflicts", "resolve"], &[&conflict["id"].to_string(), "--keep", keep])
}

/// Each as `table replid kind status`, sorted.
#[track_caller]
pub fn conflict_lines(site: &SiteDb) -> Vec<String> {
    let mut lines =
        site.lines("SELECT TABLENAME || ' ' || REPLID || ' ' || KIND || ' ' || STATUS FROM REPL$CONFLICT");
    lines.sort();
    lines
}
