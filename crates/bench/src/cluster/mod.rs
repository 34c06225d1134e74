//! Measures a cluster at its default settings, beside a single instance.

mod backlog;
mod crowd;
mod takeover;

use std::io::BufRead;

use rowcast_testkit::{Database, S3Server};
use serde_json::json;
use tempfile::TempDir;

use crate::streams::served::{Served, retry};
use crate::streams::{Plan, Report};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Measure {
    /// W1 through a single instance, a shared directory and S3
    Backlog,
    /// From commit to a reader, and from a failure to the next row
    Takeover,
    /// What 1,000 sources cost
    Crowd,
}

/// A server for catalogs, and both kinds of store.
struct Shared {
    catalogs: Database,
    directory: TempDir,
    s3: S3Server,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Store {
    Directory,
    S3,
}

struct Cluster<'a> {
    plan: &'a Plan<'a>,
    catalog: Database,
    store: String,
}

pub fn run(plan: &Plan, measures: &[Measure]) -> Report {
    let catalogs = Database::dedicated(&["fsync = on"]);
    let shared = Shared { catalogs, directory: tempfile::tempdir().unwrap(), s3: S3Server::start() };
    let mut report = Report::default();
    for measure in measures {
        match measure {
            Measure::Backlog => backlog::run(plan, &shared, &mut report),
            Measure::Takeover => takeover::run(plan, &shared, &mut report),
            Measure::Crowd => crowd::run(plan, &shared, &mut report),
        }
    }
    report
}

impl Shared {
    fn cluster<'a>(&self, plan: &'a Plan, store: Store) -> Cluster<'a> {
        let store = match store {
            Store::Directory => self.directory.path().display().to_string(),
            Store::S3 => self.s3.url_for(self.s3.port()),
        };
        Cluster { plan, catalog: Database::create(&self.catalogs.server, ""), store }
    }
}

impl Cluster<'_> {
    /// The first to start captures.
    fn start(&self, name: &str, sources: &str) -> Served {
        // No reader here is sent to another instance, so the URL is never called.
        let (catalog, store) = (json!(self.catalog.url()), json!(self.store));
        let cluster = format!(
            "[cluster]\ninstance = '{name}'\nurl = 'http://127.0.0.1:1'\ncatalog = {catalog}\nstore = {store}\n"
        );
        capturing(Served::with_config(self.plan.rowcast, &format!("{cluster}{sources}")))
    }
}

fn source(name: &str, url: &str) -> String {
    format!("[sources.{name}]\nurl = {}\n", json!(url))
}

fn capturing(served: Served) -> Served {
    retry("every source is captured", || {
        std::thread::sleep(std::time::Duration::from_millis(50));
        served.get("/healthz").contains("\"ok\"").then_some(())
    });
    served
}

/// Reads up to the next commit, and counts the rows on the way.
fn rows_of_next_transaction(events: &mut dyn BufRead, line: &mut Vec<u8>) -> u64 {
    let mut rows = 0;
    loop {
        line.clear();
        assert!(events.read_until(b'\n', line).unwrap() > 0, "the stream has ended");
        if line.starts_with(br#"{"op":"commit""#) {
            return rows;
        }
        rows += u64::from(line.starts_with(br#"{"op":"insert""#) || line.starts_with(br#"{"op":"update""#));
    }
}
