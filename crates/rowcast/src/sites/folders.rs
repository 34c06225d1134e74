//! An edge through watched folders. One that is missing, as while its memory stick is away, is no error.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use rowcast_capture::Level;
use rowcast_model::{ByteSize, Error, Result};
use rowcast_sites::engine::Database;
use rowcast_sites::{Journals, Label, SiteId, Token};
use tracing::{info, warn};

use super::packages;

const EXTENSION: &str = "rcpkg";
/// Makes up for a package that was lost, and keeps the neighbour's status fresh.
const EXPORT_AT_LEAST_EVERY: Duration = Duration::from_secs(3600);
/// An edge remembers only so many packages, so each this many with no answer add one more `export_every`.
const UNANSWERED_PER_STEP: usize = 20;
/// A file that was refused is tried again when it changes, and after this in case the cause is gone.
const RETRY_AFTER: Duration = Duration::from_secs(60);

pub struct FolderSettings {
    pub neighbour: SiteId,
    pub inbox: PathBuf,
    pub outbox: PathBuf,
    pub export_every: Duration,
    pub token: Option<Token>,
    pub max_package_size: ByteSize,
}

pub struct Folders {
    pub settings: FolderSettings,
    /// When, and on which terms. `None` if an export is owed.
    exported: Option<(Instant, u64)>,
    refused: BTreeMap<PathBuf, Refused>,
}

struct Refused {
    state: Option<(u64, SystemTime)>,
    at: Instant,
    error: Error,
}

impl Folders {
    pub fn new(settings: FolderSettings) -> Self {
        Self { settings, exported: None, refused: BTreeMap::new() }
    }

    pub fn tend(&mut self, name: &str, db: &mut dyn Database) -> Result<()> {
        let (inbox, outbox) = (packages_in(&self.settings.inbox)?, self.settings.outbox.is_dir());
        self.refused.retain(|path, _| inbox.contains(path));
        if inbox.is_empty() && !outbox {
            // What comes back may not be what left.
            self.exported = None;
            return Ok(());
        }
        let outlook =
            |db: &mut dyn Database, neighbour| rowcast_sites::outlook(db, Some(neighbour), &Journals::All);
        let own = outlook(db, self.settings.neighbour)?.own;
        // Other edges may share the folder. A file with no readable label could be anyone's, so it is reported.
        let edge = (own.1, self.settings.neighbour, own.0);
        for path in inbox.iter().filter(|path| edge_of(path).is_none_or(|found| found == edge)) {
            self.import(name, db, path)?;
        }
        let now = outlook(db, self.settings.neighbour)?;
        let pause = self
            .settings
            .export_every
            .saturating_mul(1 + (now.unanswered_packages / UNANSWERED_PER_STEP) as u32);
        let is_due = self.exported.is_none_or(|(at, terms)| {
            at.elapsed() >= pause
                && (now.has_unsent || terms != now.terms || at.elapsed() >= EXPORT_AT_LEAST_EVERY)
        });
        if is_due && outbox && !now.has_left {
            self.export(name, db, (own.1, own.0, self.settings.neighbour))?;
            self.exported = Some((Instant::now(), now.terms));
        }
        Ok(())
    }

    fn import(&mut self, site: &str, db: &mut dyn Database, path: &Path) -> Result<()> {
        let state = path.metadata().ok().and_then(|file| Some((file.len(), file.modified().ok()?)));
        let before = self.refused.get(path);
        // With no state it is gone: another edge has taken it.
        if state.is_none()
            || before.is_some_and(|before| before.state == state && before.at.elapsed() < RETRY_AFTER)
        {
            return Ok(());
        }
        let FolderSettings { max_package_size, token, .. } = &self.settings;
        let delivery = match packages::import(db, path, *max_package_size, token.as_ref()) {
            Ok(delivery) => delivery,
            Err(error) => {
                if before.is_none_or(|before| before.error != error) {
                    warn!(site, fix = error.fix, "a package stays in the inbox: {}", error.cause);
                }
                self.refused.insert(path.into(), Refused { state, at: Instant::now(), error });
                return Ok(());
            }
        };
        let imported = &delivery.imported;
        info!(
            site,
            from = delivery.from.0,
            received = imported.received,
            parked = delivery.parked_here,
            "imported a package"
        );
        for finding in imported.findings.iter().filter(|finding| finding.level != Level::Ok) {
            warn!(site, fix = finding.fix, "{}", finding.message);
        }
        if imported.received > 0 || !imported.findings.is_empty() {
            self.exported = None;
        }
        remove(path)
    }

    /// A package holds all that the earlier ones did, so it takes their place.
    fn export(&self, site: &str, db: &mut dyn Database, edge: (u64, SiteId, SiteId)) -> Result<()> {
        let ((_, from, to), outbox) = (edge, &self.settings.outbox);
        let (earlier, now) = (packages_in(outbox)?, jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%3f"));
        let path = outbox.join(format!("{from}-to-{to}-{now}.{EXTENSION}"));
        let summary = packages::export(db, to, &Journals::All, &path)?;
        info!(site, to = to.0, rows = summary.rows, "exported a package");
        earlier
            .iter()
            .filter(|old| **old != path && edge_of(old) == Some(edge))
            .try_for_each(|old| remove(old))
    }
}

/// Its tree, its sender and its receiver.
fn edge_of(path: &Path) -> Option<(u64, SiteId, SiteId)> {
    Label::read(File::open(path).ok()?).ok().map(|label| (label.tree, label.from, label.to))
}

/// In the order of their names, which is that of their making.
fn packages_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = match folder.read_dir() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(|error| Error::io(format_args!("read {}", folder.display()), &error))?,
    };
    let is_package = |path: &PathBuf| {
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !is_hidden
            && path.is_file()
            && path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case(EXTENSION))
    };
    let mut paths = Vec::from_iter(entries.flatten().map(|entry| entry.path()).filter(is_package));
    paths.sort_unstable();
    Ok(paths)
}

fn remove(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            Err(Error::io(format_args!("remove {}", path.display()), &error))
        }
        _ => Ok(()),
    }
}
