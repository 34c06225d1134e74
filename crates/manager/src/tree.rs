//! Puts what each site of the config knows into one tree, or one for each tree that they belong to.

use std::collections::BTreeMap;

use rowcast_model::UnixMicros;
use rowcast_sites::SiteId;

use crate::SiteStanding;

/// A site, and the edge to its parent.
#[derive(Clone, Debug)]
pub struct Node {
    pub tree: u64,
    pub id: SiteId,
    /// `None` also for a parent of which only its child here tells.
    pub parent: Option<SiteId>,
    /// In the config.
    pub name: Option<String>,
    /// Both ways.
    pub pending: u64,
    pending_up: u64,
    pub last_contact: Option<UnixMicros>,
    pub parked: u64,
    pub open_conflicts: u64,
    pub schema_version: Option<u64>,
}

impl Node {
    pub fn tree_name(&self) -> String {
        tree_name(self.tree)
    }

    fn unknown(tree: u64, id: SiteId) -> Self {
        let (parent, name, pending, pending_up, last_contact, parked, open_conflicts, schema_version) =
            Default::default();
        Self {
            tree,
            id,
            parent,
            name,
            pending,
            pending_up,
            last_contact,
            parked,
            open_conflicts,
            schema_version,
        }
    }
}

/// Enough of its random number to tell a few trees apart.
pub fn tree_name(tree: u64) -> String {
    format!("{:08x}", tree as u32)
}

/// In the order of their trees and ids.
pub fn nodes(sites: &[SiteStanding]) -> Vec<Node> {
    let mut surveys =
        Vec::from_iter(sites.iter().filter_map(|it| Some((it.site.name(), &it.survey.as_ref()?.0))));
    // The nearer a site is to another, the fresher is its word on it.
    surveys.sort_by_key(|(_, survey)| survey.depth);
    let mut all = BTreeMap::new();
    for (name, survey) in surveys {
        let tree = survey.tree;
        let own = all.entry((tree, survey.id)).or_insert_with(|| Node::unknown(tree, survey.id));
        (own.name, own.schema_version) = (Some(name.into()), Some(survey.schema_version));
        (own.parked, own.open_conflicts) = (survey.parked, survey.open_conflicts);
        if let Some(edge) = &survey.upward {
            own.pending = own.pending.saturating_sub(own.pending_up).saturating_add(edge.pending);
            own.last_contact = own.last_contact.max(edge.last_contact_micros.map(UnixMicros));
            own.parent = Some(edge.site);
            all.entry((tree, edge.site)).or_insert_with(|| Node::unknown(tree, edge.site));
        }
        for report in &survey.below {
            let node = all.entry((tree, report.id)).or_insert_with(|| Node::unknown(tree, report.id));
            (node.parent, node.last_contact) =
                (Some(report.parent), report.last_contact_micros.map(UnixMicros));
            (node.pending, node.pending_up) = (report.pending, report.pending_up);
            (node.parked, node.open_conflicts) = (report.parked, report.open_conflicts);
            node.schema_version = Some(report.schema_version);
        }
    }
    all.into_values().collect()
}
