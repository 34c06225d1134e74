//! W3: a binlog of sysbench transactions, read by Rowcast and by a peer from the same server.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use rowcast_testkit::{MYSQL_ADMIN, MysqlDatabase, PASSWORD, mysql_program};

use crate::count::{self, Count};
use crate::debezium;
use crate::measure::{Cost, measure};
use crate::streams::{Plan, Report};

const TRANSACTIONS: u64 = 100_000;
const TABLE_ROWS: u64 = 100_000;
/// Two updates, a delete and an insert.
const CHANGES_A_TRANSACTION: u64 = 4;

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
    let (ours, theirs) = costs(plan, &database, 1, Some(peer));
    let (ours, theirs, mut report) = (Cost::median(&ours), Cost::median(&theirs), Report::default());
    let result = format!("{ours} / {theirs}, {:.1} times as fast", theirs.wall_seconds / ours.wall_seconds);
    report.add(format!("W3: Rowcast / {name}"), result, target);
    report
}

pub fn alone(plan: &Plan, times: u64) -> Cost {
    Cost::median(&costs(plan, &MysqlDatabase::dedicated(&[]), times, None).0)
}

fn costs(plan: &Plan, database: &MysqlDatabase, times: u64, peer: Option<Peer>) -> (Vec<Cost>, Vec<Cost>) {
    let scratch = tempfile::tempdir().unwrap();
    let (scratch, transactions) = (scratch.path(), times * TRANSACTIONS / plan.scale_down);
    eprintln!("W3: writing it on {}", database.value("SELECT version()"));

    let (output, rows) = (scratch.join("output"), TABLE_ROWS / plan.scale_down);
    let timed = |command: &Command| measure(command, File::create(&output).unwrap(), scratch);
    let format = if matches!(peer, Some(Peer::Debezium(_))) { "debezium" } else { "native" };
    let tail = |run: u8| {
        let mut command = Command::new(plan.rowcast);
        command.args(["tail", &database.url(), "--format", format, "--until-caught-up", "--state"]);
        command.arg(scratch.join(format!("state{run}")));
        command
    };
    let drain =
        |jars, run: u8, records| debezium::on_mysql(jars, scratch, database, &format!("peer{run}"), records);
    sysbench(database, rows, &["prepare"]);
    database.run("FLUSH BINARY LOGS");
    let file = database.column("SHOW BINARY LOGS").pop().unwrap();
    for run in 0..plan.runs {
        timed(&tail(run));
        if let Some(Peer::Debezium(jars)) = peer {
            timed(&drain(jars, run, 0));
        }
    }
    sysbench(database, rows, &["--time=0", "--rand-seed=1", &format!("--events={transactions}"), "run"]);
    eprintln!("W3: measuring");

    let expected = Count { changes: transactions * CHANGES_A_TRANSACTION, commits: transactions };
    let checked = |tool: &str, command: Command, count: &dyn Fn(&Path) -> Count| {
        let cost = timed(&command);
        assert_eq!(count(&output), expected, "the output of {tool} is not complete");
        // Its pages must not be written out during the next tool's time.
        fs::remove_file(&output).unwrap();
        cost
    };
    let count_events = |path: &Path| match format {
        // That format has no line for a commit.
        "debezium" => Count { commits: transactions, ..count::json_lines(path, &["c", "u", "d"], "") },
        _ => count::json_lines(path, &["insert", "update", "delete"], "commit"),
    };
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for run in 0..plan.runs {
        ours.push(checked("Rowcast", tail(run), &count_events));
        theirs.extend(peer.map(|peer| match peer {
            Peer::MariadbBinlog => {
                checked("mariadb-binlog", mariadb_binlog(database, &file), &count_statements)
            }
            Peer::Debezium(jars) => checked("Debezium", drain(jars, run, expected.changes), &count_events),
        }));
    }
    (ours, theirs)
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
