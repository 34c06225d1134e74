//! `[sites.NAME]`.

use std::time::Duration;

use rowcast_model::{Error, Result};
use rowcast_sites::Journals;

use super::section::Section;
use super::values;
use crate::sites::{SiteSettings, Task, typed};
use crate::sources::Location;

pub const KEYS: &[&str] = &["url", "parent", "sync_every", "cleanup_every", "archive", "journals"];
const SYNC_EVERY: Duration = Duration::from_secs(5);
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
    let parent = database("parent")?;
    if section.has("token") {
        let error =
            section.error("token", "token is for HTTPS, which is not supported by this version of Rowcast");
        return Err(error.with_fix("remove it, and give the parent's database URL as parent"));
    }
    section.allow_only(KEYS)?;
    let location = database("url")?.ok_or_else(|| {
        let error = section.error("url", format!("[sites.{name}] has no url"));
        error.with_fix("add url = \"postgres://USER:PASSWORD@HOST/NAME\" or url = \"sqlite:PATH\"")
    })?;
    let archive = database("archive")?;
    for (key, other) in [("parent", &parent), ("archive", &archive)] {
        if other.as_ref() == Some(&location) {
            return Err(section
                .error(key, format!("{key} is the same as url"))
                .with_fix("name another database"));
        }
    }

    let mut tasks = match parent {
        Some(parent) => syncs(section, &parent)?,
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
    tasks.extend(
        interval(section, "cleanup_every", CLEANUP_EVERY)?.map(|every| (Task::CleanUp { archive }, every)),
    );
    Ok(SiteSettings { name: name.into(), location, tasks })
}

/// One for each journal with a schedule of its own, and one for all the rest.
fn syncs(site: &Section, parent: &Location) -> Result<Vec<(Task, Duration)>> {
    let sync = |journals| Task::Sync { parent: parent.clone(), journals };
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
        tasks.extend(every.map(|every| (sync(Journals::Only(vec![name.clone()])), every)));
        names.push(name);
    }
    let rest = if names.is_empty() { Journals::All } else { Journals::Except(names) };
    tasks.splice(..0, interval(site, "sync_every", SYNC_EVERY)?.map(|every| (sync(rest), every)));
    Ok(tasks)
}

/// `None` for "never".
fn interval(section: &Section, key: &str, default: Duration) -> Result<Option<Duration>> {
    let parse =
        |text: &str| (!text.trim().eq_ignore_ascii_case("never")).then(|| typed::interval(text)).transpose();
    Ok(section.value(key, parse)?.unwrap_or(Some(default)))
}
