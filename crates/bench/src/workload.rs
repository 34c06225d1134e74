//! The changes that are measured.

use std::fmt;

use clap::ValueEnum;
use rowcast_testkit::Database;

use crate::capture::tool::Tool;
use crate::count::Count;

const W1_TRANSACTIONS: u64 = 100_000;
const W1_CLIENTS: u64 = 4;
const W2_ROWS: u64 = 1_000_000;
const W4_TRANSACTIONS: u64 = 1000;
const W4_ROWS_A_TRANSACTION: u64 = 100;
/// Six columns of each, beside the key and the JSON, with their values for row `i` and column `n`.
const W4_TYPES: [(&str, &str); 8] = [
    ("int", "i * n % 100000"),
    ("bigint", "i * 1000003::bigint * n"),
    ("numeric(12,2)", "i * n / 100.0"),
    ("float8", "i / (n + 6.0)::float8"),
    ("boolean", "i % (n + 1) = 0"),
    ("timestamptz", "now() + i * n * interval '1 second'"),
    ("uuid", "md5((i * n)::text)::uuid"),
    ("text", "left(md5((i + n)::text), 4 * n)"),
];
/// 2 KB as text, in 31 objects.
const W4_JSON: &str =
    "(SELECT jsonb_agg(jsonb_build_object('id', k, 'sku', md5((i * 32 + k)::text), 'new', k % 2 = 0))
                        FROM generate_series(1, 31) k)";
const LARGE_VALUE_BYTES: u64 = 200 << 20;

#[derive(Clone, Copy, ValueEnum)]
pub enum Workload {
    /// A backlog of 100,000 pgbench transactions
    W1,
    /// One transaction that inserts 1,000,000 rows
    W2,
    /// 100,000 rows of 50 mixed columns with 2 KB of JSON, 100 to a transaction
    W4,
    /// Ten times W1
    TenW1,
    /// Ten times W2
    TenW2,
    /// Ten times W4
    TenW4,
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
        use Tool::{Debezium, Decoder, Pgoutput, PgoutputStreaming, Rowcast, RowcastAsDebezium, Wal2json};
        match self {
            Self::W1 | Self::W4 => &[Rowcast, RowcastAsDebezium, Decoder, Pgoutput, Wal2json, Debezium],
            Self::W2 => {
                &[Rowcast, RowcastAsDebezium, Decoder, Pgoutput, PgoutputStreaming, Wal2json, Debezium]
            }
            Self::TenW1 | Self::TenW2 | Self::TenW4 | Self::LargeValue => &[Rowcast],
        }
    }

    pub fn summary(self) -> String {
        self.to_possible_value().and_then(|value| value.get_help().map(ToString::to_string)).unwrap()
    }

    pub fn create_tables(self, database: &Database, scale_down: u64) {
        match self {
            Self::W1 | Self::TenW1 => database.run_program("pgbench", &["-i", "-q", "-s", &10_u64.div_ceil(scale_down).to_string()]),
            Self::W2 | Self::TenW2 => database.run(
                "CREATE TABLE wide (id bigint PRIMARY KEY, n int, price numeric(12,2), at timestamptz, note text)",
            ),
            Self::W4 | Self::TenW4 => {
                let columns = w4_columns(|place, (name, _), n| format!("c{place}_{n} {name}"));
                database.run(&format!("CREATE TABLE mixed (id bigint PRIMARY KEY, {columns}, document jsonb)"));
            }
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
            Self::W4 => insert_mixed(database, W4_TRANSACTIONS / scale_down),
            Self::TenW1 => run_pgbench(database, 10 * W1_TRANSACTIONS / scale_down / W1_CLIENTS),
            Self::TenW4 => insert_mixed(database, 10 * W4_TRANSACTIONS / scale_down),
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

fn w4_columns(text: impl Fn(usize, (&str, &str), u32) -> String) -> String {
    let columns = (1..=6).flat_map(|n| W4_TYPES.into_iter().enumerate().map(move |column| (column, n)));
    Vec::from_iter(columns.map(|((place, column), n)| text(place, column, n))).join(", ")
}

fn insert_mixed(database: &Database, commits: u64) -> Expected {
    let values = w4_columns(|_, (_, value), n| format!("(SELECT {value} FROM (VALUES ({n})) v (n))"));
    let rows = commits * W4_ROWS_A_TRANSACTION;
    database.run(&format!(
        "DO $$ BEGIN FOR low IN 1 .. {rows} BY {W4_ROWS_A_TRANSACTION} LOOP
             INSERT INTO mixed SELECT i, {values}, {W4_JSON} FROM generate_series(low, low + {W4_ROWS_A_TRANSACTION} - 1) i;
             COMMIT;
         END LOOP; END $$"
    ));
    Expected { count: Count { changes: rows, commits }, least_bytes: 2048 * rows }
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::W1 => "W1",
            Self::W2 => "W2",
            Self::W4 => "W4",
            Self::TenW1 => "10 x W1",
            Self::TenW2 => "10 x W2",
            Self::TenW4 => "10 x W4",
            Self::LargeValue => "200 MB value",
        })
    }
}
