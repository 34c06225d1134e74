//! A database in memory, with the isolation and the locks of PostgreSQL.

mod books;
mod rows;
mod schema;
mod store;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rowcast_model::{Result, UnixMicros};
use rowcast_sites::engine::{Database, Purpose};
use rowcast_sites::{SiteId, Table};

pub use self::store::{Effect, Entry, Store};
use crate::tables::{Kind, RowId};
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Look,
    Send,
    Apply,
    Manage,
}

pub struct Transaction {
    pub mode: Mode,
    pub store: Store,
    pub locked: BTreeSet<RowId>,
    /// Parents that may change, but not go.
    pub pinned: BTreeSet<RowId>,
    pub exclusive: BTreeSet<Kind>,
    /// What the application has committed since the snapshot.
    pub unseen: Vec<Effect>,
    is_read_only: bool,
}

impl Transaction {
    pub fn has_snapshot(&self) -> bool {
        matches!(self.mode, Mode::Look | Mode::Send)
    }

    fn writable(&mut self) -> &mut Store {
        assert!(!self.is_read_only, "engine: a write in a transaction that only reads");
        &mut self.store
    }
}

#[derive(Clone, Default)]
pub struct SharedWorld(Arc<Mutex<World>>);

impl SharedWorld {
    pub fn get(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn connect(&self, site: SiteId) -> Connection {
        Connection { world: self.clone(), site }
    }
}

pub struct Connection {
    world: SharedWorld,
    site: SiteId,
}

impl Connection {
    /// Every call is a chance for a fault, and for the application to write first.
    fn enter(&self, call: &str) -> Result<MutexGuard<'_, World>> {
        let mut world = self.world.get();
        world.before_call(self.site, call)?;
        Ok(world)
    }

    fn call<T>(&self, call: &str, work: impl FnOnce(&mut Transaction) -> T) -> Result<T> {
        Ok(work(self.enter(call)?.site(self.site).open()))
    }

    /// A scan promises no order, so it gets another each time.
    fn shuffled<T>(&self, mut items: Vec<T>) -> Vec<T> {
        self.world.get().chance.shuffle(&mut items);
        items
    }
}

fn kind_of(table: &Table) -> Kind {
    Kind::named(table.name()).unwrap()
}

impl Database for Connection {
    fn engine(&self) -> &'static str {
        "memory"
    }

    fn location(&self) -> String {
        format!("database {}", self.site)
    }

    fn now(&mut self) -> UnixMicros {
        self.world.get().clock(self.site)
    }

    fn random(&mut self) -> u64 {
        self.world.get().chance.u64(..)
    }

    fn begin(&mut self, purpose: Purpose<'_>) -> Result<()> {
        let (mode, exclusive) = match purpose {
            Purpose::Look => (Mode::Look, BTreeSet::new()),
            Purpose::Send => (Mode::Send, BTreeSet::new()),
            Purpose::Apply { exclusive } => {
                (Mode::Apply, exclusive.iter().map(|table| kind_of(table)).collect())
            }
            Purpose::Manage => (Mode::Manage, BTreeSet::new()),
        };
        let mut world = self.enter("begin")?;
        let site = world.site(self.site);
        assert!(site.transaction.is_none(), "engine: a transaction began inside another");
        site.transaction = Some(Transaction {
            mode,
            store: site.store.clone(),
            locked: BTreeSet::new(),
            pinned: BTreeSet::new(),
            exclusive,
            unseen: Vec::new(),
            is_read_only: mode == Mode::Look,
        });
        Ok(())
    }

    fn stop_writing(&mut self) -> Result<()> {
        self.call("stop_writing", |open| open.is_read_only = true)
    }

    fn commit(&mut self) -> Result<()> {
        let mut world = self.enter("commit")?;
        let mut open = world.site(self.site).transaction.take().expect("engine: nothing to commit");
        if open.mode != Mode::Look {
            open.unseen.iter().for_each(|effect| open.store.take_effect(effect));
            world.commit(self.site, open.store);
        }
        world.after_commit(self.site)
    }

    fn roll_back(&mut self) {
        self.world.get().site(self.site).transaction = None;
    }
}
