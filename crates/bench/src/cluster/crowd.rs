//! What many idle sources cost an instance.

use std::time::Duration;

use rowcast_testkit::Database;

use super::{Shared, Store, capturing, rows_of_next_transaction, source};
use crate::streams::served::Served;
use crate::streams::{Plan, Report};

const SQLITE_SOURCES: u64 = 1000;
const POSTGRES_SOURCES: u64 = 20;
const IDLE_TIME: Duration = Duration::from_secs(10);
const TABLE: &str = "CREATE TABLE ticks (id int PRIMARY KEY)";

pub(super) fn run(plan: &Plan, shared: &Shared, report: &mut Report) {
    let server = Database::dedicated(&["fsync = on"]);
    let databases = Vec::from_iter(
        (0..POSTGRES_SOURCES.div_ceil(plan.scale_down)).map(|_| Database::create(&server.server, "")),
    );
    databases.iter().for_each(|database| database.run(TABLE));
    let config = String::from_iter(databases.iter().map(|database| source(&database.name, &database.url())));
    let single = capturing(Served::with_config(plan.rowcast, &config));
    idle([(&single, "a single instance")], &format!("{} PostgreSQL sources", databases.len()), report);
    drop((single, databases, server));

    let (directory, count) = (tempfile::tempdir().unwrap(), SQLITE_SOURCES.div_ceil(plan.scale_down));
    let path = |number| directory.path().join(format!("{number}.db"));
    let run =
        |number, sql: &str| rusqlite::Connection::open(path(number)).unwrap().execute_batch(sql).unwrap();
    (0..count).for_each(|number| {
        run(number, &format!("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; {TABLE}"))
    });
    let config = String::from_iter(
        (0..count).map(|number| source(&format!("s{number}"), &path(number).to_string_lossy())),
    );
    let sources = format!("{count} SQLite sources");
    idle([(&capturing(Served::with_config(plan.rowcast, &config)), "a single instance")], &sources, report);

    let cluster = shared.cluster(plan, Store::Directory);
    let [a, b] = ["a", "b"].map(|name| cluster.start(name, &config));
    idle([(&a, "the instance that captures them"), (&b, "another instance")], &sources, report);

    b.sql_on(Some("s0"), "CALL DBMS_YSTREAM_ADM.CREATE('s'); CALL DBMS_YSTREAM_ADM.START('s')");
    let (mut events, failed) = (b.open("s", "", "identity"), std::time::Instant::now());
    drop(a);
    run(0, "INSERT INTO ticks VALUES (1)");
    assert_eq!(rows_of_next_transaction(&mut events, &mut Vec::new()), 1);
    crate::streams::served::retry("all are taken over", || {
        std::thread::sleep(Duration::from_millis(200));
        (b.sql("SELECT count(*) FROM V$SOURCE WHERE INSTANCE_NAME = 'b' AND STATUS = 'CAPTURING'") == count)
            .then_some(())
    });
    report.add(format!("takeover of all {sources}"), format!("{:.1} s", failed.elapsed().as_secs_f64()), "");
}

fn idle<const N: usize>(instances: [(&Served, &str); N], sources: &str, report: &mut Report) {
    std::thread::sleep(IDLE_TIME / 2);
    let before = instances.map(|(served, _)| served.cpu_seconds());
    std::thread::sleep(IDLE_TIME);
    for ((served, which), before) in instances.into_iter().zip(before) {
        let share = 100.0 * (served.cpu_seconds() - before) / IDLE_TIME.as_secs_f64();
        let (megabytes, threads, files) =
            (served.resident_megabytes(), served.count_of("task"), served.count_of("fd"));
        report.add(
            format!("{sources}, idle: {which}"),
            format!("{megabytes:.0} MB, {share:.1}% of a core, {threads} threads, {files} open files"),
            "",
        );
    }
}
