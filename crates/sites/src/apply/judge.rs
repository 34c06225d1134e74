//! Decides between the version that a site has and one that arrives. No I/O.

use crate::edge::Edge;
use crate::held::Held;
use crate::version::Version;
use crate::{Cut, SiteId};

#[derive(Clone, Copy)]
pub(super) struct Circumstances<'a> {
    /// `None` for a decision made at this site.
    pub sender: Option<(SiteId, &'a Edge)>,
    pub has_generated_key: bool,
    pub is_routed: bool,
    pub is_eviction: bool,
    pub cut: Cut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meeting {
    /// One of the two had seen the other, or nothing is lost.
    Succession,
    /// The loser must be kept, if it differs.
    Conflict,
    /// Two things under one generated key, if they differ.
    Collision,
}

pub(super) struct Verdict {
    pub takes_incoming: bool,
    pub meeting: Meeting,
    /// What to store, if that changes.
    pub held: Option<Held>,
}

impl Verdict {
    const NOTHING: Self = Self { takes_incoming: false, meeting: Meeting::Succession, held: None };
}

pub(super) fn judge(local: Option<&Held>, incoming: &Version, circumstances: Circumstances<'_>) -> Verdict {
    let Some(local) = local else {
        return if circumstances.is_eviction {
            Verdict::NOTHING
        } else {
            take(None, incoming.clone(), Meeting::Succession, circumstances)
        };
    };
    let own = &local.version;
    let is_from_parent = circumstances.sender.is_some_and(|(_, edge)| edge.is_to_parent);
    if circumstances.is_eviction && own.is_deleted && !local.is_evicted {
        // There is no row to take away, and a parent that is restored will need the tombstone.
        return Verdict::NOTHING;
    }
    if local.is_evicted && !circumstances.is_eviction && is_from_parent {
        // The parent says that the row belongs here again, and we have nothing to set against it.
        return replace_evicted(local, incoming, circumstances);
    }
    let are_strangers = circumstances.has_generated_key && own.is_stranger_to(incoming);
    if are_strangers && circumstances.is_eviction {
        return Verdict::NOTHING;
    }
    let (knows_own, is_known) = incoming.knowledge_between(own);
    if local.is_evicted && !circumstances.is_eviction && !knows_own && !is_known {
        // Only a site that has the other row can keep it as a loser, or park this one. So it goes on up as it is.
        return replace_evicted(local, incoming, circumstances);
    }

    let is_later = incoming.stamp > own.stamp || (incoming.stamp == own.stamp && circumstances.is_eviction);
    let takes_incoming = if are_strangers && own.is_deleted != incoming.is_deleted {
        // The delete was of another thing.
        own.is_deleted
    } else if knows_own != is_known && incoming.stamp != own.stamp {
        knows_own
    } else {
        is_later
    };
    let meeting = match are_strangers {
        true if own.is_deleted || incoming.is_deleted => Meeting::Succession,
        true => Meeting::Collision,
        false if knows_own || is_known || incoming.stamp == own.stamp => Meeting::Succession,
        false => Meeting::Conflict,
    };
    if circumstances.is_eviction && !takes_incoming {
        // Ours is on its way up, and the parent will say where the row belongs.
        return Verdict::NOTHING;
    }

    let (mut winner, loser) = if takes_incoming { (incoming.clone(), own) } else { (own.clone(), incoming) };
    let is_lifted = takes_incoming != is_later;
    if is_lifted {
        winner.lift_above(loser);
    }
    winner.learn_from(loser);
    let mut verdict = if takes_incoming {
        take(Some(local), winner, meeting, circumstances)
    } else {
        // A parent that has acknowledged ours may have lost it since, to an eviction.
        let may_lack_ours = !is_known || (is_from_parent && circumstances.is_routed);
        let is_news = (may_lack_ours && incoming.stamp != own.stamp) || incoming.address != own.address;
        keep(local, winner, meeting, is_news, circumstances)
    };
    if let Some(held) = verdict.held.as_mut().filter(|_| is_lifted) {
        // Every site needs the new stamp, the row's author too.
        (held.cut, held.source) = (circumstances.cut, None);
    }
    verdict
}

/// The evicted version is forgotten. This site's later writes must then not pass for successors of those in it.
fn replace_evicted(local: &Held, incoming: &Version, circumstances: Circumstances<'_>) -> Verdict {
    let mut verdict = take(Some(local), incoming.clone(), Meeting::Succession, circumstances);
    if let Some(held) = verdict.held.as_mut().filter(|_| !incoming.knows_all_of(&local.version)) {
        held.salt = local.salt.rotate_left(7) ^ incoming.stamp.nonce ^ circumstances.cut.0 as u32;
    }
    verdict
}

fn is_from_off_path(version: &Version, circumstances: Circumstances<'_>) -> bool {
    circumstances.sender.is_some_and(|(_, edge)| !edge.leads_to(version.address))
}

fn take(
    local: Option<&Held>,
    version: Version,
    meeting: Meeting,
    circumstances: Circumstances<'_>,
) -> Verdict {
    let cut = circumstances.cut;
    let is_off_path = is_from_off_path(&version, circumstances);
    let must_evict = circumstances.is_eviction || (is_off_path && version.has_moved);
    let held = Held {
        is_evicted: circumstances.is_eviction,
        moved_at: if must_evict {
            cut
        } else {
            local.map_or(Cut::default(), |local| local.moved_at_after(&version, cut))
        },
        salt: local.map_or(0, |local| local.salt),
        known: None,
        cut,
        // A child that is off the path gets no row, but may be due an eviction.
        source: circumstances.sender.map(|(id, _)| id).filter(|_| !is_off_path),
        version,
    };
    Verdict { takes_incoming: true, meeting, held: Some(held) }
}

/// `is_news`: the sender has a version that lost, and must be sure to get ours.
fn keep(
    local: &Held,
    version: Version,
    meeting: Meeting,
    is_news: bool,
    circumstances: Circumstances<'_>,
) -> Verdict {
    let is_off_path = local.is_evicted || is_from_off_path(&version, circumstances);
    // The site that it is addressed to may leave before ours is sent, and the sender is then off the path too.
    let may_fall_off = is_news
        && version.address.is_some()
        && circumstances.sender.is_some_and(|(_, edge)| !edge.is_to_parent);
    let must_evict = may_fall_off || (is_off_path && (is_news || local.is_evicted || version.has_moved));
    let mut held = Held { version, ..local.clone() };
    if is_news || must_evict {
        held.cut = circumstances.cut;
        held.source = local.source.filter(|source| circumstances.sender.is_none_or(|(id, _)| id != *source));
    }
    if must_evict {
        held.moved_at = circumstances.cut;
    }
    Verdict { takes_incoming: false, meeting, held: (held != *local).then_some(held) }
}
