use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Error;

/// System change number: grows with commit order in one source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Scn(pub u64);

/// Tells one change log from another, so that a position is never applied to the wrong one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogId(pub u32);

impl fmt::Display for LogId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

/// Orders the units of a log. A source transaction has `step` 0; what Rowcast itself puts between
/// two transactions (a piece of a snapshot, say) shares the earlier one's SCN and counts up from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UnitId {
    pub scn: Scn,
    pub step: u32,
}

/// The place of one event. Its text sorts bytewise in delivery order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub log: LogId,
    pub unit: UnitId,
    /// Counts the events of the unit from 0.
    pub index: u64,
}

impl Position {
    /// The index of a unit's last event, whatever the unit's length. It is also the most that fits
    /// the text form: a trillion events in one transaction.
    pub const LAST_INDEX: u64 = (1 << 40) - 1;
    const TEXT_BYTES: usize = 45;

    pub fn end_of(log: LogId, unit: UnitId) -> Self {
        Self { log, unit, index: Self::LAST_INDEX }
    }

    /// For a format that writes one event as two. The first half's text is that of `preceding` with this after
    /// it, which sorts between the two events, and reads back as the earlier one.
    pub const HALFWAY: &str = ".5";

    /// Reading after the result begins with this event.
    #[must_use]
    pub fn preceding(self) -> Self {
        Self { index: self.index.saturating_sub(1), ..self }
    }

    pub fn text(&self) -> [u8; Self::TEXT_BYTES] {
        let mut text = [b'-'; Self::TEXT_BYTES];
        write_hex(&mut text[..8], self.log.0.into());
        write_hex(&mut text[9..25], self.unit.scn.0);
        write_hex(&mut text[26..34], self.unit.step.into());
        write_hex(&mut text[35..], self.index);
        text
    }
}

fn write_hex(digits: &mut [u8], mut number: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b"0123456789abcdef"[(number & 15) as usize];
        number >>= 4;
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.text()))
    }
}

impl FromStr for Position {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let whole = text.strip_suffix(Self::HALFWAY).unwrap_or(text);
        let parse = || {
            let mut parts = whole.split('-').map(|part| u64::from_str_radix(part, 16).ok());
            let log = LogId(parts.next()??.try_into().ok()?);
            let unit = UnitId { scn: Scn(parts.next()??), step: parts.next()??.try_into().ok()? };
            Some(Self { log, unit, index: parts.next()?? })
        };
        parse().filter(|position| position.text() == whole.as_bytes()).ok_or_else(|| {
            Error::usage(format!("{text:?} is not a position"))
                .with_fix("copy the \"position\" field of an event, unchanged")
        })
    }
}

impl Serialize for Position {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Position {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_sorts_as_positions_do_and_reads_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut random = || Position {
            log: LogId(7),
            unit: UnitId { scn: Scn(rng.u64(..) >> rng.u32(..64)), step: rng.u32(..) >> rng.u32(..32) },
            index: rng.u64(..=Position::LAST_INDEX) >> rng.u32(..40),
        };
        for _ in 0..10_000 {
            let (a, b) = (random(), random());
            assert_eq!(a.cmp(&b), a.text().cmp(&b.text()));
            assert_eq!(a.to_string().parse(), Ok(a));
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "1-2-3-4", "é", "00000007-0000000000000001-00000000-0000000001-"] {
            assert!(text.parse::<Position>().is_err(), "{text}");
        }
    }
}
