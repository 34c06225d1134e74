//! Commands and flags.

mod links;
mod pipe;
mod server;
mod sites;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use rowcast_model::{FilterLists, NameList, PatternList, Result};

pub use self::links::*;
pub use self::pipe::*;
pub use self::server::*;
pub use self::sites::*;
use crate::sources;

const URL_HELP: &str = "The database: postgres:// or mysql://USER:PASSWORD@HOST/NAME, firebird://USER:PASSWORD@HOST//PATH, \
     sqlite:PATH, or the path of a SQLite file";

/// Gets every committed change out of a database, with nothing lost.
#[derive(Parser)]
#[command(name = "rowcast", version, after_help = "Example:\n  rowcast quickstart")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Make a small SQLite shop and a tree of sites, serve them, and show changes flow
    #[command(after_help = "Example:\n  rowcast quickstart demo")]
    Quickstart(QuickstartArguments),

    /// Say whether a database is ready for capture or sound as a site, and how to fix what is not
    #[command(after_help = "Examples:\n  rowcast check postgres://app@localhost/shop\n  \
                            rowcast check postgres://app@localhost/shop --script | psql -U postgres shop")]
    Check(CheckArguments),

    /// Print a database's committed changes as JSON lines
    #[command(after_help = "Examples:\n  rowcast tail shop.db\n  \
                            rowcast tail postgres://app@localhost/shop --state shop.state --snapshot >> shop.jsonl")]
    Tail(TailArguments),

    /// Deliver a database's committed changes to another database, Kafka, NATS, a webhook or a file
    #[command(
        after_help = "Examples:\n  rowcast pipe postgres://app@db/shop postgres://dw/shop --state dw.state --snapshot\n  \
                            rowcast pipe shop.db kafka://localhost:9092 --state kafka.state --format debezium"
    )]
    Pipe(PipeArguments),

    /// Capture the sources of a config, serve their streams and sinks, and sync its sites
    #[command(after_help = "Example:\n  rowcast serve -c rowcast.toml")]
    Serve(ServeArguments),

    /// Run SQL as admin on the server that a config describes
    #[command(after_help = "Examples:\n  rowcast sql 'SELECT SERVER_NAME, STATUS FROM V$YSTREAM_SERVER'\n  \
                            rowcast sql --source shop - < streams.sql")]
    Sql(SqlArguments),

    /// Manage and read the streams of a running server
    #[command(after_help = "Example:\n  rowcast stream create billing\n  rowcast stream start billing\n  \
                            rowcast stream read billing")]
    Stream(StreamArguments),

    /// Show or reset the sources of a running server
    #[command(after_help = "Example:\n  rowcast source list")]
    Source(SourceArguments),

    /// Show the sinks of a running server; `rowcast stream` stops and starts them
    #[command(after_help = "Example:\n  rowcast sink list")]
    Sink(SinkArguments),

    /// Show the instances of a cluster, or move a single instance into one
    #[command(after_help = "Example:\n  rowcast cluster list")]
    Cluster(ClusterArguments),

    #[command(flatten)]
    Sites(SitesCommand),

    /// Remove all that Rowcast put in a database; every state made from it stops working
    #[command(after_help = "Example:\n  rowcast uninstall postgres://app@localhost/shop")]
    Uninstall {
        #[arg(help = URL_HELP)]
        url: String,
        /// Report as JSON
        #[arg(long)]
        json: bool,
    },

    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(rowcast completions bash)")]
    Completions { shell: clap_complete::Shell },

    /// Write a man page for each command
    #[command(after_help = "Example:\n  rowcast man ~/.local/share/man/man1")]
    Man {
        /// Made if it is missing
        dir: PathBuf,
    },
}

#[derive(Args)]
pub struct QuickstartArguments {
    /// Where to make the database and the config
    #[arg(default_value = "rowcast-quickstart")]
    pub dir: PathBuf,
    /// Only make the files
    #[arg(long)]
    pub no_serve: bool,
}

#[derive(Args)]
pub struct CheckArguments {
    #[arg(help = URL_HELP)]
    pub url: String,
    #[command(flatten)]
    pub filter: FilterArguments,
    /// Report as JSON
    #[arg(long)]
    pub json: bool,
    /// Only print the SQL that a PostgreSQL superuser runs once, so that other roles capture in full
    #[arg(long, conflicts_with = "json")]
    pub script: bool,
}

#[derive(Args)]
pub struct FilterArguments {
    /// Only these tables, as in: orders,sales."Order Lines"
    #[arg(long, value_name = "LIST")]
    tables: Vec<NameList>,
    /// Only the tables of these schemas, and those of --tables
    #[arg(long, value_name = "LIST")]
    schemas: Vec<NameList>,
    /// Never these tables; * and ? are wildcards, as in: 'tmp_*,audit.*'
    #[arg(long, value_name = "LIST")]
    exclude_tables: Vec<PatternList>,
}

impl FilterArguments {
    pub fn lists(&self) -> Result<FilterLists> {
        let joined = |lists: &[NameList]| lists.iter().cloned().collect();
        let mut given = self.tables.iter().chain(&self.schemas).peekable();
        if given.peek().is_some() && given.all(|list| list.names().is_empty()) {
            let fix = "check the variable or the file that the list came from, or leave the flag out";
            crate::console::say("warning: ", "the list is empty, so every table is captured", Some(fix));
        }
        FilterLists::new(
            joined(&self.tables),
            joined(&self.schemas),
            PatternList::from_iter(self.exclude_tables.clone()),
        )
    }
}

/// Reads the command line, or exits with a usage message.
pub fn parse() -> Cli {
    Cli::try_parse().unwrap_or_else(|error| {
        // The message quotes the argument at fault, which may be a URL with a password.
        let plain = error.to_string();
        let arguments = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned());
        let safe = arguments.fold(plain.clone(), |text, argument| {
            let url = argument
                .split_once('=')
                .filter(|_| argument.starts_with("--"))
                .map_or(&*argument, |(_, url)| url);
            if sources::may_hold_secret(url) || crate::destinations::may_hold_secret(url) {
                text.replace(url, "<URL>")
            } else {
                text
            }
        });
        if safe == plain {
            error.exit();
        }
        eprint!("{safe}");
        std::process::exit(error.exit_code())
    })
}
