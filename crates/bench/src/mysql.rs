//! W3: a binlog of sysbench transactions, read by Rowcast and by a peer from the same server.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;

use rowcast_testkit::{MYSQL_ADMIN, MysqlDatabase, PASSWORD, mysql_program};
use tempfile::TempDir;

use crate::count::{self, Count};
use crate::debezium;
use crate::measure::{Cost, Trial, measure};
use crate::streams::{Plan, Report};

const TRANSACTIONS: u64 = 100_000;
const TABLE_ROWS: u64 = 100_000;
/// Two updates, a delete and an insert.
const CHANGES_A_TRANSACTION: u64 = 4;
/// The two texts of a row, in the three changes that have a new one.
const LEAST_BYTES_A_TRANSACTION: u64 = 3 * (119 + 59);

#[derive(Clone, Copy)]
enum Peer<'a> {
    MariadbBinlog,
    /// With the directory of its jars. Its connector refuses MariaDB.
    Debezium(&'a Path),
}

pub fn run(plan: &Plan, debezium: Option<&Path>) -> Report {
    let database = MysqlDatabase::dedicated(&[]);
    let (peer, name, target) = match database.server.is_mariadb() {
        true => (Peer::MariadbBinlog, "mariadb-binlog --verbose", "4.0 times"),
        false => (
            Peer::Debezium(debezium.expect("on MySQL the peer is Debezium: give --debezium")),
            "Debezium",
            "",
        ),
    };
    let binlog = Binlog::write(plan, database, 1, Some(peer));
    eprintln!("W3: measuring");
    let (ours, theirs): (Vec<_>, Vec<_>) =
        (0..plan.runs).map(|run| (binlog.by_rowcast(run), binlog.by_peer(peer, run))).unzip();
    let (ours, theirs, mut report) = (Cost::median(&ours), Cost::median(&theirs), Report::default());
    let result = format!("{ours} / {theirs}, {:.1} times as fast", theirs.wall_seconds / ours.wall_seconds);
    report.add(format!("W3: Rowcast / {name}"), result, target);
    report
}

pub fn alone<'a>(plan: &Plan<'a>, times: u64) -> Trial<'a> {
    let binlog = Binlog::write(plan, MysqlDatabase::dedicated(&[]), times, None);
    Box::new(move |run| binlog.by_rowcast(run))
}

/// The workload, written after each run of each tool took its place in the binlog.
struct Binlog<'a> {
    rowcast: &'a Path,
    format: &'static str,
    database: MysqlDatabase,
    first_file: String,
    expected: Count,
    scratch: TempDir,
}

impl<'a> Binlog<'a> {
    fn write(plan: &Plan<'a>, database: MysqlDatabase, times: u64, peer: Option<Peer>) -> Self {
        eprintln!("W3: writing it on {}", database.value("SELECT version()"));
        let (rows, transactions) = (TABLE_ROWS / plan.scale_down, times * TRANSACTIONS / plan.scale_down);
        sysbench(&database, rows, &["prepare"]);
        database.run("FLUSH BINARY LOGS");
        let binlog = Self {
            rowcast: plan.rowcast,
            format: if matches!(peer, Some(Peer::Debezium(_))) { "debezium" } else { "native" },
            first_file: database.column("SHOW BINARY LOGS").pop().unwrap(),
            database,
            expected: Count { changes: transactions * CHANGES_A_TRANSACTION, commits: transactions },
            scratch: tempfile::tempdir().unwrap(),
        };
        for run in 0..plan.runs {
            binlog.timed(&binlog.tail(run));
            if let Some(Peer::Debezium(jars)) = peer {
                binlog.timed(&binlog.debezium(jars, run, 0));
            }
        }
        let events = format!("--events={transactions}");
        sysbench(&binlog.database, rows, &["--time=0", "--rand-seed=1", &events, "run"]);
        binlog
    }

    fn by_rowcast(&self, run: u8) -> Cost {
        self.checked("Rowcast", &self.tail(run), |path| self.count_events(path))
    }

    fn by_peer(&self, peer: Peer, run: u8) -> Cost {
        match peer {
            Peer::MariadbBinlog => {
                let command = mariadb_binlog(&self.database, &self.first_file);
                self.checked("mariadb-binlog", &command, count_statements)
            }
            Peer::Debezium(jars) => {
                let command = self.debezium(jars, run, self.expected.changes);
                self.checked("Debezium", &command, |path| self.count_events(path))
            }
        }
    }

    fn tail(&self, run: u8) -> Command {
        let mut command = Command::new(self.rowcast);
        command.args(["tail", &self.database.url(), "--format", self.format, "--until-caught-up", "--state"]);
        command.arg(self.scratch.path().join(format!("state{run}")));
        command
    }

    fn debezium(&self, jars: &Path, run: u8, records: u64) -> Command {
        debezium::on_mysql(jars, self.scratch.path(), &self.database, &format!("peer{run}"), records)
    }

    fn output(&self) -> PathBuf {
        self.scratch.path().join("output")
    }

    fn timed(&self, command: &Command) -> Cost {
        measure(command, File::create(self.output()).unwrap(), self.scratch.path())
    }

    fn checked(&self, tool: &str, command: &Command, count: impl Fn(&Path) -> Count) -> Cost {
        let cost = self.timed(command);
        assert_eq!(count(&self.output()), self.expected, "the output of {tool} is not complete");
        let least_bytes = self.expected.commits * LEAST_BYTES_A_TRANSACTION;
        assert!(
            fs::metadata(self.output()).unwrap().len() >= least_bytes,
            "the output of {tool} is too short"
        );
        // Its pages must not be written out during the next tool's time.
        fs::remove_file(self.output()).unwrap();
        cost
    }

    fn count_events(&self, path: &Path) -> Count {
        match self.format {
            // That format has no line for a commit.
            "debezium" => {
                Count { commits: self.expected.commits, ..count::json_lines(path, &["c", "u", "d"], "") }
            }
            _ => count::json_lines(path, &["insert", "update", "delete"], "commit"),
        }
    }
}

fn mariadb_binlog(database: &MysqlDatabase, file: &str) -> Command {
    let mut command = Command::new(mysql_program("mariadb-binlog"));
    command.args([
        "--no-defaults",
        "--verbose",
        "--read-from-remote-server",
        "--to-last-log",
        "--host=127.0.0.1",
    ]);
    command.args([format!("--port={}", database.server.port()), format!("--user={MYSQL_ADMIN}")]);
    command.arg(file).env("MYSQL_PWD", PASSWORD);
    command
}

fn sysbench(database: &MysqlDatabase, rows: u64, arguments: &[&str]) {
    let mut command = Command::new("sysbench");
    command.args(["oltp_write_only", "--db-driver=mysql", "--mysql-host=127.0.0.1"]);
    command
        .args([format!("--mysql-port={}", database.server.port()), format!("--mysql-db={}", database.name)]);
    command.args([format!("--mysql-user={MYSQL_ADMIN}"), format!("--mysql-password={PASSWORD}")]);
    let output = command.arg(format!("--table-size={rows}")).args(arguments).output().expect("sysbench runs");
    assert!(output.status.success(), "sysbench failed:\n{}", String::from_utf8_lossy(&output.stdout));
}

fn count_statements(path: &Path) -> Count {
    let mut count = Count::default();
    for line in BufReader::new(File::open(path).unwrap()).split(b'\n').map(Result::unwrap) {
        let is_change =
            [b"### INSERT", b"### UPDATE", b"### DELETE"].iter().any(|start| line.starts_with(*start));
        count.changes += u64::from(is_change);
        count.commits += u64::from(line.starts_with(b"COMMIT"));
    }
    count
}
