//! `tail` and `pipe`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use rowcast_format::Format;
use rowcast_model::{ByteSize, PatternList};
use rowcast_sinks::Ops;

use super::{FilterArguments, URL_HELP};

#[derive(Args)]
pub struct TailArguments {
    #[arg(help = URL_HELP)]
    pub url: String,
    #[command(flatten)]
    pub capture: CaptureArguments,
}

#[derive(Args)]
pub struct PipeArguments {
    #[arg(help = URL_HELP)]
    pub from: String,
    /// The destination: a database, kafka://HOST:PORT, nats://HOST:PORT, http(s)://..., file:PATH, or -
    pub to: String,
    #[command(flatten)]
    pub capture: CaptureArguments,
    /// Only these kinds of change: insert, update, delete, truncate, ddl
    #[arg(long, value_name = "LIST", help_heading = "Destination")]
    pub ops: Option<Ops>,
    /// Give a schema, table or topic another name, as in: public.orders=dw.sales
    #[arg(long, value_name = "OLD=NEW", help_heading = "Destination")]
    pub rename: Vec<String>,
    /// Whether a delete removes the row, or only marks it
    #[arg(long, value_enum, default_value_t = DeleteStyle::Hard, ignore_case = true, help_heading = "Destination")]
    pub deletes: DeleteStyle,
    /// What to do with a change that the destination can never accept; park needs --state
    #[arg(long, value_enum, default_value_t = OnError::Stop, ignore_case = true, help_heading = "Destination")]
    pub on_error: OnError,
    /// A setting of the destination's own; ${NAME} in the value is read from the environment
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Destination")]
    pub option: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DeleteStyle {
    Hard,
    Soft,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum OnError {
    Stop,
    Park,
}

#[derive(Args)]
pub struct CaptureArguments {
    #[command(flatten)]
    pub filter: FilterArguments,
    /// Keep these columns out of the events and the change log, as in: 'staff.pay,*.password'
    #[arg(long, value_name = "LIST")]
    pub exclude_columns: Vec<PatternList>,
    /// Keep the change log here, and go on where the run before ended
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// Also deliver the rows that are there already (once for each state)
    #[arg(long)]
    pub snapshot: bool,
    /// Exit once all that was committed at the start is delivered
    #[arg(long)]
    pub until_caught_up: bool,
    /// The form of the events: native, debezium or debezium-schema
    #[arg(long, default_value = "native")]
    pub format: Format,
    /// Memory for open transactions; what does not fit goes to disk
    #[arg(long, value_name = "SIZE", default_value = "32M", help_heading = "Limits")]
    pub pool_size: ByteSize,
    /// Pause capture while this much of the change log waits to be delivered
    #[arg(long, value_name = "SIZE", default_value = "1G", help_heading = "Limits")]
    pub max_log_size: ByteSize,
    /// The most rows in one piece of a snapshot; changes flow between pieces
    #[arg(long, value_name = "N", default_value_t = 500_000, help_heading = "Limits")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=1_000_000_000))]
    pub snapshot_rows: u64,
}
