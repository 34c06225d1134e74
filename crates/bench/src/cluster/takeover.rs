//! One row at a time, to a reader: while all is well, and once the instance that captures has failed.

use std::io::BufRead;
use std::time::{Duration, Instant};

use rowcast_testkit::Database;

use super::{Shared, Store, rows_of_next_transaction, source};
use crate::streams::served::Served;
use crate::streams::{Plan, Report, median};

const SAMPLES: u64 = 100;

pub(super) fn run(plan: &Plan, shared: &Shared, report: &mut Report) {
    let database = Database::dedicated(&["fsync = on"]);
    database.run("CREATE TABLE ticks (id serial PRIMARY KEY)");
    let (config, mut session) = (source("bench", &database.url()), database.session());
    let mut seconds_for_a_row = |events: &mut dyn BufRead| {
        session.batch_execute("INSERT INTO ticks DEFAULT VALUES").unwrap();
        let committed = Instant::now();
        assert_eq!(rows_of_next_transaction(events, &mut Vec::new()), 1);
        committed.elapsed().as_secs_f64()
    };
    for store in [Store::Directory, Store::S3] {
        let cluster = shared.cluster(plan, store);
        for (served, place) in
            ["a", "b"].map(|name| cluster.start(name, &config)).iter().zip(["the capturing", "another"])
        {
            let mut events = read(served, place);
            let millis = (0..SAMPLES.div_ceil(plan.scale_down)).map(|sample| {
                // At no fixed point between two looks at the catalog.
                std::thread::sleep(Duration::from_millis(20 + sample * 7 % 50));
                1000.0 * seconds_for_a_row(&mut events)
            });
            let millis = Vec::from_iter(millis);
            let result = format!(
                "{:.1} ms, at most {:.0}",
                median(&millis),
                millis.iter().copied().fold(0.0, f64::max)
            );
            report.add(format!("commit to a reader on {place} instance: {store:?}"), result, "");
        }
    }
    for signal in ["KILL", "STOP", "TERM"] {
        let take_over = |run: u8| {
            let cluster = shared.cluster(plan, Store::S3);
            let [mut failing, heir] = ["a", "b"].map(|name| cluster.start(name, &config));
            let mut events = read(&heir, "s");
            seconds_for_a_row(&mut events);
            // At different points between two renewals.
            std::thread::sleep(Duration::from_secs(run.into()) / u32::from(plan.runs));
            let failed = Instant::now();
            if signal == "TERM" {
                failing.stop()
            } else {
                failing.signal(signal)
            }
            seconds_for_a_row(&mut events);
            let seconds = failed.elapsed().as_secs_f64();
            assert_eq!(heir.sql("SELECT INSTANCE_NAME FROM V$SOURCE"), "b");
            seconds
        };
        let seconds = Vec::from_iter((0..plan.runs).map(take_over));
        let result =
            format!("{:.1} s, at most {:.1}", median(&seconds), seconds.iter().copied().fold(0.0, f64::max));
        report.add(format!("takeover after SIG{signal}"), result, "10 s");
    }
}

fn read(served: &Served, stream: &str) -> Box<dyn BufRead + Send> {
    let stream = stream.replace(' ', "_");
    served.call(&format!("CREATE('{stream}')"));
    served.call(&format!("START('{stream}')"));
    served.open(&stream, "", "identity")
}
