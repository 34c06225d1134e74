//! The commands for sites, and the schedules that `serve` runs.

mod cleanup;
mod conflicts;
mod connections;
mod folders;
mod installation;
mod location;
mod membership;
mod output;
mod packages;
mod schedule;
mod served;
mod status;
mod sync;
mod tables;
mod tokens;
pub mod typed;
mod upstream;
mod verify;

use std::process::ExitCode;

use rowcast_model::Result;

pub use self::folders::{FolderSettings, Folders};
pub use self::installation::{check, uninstall};
pub use self::schedule::{Schedules, SiteSettings, Task};
pub use self::sync::LOOK_EVERY;
pub use self::upstream::{Follower, Upstream};
use crate::cli::{ConflictsCommand, JournalCommand, SiteCommand, SitesCommand};

/// Only `sync --watch` handles signals. The others just die of one, which rolls their transaction back.
pub fn run(command: SitesCommand) -> Result<ExitCode> {
    match command {
        SitesCommand::Site(command) => match command {
            SiteCommand::Init { site, id } => membership::init(&site, id),
            SiteCommand::AddTables(arguments) => tables::add(&arguments),
            SiteCommand::Join { site, id, parent, link } => membership::join(&site, id, &parent, &link),
            SiteCommand::Token(arguments) => tokens::run(&arguments),
            SiteCommand::Restored(site) => tokens::confirm_restore(&site),
            SiteCommand::Leave { site, id: Some(child), .. } => membership::retire(&site, child),
            SiteCommand::Leave { site, parent, id: None, link } => {
                membership::leave(&site, parent.as_deref(), &link)
            }
            SiteCommand::Status(site) => status::show(&site),
            SiteCommand::Upgrade { site, file } => tables::upgrade(&site, &file),
        },
        SitesCommand::Sync(arguments) if arguments.watch => sync::watch(&arguments),
        SitesCommand::Sync(arguments) => sync::once(&arguments),
        SitesCommand::Package(command) => packages::run(command),
        SitesCommand::Journal(JournalCommand::Cleanup(arguments)) => cleanup::run(&arguments),
        SitesCommand::Conflicts(ConflictsCommand::List { site, status }) => conflicts::list(&site, &status),
        SitesCommand::Conflicts(ConflictsCommand::Resolve { site, id, keep }) => {
            conflicts::resolve(&site, id, keep)
        }
        SitesCommand::Verify(arguments) => return verify::run(&arguments),
    }?;
    Ok(ExitCode::SUCCESS)
}
