//! A site's own state: notes in `REPL$STATE`, read at the start of each transaction.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use rowcast_model::{Error, ErrorKind, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::edge::Edge;
use crate::engine::{Database, Purpose};
use crate::version::Writer;
use crate::{Cut, Direction, Plan, Policy, SiteId, Table, TableId};

const FORMAT_VERSION: &str = "2";
/// The notes that every transaction reads.
const PREFIX: &str = "site/";
const FORMAT: &str = "site/format";
const IDENTITY: &str = "site/identity";
const PLAN: &str = "site/plan";
const EDGE: &str = "site/edge/";
pub(crate) const MOST_TRIES: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Membership {
    /// It has yet to get its parent's rows.
    Joining,
    Active,
    /// It journals nothing more, and has yet to send what is pending.
    Leaving,
    Left,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub id: SiteId,
    pub tree: u64,
    /// Made when the database became a site.
    pub instance: u64,
    pub central: SiteId,
    pub parent: Option<SiteId>,
    pub parent_hint: Option<String>,
    pub depth: usize,
    pub membership: Membership,
    pub writer_epoch: u32,
    /// Journal IDs start at a multiple of this.
    pub id_epoch: u64,
    pub cut: Cut,
    /// Rises when the sites below change.
    pub sites_version: u64,
    /// Tables that may have rows with no version.
    pub unseeded: BTreeSet<TableId>,
    /// The instances of children that have left.
    pub retired: BTreeSet<u64>,
}

pub(crate) struct Site {
    pub identity: Identity,
    pub plan: Arc<Plan>,
    pub edges: BTreeMap<SiteId, Edge>,
    /// The cut of whatever this transaction changes.
    next_cut: Cut,
    notes: BTreeMap<String, String>,
}

impl Site {
    pub fn new(db: &mut dyn Database, id: SiteId, tree: u64, plan: Plan) -> Self {
        let identity = Identity {
            id,
            tree,
            instance: db.random(),
            central: id,
            parent: None,
            parent_hint: None,
            depth: 0,
            membership: Membership::Active,
            // Not 0, as the id may once have been another database's.
            writer_epoch: db.random() as u32,
            id_epoch: 0,
            cut: Cut::default(),
            sites_version: 1,
            unseeded: BTreeSet::new(),
            retired: BTreeSet::new(),
        };
        Self {
            identity,
            plan: Arc::new(plan),
            edges: BTreeMap::new(),
            next_cut: Cut(1),
            notes: BTreeMap::new(),
        }
    }

    pub fn load_if_any(db: &mut dyn Database) -> Result<Option<Self>> {
        let notes: BTreeMap<_, _> = db.notes(PREFIX)?.into_iter().collect();
        match notes.get(FORMAT).map(String::as_str) {
            None if notes.is_empty() => return Ok(None),
            Some(FORMAT_VERSION) => {}
            other => {
                let (found, location) = (other.unwrap_or("none"), db.location());
                let cause = format!(
                    "the site {location} has format version {found:?}, and this Rowcast reads version {FORMAT_VERSION}"
                );
                return Err(Error::failed(cause).with_fix("upgrade Rowcast"));
            }
        }
        let note = |name| notes.get(name).map_or("", String::as_str);
        let identity: Identity = parse_note(IDENTITY, note(IDENTITY))?;
        let edges = notes.iter().filter_map(|(name, note)| {
            let id = name.strip_prefix(EDGE)?;
            Some(id.parse().and_then(|id| Ok((id, parse_note(name, note)?))))
        });
        let (plan, edges) = (parse_plan(note(PLAN))?, edges.collect::<Result<_>>()?);
        Ok(Some(Self { next_cut: Cut(identity.cut.0 + 1), identity, plan, edges, notes }))
    }

    pub fn load(db: &mut dyn Database) -> Result<Self> {
        Self::load_if_any(db)?.ok_or_else(|| {
            Error::new(ErrorKind::WrongState, format!("{} is not a site", db.location())).with_fix(
                "make it central with `rowcast site init`, or add it to a tree with `rowcast site join`",
            )
        })
    }

    /// Writes the notes that have changed.
    pub fn save(&mut self, db: &mut dyn Database) -> Result<()> {
        let mut notes = BTreeMap::from([
            (FORMAT.to_owned(), FORMAT_VERSION.to_owned()),
            (IDENTITY.to_owned(), note_text(&self.identity)?),
            (PLAN.to_owned(), plan_text(&self.plan)?),
        ]);
        for (id, edge) in &self.edges {
            notes.insert(format!("{EDGE}{id}"), note_text(edge)?);
        }
        for name in self.notes.keys().filter(|name| !notes.contains_key(*name)) {
            db.set_note(name, None)?;
        }
        for (name, note) in notes.iter().filter(|(name, note)| self.notes.get(*name) != Some(note)) {
            db.set_note(name, Some(note))?;
        }
        self.notes = notes;
        Ok(())
    }

    pub fn id(&self) -> SiteId {
        self.identity.id
    }

    pub fn is_central(&self) -> bool {
        self.identity.parent.is_none()
    }

    pub fn writer(&self) -> Writer {
        Writer { site: self.id(), epoch: self.identity.writer_epoch }
    }

    /// Nothing from below may outrank what comes down a table that goes only down.
    pub fn level_in(&self, table: &Table) -> usize {
        if table.policy == Policy::Central || table.direction == Direction::Down {
            self.identity.depth
        } else {
            0
        }
    }

    pub fn next_cut(&self) -> Cut {
        self.next_cut
    }

    /// Says that something now has the next cut.
    pub fn use_cut(&mut self) -> Cut {
        self.identity.cut = self.next_cut;
        self.next_cut
    }

    /// This site and all that it knows of, but for those behind one edge.
    pub fn sites_apart_from(&self, neighbour: Option<SiteId>) -> BTreeSet<SiteId> {
        let edges = self.edges.iter().filter(|(id, _)| Some(**id) != neighbour);
        edges
            .flat_map(|(id, edge)| edge.sites.iter().chain([id]))
            .chain([&self.identity.id])
            .copied()
            .collect()
    }

    pub fn edge(&mut self, peer: SiteId) -> Result<&mut Edge> {
        let id = self.id();
        self.edges.get_mut(&peer).ok_or_else(|| not_neighbours(id, peer))
    }

    pub fn require_central(&self, action: &str) -> Result<()> {
        if self.is_central() {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::WrongState,
            format!("site {} is not central, and only central may {action}", self.id()),
        )
        .with_fix("run it on the central site; the change reaches the others as they sync"))
    }

    /// Takes a changed plan as central's next.
    pub fn publish(&mut self, db: &mut dyn Database, plan: Plan) {
        self.plan = Arc::new(Plan { version: plan.version + 1, token: db.random().max(1), ..plan });
    }
}

/// A plan's text, and what that parses to.
type Parsed = (String, Arc<Plan>);

thread_local! {
    /// Every transaction reads the plan, which is large and seldom changes.
    static LAST_PLAN: RefCell<Option<Arc<Parsed>>> = const { RefCell::new(None) };
}

/// Those of all threads, so that a server holds one copy of a plan however many threads work on it.
static LAST_PLANS: Mutex<Vec<Weak<Parsed>>> = Mutex::new(Vec::new());

fn parse_plan(note: &str) -> Result<Arc<Plan>> {
    LAST_PLAN.with_borrow_mut(|last| match last {
        Some(parsed) if parsed.0 == note => Ok(parsed.1.clone()),
        _ => Ok(last.insert(shared_plan(note)?).1.clone()),
    })
}

fn shared_plan(note: &str) -> Result<Arc<Parsed>> {
    let mut all = LAST_PLANS.lock().unwrap_or_else(PoisonError::into_inner);
    all.retain(|parsed| parsed.strong_count() > 0);
    if let Some(parsed) = all.iter().filter_map(Weak::upgrade).find(|parsed| parsed.0 == note) {
        return Ok(parsed);
    }
    let parsed = Arc::new((note.to_owned(), Arc::new(parse_note(PLAN, note)?)));
    all.push(Arc::downgrade(&parsed));
    Ok(parsed)
}

fn plan_text(plan: &Arc<Plan>) -> Result<String> {
    LAST_PLAN.with_borrow(|last| match last.as_deref() {
        Some((text, parsed)) if Arc::ptr_eq(parsed, plan) => Ok(text.clone()),
        _ => note_text(&**plan),
    })
}

pub(crate) fn not_neighbours(a: SiteId, b: SiteId) -> Error {
    Error::new(ErrorKind::NotFound, format!("site {a} and site {b} are not parent and child"))
        .with_fix("sync each site with its own parent; `rowcast site status` names it")
}

pub(crate) fn parse_note<T: DeserializeOwned>(name: &str, note: &str) -> Result<T> {
    serde_json::from_str(note).map_err(|error| {
        Error::failed(format!("the row {name:?} of REPL$STATE cannot be read: {error}")).with_fix(
            "restore the database from a backup; or run `rowcast uninstall` on it, and join it again",
        )
    })
}

pub(crate) fn note_text(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map_err(|error| Error::failed(format!("cannot encode a site's state: {error}")))
}

/// Commits what `work` did, and tries again if the database was busy.
pub(crate) fn transact<T>(
    db: &mut dyn Database,
    purpose: Purpose<'_>,
    mut work: impl FnMut(&mut dyn Database) -> Result<T>,
) -> Result<T> {
    let mut tries = 1;
    loop {
        let outcome = db.begin(purpose).and_then(|()| work(db)).and_then(|done| db.commit().map(|()| done));
        match outcome.inspect_err(|_| db.roll_back()) {
            Err(error) if error.kind == ErrorKind::Busy && tries < MOST_TRIES => tries += 1,
            outcome => return outcome,
        }
    }
}

pub(crate) fn look<T>(
    db: &mut dyn Database,
    mut work: impl FnMut(&mut dyn Database, Site) -> Result<T>,
) -> Result<T> {
    transact(db, Purpose::Look, |db| Site::load(db).and_then(|site| work(db, site)))
}

/// As `transact`, and saves the site.
pub(crate) fn change<T>(
    db: &mut dyn Database,
    purpose: Purpose<'_>,
    mut work: impl FnMut(&mut dyn Database, &mut Site) -> Result<T>,
) -> Result<T> {
    transact(db, purpose, |db| {
        let mut site = Site::load(db)?;
        let done = work(db, &mut site)?;
        site.save(db).map(|()| done)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_share_a_plan_until_the_last_has_left_it() {
        let text = |token| note_text(&Plan { token, ..Plan::default() }).unwrap();
        let own = parse_plan(&text(71)).unwrap();
        let other = std::thread::spawn(move || parse_plan(&text(71))).join().unwrap().unwrap();
        assert!(Arc::ptr_eq(&own, &other));
        assert_eq!(parse_plan(&text(72)).unwrap().token, 72);
        assert_eq!(Arc::strong_count(&own), 2);
    }
}
