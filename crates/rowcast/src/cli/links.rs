//! The commands and flags for sites that meet over HTTPS or by file.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, Subcommand};
use rowcast_link::LinkSettings;
use rowcast_model::{ByteSize, Error, Result};
use rowcast_sites::{DEFAULT_MAX_PACKAGE_SIZE, SiteId, Token};

use super::SiteArguments;
use crate::sites::typed;

const TOKEN_VARIABLE: &str = "ROWCAST_TOKEN";

#[derive(Subcommand)]
pub enum PackageCommand {
    /// Write all that a neighbour has not acknowledged to a file
    #[command(after_help = "Example:\n  rowcast package export hq.db --to 7 -o /media/stick/to7.rcpkg")]
    Export {
        #[command(flatten)]
        site: SiteArguments,
        /// The site's parent, one of its children, or a child that has a token and has yet to join [default: the parent]
        #[arg(long, value_name = "ID")]
        to: Option<SiteId>,
        /// The file to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        /// Only the tables of these journals; '' is the main one
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        journal: Vec<String>,
    },

    /// Apply neighbours' packages; an old or repeated one does nothing; exit 1 while a change is parked
    #[command(after_help = "Example:\n  rowcast package import store7.db /media/stick/to7.rcpkg")]
    Import {
        #[command(flatten)]
        site: SiteArguments,
        /// The packages; one that is refused does not hold up the rest
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        token: TokenFlag,
        #[command(flatten)]
        limit: SizeFlag,
    },

    /// Check that a package is whole, and show who it is from and for
    #[command(after_help = "Example:\n  rowcast package inspect to7.rcpkg")]
    Inspect {
        /// The package
        file: PathBuf,
        /// Report as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        limit: SizeFlag,
    },
}

#[derive(Args)]
pub struct TokenArguments {
    #[command(flatten)]
    pub site: SiteArguments,
    /// The child's number; it need not have joined yet
    #[arg(long, value_name = "N")]
    pub id: SiteId,
    /// All ids that the child may have below it, as in: 11,12,100-199
    #[arg(long, value_name = "IDS", conflicts_with = "revoke")]
    pub below: Option<IdRanges>,
    /// Revoke it; the next one that is made is another
    #[arg(long)]
    pub revoke: bool,
}

#[derive(Clone)]
pub struct IdRanges(pub Vec<RangeInclusive<SiteId>>);

impl FromStr for IdRanges {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last): (SiteId, SiteId) = (first.parse()?, last.parse()?);
            Ok(first.min(last)..=first.max(last))
        };
        text.split(',').filter(|part| !part.trim().is_empty()).map(range).collect::<Result<_>>().map(Self)
    }
}

#[derive(Args)]
pub struct TokenFlag {
    // Text, as clap would quote a value that it cannot parse.
    /// What `site token` printed at the parent; the site keeps it [default: $ROWCAST_TOKEN, or the one it has]
    #[arg(long, value_name = "TOKEN")]
    token: Option<String>,
}

impl TokenFlag {
    pub fn parse(&self) -> Result<Option<Token>> {
        let from_environment = || std::env::var(TOKEN_VARIABLE).ok().filter(|text| !text.is_empty());
        self.token.clone().or_else(from_environment).map(|text| text.parse()).transpose()
    }
}

#[derive(Args)]
pub struct SizeFlag {
    /// Refuse a package that unpacks to more than this
    #[arg(long, value_name = "SIZE", default_value_t = DEFAULT_MAX_PACKAGE_SIZE)]
    pub max_package_size: ByteSize,
}

#[derive(Args)]
pub struct LinkFlags {
    #[command(flatten)]
    pub token: TokenFlag,
    /// Over HTTPS, move at most this much a second, as in: 64K
    #[arg(long, value_name = "SIZE", value_parser = typed::rate)]
    max_rate: Option<ByteSize>,
    #[command(flatten)]
    limit: SizeFlag,
}

impl LinkFlags {
    pub fn settings(&self) -> LinkSettings {
        LinkSettings { max_rate: self.max_rate, max_package_size: self.limit.max_package_size }
    }
}
