//! Measures a database sink beside a native subscription, and its first copy beside `COPY`. Each tool
//! writes to a database of its own on a second server, whose rows are then compared with the source's.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_testkit::{Database, Server};

use crate::measure::{Cost, measure};
use crate::streams::{Plan, Report, median};
use crate::workload::Workload;

/// Background work would land in one tool's time and not in another's.
pub const SETTINGS: [&str; 4] =
    ["fsync = on", "autovacuum = off", "max_wal_size = 8GB", "wal_retrieve_retry_interval = 10ms"];
const POLL_EVERY: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(600);

struct Bench<'a> {
    plan: &'a Plan<'a>,
    workload: Workload,
    source: Database,
    destinations: Arc<Server>,
    scratch: &'a Path,
}

pub fn run(plan: &Plan, workloads: &[Workload]) -> Report {
    let mut report = Report::default();
    for &workload in workloads {
        let scratch = tempfile::tempdir().expect("a temporary directory");
        let (source, destinations) = (Database::dedicated(&SETTINGS), Server::start(&SETTINGS));
        let bench = Bench { plan, workload, source, destinations, scratch: scratch.path() };
        let expected = bench.catch_up(&mut report);
        if matches!(workload, Workload::W2) {
            bench.first_copy(&expected, &mut report);
        }
    }
    report
}

impl Bench<'_> {
    /// Gives the source's contents.
    fn catch_up(&self, report: &mut Report) -> Vec<String> {
        eprintln!("{}: writing", self.workload);
        self.create_tables(&self.source);
        self.source.run("CREATE PUBLICATION peers FOR ALL TABLES");
        let pipes =
            Vec::from_iter((0..self.plan.runs).map(|run| (self.destination(), format!("state{run}"))));
        pipes.iter().for_each(|(to, state)| _ = self.pipe(to, state, &[]));
        for run in 0..self.plan.runs {
            self.source.run(&format!("SELECT pg_create_logical_replication_slot('native{run}', 'pgoutput')"));
        }
        self.workload.write(&self.source, self.plan.scale_down);
        self.source.run("INSERT INTO finished VALUES (1)");
        eprintln!("{}: measuring", self.workload);
        self.source.run("CHECKPOINT");
        let expected = contents(&self.source);

        let (mut ours, mut native) = (Vec::new(), Vec::new());
        for (run, (to, state)) in pipes.iter().enumerate() {
            self.create_tables(to);
            ours.push(checked(to, &expected, || self.pipe(to, state, &[])));
            let to = self.destination();
            self.create_tables(&to);
            native.push(checked(&to, &expected, || self.subscribe(&to, run)));
            eprintln!(
                "{}: Rowcast {:.2} s, subscription {:.2} s",
                self.workload, ours[run].wall_seconds, native[run]
            );
        }
        let (ours, native) = (Cost::median(&ours), median(&native));
        let result = format!("{ours} / {native:.2} s, {:.2} times as fast", native / ours.wall_seconds);
        report.add(format!("{} applied: Rowcast / a subscription", self.workload), result, "2.00 times");
        expected
    }

    fn first_copy(&self, expected: &[String], report: &mut Report) {
        // Else the first tool would set the hint bits for the others.
        self.source.run("VACUUM (FREEZE, ANALYZE)");
        let (mut making, mut filling, mut copies) = (Vec::new(), Vec::new(), Vec::new());
        for run in 0..self.plan.runs {
            let [new, empty, by_copy] = [(); 3].map(|()| self.destination());
            [&empty, &by_copy].into_iter().for_each(|to| self.create_tables(to));
            making.push(checked(&new, expected, || self.pipe(&new, &format!("new{run}"), &["--snapshot"])));
            filling.push(checked(&empty, expected, || {
                self.pipe(&empty, &format!("empty{run}"), &["--snapshot"])
            }));
            by_copy.run("INSERT INTO finished VALUES (1)");
            copies.push(checked(&by_copy, expected, || self.copy(&by_copy)));
            let [new, empty] = [&making, &filling].map(|costs| costs[usize::from(run)].wall_seconds);
            eprintln!(
                "first copy: Rowcast {new:.2} s and {empty:.2} s, COPY {:.2} s",
                copies[usize::from(run)]
            );
        }
        let copy = median(&copies);
        for (case, costs) in [("a new table", making), ("an empty table", filling)] {
            let ours = Cost::median(&costs);
            let result = format!("{ours} / {copy:.2} s, {:.2} times as long", ours.wall_seconds / copy);
            report.add(
                format!("first copy of W2 to {case}: Rowcast / COPY between two psqls"),
                result,
                "1.20 times",
            );
        }
    }

    fn destination(&self) -> Database {
        Database::create(&self.destinations, "")
    }

    fn create_tables(&self, database: &Database) {
        self.workload.create_tables(database, self.plan.scale_down);
        database.run("CREATE TABLE finished (id int PRIMARY KEY)");
    }

    fn pipe(&self, to: &Database, state: &str, more: &[&str]) -> Cost {
        pipe(self.plan.rowcast, &self.source, to, &self.scratch.join(state), more)
    }

    fn subscribe(&self, to: &Database, run: usize) -> f64 {
        to.run(&format!(
            "CREATE SUBSCRIPTION native CONNECTION '{}' PUBLICATION peers
             WITH (create_slot = false, slot_name = 'native{run}', copy_data = false, enabled = false)",
            self.source.url()
        ));
        let (mut session, start) = (to.session(), Instant::now());
        session.batch_execute("ALTER SUBSCRIPTION native ENABLE").unwrap();
        while session.query("SELECT FROM finished", &[]).unwrap().is_empty() {
            assert!(start.elapsed() < PATIENCE, "the subscription does not end:\n{}", to.server.log());
            std::thread::sleep(POLL_EVERY);
        }
        let seconds = start.elapsed().as_secs_f64();
        to.run("DROP SUBSCRIPTION native");
        seconds
    }

    fn copy(&self, to: &Database) -> f64 {
        let start = Instant::now();
        let mut reader = self.source.client_program("psql");
        let mut reader =
            reader.args(["-X", "-c", "COPY wide TO STDOUT"]).stdout(Stdio::piped()).spawn().unwrap();
        let mut writer = to.client_program("psql");
        let written = writer
            .args(["-X", "-q", "-c", "COPY wide FROM STDIN"])
            .stdin(reader.stdout.take().unwrap())
            .status();
        assert!(reader.wait().unwrap().success() && written.unwrap().success());
        start.elapsed().as_secs_f64()
    }
}

pub fn pipe(rowcast: &Path, from: &Database, to: &Database, state: &Path, more: &[&str]) -> Cost {
    let (mut command, scratch) = (Command::new(rowcast), state.parent().unwrap());
    command.args(["pipe", &from.url(), &to.url(), "--until-caught-up", "--state"]).arg(state).args(more);
    measure(&command, File::create(scratch.join("output")).unwrap(), scratch)
}

pub fn checked<T>(to: &Database, expected: &[String], tool: impl FnOnce() -> T) -> T {
    to.run("CHECKPOINT");
    let cost = tool();
    assert_eq!(contents(to), expected, "the destination's rows are not the source's");
    // Its pages must not be written out during the next tool's time.
    to.run("DROP SCHEMA public CASCADE");
    cost
}

/// For each table: its name, the number of its rows, and a sum of their hashes.
pub fn contents(database: &Database) -> Vec<String> {
    let tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename NOT LIKE 'repl$%' ORDER BY 1";
    let summary = |table: &String| {
        database.value(&format!(
            "SELECT concat_ws(' ', '{table}', count(*), sum(hashtextextended(t::text, 0))) FROM {table} t"
        ))
    };
    database.column(tables).iter().map(summary).collect()
}
