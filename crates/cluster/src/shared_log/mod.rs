//! A source's change log in a cluster.
//!
//! ```text
//!  Writer ─▶ scratch files ─▶ pieces in the store ─▶ listed in the catalog ─▶ every instance's Log
//! ```
//!
//! The list only ever grows by whole checkpoints, so a position that any instance has shown is final.
//! A writer that cannot tell whether its last write was listed ends its term, and opens the log again.

mod reading;
mod upkeep;
mod writing;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rowcast_log::{Log, SegmentInfo, Tip};
use rowcast_model::Result;
use rowcast_model::sql::{Sql, SqlRow};
use serde::{Deserialize, Serialize};

use self::reading::Reading;
use self::upkeep::Litter;
use self::writing::Term;
pub use self::writing::Upload;
use crate::pieces::{Folder, Piece};
use crate::{Cluster, Lease, View, from_json};

#[derive(Clone, Serialize, Deserialize)]
struct Segment {
    info: SegmentInfo,
    pieces: Vec<Piece>,
}

/// What the catalog had at `version`.
#[derive(Default)]
struct Known {
    version: i64,
    log: Option<Log>,
    segments: BTreeMap<u64, Segment>,
    /// What the capturing instance says of the source, and its lease.
    status: Option<(Arc<str>, i64)>,
}

pub struct SharedLog {
    cluster: Arc<Cluster>,
    source: String,
    folder: Folder,
    known: Mutex<Known>,
    /// While this instance writes the log.
    term: Mutex<Option<Arc<Term>>>,
    litter: Mutex<Litter>,
}

impl SharedLog {
    pub fn new(cluster: &Arc<Cluster>, source: &str) -> Arc<Self> {
        let folder = Folder {
            store: cluster.settings.store.clone(),
            name: format!("{}/sources/{source}", cluster.id),
        };
        let (known, term, litter) = Default::default();
        Arc::new(Self { cluster: cluster.clone(), source: source.into(), folder, known, term, litter })
    }

    /// `None` until one has been made. After a reset it is another.
    pub fn log(&self) -> Option<Log> {
        self.known.lock().log.clone()
    }

    pub fn version(&self) -> i64 {
        self.known.lock().version
    }

    /// Never ahead of the log.
    pub fn status(&self) -> Option<(Arc<str>, i64)> {
        self.known.lock().status.clone()
    }

    pub fn tell_status(&self, lease: &Lease, status: &str) -> Result<()> {
        let tell = "INSERT INTO logs (source, status, status_epoch) VALUES (?1, ?2, ?3)
                    ON CONFLICT (source) DO UPDATE SET status = ?2, status_epoch = ?3, version = logs.version + 1";
        self.cluster.fenced(lease, tell, &[(&self.source).into(), status.into(), lease.epoch.into()])
    }

    pub fn refresh(self: &Arc<Self>, view: View) -> Result<()> {
        let rows = self.cluster.read(view, |sql| self.fetch(sql))?;
        self.learn(&rows)
    }

    /// The log's row, beside each segment that may have changed since we last looked.
    fn fetch(&self, sql: &mut dyn Sql) -> Result<Vec<SqlRow>> {
        let known = self.known.lock();
        let log = known.log.as_ref().map(|log| i64::from(log.id().0));
        let last = known.segments.last_key_value().map_or(0, |(sequence, _)| *sequence as i64);
        drop(known);
        sql.query(
            "SELECT version, tip, status, status_epoch, (SELECT min(sequence) FROM segments WHERE source = ?1),
                    ARRAY_TO_JSON(ARRAY(SELECT description::json FROM segments
                        WHERE source = ?1 AND sequence >= CASE WHEN log_id = ?2 THEN ?3 ELSE 0 END ORDER BY sequence))
             FROM logs WHERE source = ?1",
            &[(&self.source).into(), log.into(), last.into()],
        )
    }

    fn learn(self: &Arc<Self>, rows: &[SqlRow]) -> Result<()> {
        let Some(row) = rows.first() else { return Ok(()) };
        let (version, status) =
            (row.get(0)?, row.optional::<String>(2)?.map(Arc::from).zip(row.optional(3)?));
        let tip: Option<Tip> = row.optional::<String>(1)?.as_deref().map(from_json).transpose()?;
        let (oldest, grown): (u64, Vec<Segment>) =
            (row.optional(4)?.unwrap_or(0), from_json(&row.get::<String>(5)?)?);
        let known = &mut *self.known.lock();
        if version <= known.version {
            return Ok(());
        }
        if known.log.as_ref().map(Log::id) != tip.as_ref().map(|tip| tip.segment.header.log) {
            known.segments.clear();
            known.log = tip
                .as_ref()
                .map(|tip| Log::mirrored(Arc::new(Reading::new(self, tip.segment.header.log)), tip));
        }
        let infos = Vec::from_iter(grown.iter().map(|segment| segment.info));
        known.segments.extend(grown.into_iter().map(|segment| (segment.info.header.sequence, segment)));
        known.segments = known.segments.split_off(&oldest);
        (known.version, known.status) = (version, status);
        if let Some((log, tip)) = known.log.as_ref().zip(tip) {
            log.follow(oldest, infos, tip);
        }
        Ok(())
    }
}
