//! What must not grow. A fault makes a backlog and a purge takes it away, so it is the floor that is judged.

use std::collections::BTreeMap;
use std::fs;

use super::rig::Rig;
use crate::support::server::Served;
use crate::support::tree::Engine;

const GROWTH_ALLOWED: f64 = 1.2;
/// Caches fill during the first third, so the second is compared with the last.
const PARTS: usize = 3;

const HELD_WAL_KB: &str =
    "SELECT ((pg_current_wal_lsn() - restart_lsn) / 1024)::bigint FROM pg_replication_slots";

struct Gauge {
    /// What it may gain beyond [`GROWTH_ALLOWED`].
    noise: i64,
    readings: Vec<i64>,
}

#[derive(Default)]
pub struct Gauges(BTreeMap<String, Gauge>);

impl Gauges {
    pub fn read(&mut self, rig: &Rig) {
        self.read_process("server", &rig.server);
        self.read_process("branch", &rig.branch);
        let log = rig.server.sql("SELECT SUM(LOG_BYTES) / 1024 AS KB FROM V$SOURCE");
        let log_kb = log[0]["KB"].to_string().trim_matches('"').parse().unwrap();
        self.note("change logs, KB".into(), 1024, log_kb);
        for host in &rig.hosts {
            let held = match host.source.engine() {
                Engine::Postgres => Some(("WAL held, KB", 8192, HELD_WAL_KB)),
                Engine::Firebird => {
                    Some(("source journal, rows", 2000, "SELECT count(*) FROM ROWCAST$JOURNAL"))
                }
                Engine::Sqlite => {
                    Some(("source journal, rows", 2000, "SELECT count(*) FROM rowcast_journal"))
                }
                // It keeps no binlog for a reader's sake.
                Engine::Mysql => None,
            };
            if let Some((what, noise, query)) = held {
                self.note(format!("{} {what}", host.name), noise, host.source.number(query));
            }
            let journal = host.site.number("SELECT count(*) FROM REPL$CHANGELOG");
            self.note(format!("{} site journal, rows", host.name), 4000, journal);
        }
    }

    fn read_process(&mut self, name: &str, served: &Served) {
        let status = fs::read_to_string(format!("/proc/{}/status", served.pid())).unwrap();
        let field = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name)).expect("rowcast is running");
            line.trim_end_matches("kB").trim().parse().unwrap()
        };
        let descriptors = fs::read_dir(format!("/proc/{}/fd", served.pid())).unwrap().count();
        self.note(format!("{name} memory, KB"), 4096, field("RssAnon:"));
        self.note(format!("{name} threads"), 4, field("Threads:"));
        self.note(format!("{name} descriptors"), 8, descriptors as i64);
    }

    fn note(&mut self, name: String, noise: i64, reading: i64) {
        self.0.entry(name).or_insert(Gauge { noise, readings: Vec::new() }).readings.push(reading);
    }

    pub fn assert_flat(&self) {
        let count = self.0.values().next().map_or(0, |gauge| gauge.readings.len());
        println!("the least of {count} readings, by thirds:");
        let mut grown = Vec::new();
        for (name, Gauge { noise, readings }) in &self.0 {
            let floor =
                |part| *readings[count * part / PARTS..count * (part + 1) / PARTS].iter().min().unwrap();
            let [first, second, last] = [0, 1, 2].map(floor);
            println!("{name:<32}{first:>9}{second:>9}{last:>9}");
            if last > (second as f64 * GROWTH_ALLOWED) as i64 + noise {
                grown.push(name);
            }
        }
        assert!(grown.is_empty(), "these grow: {grown:?}");
    }

    /// A short run goes on until it has.
    pub fn has_enough(&self) -> bool {
        self.0.values().any(|gauge| gauge.readings.len() >= PARTS)
    }
}
