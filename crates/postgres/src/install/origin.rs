//! Which database a log was filled from, and the proof that a server has the same history.
//!
//! A primary and its standbys share a system identifier. What parts them is the timeline, which a promotion
//! begins at the end of the WAL that the standby has:
//!
//! ```text
//!  timeline 1  ────────┬───────╳   a log that ends past the fork has what the promoted server never had,
//!  timeline 2     fork └─────────▶ however far that has written since
//! ```

use rowcast_model::{Error, ErrorKind, Result, Scn};
use serde::{Deserialize, Serialize};

use super::Publications;
use crate::catalog::Oid;
use crate::server::Server;
use crate::wire::error::UNDEFINED_FILE;
use crate::wire::{Connection, unexpected};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub system: String,
    pub timeline: u32,
    /// Each earlier timeline, and where it was left: two standbys can be promoted to the same number. Empty if
    /// it is not known.
    #[serde(default)]
    forks: Vec<(u32, u64)>,
    pub database: Oid,
    pub slot: String,
    pub publications: Publications,
}

impl Origin {
    pub const NOTE: &str = "postgres/origin";

    pub fn identify(
        replication: &mut Connection,
        server: &Server,
        slot: String,
        publications: Publications,
    ) -> Result<Self> {
        let fields = replication.texts("IDENTIFY_SYSTEM")?;
        let [system, timeline, ..] = fields.as_slice() else { return Err(unexpected("an identity")) };
        let timeline = timeline.parse().map_err(|_| unexpected("a timeline"))?;
        let history = match (timeline > 1).then(|| replication.texts(&format!("TIMELINE_HISTORY {timeline}")))
        {
            Some(Err(error)) if error.is(&[UNDEFINED_FILE]) => None,
            answer => answer.transpose()?.and_then(|mut fields| fields.pop()),
        };
        let forks = parse_history(&history.unwrap_or_default());
        Ok(Self {
            system: system.clone(),
            timeline,
            forks,
            database: server.database_oid,
            slot,
            publications,
        })
    }

    /// Checks that the server is this one still, or its successor, with all the history up to `head`.
    pub fn verify(
        &mut self,
        replication: &mut Connection,
        server: &Server,
        head: Scn,
        has_other_hosts: bool,
    ) -> Result<()> {
        let now = Self::identify(replication, server, self.slot.clone(), self.publications.clone())?;
        if (&now.system, now.database) != (&self.system, self.database) {
            return Err(Error::gap(
                "another database is at this address now, not the one that the change log was made from",
            ));
        }
        if now.timeline < self.timeline {
            let cause = format!(
                "the server is on timeline {}, and capture has gone on to {}: it is a former primary, or was restored",
                now.timeline, self.timeline
            );
            let kind = if has_other_hosts { ErrorKind::Unreachable } else { ErrorKind::Gap };
            let fix = "start the server that took over; if that is gone for good, name this one alone";
            return Err(Error { fix: has_other_hosts.then(|| fix.into()), ..Error::new(kind, cause) });
        }
        let flushed = Scn(replication.one("SELECT to_json(pg_current_wal_flush_lsn() - '0/0')")?);
        let how = match self.shared_until(&now, flushed) {
            Some(end) if end >= head => {
                *self = now;
                return Ok(());
            }
            Some(end) => {
                format!("its history is ours only up to SCN {}, and capture is at {}", end.0, head.0)
            }
            None => format!("it does not descend from the timeline {} that was read", self.timeline),
        };
        Err(Error::gap(format!(
            "the server lacks changes that were already captured, as it was restored or failed over: {how}"
        )))
    }

    /// How far a server that has written up to `flushed` has the WAL of our timeline.
    fn shared_until(&self, now: &Self, flushed: Scn) -> Option<Scn> {
        if self.forks.iter().zip(&now.forks).any(|(ours, theirs)| ours != theirs) {
            return None;
        }
        let fork = now.forks.iter().find(|(timeline, _)| *timeline == self.timeline);
        if now.timeline == self.timeline { Some(flushed) } else { fork.map(|(_, end)| Scn(*end)) }
    }

    pub fn start_command(&self, from: Scn, streams_open_transactions: bool) -> String {
        format!(
            "START_REPLICATION SLOT {} LOGICAL {:X}/{:X} (proto_version '2', messages 'true', streaming '{}', \
             publication_names '{}')",
            self.slot,
            from.0 >> 32,
            from.0 as u32,
            streams_open_transactions,
            self.publications.both().join(",")
        )
    }
}

fn parse_history(history: &str) -> Vec<(u32, u64)> {
    let fork = |line: &str| {
        let mut words = line.split_whitespace();
        Some((words.next()?.parse().ok()?, parse_lsn(words.next()?)?.0))
    };
    history.lines().filter_map(fork).collect()
}

pub(super) fn parse_lsn(text: &str) -> Option<Scn> {
    let (high, low) = text.split_once('/')?;
    Some(Scn(
        u64::from(u32::from_str_radix(high, 16).ok()?) << 32 | u64::from(u32::from_str_radix(low, 16).ok()?)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From a note as the first release stored it.
    fn origin(timeline: u32, history: &str) -> Origin {
        let note = r#"{"system":"7","timeline":1,"database":5,"slot":"s","publications":{"inserts":"i","updates":"u"}}"#;
        Origin { timeline, forks: parse_history(history), ..serde_json::from_str(note).unwrap() }
    }

    #[test]
    fn a_history_says_where_each_timeline_ended() {
        let now = origin(12, "1\t0/3000000\tno recovery target specified\n\n11\t1/A0\tbefore 2026-01-01\n");
        assert_eq!(
            [1, 11, 2, 12].map(|timeline| origin(timeline, "").shared_until(&now, Scn(u64::MAX))),
            [Some(Scn(0x300_0000)), Some(Scn(0x1_0000_00a0)), None, Some(Scn(u64::MAX))]
        );
    }

    #[test]
    fn a_timeline_of_the_same_number_from_another_fork_is_not_ours() {
        let ours = origin(2, "1\t0/10\t");
        assert_eq!(ours.shared_until(&origin(2, "1\t0/20\t"), Scn(99)), None);
        assert_eq!(ours.shared_until(&origin(3, "1\t0/20\t\n2\t0/30\t"), Scn(99)), None);
        assert_eq!(ours.shared_until(&origin(3, "1\t0/10\t\n2\t0/30\t"), Scn(99)), Some(Scn(0x30)));
    }
}
