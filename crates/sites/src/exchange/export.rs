//! Makes a package: the journal and the rows, read in one snapshot.

use std::collections::{BTreeMap, HashMap, HashSet};

use rowcast_model::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::header::has_left;
use crate::absorb::absorb;
use crate::apply::{Arrival, Arrivals, Origin};
use crate::edge::Edge;
use crate::engine::{Database, Purpose, VersionFilter};
use crate::held::Held;
use crate::manage::{load_scripts, prepare};
use crate::package::{Content, Entry, Manifest, Package, TableRows};
use crate::site::{Membership, Site, transact};
use crate::spool::{BLOCK_ROWS, Spool};
use crate::version::Version;
use crate::{Journal, Key, Plan, SiteId, Table, TableId};

/// The journals whose tables travel. Names are as in `Journal::name`, in any letter case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Journals {
    #[default]
    All,
    Only(Vec<String>),
    Except(Vec<String>),
}

impl Journals {
    pub(super) fn of<'a>(&self, plan: &'a Plan) -> Result<Vec<&'a Journal>> {
        let lists = |names: &[String], journal: &Journal| {
            names.iter().any(|name| name.eq_ignore_ascii_case(&journal.name))
        };
        if let Self::Only(names) = self
            && let Some(name) = names.iter().find(|name| plan.journal(&name.to_ascii_uppercase()).is_none())
        {
            return Err(Error::new(ErrorKind::NotFound, format!("there is no journal {name:?}"))
                .with_fix("give a name that was used with `rowcast site add-tables --journal`"));
        }
        let is_chosen = |journal: &&Journal| match self {
            Self::All => true,
            Self::Only(names) => lists(names, journal),
            Self::Except(names) => !lists(names, journal),
        };
        Ok(plan.journals.iter().filter(is_chosen).collect())
    }
}

/// Makes a package even with no row pending, as it also carries the acknowledgement.
pub fn export(db: &mut dyn Database, to: SiteId, journals: &Journals) -> Result<Package> {
    prepare(db)?;
    export_prepared(db, to, journals)
}

pub(super) fn export_prepared(db: &mut dyn Database, to: SiteId, journals: &Journals) -> Result<Package> {
    transact(db, Purpose::Send, |db| {
        let mut site = Site::load(db)?;
        if site.identity.membership == Membership::Left {
            return Err(has_left(site.id()));
        }
        absorb(db, &mut site)?;
        let (plan, cut, from) = (site.plan.clone(), site.identity.cut, site.id());
        let journals = journals.of(&plan)?;
        let edge = site.edge(to)?;
        edge.issue(db.random(), journals.iter().map(|journal| (journal.name.clone(), cut)).collect());
        let edge = edge.clone();
        site.save(db)?;
        db.stop_writing()?;

        let mut pending = Spool::new();
        for journal in &journals {
            scan_pending(db, &plan, journal, (to, &edge), &mut |table, key, version, is_eviction| {
                pending.push(&(table, (key, version, is_eviction)))
            })?;
        }
        let (mut rows, mut tables) = (Arrivals::new(), BTreeMap::new());
        pending.for_each_group(BLOCK_ROWS, |id, pending| {
            let (Some(table), before) = (plan.table(id), rows.len()) else { return Ok(()) };
            read_block(db, table, from, pending, &mut rows)?;
            tables.entry(id).or_insert_with(|| TableRows { table: table.name().into(), rows: 0 }).rows +=
                rows.len() - before;
            Ok(())
        })?;
        let lacks_plan = !edge.is_to_parent && edge.plan_token != plan.token;
        let manifest = Manifest {
            header: site.header_for(to)?,
            made_micros: db.now().0,
            plan: lacks_plan
                .then(|| load_scripts(db).map(|scripts| ((*plan).clone(), scripts)))
                .transpose()?,
            introduction: edge.is_unclaimed().then(|| site.introduction(to)),
            reports: Vec::new(),
            has_every_journal: journals.len() == plan.journals.len(),
            tables,
        };
        Ok(Package { manifest, rows })
    })
}

/// Gives each version that the peer lacks, and whether it is due only an eviction.
fn scan_pending(
    db: &mut dyn Database,
    plan: &Plan,
    journal: &Journal,
    (peer, edge): (SiteId, &Edge),
    visit: &mut dyn FnMut(TableId, Key, Version, bool) -> Result<()>,
) -> Result<()> {
    let (after, is_merging) = (edge.acknowledged_cut(&journal.name), edge.is_merging(&journal.name));
    let tables = plan.tables_of(journal).map(|table| (table.id, edge.carries(table)));
    let is_carried: HashMap<_, _> = tables.clone().collect();
    let tables: Vec<_> = tables
        .filter(|(_, is_carried)| *is_carried || edge.generation.number > 0)
        .map(|(id, _)| id)
        .collect();
    if tables.is_empty() {
        return Ok(());
    }
    let filter = VersionFilter { tables: &tables, after, except_source: (!is_merging).then_some(peer) };
    db.scan_versions(&filter, &mut |table, key, stored| {
        let held = Held::parse(&stored)?;
        let is_for_peer = edge.is_on_path(&held);
        if is_carried.get(&table) != Some(&true) {
            // Against the table's direction, a merge gives back only what came from that side. So does a later
            // package, as a site that was restored too may get such a row back only after the merge.
            let came_from_there = held.source == Some(peer)
                || (edge.sites.contains(&held.version.stamp.site) && (is_merging || held.source.is_some()));
            return if is_for_peer && came_from_there {
                visit(table, key, held.version, false)
            } else {
                Ok(())
            };
        }
        if edge.is_due(&held, after) { visit(table, key, held.version, !is_for_peer) } else { Ok(()) }
    })
}

/// How many versions of the chosen tables the peer lacks.
pub(crate) fn count_pending(
    db: &mut dyn Database,
    plan: &Plan,
    neighbour: (SiteId, &Edge),
    is_chosen: impl Fn(&Table) -> bool,
) -> Result<u64> {
    let mut pending = 0;
    for journal in &plan.journals {
        let chosen: HashSet<_> =
            plan.tables_of(journal).filter(|table| is_chosen(table)).map(|table| table.id).collect();
        if !chosen.is_empty() {
            scan_pending(db, plan, journal, neighbour, &mut |table, _, _, _| {
                pending += u64::from(chosen.contains(&table));
                Ok(())
            })?;
        }
    }
    Ok(pending)
}

/// The table, not the journal, says whether a row exists.
fn read_block(
    db: &mut dyn Database,
    table: &Table,
    from: SiteId,
    pending: Vec<(Key, Version, bool)>,
    rows: &mut Arrivals,
) -> Result<()> {
    let mut push = |key: &Key, version: &Version, content: Content| {
        let is_deleted =
            if content == Content::Evicted { version.is_deleted } else { content == Content::Deleted };
        let entry = Entry { key: key.clone(), version: Version { is_deleted, ..version.clone() }, content };
        rows.push(&(Origin { table: table.id, source: Some(from) }, Arrival { entry, parked_id: None }))
    };
    let wanted = pending.iter().filter(|(_, _, is_eviction)| !is_eviction);
    let (keys, mut unread): (Vec<&Key>, HashMap<&Key, &Version>) =
        wanted.map(|(key, version, _)| (key, (key, version))).unzip();
    if !keys.is_empty() {
        db.read_rows(table, &keys, &mut |row| match unread.remove_entry(&table.shape.key_of(&row)) {
            Some((key, version)) => push(key, version, Content::Row(row)),
            None => Ok(()),
        })?;
    }
    for (key, version, is_eviction) in &pending {
        if *is_eviction || unread.contains_key(key) {
            push(key, version, if *is_eviction { Content::Evicted } else { Content::Deleted })?;
        }
    }
    Ok(())
}
