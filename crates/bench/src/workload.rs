//! The changes that are measured.

use std::fmt;

use clap::ValueEnum;
use rowcast_testkit::Database;

use crate::count::Count;
use crate::tool::Tool;

const W1_TRANSACTIONS: u64 = 100_000;
const W1_CLIENTS: u64 = 4;
const W2_ROWS: u64 = 1_000_000;
const LARGE_VALUE_BYTES: u64 = 200 << 20;

#[derive(Clone, Copy, ValueEnum)]
pub enum Workload {
    /// A backlog of 100,000 pgbench transactions
    W1,
    /// One transaction that inserts 1,000,000 rows
    W2,
    /// One transaction that inserts 10,000,000 rows
    TenW2,
    /// One row with 200 MB of text
    LargeValue,
}

/// What a complete output holds.
pub struct Expected {
    pub count: Count,
    pub least_bytes: u64,
}

impl Workload {
    pub fn tools(self) -> &'static [Tool] {
        match self {
            Self::W1 => &[Tool::Rowcast, Tool::Pgoutput, Tool::Wal2json],
            Self::W2 => &[Tool::Rowcast, Tool::Pgoutput, Tool::PgoutputStreaming, Tool::Wal2json],
            Self::TenW2 | Self::LargeValue => &[Tool::Rowcast],
        }
    }

    pub fn create_tables(self, database: &Database, scale_down: u64) {
        match self {
            Self::W1 => database.run_program("pgbench", &["-i", "-q", "-s", &10_u64.div_ceil(scale_down).to_string()]),
            Self::W2 | Self::TenW2 => database.run(
                "CREATE TABLE wide (id bigint PRIMARY KEY, n int, price numeric(12,2), at timestamptz, note text)",
            ),
            Self::LargeValue => database.run(
                "CREATE TABLE large (id int PRIMARY KEY, body text);
                 ALTER TABLE large ALTER body SET STORAGE EXTERNAL",
            ),
        }
    }

    pub fn write(self, database: &Database, scale_down: u64) -> Expected {
        match self {
            Self::W1 => run_pgbench(database, W1_TRANSACTIONS / scale_down / W1_CLIENTS),
            Self::W2 => insert_rows(database, W2_ROWS / scale_down),
            Self::TenW2 => insert_rows(database, 10 * W2_ROWS / scale_down),
            Self::LargeValue => {
                let bytes = LARGE_VALUE_BYTES / scale_down;
                database.run(&format!("INSERT INTO large VALUES (1, repeat('x', {bytes}))"));
                Expected { count: Count { changes: 1, commits: 1 }, least_bytes: bytes }
            }
        }
    }
}

fn run_pgbench(database: &Database, per_client: u64) -> Expected {
    // The WAL is the same, and is written sooner.
    database.run(&format!("ALTER DATABASE {} SET synchronous_commit = off", database.name));
    let (clients, transactions) = (W1_CLIENTS.to_string(), per_client.to_string());
    database.run_program("pgbench", &["-n", "-M", "prepared", "-c", &clients, "-t", &transactions]);
    database.run(&format!("ALTER DATABASE {} RESET synchronous_commit", database.name));
    let commits = per_client * W1_CLIENTS;
    Expected { count: Count { changes: 4 * commits, commits }, least_bytes: 0 }
}

fn insert_rows(database: &Database, rows: u64) -> Expected {
    database.run(&format!(
        "INSERT INTO wide
         SELECT i, i % 1000, i / 100.0, now() + i * interval '1 second', md5(i::text) || 'abcdefgh'
         FROM generate_series(1, {rows}) i"
    ));
    Expected { count: Count { changes: rows, commits: 1 }, least_bytes: 40 * rows }
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::W1 => "W1",
            Self::W2 => "W2",
            Self::TenW2 => "10 x W2",
            Self::LargeValue => "200 MB value",
        })
    }
}
