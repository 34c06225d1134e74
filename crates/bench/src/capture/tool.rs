//! How each tool is set up and run.

use std::fmt;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use rowcast_testkit::Database;

use crate::count::{self, Count};
use crate::debezium;
use crate::measure::{Cost, measure};
use crate::workload::Expected;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Rowcast,
    RowcastAsDebezium,
    Pgoutput,
    PgoutputStreaming,
    Wal2json,
    Debezium,
    /// The server decodes the WAL and counts the messages, and sends none: the least that any tool could take.
    Decoder,
}

impl Tool {
    pub fn is_ours(self) -> bool {
        matches!(self, Self::Rowcast | Self::RowcastAsDebezium)
    }
}

pub struct Bench<'a> {
    pub database: &'a Database,
    pub scratch: &'a Path,
    pub rowcast: &'a Path,
    /// The directory of its jars.
    pub debezium: Option<&'a Path>,
    pub tail_args: &'a [String],
}

impl Bench<'_> {
    /// Makes a slot for each run of each tool.
    pub fn prepare(&self, tools: &[Tool], runs: u8) {
        self.database.run("CREATE PUBLICATION peers FOR ALL TABLES");
        if self.database.is_true("current_setting('output_plugin_libraries', true) IS NOT NULL") {
            self.database.server.configure(&["output_plugin_libraries = 'pgoutput, wal2json'"]);
            self.database.server.restart();
        }
        // Rowcast comes first among the tools, so what it installs is in no peer's WAL.
        for &tool in tools {
            for run in 0..runs {
                let plugin = match tool {
                    Tool::Rowcast | Tool::RowcastAsDebezium => {
                        measure(
                            &self.tail(tool, run),
                            File::create(self.scratch.join("output")).unwrap(),
                            self.scratch,
                        );
                        continue;
                    }
                    Tool::Pgoutput | Tool::PgoutputStreaming | Tool::Debezium | Tool::Decoder => "pgoutput",
                    Tool::Wal2json => "wal2json",
                };
                let slot = slot_name(tool, run);
                self.database
                    .run(&format!("SELECT pg_create_logical_replication_slot('{slot}', '{plugin}')"));
            }
        }
    }

    /// Reads the WAL up to `end` into a file, and checks that nothing is missing from it.
    pub fn drain(&self, tool: Tool, run: u8, end: &str, expected: &Expected) -> Cost {
        let path = self.scratch.join("output");
        let receive = |options: &[&str]| {
            let mut command = self.database.client_program("pg_recvlogical");
            command.args(["--start", "--no-loop", "--file=-", "--dbname", &self.database.name]);
            command.args(["--slot", &slot_name(tool, run), "--endpos", end]);
            command.args(options.iter().map(|option| format!("--option={option}")));
            command
        };
        let command = match tool {
            Tool::Rowcast | Tool::RowcastAsDebezium => self.tail(tool, run),
            Tool::Pgoutput => receive(&["proto_version=1", "publication_names=peers"]),
            Tool::PgoutputStreaming => {
                receive(&["proto_version=2", "streaming=on", "publication_names=peers"])
            }
            Tool::Wal2json => receive(&["format-version=2", "add-tables=public.*"]),
            Tool::Debezium => {
                let (jars, records) = (self.debezium.unwrap(), expected.count.changes);
                debezium::on_postgres(jars, self.scratch, self.database, &slot_name(tool, run), records)
            }
            Tool::Decoder => self.decode(&slot_name(tool, run), end),
        };
        let cost = measure(&command, File::create(&path).unwrap(), self.scratch);

        let found = match tool {
            Tool::Rowcast => count::json_lines(&path, &["insert", "update"], "commit"),
            Tool::Wal2json => count::json_lines(&path, &["I", "U"], "C"),
            // That format has no line for a commit.
            Tool::RowcastAsDebezium | Tool::Debezium => {
                Count { commits: expected.count.commits, ..count::json_lines(&path, &["c", "u"], "") }
            }
            Tool::Pgoutput | Tool::PgoutputStreaming => count::pgoutput(&fs::read(&path).unwrap()),
            Tool::Decoder => Count {
                changes: fs::read_to_string(&path).unwrap().trim().parse().unwrap(),
                ..expected.count
            },
        };
        assert_eq!(found, expected.count, "the output of {tool} is not complete");
        assert!(
            tool == Tool::Decoder || fs::metadata(&path).unwrap().len() >= expected.least_bytes,
            "the output of {tool} is too short"
        );
        // Its pages must not be written out during the next tool's time.
        fs::remove_file(&path).unwrap();
        cost
    }

    /// Prints how many inserts and updates there are.
    fn decode(&self, slot: &str, end: &str) -> Command {
        let mut command = self.database.client_program("psql");
        command.args(["-XqAt", "-c", "SET logical_decoding_work_mem = '4MB'", "-c"]).arg(format!(
            "SELECT count(*) FROM pg_logical_slot_peek_binary_changes('{slot}', '{end}', NULL,
                 'proto_version', '2', 'streaming', 'on', 'publication_names', 'peers')
             WHERE get_byte(data, 0) IN (ascii('I'), ascii('U'))"
        ));
        command
    }

    fn tail(&self, tool: Tool, run: u8) -> Command {
        let mut command = Command::new(self.rowcast);
        command.args(["tail", &self.database.url(), "--until-caught-up", "--state"]);
        command.arg(self.scratch.join(slot_name(tool, run))).args(self.tail_args);
        if tool == Tool::RowcastAsDebezium {
            command.args(["--format", "debezium"]);
        }
        command
    }
}

fn slot_name(tool: Tool, run: u8) -> String {
    format!("{tool:?}_{run}").to_lowercase()
}

impl fmt::Display for Tool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Rowcast => "Rowcast",
            Self::RowcastAsDebezium => "Rowcast, Debezium's format",
            Self::Debezium => "Debezium",
            Self::Pgoutput => "pg_recvlogical",
            Self::PgoutputStreaming => "pg_recvlogical, streaming",
            Self::Wal2json => "wal2json",
            Self::Decoder => "the server's decoder alone",
        })
    }
}
