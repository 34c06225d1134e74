//! Makes headers, and acts on a neighbour's: acknowledgements, new sites, and signs of a restore.

use rowcast_capture::Finding;
use rowcast_model::{Error, ErrorKind, Result};

use super::trust::Trust;
use crate::edge::{Cuts, Edge, Generation};
use crate::engine::{Database, Settlement, VersionFilter};
use crate::manage::UPGRADE_TABLE;
use crate::package::Header;
use crate::site::{Membership, Site, not_neighbours};
use crate::version::Writer;
use crate::{Cut, Plan, SiteId, held};

/// Each epoch of journal IDs has this many.
const IDS_IN_AN_EPOCH: i64 = 1_000_000_000_000;
/// So that a sync with nothing to do seldom writes.
const CONTACT_PRECISION_MICROS: i64 = 60_000_000;

impl Site {
    pub(super) fn header_for(&self, peer: SiteId) -> Result<Header> {
        let edge = self.edges.get(&peer).ok_or_else(|| not_neighbours(self.id(), peer))?;
        Ok(Header {
            tree: self.identity.tree,
            from: self.id(),
            to: peer,
            instance: self.identity.instance,
            is_from_child: edge.is_to_parent,
            is_leaving: self.identity.membership == Membership::Leaving,
            generation: edge.generation,
            blames_receiver: edge.blames_peer,
            receipts: edge.receipts(),
            applied: edge.applied,
            plan_version: self.plan.version,
            plan_token: self.plan.token,
            sites: self.sites_apart_from(Some(peer)),
            sites_version: self.identity.sites_version,
            id_epoch: self.identity.id_epoch,
            receivers_id_epoch: edge.id_epoch,
        })
    }

    /// Whether `hear` would change nothing.
    pub(super) fn knows(&self, header: &Header, now_micros: i64) -> bool {
        self.edges.get(&header.from).is_some_and(|edge| {
            (edge.generation, edge.acknowledged, edge.applied)
                == (header.generation, header.applied, header.latest())
                && (edge.instance, edge.plan_token, &edge.sites)
                    == (header.instance, self.plan.token, &header.sites)
                && edge.plan_token == header.plan_token
                && edge
                    .contact_micros
                    .is_some_and(|at| at.abs_diff(now_micros) < CONTACT_PRECISION_MICROS as u64)
        })
    }

    /// Whether the package with this header is the next to apply.
    pub(super) fn awaits(&self, header: &Header) -> bool {
        self.edges.get(&header.from).is_some_and(|edge| {
            edge.generation == header.generation
                && header.latest().number > edge.applied.number
                && header.receipts.contains(&edge.applied)
        })
    }

    /// Takes in a header, however old or repeated.
    pub(super) fn hear(
        &mut self,
        db: &mut dyn Database,
        header: &Header,
        trust: &Trust,
    ) -> Result<Vec<Finding>> {
        self.admit(header)?;
        let (peer, mut findings) = (header.from, Vec::new());
        let generation = self.edge(peer)?.generation;
        // It has lost an epoch, so it was restored again, perhaps before the merge had carried anything.
        if header.receivers_id_epoch > self.identity.id_epoch {
            findings.push(self.begin_epoch(db, header, trust)?);
        }
        if header.generation < generation {
            return Ok(findings);
        }
        if header.generation > generation {
            if header.blames_receiver {
                findings.push(self.begin_epoch(db, header, trust)?);
            }
            self.edge(peer)?.restart(header.generation, false);
        }

        let edge = self.edge(peer)?;
        edge.contact_micros = Some(db.now().0);
        edge.id_epoch = edge.id_epoch.max(header.id_epoch);
        let is_current = header.latest().number >= edge.applied.number;
        let has_lost_packages =
            header.receipts.first().is_some_and(|first| first.number > edge.applied.number);
        let has_forked = is_current && !header.receipts.contains(&edge.applied);
        let next = Generation { number: header.generation.number + 1, token: db.random() };
        match edge.clone().acknowledge(header.applied).filter(|_| !has_lost_packages) {
            None => {
                findings.push(self.begin_epoch(db, header, trust)?);
                self.edge(peer)?.restart(next, false);
            }
            Some(_) if has_forked => {
                findings.push(restored(peer));
                edge.restart(next, true);
            }
            Some(cuts) => {
                edge.acknowledge(header.applied);
                self.write_ledger(db, peer, cuts)?;
            }
        }
        if is_current {
            self.edge(peer)?.plan_token = header.plan_token;
            self.learn_sites(db, header)?;
        }
        if self.is_central()
            && header.plan_version >= self.plan.version
            && header.plan_token != self.plan.token
        {
            trust.believe_restore_of(self.id())?;
            // Central was restored to before that plan. Its own must be the later, to be taken.
            self.publish(db, Plan { version: header.plan_version, ..(*self.plan).clone() });
        }
        Ok(findings)
    }

    /// Refuses a stranger, and takes on a child that is new.
    fn admit(&mut self, header: &Header) -> Result<()> {
        let (own, peer) = (self.id(), header.from);
        require_same_tree(self.identity.tree == header.tree, own, peer)?;
        if header.to != own {
            return Err(Error::usage(format!(
                "the package is for site {}, and this is site {own}",
                header.to
            ))
            .with_fix("take it to the site that it was made for"));
        }
        if self.identity.retired.contains(&header.instance) {
            return Err(has_left(peer));
        }
        if header.is_from_child && !self.edges.contains_key(&peer) {
            self.add_child(peer);
        }
        let edge = self.edge(peer)?;
        if edge.is_unclaimed() {
            edge.instance = header.instance;
        }
        if edge.is_to_parent == header.is_from_child {
            return Err(not_neighbours(own, peer));
        }
        if edge.instance != header.instance {
            return Err(Error::new(ErrorKind::Exists, format!("site {own} knows another database as site {peer}")).with_fix(
                "give this one an id of its own: run `rowcast uninstall` on it and join it again; or, if the other is gone \
                 for good, retire that with `rowcast site leave PARENT --id N`",
            ));
        }
        Ok(())
    }

    fn add_child(&mut self, child: SiteId) -> &mut Edge {
        // Its first package is every row, so no earlier journal row is meant for it.
        let settled_cuts =
            self.plan.journals.iter().map(|journal| (journal.name.clone(), self.identity.cut)).collect();
        self.edges.entry(child).or_insert(Edge { settled_cuts, ..Edge::default() })
    }

    /// Takes on a child that has yet to be made from its first package.
    pub(super) fn await_child(&mut self, child: SiteId) {
        self.add_child(child).sites.insert(child);
        self.identity.sites_version += 1;
    }

    fn write_ledger(&mut self, db: &mut dyn Database, peer: SiteId, cuts: Cuts) -> Result<()> {
        let plan = self.plan.clone();
        let edge = self.edge(peer)?;
        for (journal, through) in cuts.iter().filter_map(|(name, cut)| Some((plan.journal(name)?, *cut))) {
            let after = edge.settled_cut(&journal.name);
            if through <= after {
                continue;
            }
            let tables = plan
                .tables_of(journal)
                .filter(|table| edge.carries(table))
                .flat_map(|table| plan.names_of(table));
            let tables: Vec<_> = tables.chain((!edge.is_to_parent).then_some(UPGRADE_TABLE)).collect();
            let addresses: Vec<_> = edge.sites.iter().copied().collect();
            let addresses = (!edge.is_to_parent).then_some(&addresses[..]);
            db.settle(
                journal,
                &Settlement { destination: peer, after, through, tables: &tables, addresses },
            )?;
            edge.settled_cuts.insert(journal.name.clone(), through);
        }
        Ok(())
    }

    fn learn_sites(&mut self, db: &mut dyn Database, header: &Header) -> Result<()> {
        let peer = header.from;
        if !header.is_from_child {
            self.edge(peer)?.sites.clone_from(&header.sites);
            return Ok(());
        }
        let edge = self.edge(peer)?;
        if header.sites_version < edge.sites_version || header.sites == edge.sites {
            return Ok(());
        }
        let gained = &header.sites - &edge.sites;
        let has_had_rows = edge.receipts().len() > 1 || edge.acknowledged.number > 0;
        (edge.sites, edge.sites_version) = (header.sites.clone(), header.sites_version);
        self.identity.sites_version += 1;
        // What the parent tells us of other sites may be old, so only those below here count.
        let below = self
            .edges
            .iter()
            .filter(|(id, edge)| **id != peer && !edge.is_to_parent)
            .flat_map(|(_, edge)| &edge.sites);
        if let Some(twice) = below.chain([&self.identity.id]).find(|id| gained.contains(id)) {
            return Err(Error::new(ErrorKind::Exists, format!("two sites of this tree have the id {twice}, one of them at or below site {peer}"))
                .with_fix("retire one with `rowcast site leave`, run `rowcast uninstall` on it, and join it again with another id"));
        }

        let routed: Vec<_> =
            self.plan.tables.iter().filter(|table| table.is_routed()).map(|table| table.id).collect();
        if !has_had_rows || gained.is_empty() || routed.is_empty() {
            return Ok(());
        }
        // Rows for the new sites were passed over before.
        held::rewrite(
            db,
            &VersionFilter { tables: &routed, after: Cut::default(), except_source: None },
            |held| {
                let is_due =
                    !held.is_evicted && held.version.address.is_some_and(|address| gained.contains(&address));
                if is_due {
                    (held.cut, held.source) = (self.use_cut(), held.source.filter(|source| *source != peer));
                }
                is_due
            },
        )
    }

    /// This site has been restored. Its journal IDs and its writes must not be taken for those that it lost.
    fn begin_epoch(&mut self, db: &mut dyn Database, header: &Header, trust: &Trust) -> Result<Finding> {
        trust.believe_restore_of(self.id())?;
        let (plan, old) = (self.plan.clone(), self.writer());
        self.identity.id_epoch = self.identity.id_epoch.max(header.receivers_id_epoch) + 1;
        self.identity.writer_epoch = db.random() as u32;
        let (new, floor) = (self.writer(), (self.identity.id_epoch as i64).saturating_mul(IDS_IN_AN_EPOCH));
        for journal in &plan.journals {
            db.raise_change_ids(journal, floor)?;
            let tables: Vec<_> = plan.tables_of(journal).map(|table| table.id).collect();
            let after = self.edge(header.from)?.acknowledged_cut(&journal.name);
            held::rewrite(
                db,
                &VersionFilter { tables: &tables, after, except_source: Some(header.from) },
                |held| {
                    let (before, salt) = (held.version.clone(), held.salt);
                    let salted = |writer: Writer| Writer { epoch: writer.epoch ^ salt, ..writer };
                    held.version.disown(salted(old), salted(new));
                    held.version != before
                },
            )?;
        }
        Ok(restored(self.id()))
    }
}

fn restored(site: SiteId) -> Finding {
    Finding::warning(format!("site {site} has been restored from a backup, or copied, so all rows of this edge are merged again by version"))
        .with_fix("nothing, after a restore; if two copies of it are in use, run `rowcast uninstall` on one and join it with an id of its own")
}

pub(super) fn require_same_tree(is_same: bool, a: SiteId, b: SiteId) -> Result<()> {
    if is_same {
        return Ok(());
    }
    Err(Error::failed(format!("site {a} and site {b} belong to different trees"))
        .with_fix("check both databases; to move one to the other tree, run `rowcast uninstall` on it and join it again"))
}

pub(super) fn has_left(site: SiteId) -> Error {
    Error::new(ErrorKind::WrongState, format!("site {site} has left the tree")).with_fix(
        "to bring it back, run `rowcast uninstall` on it and join it again; its rows are then merged",
    )
}
