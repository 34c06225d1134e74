//! The commands for sites, and their flags.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use rowcast_model::{NameList, UnixMicros};
use rowcast_sites::SiteId;

use super::{LinkFlags, PackageCommand, TokenArguments, URL_HELP};
use crate::sites::typed;

const OTHER_HELP: &str = "The other database, in the same forms";

#[derive(Subcommand)]
pub enum SitesCommand {
    /// Make databases the sites of a tree, which replicate both ways
    #[command(subcommand)]
    #[command(
        after_help = "Example:\n  rowcast site init hq.db --id 1\n  rowcast site add-tables hq.db --all\n  \
                            rowcast site join store.db --id 2 --parent hq.db\n  rowcast sync store.db hq.db"
    )]
    Site(SiteCommand),

    /// Sync a site and its parent, both ways; exit 1 while a change is parked
    #[command(after_help = "Examples:\n  rowcast sync store.db postgres://app@hq/shop\n  \
                            rowcast sync store.db https://hq.example.com:7480 --watch")]
    Sync(SyncArguments),

    /// Sync an edge by file
    #[command(subcommand)]
    #[command(after_help = "Example:\n  rowcast package export hq.db --to 7 -o to7.rcpkg\n  \
                            rowcast package import store7.db to7.rcpkg")]
    Package(PackageCommand),

    /// Look after a site's journals
    #[command(subcommand, after_help = "Example:\n  rowcast journal cleanup hq.db")]
    Journal(JournalCommand),

    /// Show and settle a site's conflicts and parked changes
    #[command(subcommand)]
    #[command(
        after_help = "Example:\n  rowcast conflicts list hq.db\n  rowcast conflicts resolve hq.db 7 --keep loser"
    )]
    Conflicts(ConflictsCommand),

    /// Compare the rows of two databases; exit 1 if they differ
    #[command(after_help = "Examples:\n  rowcast verify postgres://app@hq/shop store.db\n  \
                            rowcast verify hq.db store.db --tables prices --repair")]
    Verify(VerifyArguments),
}

#[derive(Subcommand)]
pub enum SiteCommand {
    /// Make a database the central site of a new tree
    #[command(after_help = "Example:\n  rowcast site init postgres://app@hq/shop --id 1")]
    Init {
        #[command(flatten)]
        site: SiteArguments,
        /// The site's number, from 1 to 2147483647
        #[arg(long, value_name = "N")]
        id: SiteId,
    },

    /// Replicate tables of the central site; other sites get them at their next sync
    #[command(after_help = "Examples:\n  rowcast site add-tables hq.db --all\n  \
                            rowcast site add-tables hq.db prices '\"Price Lists\"' --direction down\n  \
                            rowcast site add-tables hq.db deliveries --route-by store_id")]
    AddTables(AddTablesArguments),

    /// Add a site below a parent, make its tables and load them; run it again to resume
    #[command(
        after_help = "Examples:\n  rowcast site join store7.db --id 7 --parent postgres://app@hq/shop\n  \
                            rowcast site join store7.db --parent https://hq.example.com:7480 --token TOKEN\n  \
                            rowcast site join store7.db --parent first.rcpkg --token TOKEN"
    )]
    Join {
        #[command(flatten)]
        site: SiteArguments,
        /// The new site's number, which no other site of the tree has [default: the token's]
        #[arg(long, value_name = "N")]
        id: Option<SiteId>,
        /// The site above it: its database, its server, or a package that it has exported for this site
        #[arg(long, value_name = "URL")]
        parent: String,
        #[command(flatten)]
        link: LinkFlags,
    },

    /// Print the token with which a child reaches this site over HTTPS or by file, or revoke it
    #[command(
        after_help = "Examples:\n  rowcast site token hq.db --id 7\n  rowcast site token hq.db --id 2 --below 20-29\n  \
                            rowcast site token hq.db --id 7 --revoke"
    )]
    Token(TokenArguments),

    /// After a restore, let the children that have tokens give back what this site has lost
    #[command(after_help = "Example:\n  rowcast site restored postgres://app@hq/shop")]
    Restored(SiteArguments),

    /// Take a site out of its tree, after a last sync; it keeps its rows
    #[command(after_help = "Examples:\n  rowcast site leave store7.db --parent postgres://app@hq/shop\n  \
                            rowcast site leave postgres://app@hq/shop --id 7    # site 7 is gone for good")]
    Leave {
        #[command(flatten)]
        site: SiteArguments,
        /// The parent, for the last sync [default: where it was at the join]
        #[arg(long, value_name = "URL", conflicts_with = "id")]
        parent: Option<String>,
        /// Retire this child of the site instead, without what it has yet to send
        #[arg(long, value_name = "N")]
        id: Option<SiteId>,
        #[command(flatten)]
        link: LinkFlags,
    },

    /// Show a site's neighbours and all sites below it, and what is pending, parked or in conflict
    #[command(after_help = "Example:\n  rowcast site status store7.db --json")]
    Status(SiteArguments),

    /// Run a SQL script at the central site, and at every other at its next sync
    #[command(
        after_help = "A line such as `-- rowcast:engine sqlite` or `-- rowcast:engine postgresql` starts \
                            that engine's own text.\n\nExample:\n  rowcast site upgrade hq.db 002-add-discount.sql"
    )]
    Upgrade {
        #[command(flatten)]
        site: SiteArguments,
        /// The script; one with the same name and text runs only once
        file: PathBuf,
    },
}

#[derive(Args)]
pub struct SiteArguments {
    #[arg(help = URL_HELP)]
    pub url: String,
    /// Report as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct AddTablesArguments {
    #[command(flatten)]
    pub site: SiteArguments,
    /// The tables, as in: orders sales."Order Lines"
    #[arg(value_name = "TABLE", required_unless_present = "all")]
    pub tables: Vec<NameList>,
    /// Every table of the database
    #[arg(long, conflicts_with = "tables")]
    pub all: bool,
    /// Record their changes in REPL$<NAME>CHANGELOG, which can have a schedule of its own
    #[arg(long, value_name = "NAME")]
    pub journal: Option<String>,
    /// Other names for the two tables of that journal
    #[arg(long, value_name = "CHANGES,LEDGER", requires = "journal", value_parser = typed::pair)]
    pub journal_tables: Option<(String, String)>,
    /// Which way changes travel [default: both]
    #[arg(long, value_enum)]
    pub direction: Option<DirectionChoice>,
    /// Send a row down only to the site whose number is in this column; NULL is every site
    #[arg(long, value_name = "COLUMN", conflicts_with = "own_triggers")]
    pub route_by: Option<String>,
    /// Make no triggers, as yours write the journal
    #[arg(long)]
    pub own_triggers: bool,
    /// Give a table with no primary key the columns REPLID and REPLGRPID
    #[arg(long)]
    pub surrogate: bool,
    /// Which of two conflicting changes wins [default: latest]
    #[arg(long, value_enum, value_name = "POLICY")]
    pub conflict: Option<PolicyChoice>,
    /// Add up concurrent changes of this column; its table gets the policy merge
    #[arg(long, value_name = "TABLE.COLUMN")]
    pub counter: Vec<NameList>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum DirectionChoice {
    Both,
    /// Away from the central site only
    Down,
    /// Towards the central site only
    Up,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PolicyChoice {
    /// The later change
    Latest,
    /// The change made nearer the central site
    Central,
    /// The later change, and the conflict stays open until someone resolves it
    Manual,
    /// Changes of different columns both stand; in one column, the later
    Merge,
}

#[derive(Args)]
pub struct SyncArguments {
    #[arg(help = URL_HELP)]
    pub a: String,
    /// Its parent or one of its children, or the https:// URL of its parent's server
    pub b: String,
    /// Only the tables of these journals; '' is the main one
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub journal: Vec<String>,
    /// Keep syncing, also through outages, until interrupted
    #[arg(long)]
    pub watch: bool,
    /// The pause between syncs [default: 1s]; over HTTPS, between looks for something to sync [default: 200ms]
    #[arg(long, value_name = "TIME", requires = "watch", value_parser = typed::interval)]
    pub every: Option<Duration>,
    #[command(flatten)]
    pub link: LinkFlags,
    /// Report as JSON; with --watch, a line for each sync that moved something
    #[arg(long)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum JournalCommand {
    /// Move changes that every neighbour has from the journals to the archives
    #[command(after_help = "A DATE is in UTC unless it has an offset: 2026-03-01, '2026-03-01 10:00' or \
                            2026-03-01T10:00+02:00.\n\nExamples:\n  rowcast journal cleanup hq.db\n  \
                            rowcast journal cleanup hq.db --archive archive.db --purge-before 2026-01-01")]
    Cleanup(CleanupArguments),
}

#[derive(Args)]
pub struct CleanupArguments {
    #[command(flatten)]
    pub site: SiteArguments,
    /// Move the archives on to this database; a SQLite file is made if it is missing
    #[arg(long, value_name = "URL")]
    pub archive: Option<String>,
    /// Delete archived changes that were made before this
    #[arg(long, value_name = "DATE", value_parser = typed::date)]
    pub purge_before: Option<UnixMicros>,
    /// Forget rows that were deleted before this; a backup older than that may bring them back
    #[arg(long, value_name = "DATE", value_parser = typed::date)]
    pub purge_tombstones_before: Option<UnixMicros>,
}

#[derive(Subcommand)]
pub enum ConflictsCommand {
    /// List the conflicts and parked changes that a site keeps, each with the row that lost
    #[command(after_help = "Example:\n  rowcast conflicts list hq.db --status parked,open")]
    List {
        #[command(flatten)]
        site: SiteArguments,
        /// Only those with one of these
        #[arg(long, value_delimiter = ',', value_parser = ["parked", "open", "settled", "resolved"])]
        status: Vec<String>,
    },

    /// Decide a conflict or a parked change; syncs carry the decision to every site
    #[command(after_help = "Example:\n  rowcast conflicts resolve hq.db 7 --keep loser")]
    Resolve {
        #[command(flatten)]
        site: SiteArguments,
        /// As `conflicts list` shows it at this site
        id: i64,
        /// Which side to keep
        #[arg(long, value_enum)]
        keep: KeepChoice,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum KeepChoice {
    /// What the site holds now
    Winner,
    /// The change that lost, or is parked
    Loser,
}

#[derive(Args)]
pub struct VerifyArguments {
    #[arg(help = URL_HELP)]
    pub a: String,
    #[arg(help = OTHER_HELP)]
    pub b: String,
    /// Only these tables, as in: orders,sales."Order Lines"
    #[arg(long, value_name = "LIST")]
    pub tables: Vec<NameList>,
    /// Make B match A; what is overwritten is kept among its conflicts
    #[arg(long)]
    pub repair: bool,
    /// Report as JSON
    #[arg(long)]
    pub json: bool,
}
