//! A source, a destination, and the pipe between them.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use tempfile::TempDir;

use crate::support::process::{Launch, Output, rowcast};
use crate::support::spelling::counting;
use crate::support::tree::{Engine, SiteDb};

pub struct Pair {
    pub from: SiteDb,
    pub to: SiteDb,
    /// For every run.
    pub flags: Vec<&'static str>,
    directory: TempDir,
}

impl Pair {
    pub fn new(from: Engine, to: Engine) -> Self {
        Self::of(SiteDb::new(from), SiteDb::new(to))
    }

    pub fn of(from: SiteDb, to: SiteDb) -> Self {
        Self { from, to, flags: Vec::new(), directory: tempfile::tempdir().unwrap() }
    }

    pub fn state(&self) -> PathBuf {
        self.directory.path().join("state")
    }

    /// The next run is another sink's, which begins with a snapshot.
    pub fn start_afresh(&mut self) {
        self.from.command(&["uninstall"], &[]).run().succeeded();
        self.directory = tempfile::tempdir().unwrap();
    }

    pub fn pipe_to(&self, url: &str) -> Launch {
        rowcast(["pipe", &self.from.url(), url, "--snapshot", "--state"])
            .args([self.state()])
            .args(&self.flags)
    }

    pub fn pipe(&self) -> Launch {
        self.pipe_to(&self.to.url())
    }

    pub fn try_catch_up(&self) -> Output {
        self.pipe().args(["--until-caught-up"]).run()
    }

    #[track_caller]
    pub fn catch_up(&self) -> Output {
        self.try_catch_up().succeeded()
    }

    /// Runs the statements on the source, catches up, and verifies.
    #[track_caller]
    pub fn follow(&self, sql: &str) -> Output {
        self.from.run(sql);
        let output = self.catch_up();
        self.verify(&[]);
        output
    }

    #[track_caller]
    pub fn verify(&self, more: &[&str]) {
        let output = rowcast(["verify", &self.from.url(), &self.to.url()]).args(more).run().succeeded();
        assert!(!output.stderr.contains("no table to compare"));
    }

    /// Updates and deletes of a table with no key then have their old rows.
    pub fn log_whole_rows(&self, table: &str) {
        self.from.log_whole_rows(table);
    }

    /// PostgreSQL then leaves `large_text` out of updates that do not change it.
    pub fn store_apart(&self, table: &str, column: &str) {
        if self.from.engine() == Engine::Postgres {
            self.from.run(&format!("ALTER TABLE {table} ALTER {column} SET STORAGE EXTERNAL"));
        }
    }

    pub fn own_tables(&self) -> Vec<String> {
        self.to.lines(match self.to.engine() {
            Engine::Postgres => "SELECT tablename FROM pg_tables WHERE tablename LIKE 'repl$%' ORDER BY 1",
            Engine::Sqlite => {
                "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'repl$%' ORDER BY 1"
            }
            Engine::Mysql => {
                "SELECT table_name FROM information_schema.tables
                 WHERE table_schema = database() AND lower(table_name) LIKE 'repl$%' ORDER BY 1"
            }
            Engine::Firebird => {
                "SELECT lower(RDB$RELATION_NAME) FROM RDB$RELATIONS WHERE RDB$RELATION_NAME LIKE 'REPL$%' ORDER BY 1"
            }
        })
    }
}

/// As a SQL literal.
pub fn large_text(letter: &str) -> String {
    format!("'{}'", letter.repeat(5000))
}

/// What follows `INSERT INTO t`, for rows whose values are made of `i`, from 1 to `count`.
pub fn series(count: u32, values: &str) -> String {
    format!("{} SELECT {values} FROM s ORDER BY s.i", counting("i", count))
}

/// Calls each of `others` again and again, on a thread of its own, for as long as `work` takes.
pub fn beside(others: Vec<Box<dyn FnMut() + Send + '_>>, work: impl FnOnce()) {
    struct Done<'a>(&'a AtomicBool);
    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _done = Done(is_done);
        for mut other in others {
            scope.spawn(move || {
                while !is_done.load(Ordering::Relaxed) {
                    other();
                    std::thread::sleep(std::time::Duration::from_millis(5));
                }
            });
        }
        work();
    });
}
