//! Polls the catalog. With no event trigger this is how DDL is noticed; with one, it catches what
//! fires none, such as the truncation of a partition.
//!
//! The catalog now is ahead of the stream, so each look waits until the stream has caught up with it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rowcast_model::{Result, Scn};

use super::observation::{Logged, Observation};
use super::start::require_publications;
use super::tables::Tables;
use crate::catalog::{Oid, Visibility, Xid, barrier};
use crate::decode::Effects;
use crate::install::update_membership;
use crate::wire::Connection;

const POLL_EVERY: Duration = Duration::from_secs(1);
const HURRIED_POLL_EVERY: Duration = Duration::from_millis(100);
/// On a very large catalog polls are spaced out, to take no more than this share of a server core.
const REST_FOR_EACH_POLL: u32 = 30;

/// Changes whenever a row that `Observation` reads does.
const FINGERPRINT: &str = "
    SELECT count(*) || ' ' || coalesce(sum(hashtext(xmin::text || ' ' || id)), 0) FROM (
        SELECT xmin, oid AS id FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p', 'i') AND relpersistence <> 't'
        UNION ALL SELECT a.xmin, c.oid FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0
                  WHERE c.oid >= 16384 AND a.attrelid >= 16384 AND c.relkind IN ('r', 'p') AND c.relpersistence <> 't'
        UNION ALL SELECT xmin, indexrelid FROM pg_index WHERE indisreplident
        UNION ALL SELECT xmin, oid FROM pg_namespace
        UNION ALL SELECT xmin, oid FROM pg_enum
        UNION ALL SELECT xmin, oid FROM pg_publication
        UNION ALL SELECT xmin, oid FROM pg_publication_rel) AS versions";

/// What the poll saw, the fingerprint, and the microseconds that it took.
type Poll = (Visibility, String, u32);

fn poll_sql() -> String {
    let micros =
        "least(greatest(extract(epoch FROM clock_timestamp() - statement_timestamp()), 0), 60) * 1e6";
    format!("SELECT json_build_array({}, ({FINGERPRINT}), ({micros})::int)", Visibility::SQL)
}

/// A look that waits for the stream to pass its position.
struct Waiting {
    position: Scn,
    /// The position of the earliest look that it stands in for.
    due_since: Scn,
    observation: Observation,
}

pub struct Watch {
    /// The oldest and the newest.
    waiting: VecDeque<Waiting>,
    /// `None` makes the next poll take a full look.
    fingerprint: Option<String>,
    is_asking: bool,
    polled_at: Instant,
    polled_through: Scn,
    rest: Duration,
    visibility: Visibility,
    unseen: Vec<Logged>,
}

impl Watch {
    /// `may_have_unseen`: an earlier connection may have logged commits that still wait for a standby.
    pub fn new(sql: &mut Connection, may_have_unseen: bool) -> Result<Self> {
        let visibility = sql.one(&format!("SELECT {}", Visibility::SQL))?;
        let suspects: Vec<(Xid, Vec<Oid>)> = sql.all(&format!(
            "SELECT json_build_array(backend_xid::text::int8, array_agg(coalesce(pg_partition_root(relation)::oid, relation)::int8))
             FROM pg_stat_activity JOIN pg_locks USING (pid)
             WHERE {may_have_unseen} AND backend_xid IS NOT NULL AND (state IS NULL OR wait_event = 'SyncRep')
               AND relation IS NOT NULL AND mode <> 'AccessShareLock' AND datname = current_database()
             GROUP BY backend_xid::text"
        ))?;
        Ok(Self {
            waiting: VecDeque::new(),
            fingerprint: None,
            is_asking: false,
            polled_at: Instant::now(),
            polled_through: Scn(0),
            rest: Duration::ZERO,
            visibility,
            unseen: suspects
                .into_iter()
                .map(|(xid, written)| Logged { xid, written, altered: Vec::new() })
                .collect(),
        })
    }

    #[inline]
    pub fn note_logged(&mut self, xid: Xid, effects: Effects) {
        let altered = effects.altered().collect();
        let logged = Logged { xid, written: effects.written, altered };
        self.waiting.iter_mut().for_each(|waiting| waiting.observation.note(&logged));
        if !self.visibility.sees(xid) {
            self.unseen.push(logged);
        }
    }

    /// Whether a query with this visibility sees every logged change of the table.
    pub fn all_logged_are_seen(&self, table: Oid, visibility: &Visibility) -> bool {
        let concerns = |logged: &&Logged| logged.written.contains(&table) || logged.altered.contains(&table);
        self.unseen.iter().filter(concerns).all(|logged| visibility.sees(logged.xid))
    }

    /// Asks for a full look soon.
    pub fn hurry(&mut self) {
        self.fingerprint = None;
    }

    /// `passed` is the stream's position; DDL writes WAL, so if that stands still there is nothing to see.
    /// Changes do not wait for such a poll: its answer is taken up by a later call.
    pub fn poll_if_due(&mut self, sql: &mut Connection, tables: &Tables, passed: Option<Scn>) -> Result<()> {
        if self.is_asking {
            return sql.take_ahead()?.map_or(Ok(()), |answer| self.take_up(answer, sql, tables));
        }
        let every = if self.fingerprint.is_none() { HURRIED_POLL_EVERY } else { POLL_EVERY };
        let may_have_changed =
            self.fingerprint.is_none() || passed.is_none_or(|passed| passed > self.polled_through);
        if may_have_changed && self.polled_at.elapsed() >= every.max(self.rest) {
            self.polled_through = passed.unwrap_or(self.polled_through);
            if self.fingerprint.is_none() {
                return self.poll(sql, tables);
            }
            sql.ask_ahead(&poll_sql())?;
            self.is_asking = true;
        }
        Ok(())
    }

    pub fn poll(&mut self, sql: &mut Connection, tables: &Tables) -> Result<()> {
        let answer = sql.one(&poll_sql())?;
        self.take_up(answer, sql, tables)
    }

    fn take_up(&mut self, answer: Poll, sql: &mut Connection, tables: &Tables) -> Result<()> {
        let (visibility, fingerprint, micros) = answer;
        self.is_asking = false;
        self.rest = Duration::from_micros(micros.into()) * REST_FOR_EACH_POLL;
        self.visibility = visibility;
        self.unseen.retain(|logged| !self.visibility.sees(logged.xid));
        if self.fingerprint.as_ref() != Some(&fingerprint) {
            self.fingerprint = Some(fingerprint);
            self.look(sql, tables)?;
        }
        self.polled_at = Instant::now();
        Ok(())
    }

    fn look(&mut self, sql: &mut Connection, tables: &Tables) -> Result<()> {
        require_publications(sql, &tables.publications)?;
        let mut observation = Observation::read(sql)?;
        if update_membership(sql, &tables.publications, &observation.tables, &tables.filter)? {
            observation = Observation::read(sql)?;
            // What met a lock is tried again at the next poll.
            self.fingerprint = Some(String::new());
        }
        self.unseen.iter().for_each(|logged| observation.note(logged));
        let position = barrier(sql)?;
        let due_since = self.waiting.remove(1).map_or(position, |replaced| replaced.due_since);
        self.waiting.push_back(Waiting { position, due_since, observation });
        Ok(())
    }

    /// A look that the stream has caught up with.
    pub fn take_ready(&mut self, passed: Scn) -> Option<Observation> {
        self.waiting.front().filter(|waiting| waiting.position <= passed)?;
        self.waiting.pop_front().map(|waiting| waiting.observation)
    }

    /// Whether every look that was taken before `position` has been applied.
    pub fn is_settled_through(&self, position: Scn) -> bool {
        self.waiting.iter().all(|waiting| waiting.due_since > position)
    }

    pub fn is_waiting(&self) -> bool {
        self.is_asking || !self.waiting.is_empty()
    }
}
