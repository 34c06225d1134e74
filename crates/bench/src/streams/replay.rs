//! Reads one log again and again, through streams that differ in one thing each.

use std::io::BufRead;
use std::time::{Duration, Instant};

use rowcast_testkit::Database;
use serde::Deserialize;

use super::parallelism::count_lines;
use super::served::Served;
use super::{Plan, Report, median, private_database};

const TRANSACTIONS: u64 = 2_000;
const ROWS_A_TRANSACTION: u64 = 1_000;
const FILTER_TABLES: u64 = 1_000_000;
/// As many as fit in one list.
const NAMES_A_CALL: usize = 500;
const TIMED_CALLS: u64 = 101;
/// Each replay is short, so noise needs more of them.
const STALL_ROUNDS: u64 = 15;
/// Those of the sockets of a reader that takes nothing.
const FILLING_BUFFERS: Duration = Duration::from_millis(500);
const INSERT: &str = r#"{"op":"insert""#;
const UNTIL_CAUGHT_UP: &str = "?until=caught-up";

struct Replay<'a> {
    plan: &'a Plan<'a>,
    served: Served,
    database: Database,
    rows: u64,
}

pub fn run(plan: &Plan, report: &mut Report) {
    let database = private_database();
    database.run("CREATE TABLE narrow (id bigint PRIMARY KEY, n int, note text)");
    let served = Served::start(plan.rowcast, &database.url());
    for stream in ["plain", "parallel", "stalled", "one", "many", "empty"] {
        served.call(&format!("CREATE('{stream}')"));
    }
    served.call("SET_PARAMETER('parallel', 'PARALLELISM', '2')");
    for stream in ["plain", "parallel", "stalled", "empty"] {
        served.call(&format!("START('{stream}')"));
    }
    let mut replay = Replay { plan, served, database, rows: 0 };
    replay.write(TRANSACTIONS);
    replay.encodings(report);
    replay.stalled_reader(report);
    replay.filters(report);
}

impl Replay<'_> {
    /// Returns once the rows are in the log, and every one is checked.
    fn write(&mut self, transactions: u64) {
        let last = self.rows + transactions.div_ceil(self.plan.scale_down) * ROWS_A_TRANSACTION;
        self.database.run(&format!(
            "DO $$ BEGIN FOR low IN {} .. {last} BY {ROWS_A_TRANSACTION} LOOP
                 INSERT INTO narrow SELECT i, i % 1000, 'row ' || i
                 FROM generate_series(low, low + {ROWS_A_TRANSACTION} - 1) i;
                 COMMIT;
             END LOOP; END $$",
            self.rows + 1
        ));
        self.rows = last;
        self.database.run("CHECKPOINT");
        assert_eq!(rows_in_order(self.served.open("plain", UNTIL_CAUGHT_UP, "identity")), self.rows);
    }

    fn encodings(&self, report: &mut Report) {
        assert!(self.served.sends_gzip("parallel"));
        let [plain, parallel, gzip, zstd] = self.rates([
            ("plain", "identity"),
            ("parallel", "identity"),
            ("plain", "gzip"),
            ("plain", "zstd"),
        ]);
        report.add("replay to one HTTP reader", rows_a_second(plain), "2.00 million");
        report.add("replay with PARALLELISM 2", rows_a_second(parallel), "");
        report.add("replay with gzip", rows_a_second(gzip), "");
        report.add("replay with zstd", rows_a_second(zstd), "");
    }

    fn stalled_reader(&mut self, report: &mut Report) {
        // In turn and after the same pause, so that only the stalled reader differs.
        let rate = || {
            std::thread::sleep(FILLING_BUFFERS);
            self.rate("plain", "identity")
        };
        let stall = || self.served.open("stalled", UNTIL_CAUGHT_UP, "identity");
        let round = |_| {
            let (alone, stalled) = (rate(), stall());
            let beside = rate();
            assert_eq!(count_lines(stalled, INSERT), self.rows, "the stalled reader lost rows");
            (alone, beside)
        };
        let (alone, beside): (Vec<_>, Vec<_>) = (0..STALL_ROUNDS).map(round).unzip();
        let (alone, beside) = (median(&alone), median(&beside));

        let (before, rows_before) = (self.served.resident_megabytes(), self.rows);
        let stalled = stall();
        std::thread::sleep(FILLING_BUFFERS);
        let at_first = self.served.resident_megabytes();
        self.write(TRANSACTIONS / 2);
        let at_last = self.served.resident_megabytes();
        assert!(rows_in_order(stalled) >= rows_before, "the stalled reader lost rows");

        let rates = format!("{}, {:.2} of alone", rows_a_second(beside), beside / alone);
        report.add("replay beside a stalled reader", rates, "as alone");
        let measure =
            format!("memory before a reader stalls / then / {} rows later", self.rows - rows_before);
        report.add(measure, format!("{before:.1} / {at_first:.1} / {at_last:.1} MB"), "no growth");
    }

    fn filters(&self, report: &mut Report) {
        let add = |stream, tables: &str| {
            let start = Instant::now();
            self.served.call(&format!("ADD_TABLES('{stream}', '{tables}', NULL)"));
            start.elapsed().as_secs_f64() * 1000.0
        };
        let tables = FILTER_TABLES / self.plan.scale_down;
        let names: Vec<_> = (1..tables).map(|number| format!("t{number:06}")).collect();
        let (timed, untimed) = names.split_at(TIMED_CALLS as usize);
        let start = Instant::now();
        untimed.chunks(NAMES_A_CALL).for_each(|names| _ = add("many", &names.join(",")));
        let filling = start.elapsed().as_secs_f64();
        for stream in ["one", "many"] {
            add(stream, "narrow");
            self.served.call(&format!("START('{stream}')"));
        }
        let (on_many, on_empty): (Vec<_>, Vec<_>) =
            timed.iter().map(|name| (add("many", name), add("empty", name))).unzip();
        let listed = self.served.sql("SELECT count(*) FROM DBA_YSTREAM_TABLES WHERE SERVER_NAME = 'many'");
        assert_eq!(listed, tables, "the filter is not complete");

        let [one, many] = self.rates([("one", "identity"), ("many", "identity")]);
        report.add("replay through a filter of one table", rows_a_second(one), "");
        let rates = format!("{}, {:.2} of that", rows_a_second(many), many / one);
        report.add(format!("replay through a filter of {tables} tables"), rates, "0.90 of that");
        let times = format!("{:.2} / {:.2} ms", median(&on_many), median(&on_empty));
        report.add("ADD_TABLES on that filter / on a new one", times, "the same");
        let cost = format!("{filling:.1} s / {:.0} MB", self.served.resident_megabytes());
        report.add("time to fill that filter / memory then", cost, "");
    }

    /// Median rows a second for each stream and encoding. They take turns, so that noise hits all alike.
    fn rates<const N: usize>(&self, readers: [(&str, &str); N]) -> [f64; N] {
        let rate = |(stream, encoding)| self.rate(stream, encoding);
        let rounds: Vec<_> = (0..self.plan.runs).map(|_| readers.map(rate)).collect();
        std::array::from_fn(|reader| median(&rounds.iter().map(|round| round[reader]).collect::<Vec<_>>()))
    }

    fn rate(&self, stream: &str, encoding: &str) -> f64 {
        let start = Instant::now();
        let rows = count_lines(self.served.open(stream, UNTIL_CAUGHT_UP, encoding), INSERT);
        assert_eq!(rows, self.rows, "{stream} with {encoding} is not complete");
        rows as f64 / start.elapsed().as_secs_f64()
    }
}

fn rows_a_second(rate: f64) -> String {
    format!("{:.2} million rows/s", rate / 1e6)
}

/// Checks that the ids count up from 1, and gives the last.
fn rows_in_order(events: impl BufRead) -> u64 {
    #[derive(Deserialize)]
    struct Event {
        after: Option<Row>,
    }
    #[derive(Deserialize)]
    struct Row {
        id: u64,
    }
    let rows = events.lines().filter_map(|line| serde_json::from_str::<Event>(&line.unwrap()).unwrap().after);
    rows.fold(0, |last, row| {
        assert_eq!(row.id, last + 1, "a row is missing or repeated");
        row.id
    })
}
