//! Where to go on from, and the proof that the binlog is still the one that was read.

use std::collections::BTreeMap;

use rowcast_capture::Capture;
use rowcast_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::Decoder;
use crate::source::binlog::{Event, FILE_START, Gtids, Kind, Place};

const NOTE: &str = "mysql/resume";
const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Resume {
    format: u32,
    /// `None` while only the GTIDs tell.
    pub anchor: Option<Anchor>,
    pub gtids: Gtids,
    /// Whether the last transaction had one, so that they can stand in for the anchor.
    pub has_gtids: bool,
    /// XA transactions that are prepared. One with captured changes has the place to read them from again.
    pub prepared: BTreeMap<String, Option<Place>>,
    /// At first, the tables are described between here and the anchor. DDL there makes a description doubtful.
    pub described_from: Option<Place>,
    /// The identity of the server that capture last moved away from.
    #[serde(default)]
    pub former_server: Option<String>,
}

/// A place in the binlog of one server.
#[derive(Clone, Serialize, Deserialize)]
pub struct Anchor {
    pub server: String,
    /// The files' name, without the number.
    pub stem: String,
    pub place: Place,
    /// When the file was begun, in Unix seconds.
    file_time: Option<u32>,
    /// The size and the fingerprint of the event that ends at the place.
    last_event: Option<(u32, u64)>,
}

impl Anchor {
    pub fn new(server: &str, stem: &str, place: Place) -> Self {
        Self { server: server.into(), stem: stem.into(), place, file_time: None, last_event: None }
    }
}

impl Resume {
    pub fn new(anchor: Anchor, described_from: Place, gtids: Gtids, has_gtids: bool) -> Self {
        let (anchor, described_from) = (Some(anchor), Some(described_from));
        Self {
            format: FORMAT,
            anchor,
            gtids,
            has_gtids,
            prepared: BTreeMap::new(),
            described_from,
            former_server: None,
        }
    }

    pub fn load(capture: &Capture) -> Result<Option<Self>> {
        match capture.load::<Self>(NOTE)? {
            Some(Self { format, .. }) if format > FORMAT => Err(Error::failed(format!(
                "a newer Rowcast wrote this change log: its resume point has format {format}, and this version reads {FORMAT}"
            ))
            .with_fix("upgrade Rowcast")),
            resume => Ok(resume),
        }
    }

    pub fn store(&self, capture: &mut Capture) -> Result<()> {
        capture.store(NOTE, self)
    }

    /// Where reading must begin. A request cannot name an offset past 4 GiB.
    pub fn first_needed(&self) -> Option<Place> {
        let Anchor { place, last_event, .. } = self.anchor.as_ref()?;
        let last = Place {
            offset: place.offset.saturating_sub(last_event.map_or(0, |last| last.0.into())),
            ..*place
        };
        let first = self.prepared.values().flatten().chain(&self.described_from).fold(last, |a, b| a.min(*b));
        Some(if first.offset > u32::MAX.into() { Place { offset: FILE_START, ..first } } else { first })
    }

    pub(super) fn is_prepared_at(&self, start: Place) -> bool {
        self.prepared.values().any(|place| *place == Some(start))
    }
}

impl Decoder {
    pub(super) fn rotate(&mut self, event: &Event<'_>) -> Result<()> {
        let (stem, place) = event.destination().ok_or_else(|| self.damaged())?;
        if place.file < self.at.file {
            return Err(Error::gap(format!("the binlog has gone back from {} to {place}", self.at)));
        }
        (self.at, self.server.stem) = (place, stem.into());
        Ok(())
    }

    pub(super) fn approach_resume_point(&mut self, event: &Event<'_>) -> Result<()> {
        let Some(anchor) = self.resume.anchor.as_mut() else { return Ok(()) };
        let is_its_file = event.kind == Kind::FormatDescription && self.at.file == anchor.place.file;
        if is_its_file && *anchor.file_time.get_or_insert(event.unix_seconds) != event.unix_seconds {
            return Err(self.replaced());
        }
        if self.at < anchor.place {
            return Ok(());
        }
        let is_its_event = anchor.last_event.is_none_or(|last| last == (event.bytes, event.fingerprint));
        if self.at > anchor.place || !is_its_event || self.group.is_some() {
            return Err(self.replaced());
        }
        (self.is_replaying, self.last_group_end, self.resume.described_from) = (false, self.at, None);
        Ok(())
    }

    /// Call after each event that leaves no group open.
    #[inline]
    pub(super) fn move_resume_point(&mut self, event: &Event<'_>, ends_group: bool) {
        if event.kind == Kind::FormatDescription {
            self.server.file_time = Some(event.unix_seconds);
        }
        if ends_group {
            self.last_group_end = self.at;
        }
        if self.anchor_at.take_if(|end| self.at >= *end).is_some() {
            let anchor = Anchor::new(&self.server.identity, &self.server.stem, self.at);
            self.resume.anchor = Some(Anchor { file_time: self.server.file_time, ..anchor });
        }
        let Some(anchor) = &mut self.resume.anchor else { return };
        if anchor.place.file != self.at.file {
            anchor.file_time = self.server.file_time;
            anchor.stem.clone_from(&self.server.stem);
        }
        // The server alters or leaves out some of the events between groups.
        (anchor.place, anchor.last_event) = (self.at, ends_group.then_some((event.bytes, event.fingerprint)));
    }

    pub(super) fn replaced(&self) -> Error {
        let place = self.resume.anchor.as_ref().map_or(self.at, |anchor| anchor.place);
        Error::gap(format!(
            "the binlog is not the one that was read up to {place}: it was reset or damaged, or another database \
             is at this address"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_past_four_gibibytes_is_reached_from_the_start_of_its_file() {
        for (offset, first) in [((1 << 32) - 1, (1 << 32) - 1), (1 << 32, FILE_START)] {
            let place = Place { file: 7, offset };
            let resume = Resume::new(Anchor::new("1", "binlog", place), place, Gtids::default(), false);
            assert_eq!(resume.first_needed(), Some(Place { file: 7, offset: first }));
        }
    }
}
