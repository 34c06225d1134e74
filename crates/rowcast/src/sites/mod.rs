//! The commands for sites, and the schedules that `serve` runs.

mod cleanup;
mod conflicts;
mod connections;
mod installation;
mod location;
mod membership;
mod output;
mod schedule;
mod status;
mod sync;
mod tables;
pub mod typed;
mod verify;

use std::process::ExitCode;

use rowcast_model::Result;

pub use self::installation::{check, uninstall};
pub use self::schedule::{Schedules, SiteSettings, Task};
use crate::cli::{ConflictsCommand, JournalCommand, SiteCommand, SitesCommand};

/// Only `sync --watch` handles signals. The others just die of one, which rolls their transaction back.
pub fn run(command: SitesCommand) -> Result<ExitCode> {
    match command {
        SitesCommand::Site(command) => match command {
            SiteCommand::Init { site, id } => membership::init(&site, id),
            SiteCommand::AddTables(arguments) => tables::add(&arguments),
            SiteCommand::Join { site, id, parent } => membership::join(&site, id, &parent),
            SiteCommand::Leave { site, id: Some(child), .. } => membership::retire(&site, child),
            SiteCommand::Leave { site, parent, id: None } => membership::leave(&site, parent.as_deref()),
            SiteCommand::Status(site) => status::show(&site),
            SiteCommand::Upgrade { site, file } => tables::upgrade(&site, &file),
        },
        SitesCommand::Sync(arguments) if arguments.watch => sync::watch(&arguments),
        SitesCommand::Sync(arguments) => sync::once(&arguments),
        SitesCommand::Journal(JournalCommand::Cleanup(arguments)) => cleanup::run(&arguments),
        SitesCommand::Conflicts(ConflictsCommand::List { site, status }) => conflicts::list(&site, &status),
        SitesCommand::Conflicts(ConflictsCommand::Resolve { site, id, keep }) => {
            conflicts::resolve(&site, id, keep)
        }
        SitesCommand::Verify(arguments) => return verify::run(&arguments),
    }?;
    Ok(ExitCode::SUCCESS)
}
