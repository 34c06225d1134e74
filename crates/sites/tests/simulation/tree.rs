//! The operations of a history, each through the core's public functions and under the model's eye.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Cursor;

use rowcast_model::Result;
use rowcast_sites::{
    CleanupOptions, DEFAULT_MAX_PACKAGE_SIZE, Journals, Keep, Membership, Package, Policy, Sealed, SiteId,
    SyncReport, TableOptions, Token,
};

use crate::engine::{Connection, SharedWorld};
use crate::model::{Activity, loser_of, row_of};
use crate::tables::{Kind, SECOND_JOURNAL};
use crate::world::{Site, Standing, Weather, trace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    All,
    Main,
    Second,
}

impl Schedule {
    fn journals(self) -> Journals {
        match self {
            Self::All => Journals::All,
            Self::Main => Journals::Except(vec![SECOND_JOURNAL.into()]),
            Self::Second => Journals::Only(vec![SECOND_JOURNAL.into()]),
        }
    }

    fn carries(self, kind: Kind) -> bool {
        self == Self::All || (self == Self::Second) == (kind == Kind::Apart)
    }
}

/// A package on its way.
pub struct Parcel {
    package: Load,
    from: SiteId,
    to: SiteId,
    schedule: Schedule,
    exported: u64,
}

enum Load {
    Open(Box<Package>),
    Sealed(Vec<u8>),
}

#[derive(Default)]
pub struct Tree {
    pub world: SharedWorld,
    pub is_by_token: bool,
    pub tokens: RefCell<BTreeMap<SiteId, Token>>,
    /// The sender, receiver, schedule and time of export of each package that was taken in.
    imported: Vec<(SiteId, SiteId, Schedule, u64)>,
}

impl Tree {
    /// Makes a database, which is no site yet.
    pub fn add_database(&self, id: SiteId, parent: Option<SiteId>) {
        self.world.get().sites.insert(id, Site { parent, ..Site::default() });
    }

    fn db(&self, site: SiteId) -> Connection {
        self.world.connect(site)
    }

    /// Runs it in the weather that was set, and gives back that weather. Only a crash may make it fail.
    fn run<T>(&self, activity: Activity, work: impl FnOnce() -> Result<T>) -> (Option<T>, Weather) {
        self.world.get().model.activity = activity;
        let result = work();
        let mut world = self.world.get();
        let weather = std::mem::take(&mut world.weather);
        for (id, site) in &mut world.sites {
            let was_open = site.transaction.take().is_some();
            assert!(!was_open || weather.has_crashed, "engine: a transaction was left open at {id}");
        }
        if let Err(error) = &result {
            let is_behind_its_child =
                !world.model.restored.is_empty() && error.cause.contains("a later list of tables");
            assert!(weather.has_crashed || is_behind_its_child, "failure: {error}");
        }
        (result.ok(), weather)
    }

    pub fn init(&self, central: SiteId) {
        self.run(Activity::Other, || rowcast_sites::init(&mut self.db(central), central));
        self.world.get().site(central).standing = Standing::Member;
    }

    pub fn add_tables(&self, central: SiteId, kinds: &[Kind], policy: Policy) {
        trace!(self.world.get(), "add {kinds:?} with {policy:?}");
        self.world.get().site(central).store.tables.extend(kinds);
        let names: Vec<_> = kinds.iter().map(|kind| kind.name().to_owned()).collect();
        let add =
            || rowcast_sites::add_tables(&mut self.db(central), Some(&names), &kinds[0].options(policy));
        while self.run(Activity::Other, add).0.is_none() {}
    }

    pub fn change_policy(&self, central: SiteId, is_merged: bool) {
        trace!(self.world.get(), "merging is on: {is_merged}");
        let latest = TableOptions { policy: Some(Policy::Latest), ..TableOptions::default() };
        let options = if is_merged { Kind::Stock.options(Policy::Merge) } else { latest };
        let change =
            || rowcast_sites::add_tables(&mut self.db(central), Some(&[Kind::Stock.name().into()]), &options);
        while self.run(Activity::Other, change).0.is_none() {}
    }

    /// Resumes it until it is done.
    pub fn join(&self, child: SiteId) {
        let parent = self.world.get().site(child).parent.unwrap();
        trace!(self.world.get(), "join {child} to {parent}");
        let join = || match self.is_by_token {
            true => self.remotely(child, |remote| {
                rowcast_sites::join_remote(&mut self.db(child), remote, String::new())
            }),
            false => rowcast_sites::join(&mut self.db(child), child, &mut self.db(parent), None),
        };
        while self.run(Activity::Sync(parent, child), join).0.is_none() {}
        let mut world = self.world.get();
        let tick = world.tick;
        let site = world.site(child);
        if site.standing == Standing::Outside {
            (site.standing, site.joined) = (Standing::Member, tick);
        }
        world.totals.add("joins", 1);
    }

    pub fn leave(&self, child: SiteId) {
        let parent = self.world.get().site(child).parent.unwrap();
        trace!(self.world.get(), "{child} leaves");
        self.world.get().site(child).standing = Standing::Leaving;
        let weather = std::mem::take(&mut self.world.get().weather);
        self.run(Activity::Other, || rowcast_sites::leave(&mut self.db(child)));
        self.world.get().weather = weather;
        let sync = || self.sync_edge(parent, child, &Journals::All);
        for attempt in 0.. {
            if attempt > 0 && rowcast_sites::status(&mut self.db(child)).unwrap().state == Membership::Left {
                break;
            }
            assert!(attempt < 2, "leaving: {child} has yet to leave");
            self.run(Activity::Sync(parent, child), sync);
        }
        let mut world = self.world.get();
        world.site(child).standing = Standing::Left;
        world.totals.add("leaves", 1);
    }

    fn sync_edge(&self, parent: SiteId, child: SiteId, journals: &Journals) -> Result<SyncReport> {
        if self.is_by_token {
            self.world.get().totals.add("syncs by token", 1);
            return self
                .remotely(child, |remote| rowcast_sites::sync_remote(&mut self.db(child), remote, journals));
        }
        let (a, b) = if self.world.get().chance.bool() { (parent, child) } else { (child, parent) };
        rowcast_sites::sync(&mut self.db(a), &mut self.db(b), journals)
    }

    pub fn sync(&self, parent: SiteId, child: SiteId, schedule: Schedule) -> Option<SyncReport> {
        let has_parked =
            || [parent, child].iter().any(|&id| self.world.get().site(id).store.parked().count() > 0);
        let had_parked = has_parked();
        trace!(self.world.get(), "sync {parent} and {child}, {schedule:?}");
        let sync = || self.sync_edge(parent, child, &schedule.journals());
        let (report, weather) = self.run(Activity::Sync(parent, child), sync);
        let is_clear = !had_parked && !has_parked();
        let mut world = self.world.get();
        world.totals.add("syncs", 1);
        if report.is_some() && !weather.has_raced && world.stock.is_none() {
            let mut kinds: Vec<_> = world.site(parent).store.covered.iter().copied().collect();
            kinds.retain(|&kind| {
                kind.goes_everywhere() && schedule.carries(kind) && (is_clear || !kind.can_be_parked())
            });
            world.judge_sync(parent, child, &kinds);
        }
        report
    }

    pub fn export(&self, from: SiteId, to: SiteId, schedule: Schedule) -> Option<Parcel> {
        if self.world.get().model.restored.contains(&from) && !self.neighbours(from).contains(&to) {
            return None;
        }
        trace!(self.world.get(), "export from {from} to {to}, {schedule:?}");
        let (db, journals, mut file) = (&mut self.db(from), &schedule.journals(), Cursor::new(Vec::new()));
        let export = || match self.is_by_token {
            true => rowcast_sites::export_file(db, to, journals, &mut file)
                .map(|made| (made.rows, Load::Sealed(file.into_inner()))),
            false => {
                rowcast_sites::export(db, to, journals).map(|made| (made.rows(), Load::Open(Box::new(made))))
            }
        };
        let (rows, package) = self.run(Activity::Other, export).0?;
        let mut world = self.world.get();
        trace!(world, "    package {} holds {rows} rows", world.tick);
        world.totals.add("packages exported", 1);
        Some(Parcel { package, from, to, schedule, exported: world.tick })
    }

    pub fn import(&mut self, parcel: &Parcel) {
        let &Parcel { ref package, from, to, schedule, exported } = parcel;
        let before = {
            let world = self.world.get();
            if !world.sites[&from].is_in_tree() || !world.sites[&to].is_in_tree() {
                return;
            }
            trace!(world, "import package {exported} from {from} at {to}");
            world.sites[&to].store.clone()
        };
        let import = || match package {
            Load::Open(package) => rowcast_sites::import(&mut self.db(to), package).map(drop),
            Load::Sealed(bytes) => Sealed::read(Cursor::new(bytes), DEFAULT_MAX_PACKAGE_SIZE)
                .and_then(|file| rowcast_sites::import_file(&mut self.db(to), file, None).map(drop)),
        };
        let (report, weather) = self.run(Activity::Import { from, exported }, import);
        let mut world = self.world.get();
        let is_old = self
            .imported
            .iter()
            .any(|&(a, b, c, tick)| (a, b, c) == (from, to, schedule) && tick >= exported);
        world.totals.add("packages imported", 1);
        world.totals.add("packages that came late or again", is_old.into());
        // Any import tries parked changes again. A restored site cannot always tell what is old.
        if is_old && !weather.has_raced && before.parked().count() == 0 && world.model.restored.is_empty() {
            let after = &world.sites[&to].store;
            let is_same = before.records == after.records
                && before.conflicts == after.conflicts
                && before.entries().count() == after.entries().count();
            assert!(is_same, "any delivery: the old package {exported} changed {to}");
        }
        let has_one_plan = world.stock.as_ref().is_none_or(|stock| !stock.has_changed_policy);
        if report.is_some()
            && has_one_plan
            && world.sites[&from].store.covered == world.sites[&to].store.covered
        {
            self.imported.push((from, to, schedule, exported));
        }
    }

    pub fn restore(&self, site: SiteId) {
        self.world.get().weather = Weather::default();
        self.world.get().restore(site);
        for neighbour in self.neighbours(site) {
            if self.world.get().site(neighbour).standing == Standing::Left {
                rowcast_sites::retire(&mut self.db(site), neighbour).unwrap();
            }
        }
    }

    /// Those that it knows of. A restored site has forgotten later children, until it hears from them.
    pub fn neighbours(&self, site: SiteId) -> Vec<SiteId> {
        let weather = std::mem::take(&mut self.world.get().weather);
        let status = rowcast_sites::status(&mut self.db(site)).unwrap();
        self.world.get().weather = weather;
        status.edges.iter().map(|edge| edge.site).collect()
    }

    pub fn clean_up(&self, site: SiteId) {
        trace!(self.world.get(), "clean up {site}");
        self.run(Activity::Other, || rowcast_sites::clean_up(&mut self.db(site), CleanupOptions::default()));
        self.world.get().totals.add("cleanups", 1);
    }

    /// Says whether it was done. The loser may be refused, as it can break a constraint.
    pub fn resolve(&self, site: SiteId, id: i64, keep: Keep) -> bool {
        let conflict = self.world.get().site(site).store.conflicts[&id].clone();
        let (row, loser) = (row_of(&conflict), loser_of(&conflict));
        trace!(self.world.get(), "resolve {id} of {row:?} at {site}, keeping the {keep:?}");
        let resolve = || match rowcast_sites::resolve(&mut self.db(site), id, keep) {
            Err(error) if matches!(keep, Keep::Loser) && row.0.can_be_parked() => {
                trace!(self.world.get(), "    refused: {}", error.cause);
                Ok(false)
            }
            other => other.map(|()| true),
        };
        let held_at_first = self.world.get().site(site).store.records.get(&row).map(|record| record.mark);
        let is_done =
            self.run(Activity::Resolve { row, loser, held_at_first, keep }, resolve).0 == Some(true);
        self.world.get().stock.iter_mut().for_each(|stock| stock.note_decision(row));
        self.world.get().totals.add("resolves", is_done.into());
        is_done
    }
}
