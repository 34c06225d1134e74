//! W3: a binlog of sysbench transactions, read by Rowcast and by `mariadb-binlog` from the same server.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use rowcast_testkit::{MYSQL_ADMIN, MysqlDatabase, PASSWORD, mysql_program};

use crate::count::{self, Count};
use crate::measure::{Cost, measure};
use crate::streams::{Plan, Report};

const TRANSACTIONS: u64 = 100_000;
const TABLE_ROWS: u64 = 100_000;
/// Two updates, a delete and an insert.
const CHANGES_A_TRANSACTION: u64 = 4;

pub fn run(plan: &Plan) -> Report {
    let (ours, theirs) = costs(plan, 1, true);
    let (ours, theirs, mut report) = (Cost::median(&ours), Cost::median(&theirs), Report::default());
    let result = format!("{ours} / {theirs}, {:.1} times as fast", theirs.wall_seconds / ours.wall_seconds);
    report.add("W3: Rowcast / mariadb-binlog --verbose", result, "4.0 times");
    report
}

pub fn alone(plan: &Plan, times: u64) -> Cost {
    Cost::median(&costs(plan, times, false).0)
}

fn costs(plan: &Plan, times: u64, with_peer: bool) -> (Vec<Cost>, Vec<Cost>) {
    let (database, scratch) = (MysqlDatabase::dedicated(&[]), tempfile::tempdir().unwrap());
    assert!(database.server.is_mariadb(), "mariadb-binlog is the peer, so the server must be MariaDB");
    let (scratch, transactions) = (scratch.path(), times * TRANSACTIONS / plan.scale_down);
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    eprintln!("W3: writing it on MariaDB {}, {cores} cores", database.value("SELECT version()"));

    let (output, rows) = (scratch.join("output"), TABLE_ROWS / plan.scale_down);
    let timed = |command: &Command| measure(command, File::create(&output).unwrap(), scratch);
    let tail = |run: u8| {
        let mut command = Command::new(plan.rowcast);
        command.args(["tail", &database.url(), "--until-caught-up", "--state"]);
        command.arg(scratch.join(format!("state{run}")));
        command
    };
    sysbench(&database, rows, &["prepare"]);
    database.run("FLUSH BINARY LOGS");
    let file = database.value("SHOW MASTER STATUS");
    (0..plan.runs).for_each(|run| _ = timed(&tail(run)));
    sysbench(&database, rows, &["--time=0", "--rand-seed=1", &format!("--events={transactions}"), "run"]);
    eprintln!("W3: measuring");
    let mut peer = Command::new(mysql_program("mariadb-binlog"));
    peer.args([
        "--no-defaults",
        "--verbose",
        "--read-from-remote-server",
        "--to-last-log",
        "--host=127.0.0.1",
    ]);
    peer.args([format!("--port={}", database.server.port()), format!("--user={MYSQL_ADMIN}")]);
    peer.arg(file).env("MYSQL_PWD", PASSWORD);

    let expected = Count { changes: transactions * CHANGES_A_TRANSACTION, commits: transactions };
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for run in 0..plan.runs {
        ours.push(timed(&tail(run)));
        let found = count::json_lines(&output, &["insert", "update", "delete"], "commit");
        assert_eq!(found, expected, "the output of Rowcast is not complete");
        // Its pages must not be written out during the next tool's time.
        fs::remove_file(&output).unwrap();
        if with_peer {
            theirs.push(timed(&peer));
            assert_eq!(count_statements(&output), expected, "the output of mariadb-binlog is not complete");
            fs::remove_file(&output).unwrap();
        }
    }
    (ours, theirs)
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
