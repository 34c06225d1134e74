//! Turns a seed into a tree, its tables, and all that happens to it. Each seed leaves out some tables and
//! some kinds of trouble, since rare states need long runs of few kinds.

use fastrand::Rng;
use rowcast_sites::{Keep, Policy, SiteId};

use crate::merging::Stock;
use crate::tables::Kind;
use crate::totals::Totals;
use crate::tree::{Parcel, Schedule, Tree};
use crate::world::{Fault, Standing, Weather, trace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Write,
    SlowWriter,
    Sync,
    Export,
    Import,
    CleanUp,
    Resolve,
    BackUp,
    Restore,
    ClockJump,
    Join,
    Leave,
    AddTables,
    ChangePolicy,
}

/// Steps that come together, each as often as it is listed, and the percentage of seeds that have them.
const MENU: [(&[Step], u8); 9] = {
    use Step::*;
    [
        (&[Write, Write, Write, Write, Write, Write, Write, Write, Sync, Join, AddTables], 100),
        (&[Sync, Sync, Sync], 70),
        (&[Export, Export, Export, Export, Import, Import, Import, Import, Import], 60),
        (&[SlowWriter], 70),
        (&[CleanUp], 60),
        (&[Resolve], 40),
        (&[BackUp, BackUp, Restore, Restore], 40),
        (&[ClockJump], 70),
        (&[Leave], 15),
    ]
};

struct History {
    tree: Tree,
    chance: Rng,
    central: SiteId,
    /// Tables that central has yet to add.
    unadded: Vec<Vec<Kind>>,
    parcels: Vec<Parcel>,
    has_faults: bool,
    has_races: bool,
}

pub fn run(seed: u64, is_traced: bool) -> Totals {
    let (mut chance, mut steps) = (Rng::with_seed(seed), Vec::<Step>::new());
    for (more, percent) in MENU {
        if chance.u8(..100) < percent {
            steps.extend(more);
        }
    }
    if seed.is_multiple_of(3) {
        steps.push(Step::ChangePolicy);
    }
    // A restore can take a token back, which only an operator mends.
    let is_by_token = !steps.contains(&Step::Restore) && chance.bool();
    let mut history = History::plant(chance, is_by_token, is_traced);
    let most_steps = [20, 40, 80][history.chance.usize(..3)];
    for _ in 0..history.chance.usize(10..most_steps) {
        let step = steps[history.chance.usize(..steps.len())];
        history.take(step);
    }
    while !history.unadded.is_empty() {
        history.take(Step::AddTables);
    }
    history.tree.world.get().weather = Weather::default();
    history.tree.finish();
    std::mem::take(&mut history.tree.world.get().totals)
}

impl History {
    fn plant(mut chance: Rng, is_by_token: bool, is_traced: bool) -> Self {
        let mut tree = Tree::default();
        tree.is_by_token = is_by_token;
        let mut ids: Vec<_> = (1..10).map(SiteId).collect();
        chance.shuffle(&mut ids);
        ids.truncate(chance.usize(2..=5));
        for (place, &id) in ids.iter().enumerate() {
            tree.add_database(id, chance.choice(&ids[..place]).copied());
        }
        let alone = Kind::ALL.into_iter().filter(|kind| !matches!(kind, Kind::Parent | Kind::Child));
        let mut unadded: Vec<_> =
            alone.map(|kind| vec![kind]).chain([vec![Kind::Parent, Kind::Child]]).collect();
        chance.shuffle(&mut unadded);
        unadded.truncate(chance.usize(1..=3));

        let mut world = tree.world.get();
        if chance.u8(..4) == 0 {
            unadded = vec![vec![Kind::Stock]];
            world.stock.insert(Stock::default()).has_deletes = chance.bool();
        }
        (world.chance, world.is_traced) = (chance.fork(), is_traced);
        (world.kinds, world.keys_per_table) = (unadded.concat(), chance.i64(1..=4));
        trace!(
            world,
            "sites and their parents: {:?}",
            ids.iter().map(|id| (id.0, world.sites[id].parent.map(|p| p.0))).collect::<Vec<_>>()
        );
        // Some databases have the tables, and rows in them, before they are sites.
        for &id in &ids {
            if chance.u8(..4) == 0 && (world.stock.is_none() || id == ids[0]) {
                world.site(id).store.tables.extend(unadded.concat());
                (0..3).for_each(|_| _ = world.write_at_random(id));
            }
        }
        drop(world);

        tree.init(ids[0]);
        let (has_faults, has_races) = (chance.u8(..3) > 0, chance.u8(..3) > 0);
        let mut history =
            Self { tree, chance, central: ids[0], unadded, parcels: Vec::new(), has_faults, has_races };
        history.take(Step::AddTables);
        for (step, count) in [(Step::AddTables, 2), (Step::Join, ids.len() - 1)] {
            for _ in 0..count {
                if history.chance.u8(..6) > 0 {
                    history.take(step);
                }
            }
        }
        history
    }

    fn weather(&mut self) -> Weather {
        let most_calls = [10, 30, 90][self.chance.usize(..3)];
        let fault = match self.chance.u8(..10) {
            0 => Some((Fault::Crash, self.chance.u32(..most_calls))),
            1 => Some((Fault::Busy, self.chance.u32(..most_calls))),
            2 => Some((Fault::LostAnswer, self.chance.u32(..most_calls / 10 + 1))),
            _ => None,
        };
        let race_odds = if self.has_races { [0, 0, 4, 16][self.chance.usize(..4)] } else { 0 };
        Weather { fault: fault.filter(|_| self.has_faults), race_odds, ..Weather::default() }
    }

    fn schedule(&mut self, (parent, child): (SiteId, SiteId)) -> Schedule {
        let has_second_journal = |site| self.tree.world.get().site(site).store.covered.contains(&Kind::Apart);
        if has_second_journal(parent) && has_second_journal(child) {
            [Schedule::All, Schedule::Main, Schedule::Second][self.chance.usize(..3)]
        } else {
            Schedule::All
        }
    }

    /// A step that the tree is not ready for is left out.
    fn take(&mut self, step: Step) -> Option<()> {
        let (weather, shared) = (self.weather(), self.tree.world.clone());
        let (members, edges) = {
            let mut world = shared.get();
            world.weather = weather;
            (world.members(), world.edges())
        };
        let (site, edge) = (*self.chance.choice(&members)?, self.chance.choice(&edges).copied());
        match step {
            Step::Write => _ = shared.get().write_at_random(site),
            Step::SlowWriter => shared.get().start_slow_writer(site),
            Step::Sync => {
                let ((parent, child), schedule) = (edge?, self.schedule(edge?));
                self.tree.sync(parent, child, schedule);
            }
            Step::Export => {
                let ((parent, child), schedule) = (edge?, self.schedule(edge?));
                let (from, to) = if self.chance.bool() { (parent, child) } else { (child, parent) };
                self.parcels.push(self.tree.export(from, to, schedule)?);
            }
            Step::Import => {
                // Mostly a recent one. Those never picked are lost, and those picked twice are repeated.
                let reach = if self.chance.bool() { 2 } else { self.parcels.len() };
                self.tree
                    .import(self.chance.choice(&self.parcels[self.parcels.len().saturating_sub(reach)..])?);
            }
            Step::CleanUp => self.tree.clean_up(site),
            Step::Resolve => {
                let conflicts = shared.get().site(site).store.conflicts.clone();
                let undecided = conflicts.values().filter(|conflict| conflict.status != "resolved");
                let id = self.chance.choice(undecided.collect::<Vec<_>>())?.id;
                self.tree.resolve(site, id, if self.chance.bool() { Keep::Winner } else { Keep::Loser });
            }
            Step::BackUp => shared.get().back_up(site),
            Step::Restore => {
                let has_backup = |id: &SiteId| shared.get().sites[id].backup.is_some();
                let site = self.chance.choice(members.into_iter().filter(has_backup).collect::<Vec<_>>())?;
                self.tree.restore(site);
            }
            Step::ClockJump => shared.get().site(site).skew_micros = self.chance.i64(-2..=2) * 3_600_000_000,
            Step::Join => {
                let can_join = |site: &crate::world::Site| {
                    site.standing == Standing::Outside
                        && site.parent.is_some_and(|parent| members.contains(&parent))
                };
                let child = *shared.get().sites.iter().find(|(_, site)| can_join(site))?.0;
                self.tree.join(child);
            }
            Step::Leave => {
                let is_leaf = site != self.central && edges.iter().all(|&(parent, _)| parent != site);
                let tables = shared.get().kinds.len();
                let has_every_table = |site: &SiteId| shared.get().sites[site].store.covered.len() == tables;
                if is_leaf && edges.len() > 1 && members.iter().all(has_every_table) {
                    self.tree.leave(site);
                }
            }
            Step::ChangePolicy => {
                shared.get().stock.as_mut()?.has_changed_policy = true;
                self.tree.change_policy(self.central, self.chance.bool());
                shared.get().site(self.central).backup = None;
            }
            Step::AddTables => {
                let policy = [Policy::Latest, Policy::Central, Policy::Manual][self.chance.usize(..3)];
                self.tree.add_tables(self.central, &self.unadded.pop()?, policy);
                // Going back further would take the tables out of replication again.
                shared.get().site(self.central).backup = None;
            }
        }
        Some(())
    }
}
