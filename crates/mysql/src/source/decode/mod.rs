//! From the binlog's events to the change log's transactions.
//!
//! The binlog is a run of *groups*: a GTID, and then a transaction or a lone statement. The resume point and the
//! history of definitions move only at the end of a group, and together.

mod cascades;
mod definitions;
mod fields;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod group;
mod images;
mod renames;
mod resume;
mod rows;
mod savepoints;
mod statements;
mod window;

use std::collections::HashMap;

use rowcast_capture::Capture;
use rowcast_model::{Error, Result, UnixMicros};

use self::group::Group;
pub use self::resume::{Anchor, Resume};
use self::rows::Mapping;
pub use self::window::Window;
use super::binlog::{Event, Kind, Opening, Payload, Place};
use super::schema::History;
use super::scope::Scope;
use super::server::Server;

/// Tables get new numbers as the server opens them again, so old ones must go.
const MOST_MAPPINGS: usize = 10_000;

pub struct Decoder {
    pub server: Server,
    pub scope: Scope,
    pub history: History,
    resume: Resume,
    /// The end of the last event.
    at: Place,
    /// The end of the last group.
    pub last_group_end: Place,
    pub last_commit_time: UnixMicros,
    /// What is read lies before the resume point.
    is_replaying: bool,
    /// While the place is found by GTIDs: from where on the server leaves nothing out.
    anchor_at: Option<Place>,
    has_checksums: bool,
    /// From a group's commit until the resume point has moved past it.
    is_committing: bool,
    group: Option<Group>,
    /// XA transactions with captured changes, by name.
    prepared: HashMap<String, Group>,
    mappings: HashMap<u64, Mapping>,
    pub window: Option<Window>,
}

impl Decoder {
    /// `anchor_at` is the binlog's end if it is asked for by GTIDs.
    pub fn new(
        server: Server,
        scope: Scope,
        history: History,
        resume: Resume,
        anchor_at: Option<Place>,
    ) -> Self {
        Self {
            server,
            scope,
            history,
            at: Place::default(),
            last_group_end: Place::default(),
            last_commit_time: UnixMicros::default(),
            is_replaying: anchor_at.is_none(),
            anchor_at,
            resume,
            has_checksums: false,
            is_committing: false,
            group: None,
            prepared: HashMap::new(),
            mappings: HashMap::new(),
            window: None,
        }
    }

    /// Every group that ends up to here is in the log. `None` until the resume point is found.
    #[inline]
    pub fn passed(&self) -> Option<Place> {
        self.resume.anchor.as_ref().filter(|_| !self.is_replaying).map(|anchor| anchor.place)
    }

    #[inline]
    pub fn is_in_group(&self) -> bool {
        self.group.is_some()
    }

    /// After an error: whether the log, the history and the resume point still agree.
    pub fn is_intact(&self) -> bool {
        !self.is_committing
    }

    pub fn resume(&self) -> &Resume {
        &self.resume
    }

    /// Call before the log may be synced. The history is left alone inside a group, which may have changed it.
    pub fn store(&mut self, capture: &mut Capture) -> Result<()> {
        if self.group.is_none() {
            self.history.store(capture)?;
        }
        self.resume.store(capture)
    }

    pub fn spill_old(&mut self) -> Result<()> {
        self.group
            .iter_mut()
            .chain(self.prepared.values_mut())
            .try_for_each(|group| group.events.spill_if_old())
    }

    #[inline]
    pub fn read(&mut self, capture: &mut Capture, bytes: &[u8]) -> Result<()> {
        let event = Event::parse(bytes, self.has_checksums).ok_or_else(|| self.damaged())?;
        match event.kind {
            Kind::Rotate => return self.rotate(&event),
            Kind::Heartbeat if self.anchor_at.is_none() => return Ok(()),
            _ => {}
        }
        let (start, was_in_group) = (self.at, self.group.is_some());
        self.at.offset = event.end_after(start.offset);
        if event.kind == Kind::FormatDescription {
            self.has_checksums = event.announces_checksums().ok_or_else(|| self.damaged())?;
            // A crash can cut a file short in the middle of a transaction, which then never committed.
            self.group = None;
        }
        self.dispatch(capture, &event, start)?;
        if self.is_replaying {
            self.approach_resume_point(&event)?;
            // The resume point no longer says to look for DDL, so what was found must be stored with it.
            return if self.is_replaying { Ok(()) } else { self.store(capture) };
        }
        if self.group.is_none() {
            self.move_resume_point(&event, was_in_group);
            if self.history.has_changed() {
                self.store(capture)?;
            }
            self.is_committing = false;
        }
        Ok(())
    }

    #[inline]
    fn dispatch(&mut self, capture: &mut Capture, event: &Event<'_>, start: Place) -> Result<()> {
        match event.kind {
            Kind::MysqlGtid { .. } | Kind::AnonymousGtid | Kind::MariadbGtid => {
                let opening =
                    Opening::parse(event).filter(|_| self.group.is_none()).ok_or_else(|| self.damaged())?;
                if !self.is_replaying {
                    self.server.replicas.wait_for(&opening.gtid, capture)?;
                }
                if self.mappings.len() > MOST_MAPPINGS {
                    self.mappings.clear();
                }
                let is_wanted = !self.is_replaying || self.resume.is_prepared_at(start);
                self.group = Some(Group::new(opening, start, capture.writer.begin(), is_wanted));
                Ok(())
            }
            Kind::Idle | Kind::Heartbeat | Kind::Rotate | Kind::FormatDescription | Kind::StartEncryption => {
                Ok(())
            }
            // Reading may begin with the last event of a group.
            _ if self.is_replaying && self.group.is_none() => Ok(()),
            Kind::TableMap => self.map_table(capture, event.body),
            Kind::Rows { change, has_extra, is_compressed } => {
                self.read_rows(event.body, change, has_extra, is_compressed)
            }
            Kind::Commit => self.commit(capture, event),
            Kind::Query { is_compressed } => self.read_statement(capture, event, is_compressed),
            Kind::LoadData => self.read_load_data(capture, event),
            Kind::Prepare => self.prepare(capture, event),
            Kind::Payload => self.unpack(capture, event, start),
            Kind::Incident if self.is_replaying => {
                self.group = None;
                Ok(())
            }
            Kind::Incident => Err(Error::gap(format!(
                "the server has noted at {start} that it failed to write some changes to its binlog"
            ))),
            Kind::Unknown(code) => Err(Error::failed(format!(
                "the event at {start} has the type {code}, which Rowcast does not know"
            ))
            .with_fix("upgrade Rowcast; nothing is lost while the server keeps that file")),
        }
    }

    fn unpack(&mut self, capture: &mut Capture, event: &Event<'_>, start: Place) -> Result<()> {
        let mut payload = Payload::parse(event.body).ok_or_else(|| self.damaged())?;
        loop {
            let bytes = payload.next_event().ok_or_else(|| self.damaged())?;
            if bytes.is_empty() {
                return Ok(());
            }
            let inner = Event::parse(bytes, false).filter(|inner| inner.kind != Kind::Payload);
            self.dispatch(capture, &inner.ok_or_else(|| self.damaged())?, start)?;
            capture.stop.check()?;
        }
    }

    #[cold]
    fn damaged(&self) -> Error {
        if self.is_replaying {
            return self.replaced();
        }
        Error::gap(format!("the binlog is damaged near {}", self.at))
    }
}
