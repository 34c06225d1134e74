//! The sites, their clocks, and the faults that strike between the core's calls.

use std::collections::BTreeMap;

use fastrand::Rng;
use rowcast_model::{Error, ErrorKind, Result, UnixMicros};
use rowcast_sites::SiteId;

use crate::application::Statement;
use crate::engine::{Store, Transaction};
use crate::merging::Stock;
use crate::model::{Model, Seen};
use crate::tables::Kind;
use crate::totals::Totals;

/// Adds a line to the trace, if one is kept.
macro_rules! trace {
    ($world:expr, $($line:tt)*) => {
        if $world.is_traced {
            println!($($line)*);
        }
    };
}
pub(crate) use trace;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Outside,
    Member,
    Leaving,
    Left,
}

#[derive(Default)]
pub struct Site {
    pub parent: Option<SiteId>,
    pub standing: Standing,
    /// The tick at which its join ended.
    pub joined: u64,
    pub store: Store,
    pub transaction: Option<Transaction>,
    /// A sequence, which no rollback takes back.
    pub last_change_id: i64,
    /// The journal IDs and start times of application transactions that have yet to commit.
    pub slow_writers: Vec<(i64, UnixMicros)>,
    pub skew_micros: i64,
    pub seen: Seen,
    pub backup: Option<(Store, i64, Seen)>,
}

impl Site {
    pub fn open(&mut self) -> &mut Transaction {
        self.transaction.as_mut().expect("engine: a call outside a transaction")
    }

    pub fn is_in_tree(&self) -> bool {
        matches!(self.standing, Standing::Member | Standing::Leaving)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The process dies at a call, and nothing that it does afterwards reaches a database.
    Crash,
    Busy,
    /// A commit takes effect, and the process dies before it hears so.
    LostAnswer,
}

/// What may go wrong in the operation that is running.
#[derive(Default)]
pub struct Weather {
    /// With the number of calls, or for a lost answer of commits, that come first.
    pub fault: Option<(Fault, u32)>,
    /// Out of 256, at each call.
    pub race_odds: u8,
    /// A transaction that commits just before the first call of that name.
    pub ambush: Option<(&'static str, Vec<Statement>)>,
    pub has_crashed: bool,
    pub has_raced: bool,
}

pub struct World {
    pub chance: Rng,
    pub sites: BTreeMap<SiteId, Site>,
    /// The tables that the application writes.
    pub kinds: Vec<Kind>,
    pub keys_per_table: i64,
    /// True time.
    pub tick: u64,
    pub weather: Weather,
    pub model: Model,
    /// Judges in the model's place, in a history of merging.
    pub stock: Option<Stock>,
    pub totals: Totals,
    pub is_traced: bool,
}

impl Default for World {
    fn default() -> Self {
        Self {
            chance: Rng::with_seed(0),
            sites: BTreeMap::new(),
            kinds: Vec::new(),
            keys_per_table: 3,
            tick: 0,
            weather: Weather::default(),
            model: Model::default(),
            stock: None,
            totals: Totals::default(),
            is_traced: true,
        }
    }
}

fn crash() -> Error {
    Error::new(ErrorKind::Unreachable, "the process crashed")
}

impl World {
    pub fn site(&mut self, id: SiteId) -> &mut Site {
        self.sites.get_mut(&id).unwrap()
    }

    pub fn members(&self) -> Vec<SiteId> {
        self.sites.iter().filter(|(_, site)| site.is_in_tree()).map(|(&id, _)| id).collect()
    }

    /// Parent and child, those nearest the root first.
    pub fn edges(&self) -> Vec<(SiteId, SiteId)> {
        let edge = |child| Some((self.sites[&child].parent?, child));
        let mut edges: Vec<_> = self.members().into_iter().filter_map(edge).collect();
        edges.sort_by_key(|&(_, child)| self.path_up(child).count());
        edges
    }

    fn path_up(&self, site: SiteId) -> impl Iterator<Item = SiteId> + '_ {
        std::iter::successors(Some(site), |site| self.sites.get(site)?.parent)
    }

    pub fn is_within(&self, site: SiteId, subtree: SiteId) -> bool {
        self.path_up(site).any(|above| above == subtree)
    }

    /// It is coarse, so that changes tie.
    pub fn clock(&self, site: SiteId) -> UnixMicros {
        UnixMicros(1_800_000_000_000_000 + self.tick as i64 / 4 * 1000 + self.sites[&site].skew_micros)
    }

    pub fn before_call(&mut self, site: SiteId, call: &str) -> Result<()> {
        if self.weather.has_crashed {
            return Err(crash());
        }
        if let Some((_, statements)) = self.weather.ambush.take_if(|(before, _)| *before == call) {
            assert!(self.transact(site, &statements, None), "the ambush met a lock");
            self.weather.has_raced = true;
        }
        if self.weather.race_odds > 0 && self.chance.u8(..) < self.weather.race_odds {
            trace!(self, "    before {call} at {site}:");
            let has_written = self.write_at_random(site);
            self.weather.has_raced |= has_written;
            self.totals.add("racing transactions", has_written.into());
        }
        match &mut self.weather.fault {
            Some((Fault::Busy, 0)) => {
                trace!(self, "    {call} at {site} is busy");
                self.weather.fault = None;
                self.totals.add("busy answers", 1);
                return Err(Error::new(ErrorKind::Busy, "deadlock"));
            }
            Some((Fault::Crash, 0)) => return self.crash(site, call, "crashes"),
            Some((Fault::Busy | Fault::Crash, calls)) => *calls -= 1,
            _ => {}
        }
        Ok(())
    }

    pub fn after_commit(&mut self, site: SiteId) -> Result<()> {
        match &mut self.weather.fault {
            Some((Fault::LostAnswer, 0)) => return self.crash(site, "the end of commit", "lost answers"),
            Some((Fault::LostAnswer, commits)) => *commits -= 1,
            _ => {}
        }
        Ok(())
    }

    fn crash(&mut self, site: SiteId, call: &str, counted_as: &'static str) -> Result<()> {
        trace!(self, "    crash in {call} at {site}");
        self.weather.has_crashed = true;
        self.totals.add(counted_as, 1);
        Err(crash())
    }

    pub fn commit(&mut self, site: SiteId, store: Store) {
        self.tick += 1;
        let before = std::mem::replace(&mut self.site(site).store, store);
        if self.stock.is_none() {
            self.judge_commit(site, &before);
        } else if before.records != self.sites[&site].store.records {
            trace!(self, "    {site} now has {:?}", self.sites[&site].store.records);
        }
    }

    pub fn back_up(&mut self, id: SiteId) {
        trace!(self, "back up {id}");
        let site = self.site(id);
        site.backup = Some((site.store.clone(), site.last_change_id, site.seen.clone()));
    }

    pub fn restore(&mut self, id: SiteId) {
        let Some(backup) = self.site(id).backup.clone() else { return };
        trace!(self, "restore {id}");
        let site = self.site(id);
        let before = std::mem::take(&mut site.store);
        (site.store, site.last_change_id, site.seen) = backup;
        site.slow_writers.clear();
        self.totals.add("restores", 1);
        match &mut self.stock {
            Some(stock) => (stock.is_restored, _) = (true, self.model.restored.insert(id)),
            None => self.note_restore(id, &before),
        }
    }
}
