//! A user of `tail --state`, who keeps a copy of a server's tables over any number of runs.

use std::path::PathBuf;

use rowcast_testkit::{Database, MysqlDatabase};
use tempfile::TempDir;

use super::process::{Launch, Output, rowcast};
use super::replay::Replay;

pub trait Tailed {
    fn tail_url(&self) -> String;
}

impl Tailed for Database {
    fn tail_url(&self) -> String {
        self.url()
    }
}

impl Tailed for MysqlDatabase {
    fn tail_url(&self) -> String {
        self.url()
    }
}

pub struct Consumer<'a, Db> {
    pub db: &'a Db,
    directory: TempDir,
    pub url: String,
    pub args: Vec<String>,
    pub replay: Replay,
}

impl<'a, Db: Tailed> Consumer<'a, Db> {
    /// A consumer that has not run yet.
    pub fn new(db: &'a Db, replay: Replay, args: &[&str]) -> Self {
        let args = args.iter().map(ToString::to_string).collect();
        Self { db, directory: tempfile::tempdir().unwrap(), url: db.tail_url(), args, replay }
    }

    /// A consumer whose start point is now.
    #[track_caller]
    pub fn start(db: &'a Db) -> Self {
        Self::start_with(db, Replay::strict(), &[])
    }

    #[track_caller]
    pub fn start_with(db: &'a Db, replay: Replay, args: &[&str]) -> Self {
        let mut consumer = Self::new(db, replay, args);
        consumer.catch_up();
        consumer
    }

    pub fn state(&self) -> PathBuf {
        self.directory.path().join("state")
    }

    pub fn command_line(&self) -> Vec<String> {
        let fixed = ["tail".into(), self.url.clone(), "--state".into(), self.state().display().to_string()];
        fixed.into_iter().chain(self.args.clone()).collect()
    }

    pub fn tail(&self) -> Launch {
        rowcast(self.command_line())
    }

    /// Runs to the end of what is committed, whether that works or not.
    #[track_caller]
    pub fn try_to_catch_up(&self) -> Output {
        self.tail().args(["--until-caught-up"]).run()
    }

    /// Runs to the end of what is committed, and replays it.
    #[track_caller]
    pub fn catch_up(&mut self) -> Output {
        let output = self.try_to_catch_up().succeeded();
        self.replay.feed(&output).assert_complete();
        output
    }
}
