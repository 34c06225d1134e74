//! The commands that run a server or talk to one.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand, ValueEnum};

#[derive(Args)]
pub struct ConfigArgument {
    /// The server's config
    #[arg(short = 'c', long = "config", value_name = "FILE", default_value = "rowcast.toml", global = true)]
    pub path: PathBuf,
}

#[derive(Args)]
pub struct ServeArguments {
    #[command(flatten)]
    pub config: ConfigArgument,
    /// The form of the log on stderr
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t = LogFormat::Text, ignore_case = true)]
    pub log_format: LogFormat,
    /// The least that is logged
    #[arg(long, value_enum, value_name = "LEVEL", default_value_t = LogLevel::Info, ignore_case = true)]
    pub log_level: LogLevel,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogLevel {
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
}

#[derive(Args)]
pub struct SqlArguments {
    /// One or more statements; - reads them from stdin
    #[arg(allow_hyphen_values = true, value_parser = sql_text)]
    pub text: String,
    #[command(flatten)]
    pub config: ConfigArgument,
    /// The source to run on, if the server has several
    #[arg(long, value_name = "NAME")]
    pub source: Option<String>,
    /// Print each query's rows as a JSON array of objects
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct StreamArguments {
    #[command(subcommand)]
    pub command: StreamCommand,
    #[command(flatten)]
    pub config: ConfigArgument,
    /// The stream's source; `create` needs it if the server has several
    #[arg(long, value_name = "NAME", global = true)]
    pub source: Option<String>,
}

#[derive(Subcommand)]
pub enum StreamCommand {
    /// Make a stream; from now on the log is kept for it
    #[command(after_help = "Examples:\n  rowcast stream create billing\n  \
                            rowcast stream create billing sales 24023128")]
    Create {
        /// The stream's name
        name: String,
        /// The only user who may read it; '' for any user
        connect_user: Option<String>,
        /// Deliver the transactions above this SCN, in place of those from now on
        start_scn: Option<i64>,
    },

    /// Add tables and schemas to a stream's filter; two empty lists remove the filter
    #[command(after_help = "Examples:\n  rowcast stream add-tables billing orders,sales.invoices\n  \
                            rowcast stream add-tables billing '' hr\n  \
                            rowcast stream add-tables billing - < tables.txt")]
    AddTables(ListArguments),

    /// Take tables and schemas off the filter of a stream that is not started
    #[command(after_help = "Example:\n  rowcast stream drop-tables billing sales.invoices")]
    DropTables(ListArguments),

    /// Set a parameter of a stream that is not started
    #[command(after_help = "Example:\n  rowcast stream set billing PARALLELISM 2")]
    Set {
        /// The stream's name
        name: String,
        /// PARALLELISM, TXN_AGE_SPILL_THRESHOLD, TXN_LCR_SPILL_THRESHOLD or CHECKPOINT_INTERVAL
        parameter: String,
        /// A number; a size takes K, M, G or T
        #[arg(allow_negative_numbers = true)]
        value: String,
    },

    /// Let a reader connect
    #[command(after_help = "Example:\n  rowcast stream start billing")]
    Start {
        /// The stream's name
        name: String,
    },

    /// Check that a started stream can be delivered from its start point up to an SCN
    #[command(after_help = "Example:\n  rowcast stream test billing 24023128")]
    Test {
        /// The stream's name
        name: String,
        /// The end of the range, such as CURRENT_SCN of V$DATABASE
        target_scn: i64,
    },

    /// Disconnect the reader and stop the stream; the log is still kept for it
    #[command(after_help = "Example:\n  rowcast stream stop billing")]
    Stop {
        /// The stream's name
        name: String,
        /// TRUE is the same as --force
        #[arg(value_name = "FORCE", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        is_forced: Option<bool>,
        /// Stop it even if the catalog cannot be written
        #[arg(long, conflicts_with = "is_forced")]
        force: bool,
    },

    /// Remove a stream that is not started, and release its log
    #[command(after_help = "Example:\n  rowcast stream drop billing")]
    Drop {
        /// The stream's name
        name: String,
    },

    /// Show every stream, its state and the log that it holds
    #[command(after_help = "Example:\n  rowcast stream list --json")]
    List {
        /// Report as JSON
        #[arg(long)]
        json: bool,
    },

    /// Print a started stream's events as JSON lines, and acknowledge what is written
    #[command(after_help = "Examples:\n  rowcast stream read billing >> billing.jsonl\n  \
                            rowcast stream read billing --no-ack --until-caught-up | head\n  \
                            ROWCAST_PASSWORD=... rowcast stream read billing --user sales")]
    Read(ReadArguments),

    /// Send a stream the rows that its tables hold now
    #[command(after_help = "Example:\n  rowcast stream snapshot billing --tables orders")]
    Snapshot {
        /// The stream's name
        name: String,
        /// Only these tables; - reads the list from stdin
        #[arg(long, value_name = "LIST")]
        tables: Option<String>,
    },
}

#[derive(Args)]
pub struct ListArguments {
    /// The stream's name
    pub name: String,
    /// As in: orders,sales."Order Lines"; '' for none; - reads the list from stdin
    pub tables: String,
    /// Whole schemas, written in the same way
    #[arg(default_value = "", hide_default_value = true)]
    pub schemas: String,
}

#[derive(Args)]
pub struct ReadArguments {
    /// The stream's name
    pub name: String,
    /// Begin after this position, in place of the last one acknowledged
    #[arg(long, value_name = "POSITION")]
    pub after: Option<String>,
    /// Exit once all that was committed at the start is printed
    #[arg(long)]
    pub until_caught_up: bool,
    /// The form of the events: native, debezium or debezium-schema
    #[arg(long, default_value = "native")]
    pub format: rowcast_format::Format,
    /// Acknowledge nothing, so that the next read gets the same events
    #[arg(long)]
    pub no_ack: bool,
    /// Read as this user, whose password is in the environment variable ROWCAST_PASSWORD
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
}

#[derive(Args)]
pub struct SourceArguments {
    #[command(subcommand)]
    pub command: SourceCommand,
    #[command(flatten)]
    pub config: ConfigArgument,
}

#[derive(Subcommand)]
pub enum SourceCommand {
    /// Show every source, its state and its error
    #[command(after_help = "Example:\n  rowcast source list --json")]
    List {
        /// Report as JSON
        #[arg(long)]
        json: bool,
    },

    /// After a gap, start a source afresh: a new log, and a snapshot for each of its streams
    #[command(after_help = "Example:\n  rowcast source reset shop")]
    Reset {
        /// Needed if the server has several sources
        name: Option<String>,
    },
}

#[derive(Args)]
pub struct SinkArguments {
    #[command(subcommand)]
    pub command: SinkCommand,
    #[command(flatten)]
    pub config: ConfigArgument,
}

#[derive(Subcommand)]
pub enum SinkCommand {
    /// Show every sink, its state and its error
    #[command(after_help = "Example:\n  rowcast sink list --json")]
    List {
        /// Report as JSON
        #[arg(long)]
        json: bool,
    },
}

/// SQL may begin with a `--` comment, but a mistyped flag must not run as one.
fn sql_text(text: &str) -> Result<String, &'static str> {
    let is_flag = text.starts_with('-') && text != "-" && !text.contains('\n');
    if is_flag { Err("there is no such flag") } else { Ok(text.into()) }
}

#[derive(Args)]
pub struct ClusterArguments {
    #[command(subcommand)]
    pub command: ClusterCommand,
    #[command(flatten)]
    pub config: ConfigArgument,
}

#[derive(Subcommand)]
pub enum ClusterCommand {
    /// Show every instance, and whether it is online
    #[command(after_help = "Example:\n  rowcast cluster list --json")]
    List {
        /// Report as JSON
        #[arg(long)]
        json: bool,
    },

    /// Move a stopped instance's users, streams and change logs into the cluster that its config now names
    #[command(after_help = "Example:\n  rowcast cluster move -c rowcast.toml")]
    Move {
        /// Report as JSON
        #[arg(long)]
        json: bool,
    },
}
