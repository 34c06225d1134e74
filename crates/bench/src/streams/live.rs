//! A server with a connected reader: first idle, then under a steady load of small transactions.

use std::io::BufRead;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::served::Served;
use super::{Plan, Report, percentile, private_database};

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

pub fn on_postgres(plan: &Plan, report: &mut Report) {
    let database = private_database();
    database.run(TABLE);
    let writer = |_| -> Writer {
        let mut session = database.session();
        let insert = session.prepare(INSERT).unwrap();
        Box::new(move |id| assert_eq!(session.execute(&insert, &[&id]).unwrap(), 1))
    };
    measure("PostgreSQL", &database.url(), (0..POSTGRES_WRITERS).map(writer).collect(), plan, report);
}

pub fn on_sqlite(plan: &Plan, report: &mut Report) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("bench.db");
    let database = rusqlite::Connection::open(&path).unwrap();
    database
        .execute_batch(&format!("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {TABLE}"))
        .unwrap();
    let writer = move |id| assert_eq!(database.prepare_cached(INSERT).unwrap().execute([id]).unwrap(), 1);
    measure("SQLite", &format!("sqlite:{}", path.display()), vec![Box::new(writer)], plan, report);
}

fn measure(engine: &str, url: &str, writers: Vec<Writer>, plan: &Plan, report: &mut Report) {
    let served = Served::start(plan.rowcast, url);
    served.call("CREATE('live')");
    served.call("START('live')");
    let events = served.open("live", "", "identity");
    let count = TRANSACTIONS.div_ceil(plan.scale_down) as usize;
    let reader = std::thread::spawn(move || arrivals(events, count));

    std::thread::sleep(Duration::from_secs(1));
    let (cpu_before, idle_time) = (served.cpu_seconds(), IDLE_TIME.div_f64(plan.scale_down as f64));
    std::thread::sleep(idle_time);
    let share = 100.0 * (served.cpu_seconds() - cpu_before) / idle_time.as_secs_f64();
    report.add(format!("{engine}: idle CPU"), format!("{share:.2}% of a core"), "under 1%");
    report.add(
        format!("{engine}: idle memory"),
        format!("{:.1} MB", served.resident_megabytes()),
        "under 30 MB",
    );

    let start = Instant::now();
    let commits = write(writers, count);
    let rate = count as f64 / start.elapsed().as_secs_f64();
    let arrived = reader.join().expect("the reader gets every row once");
    let delays = |since: fn(&Commit) -> Instant| {
        let delay = |commit: &Commit| arrived[commit.id].saturating_duration_since(since(commit));
        let delays: Vec<_> = commits.iter().map(|commit| delay(commit).as_secs_f64() * 1000.0).collect();
        format!("{:.1} / {:.1} ms", percentile(&delays, 0.5), percentile(&delays, 0.99))
    };
    let measure = format!("{engine}: commit to reader at {rate:.0} transactions/s, p50 / p99");
    report.add(measure, delays(|commit| commit.returned), "p99 under 10 ms");
    report.add(format!("{engine}: the same, from sending the statement"), delays(|commit| commit.sent), "");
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

/// When each id's row came.
fn arrivals(events: impl BufRead, count: usize) -> Vec<Instant> {
    let (mut arrived, mut missing, mut quiet_heartbeats) = (vec![None; count], count, 0);
    for line in events.lines() {
        let (now, event) = (Instant::now(), serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        if event["op"] == "insert" {
            let id = event["key"]["id"].as_u64().unwrap() as usize;
            assert!(arrived[id].replace(now).is_none(), "row {id} came twice");
            (missing, quiet_heartbeats) = (missing - 1, 0);
        }
        quiet_heartbeats += u32::from(event["op"] == "heartbeat");
        if missing == 0 || quiet_heartbeats > 12 {
            break;
        }
    }
    assert_eq!(missing, 0, "rows are missing");
    arrived.into_iter().flatten().collect()
}
