//! A server with a connected reader: first idle, then under a steady load of small transactions.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rowcast_testkit::Database;
use serde_json::Value;

use super::served::{Served, retry};
use super::{Plan, Report, median, percentile, private_database};

const TABLE: &str = "CREATE TABLE ticks (id bigint PRIMARY KEY, note text)";
const INSERT: &str = "INSERT INTO ticks VALUES ($1, 'tick')";
const IDLE_TIME: Duration = Duration::from_secs(15);
const TRANSACTIONS: u64 = 15_000;
const PACE: Duration = Duration::from_millis(1);
/// So that a commit which takes longer than the pace does not lower the rate.
const POSTGRES_WRITERS: usize = 8;

/// Commits one row with this id.
type Writer = Box<dyn FnMut(i64) + Send>;

struct Commit {
    id: usize,
    sent: Instant,
    returned: Instant,
}

/// Milliseconds: p50 and p99 from a commit's return, and the same from sending its statement.
type Delays = [f64; 4];

pub fn on_postgres(plan: &Plan, report: &mut Report) {
    let database = private_database();
    database.run(&format!("{TABLE}; CREATE PUBLICATION peers FOR ALL TABLES"));
    let writers = || {
        database.run("TRUNCATE ticks");
        let writer = |_| -> Writer {
            let mut session = database.session();
            let insert = session.prepare(INSERT).unwrap();
            Box::new(move |id| assert_eq!(session.execute(&insert, &[&id]).unwrap(), 1))
        };
        (0..POSTGRES_WRITERS).map(writer).collect()
    };
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for run in 0..plan.runs {
        let idling = (run == 0).then_some(("PostgreSQL", &mut *report));
        ours.push(through_rowcast(&database.url(), writers(), plan, idling));
        theirs.push(through_pg_recvlogical(&database, writers(), plan, run));
    }
    let medians = |runs: &[Delays]| {
        std::array::from_fn(|part| median(&Vec::from_iter(runs.iter().map(|run| run[part]))))
    };
    show("PostgreSQL", medians(&ours), "p99 within 3 ms of pg_recvlogical", report);
    show("pg_recvlogical", medians(&theirs), "", report);
}

pub fn on_sqlite(plan: &Plan, report: &mut Report) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("bench.db");
    let database = rusqlite::Connection::open(&path).unwrap();
    database
        .execute_batch(&format!("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {TABLE}"))
        .unwrap();
    let writer = move |id| assert_eq!(database.prepare_cached(INSERT).unwrap().execute([id]).unwrap(), 1);
    let url = format!("sqlite:{}", path.display());
    let delays = through_rowcast(&url, vec![Box::new(writer)], plan, Some(("SQLite", report)));
    show("SQLite", delays, "p99 under 10 ms", report);
}

fn show(name: &str, [p50, p99, sent_p50, sent_p99]: Delays, target: &str, report: &mut Report) {
    report.add(format!("{name}: commit to reader, p50 / p99"), format!("{p50:.1} / {p99:.1} ms"), target);
    let measure = format!("{name}: the same, from sending the statement");
    report.add(measure, format!("{sent_p50:.1} / {sent_p99:.1} ms"), "");
}

fn through_rowcast(
    url: &str,
    writers: Vec<Writer>,
    plan: &Plan,
    idling: Option<(&str, &mut Report)>,
) -> Delays {
    let served = Served::start(plan.rowcast, url);
    served.call("CREATE('live')");
    served.call("START('live')");
    let events = served.open("live", "", "identity");
    std::thread::sleep(Duration::from_secs(1));
    if let Some((engine, report)) = idling {
        let (cpu_before, idle_time) = (served.cpu_seconds(), IDLE_TIME.div_f64(plan.scale_down as f64));
        std::thread::sleep(idle_time);
        let share = 100.0 * (served.cpu_seconds() - cpu_before) / idle_time.as_secs_f64();
        report.add(format!("{engine}: idle CPU"), format!("{share:.2}% of a core"), "under 1%");
        let memory = format!("{:.1} MB", served.resident_megabytes());
        report.add(format!("{engine}: idle memory"), memory, "under 30 MB");
    }
    let mut quiet_heartbeats = 0;
    let id = move |line: &[u8]| {
        let event: Value = serde_json::from_slice(line).unwrap();
        quiet_heartbeats = if event["op"] == "heartbeat" { quiet_heartbeats + 1 } else { 0 };
        assert!(quiet_heartbeats <= 12, "rows are missing");
        event["key"]["id"].as_u64().map(|id| id as usize)
    };
    delays(writers, plan, events, id)
}

fn through_pg_recvlogical(database: &Database, writers: Vec<Writer>, plan: &Plan, run: u8) -> Delays {
    let slot = format!("live{run}");
    database.run(&format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"));
    let mut command = database.client_program("pg_recvlogical");
    command.args(["--start", "--no-loop", "--file=-", "--dbname", &database.name, "--slot", &slot]);
    command.args(["--option=proto_version=1", "--option=publication_names=peers"]);
    let mut peer = command.stdout(Stdio::piped()).spawn().unwrap();
    let is_active = format!("active FROM pg_replication_slots WHERE slot_name = '{slot}'");
    retry("pg_recvlogical has started", || database.is_true(&is_active).then_some(()));
    // An insert ends with the id's digits, and then the note with its tag and length.
    let id = |line: &[u8]| {
        let digits = line.strip_suffix(b"t\0\0\0\x04tick")?.rsplit(|byte| !byte.is_ascii_digit()).next()?;
        std::str::from_utf8(digits).ok()?.parse().ok()
    };
    let delays = delays(writers, plan, BufReader::new(peer.stdout.take().unwrap()), id);
    peer.kill().unwrap();
    peer.wait().unwrap();
    delays
}

/// `id` finds that of the row in a line, if there is one.
fn delays(
    writers: Vec<Writer>,
    plan: &Plan,
    lines: impl BufRead + Send + 'static,
    id: impl FnMut(&[u8]) -> Option<usize> + Send + 'static,
) -> Delays {
    let count = TRANSACTIONS.div_ceil(plan.scale_down) as usize;
    let (reader, start) = (std::thread::spawn(move || arrivals(lines, id, count)), Instant::now());
    let commits = write(writers, count);
    let rate = count as f64 / start.elapsed().as_secs_f64();
    let (arrived, _lines) = reader.join().expect("the reader gets every row once");
    let delays = |since: fn(&Commit) -> Instant| {
        let delay = |commit: &Commit| arrived[commit.id].saturating_duration_since(since(commit));
        Vec::from_iter(commits.iter().map(|commit| delay(commit).as_secs_f64() * 1000.0))
    };
    let (returned, sent) = (delays(|commit| commit.returned), delays(|commit| commit.sent));
    let delays = [(&returned, 0.5), (&returned, 0.99), (&sent, 0.5), (&sent, 0.99)];
    let delays = delays.map(|(delays, share)| percentile(delays, share));
    eprintln!("at {rate:.0} transactions/s: {delays:.1?} ms");
    delays
}

/// Each transaction has its own moment on one timetable, whatever became of those before it.
fn write(writers: Vec<Writer>, count: usize) -> Vec<Commit> {
    let (start, stride) = (Instant::now(), writers.len());
    let spawn = |(first, mut writer): (usize, Writer)| {
        let commit = move |id: usize| {
            std::thread::sleep((start + PACE * id as u32).saturating_duration_since(Instant::now()));
            let sent = Instant::now();
            writer(id as i64);
            Commit { id, sent, returned: Instant::now() }
        };
        std::thread::spawn(move || (first..count).step_by(stride).map(commit).collect::<Vec<_>>())
    };
    let threads: Vec<_> = writers.into_iter().enumerate().map(spawn).collect();
    threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
}

/// When each id's row came. Gives the input back, so that its writer is not cut off.
fn arrivals<R: BufRead>(
    mut lines: R,
    mut id: impl FnMut(&[u8]) -> Option<usize>,
    count: usize,
) -> (Vec<Instant>, R) {
    let mut arrived = vec![None; count];
    let rows = lines.by_ref().split(b'\n').filter_map(|line| Some((Instant::now(), id(&line.unwrap())?)));
    for (now, id) in rows.take(count) {
        assert!(arrived[id].replace(now).is_none(), "row {id} came twice");
    }
    (arrived.into_iter().collect::<Option<_>>().expect("rows are missing"), lines)
}
