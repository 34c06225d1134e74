//! `[sites.NAME]`.

use std::time::Duration;

use rowcast_link::LinkSettings;
use rowcast_model::{ByteSize, Error, Result};
use rowcast_sites::{DEFAULT_MAX_PACKAGE_SIZE, Journals, SiteId, Token};

use super::section::Section;
use super::values;
use crate::sites::{FolderSettings, Folders, Follower, LOOK_EVERY, SiteSettings, Task, Upstream, typed};
use crate::sources::Location;

pub const KEYS: &[&str] = &[
    "url",
    "parent",
    "sync_every",
    "cleanup_every",
    "archive",
    "journals",
    "token",
    "max_rate",
    "max_package_size",
    "folders",
];
const SYNC_EVERY: Duration = Duration::from_secs(5);
const LOOK_IN_FOLDERS_EVERY: Duration = Duration::from_secs(1);
const EXPORT_EVERY: Duration = Duration::from_secs(60);
const CLEANUP_EVERY: Duration = Duration::from_secs(3600);

pub fn all(sites: &Section) -> Result<Vec<SiteSettings>> {
    let mut all: Vec<SiteSettings> = Vec::new();
    for name in sites.keys() {
        values::name(name)
            .map_err(|error| Error { fix: error.fix, ..sites.error(name, "the site's name is not valid") })?;
        let section = sites.section(name)?;
        let site = one(name, &section)?;
        if let Some(other) = all.iter().find(|other| other.location == site.location) {
            let error =
                section.error("url", format!("the sites {} and {name} have the same url", other.name));
            return Err(error.with_fix("give each database one section"));
        }
        all.push(site);
    }
    Ok(all)
}

fn one(name: &str, section: &Section) -> Result<SiteSettings> {
    let database = |key| section.value(key, |url| Location::of_site(url, section.directory()));
    section.allow_only(KEYS)?;
    let token: Option<Token> = section.value("token", str::parse)?;
    let max_package_size =
        section.value("max_package_size", values::size)?.map_or(DEFAULT_MAX_PACKAGE_SIZE, ByteSize);
    let settings = LinkSettings { max_rate: section.value("max_rate", typed::rate)?, max_package_size };
    let parent =
        section.value("parent", |url| Upstream::new(url, section.directory(), token.clone(), settings))?;
    let has_server = matches!(parent, Some(Upstream::Server(_)));
    let is_idle =
        |key: &&str| section.has(key) && !has_server && (*key == "max_rate" || !section.has("folders"));
    if let Some(key) = ["token", "max_rate"].into_iter().find(is_idle) {
        let error = section.error(key, format!("{key} is for a parent that is reached over HTTPS"));
        return Err(error.with_fix(format!("remove {key}, or give an https:// URL as parent")));
    }
    let location = database("url")?.ok_or_else(|| {
        let error = section.error("url", format!("[sites.{name}] has no url"));
        error.with_fix("add url = \"postgres://USER:PASSWORD@HOST/NAME\" or url = \"sqlite:PATH\"")
    })?;
    let archive = database("archive")?;
    let parents_database =
        if let Some(Upstream::Database(database)) = &parent { Some(database) } else { None };
    for (key, other) in [("parent", parents_database), ("archive", archive.as_ref())] {
        if other == Some(&location) {
            return Err(section
                .error(key, format!("{key} is the same as url"))
                .with_fix("name another database"));
        }
    }

    let mut tasks = match &parent {
        Some(parent) => syncs(section, parent)?,
        None => match ["sync_every", "journals"].into_iter().find(|key| section.has(key)) {
            Some(key) => {
                let error = section.error(key, format!("[sites.{name}] has {key}, but no parent"));
                return Err(
                    error.with_fix(format!("add parent = URL; or, for the central site, remove {key}"))
                );
            }
            None => Vec::new(),
        },
    };
    tasks.extend(interval(section, "cleanup_every", CLEANUP_EVERY)?.map(|every| (Task::CleanUp, every)));
    let all_folders = section.section("folders")?;
    for key in all_folders.keys() {
        let neighbour = key.parse().map_err(|error| all_folders.blame(key, error))?;
        let token = token.clone().filter(|token| token.edge.parent == neighbour);
        let settings = folders(&all_folders.section(key)?, neighbour, token, max_package_size)?;
        let every = settings.export_every.min(LOOK_IN_FOLDERS_EVERY);
        tasks.push((Task::Folders(Folders::new(settings)), every));
    }
    Ok(SiteSettings { name: name.into(), location, parent, archive, max_package_size, tasks })
}

fn folders(
    section: &Section,
    neighbour: SiteId,
    token: Option<Token>,
    max_package_size: ByteSize,
) -> Result<FolderSettings> {
    section.allow_only(&["inbox", "outbox", "export_every"])?;
    let folder = |key| {
        section.path(key)?.ok_or_else(|| {
            let error = section.error(key, format!("the folders of site {neighbour} have no {key}"));
            error.with_fix("give both inbox and outbox; they may be one folder")
        })
    };
    let export_every = section.value("export_every", typed::interval)?.unwrap_or(EXPORT_EVERY);
    Ok(FolderSettings {
        neighbour,
        inbox: folder("inbox")?,
        outbox: folder("outbox")?,
        export_every,
        token,
        max_package_size,
    })
}

/// One for each journal with a schedule of its own, and one for all the rest.
fn syncs(site: &Section, parent: &Upstream) -> Result<Vec<(Task, Duration)>> {
    let sync = |journals, is_pushed_to| Task::Sync(Follower::new(parent.clone(), journals, is_pushed_to));
    let (journals, mut names, mut tasks) = (site.section("journals")?, Vec::new(), Vec::new());
    for key in journals.keys() {
        let name = key.to_ascii_uppercase();
        if values::name(key).is_err() || names.contains(&name) {
            let error = journals.error(key, "the journal's name is not valid, or comes twice");
            return Err(error.with_fix("name each journal once, as `site add-tables --journal` did"));
        }
        let journal = journals.section(key)?;
        journal.allow_only(&["sync_every"])?;
        if !journal.has("sync_every") {
            let error = journal.error("sync_every", format!("the journal {name} has no sync_every"));
            return Err(error.with_fix("add one, such as sync_every = \"1h\""));
        }
        let every = interval(&journal, "sync_every", SYNC_EVERY)?;
        tasks.extend(every.map(|every| (sync(Journals::Only(vec![name.clone()]), false), every)));
        names.push(name);
    }
    let rest = if names.is_empty() { Journals::All } else { Journals::Except(names) };
    let every = interval(site, "sync_every", SYNC_EVERY)?;
    // A server says when it has news, and a look at the site's own journal costs it nothing.
    let every =
        every.map(|every| if matches!(parent, Upstream::Server(_)) { every.min(LOOK_EVERY) } else { every });
    tasks.splice(..0, every.map(|every| (sync(rest, true), every)));
    Ok(tasks)
}

/// `None` for "never".
fn interval(section: &Section, key: &str, default: Duration) -> Result<Option<Duration>> {
    let parse =
        |text: &str| (!text.trim().eq_ignore_ascii_case("never")).then(|| typed::interval(text)).transpose();
    Ok(section.value(key, parse)?.unwrap_or(Some(default)))
}
