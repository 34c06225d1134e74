//! Rows on the wire. Each side of a statement has a format, written in Firebird's BLR, and the server converts
//! between that and the statement's own types.

use std::borrow::Cow;

use jiff::civil::{Date, Time, date};
use jiff::{SignedDuration, Span};
use rowcast_model::{Error, Result};

use super::channel::Channel;
use super::error::{SqlError, code, unexpected};
use super::{Datum, MAX_TEXT_BYTES};
use crate::charset::Charset;

const FIRST_DAY: Date = date(1858, 11, 17);
/// Firebird counts time in these.
pub const TICK_MICROS: i64 = 100;
const UTC_ZONE: u32 = 1439;
const NONE: u8 = 0;
const OCTETS: u8 = 1;
const UTF8: u8 = 4;

/// The type of a result column or a parameter.
#[derive(Clone, Copy, Debug)]
pub enum Slot {
    Char { charset: u8, bytes: u16 },
    Varchar { charset: u8, bytes: u16 },
    Blob { charset: u8 },
    Integer { scale: u8 },
    Int128 { scale: u8 },
    Float,
    Double,
    Boolean,
    Date,
    Time,
    Timestamp,
    Instant,
    Array,
}

/// A value as it is sent, in which a blob may be only its number.
pub enum Cell {
    Value(Datum),
    Blob { id: u64, charset: u8 },
}

type Encoded<'a> = (Cow<'a, [u8]>, u8);

impl Slot {
    pub fn new(sql_type: i32, subtype: i32, scale: i32, length: i32) -> Self {
        let (charset, bytes, places) = (subtype as u8, length as u16, scale.unsigned_abs() as u8);
        match sql_type & !1 {
            452 => Self::Char { charset, bytes },
            448 => Self::Varchar { charset, bytes },
            520 => Self::Blob { charset: if subtype == 1 { scale as u8 } else { OCTETS } },
            496 | 500 | 580 => Self::Integer { scale: places },
            32752 => Self::Int128 { scale: places },
            482 => Self::Float,
            480 | 530 => Self::Double,
            32764 => Self::Boolean,
            570 => Self::Date,
            560 => Self::Time,
            510 => Self::Timestamp,
            32754 => Self::Instant,
            540 => Self::Array,
            // The server spells out any other type.
            _ => Self::Varchar { charset: UTF8, bytes: 512 },
        }
    }

    fn blr(self, blr: &mut Vec<u8>) {
        match self {
            Self::Char { charset, bytes } => {
                blr.extend([15, charset, 0].into_iter().chain(bytes.to_le_bytes()))
            }
            Self::Varchar { charset, bytes } => {
                blr.extend([38, charset, 0].into_iter().chain(bytes.to_le_bytes()))
            }
            Self::Blob { .. } | Self::Array => blr.extend([9, 0]),
            Self::Integer { scale } => blr.extend([16, scale.wrapping_neg()]),
            Self::Int128 { scale } => blr.extend([26, scale.wrapping_neg()]),
            Self::Float => blr.push(10),
            Self::Double => blr.push(27),
            Self::Boolean => blr.push(23),
            Self::Date => blr.push(12),
            Self::Time => blr.push(13),
            Self::Timestamp => blr.push(35),
            Self::Instant => blr.push(29),
        }
    }

    fn read(self, channel: &mut Channel, none: Charset) -> Result<Cell> {
        Ok(Cell::Value(match self {
            Self::Char { charset, bytes } => {
                let mut bytes = channel.padded(bytes.into())?;
                if charset != OCTETS {
                    bytes.truncate(bytes.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1));
                }
                decode(bytes, charset, none)
            }
            Self::Varchar { charset, .. } => decode(channel.string()?, charset, none),
            Self::Blob { charset } => {
                return Ok(Cell::Blob { id: u64::from_be_bytes(channel.array()?), charset });
            }
            Self::Integer { scale } => {
                Datum::Number { units: i64::from_be_bytes(channel.array()?).into(), scale }
            }
            Self::Int128 { scale } => Datum::Number { units: i128::from_be_bytes(channel.array()?), scale },
            Self::Float => Datum::Float(f32::from_be_bytes(channel.array()?)),
            Self::Double => Datum::Double(f64::from_be_bytes(channel.array()?)),
            Self::Boolean => Datum::Boolean(channel.array::<4>()?[0] != 0),
            Self::Date => Datum::Date(read_date(channel)?),
            Self::Time => Datum::Time(read_time(channel)?),
            Self::Timestamp => Datum::Timestamp(read_date(channel)?.to_datetime(read_time(channel)?)),
            Self::Instant => {
                let moment = read_date(channel)?.to_datetime(read_time(channel)?);
                channel.word().map(|_zone| Datum::Instant(moment))?
            }
            Self::Array => return Err(Error::failed("Rowcast cannot read a Firebird array")),
        }))
    }

    /// The bytes to send for a value that has some, and their character set.
    pub fn encode(self, datum: &Datum, none: Charset) -> Result<Option<Encoded<'_>>, SqlError> {
        let charset = match self {
            Self::Char { charset, .. } | Self::Varchar { charset, .. } | Self::Blob { charset } => charset,
            _ => UTF8,
        };
        Ok(Some(match datum {
            Datum::Text(text) if charset == NONE => {
                let bytes =
                    none.encode(text).ok_or_else(|| SqlError::new(vec![(code::TRANSLITERATION, vec![])]));
                (bytes?, NONE)
            }
            Datum::Text(text) => (text.as_bytes().into(), UTF8),
            Datum::RawText(bytes) | Datum::Binary(bytes) => (bytes.into(), OCTETS),
            Datum::Number { units, .. } if i64::try_from(*units).is_err() => {
                (datum.to_string().into_bytes().into(), UTF8)
            }
            _ => return Ok(None),
        }))
    }
}

pub fn decode(bytes: Vec<u8>, charset: u8, none: Charset) -> Datum {
    let text = match charset {
        OCTETS => return Datum::Binary(bytes),
        NONE => none.decode(bytes),
        _ => Charset::Utf8.decode(bytes),
    };
    text.map_or_else(Datum::RawText, Datum::Text)
}

fn read_date(channel: &mut Channel) -> Result<Date> {
    let days = Span::new().try_days(channel.word()?.cast_signed());
    days.and_then(|days| FIRST_DAY.checked_add(days)).map_err(|_| unexpected("a date"))
}

fn read_time(channel: &mut Channel) -> Result<Time> {
    let since_midnight = SignedDuration::from_micros(i64::from(channel.word()?) * TICK_MICROS);
    Time::midnight().checked_add(since_midnight).map_err(|_| unexpected("a time"))
}

fn day_number(date: Date) -> [u8; 4] {
    ((date.duration_since(FIRST_DAY).as_hours() / 24) as i32).to_be_bytes()
}

fn ticks(time: Time) -> [u8; 4] {
    ((time.duration_since(Time::midnight()).as_micros() as i64 / TICK_MICROS) as u32).to_be_bytes()
}

pub fn format(slots: &[Slot]) -> Vec<u8> {
    if slots.is_empty() {
        return Vec::new();
    }
    let mut blr = vec![5, 2, 4, 0];
    blr.extend((slots.len() as u16).wrapping_mul(2).to_le_bytes());
    for slot in slots {
        slot.blr(&mut blr);
        // Its NULL flag.
        blr.extend([7, 0]);
    }
    blr.extend([255, 76]);
    blr
}

pub fn read_row(channel: &mut Channel, slots: &[Slot], none: Charset) -> Result<Vec<Cell>> {
    let nulls = channel.padded(slots.len().div_ceil(8))?;
    let mut row = Vec::with_capacity(slots.len());
    for (index, slot) in slots.iter().enumerate() {
        let is_null = nulls[index / 8] >> (index % 8) & 1 == 1;
        let cell = if is_null { Ok(Cell::Value(Datum::Null)) } else { slot.read(channel, none) };
        row.push(cell.map_err(|error| channel.fail(error))?);
    }
    Ok(row)
}

/// A row of parameters, each in the type of its value.
pub struct Parameters {
    slots: Vec<Slot>,
    /// A bit for each NULL, and then the other values.
    body: Vec<u8>,
}

impl Parameters {
    pub fn new(count: usize) -> Self {
        Self { slots: Vec::with_capacity(count), body: vec![0; count.div_ceil(8).next_multiple_of(4)] }
    }

    fn push_raw(&mut self, slot: Slot, parts: &[&[u8]]) {
        self.slots.push(slot);
        parts.iter().for_each(|part| self.body.extend_from_slice(part));
        self.body.resize(self.body.len().next_multiple_of(4), 0);
    }

    pub fn push_bytes(&mut self, bytes: &[u8], charset: u8) -> Result<(), SqlError> {
        if bytes.len() > MAX_TEXT_BYTES {
            return Err(SqlError::new(vec![(code::ARITHMETIC, vec![]), (code::TRUNCATION, vec![])]));
        }
        let slot = Slot::Varchar { charset, bytes: bytes.len().max(1) as u16 };
        self.push_raw(slot, &[&(bytes.len() as u32).to_be_bytes(), bytes]);
        Ok(())
    }

    pub fn push_blob(&mut self, id: u64) {
        self.push_raw(Slot::Blob { charset: OCTETS }, &[&id.to_be_bytes()]);
    }

    /// For a value that `Slot::encode` has no bytes for.
    pub fn push(&mut self, datum: &Datum) {
        match *datum {
            Datum::Boolean(truth) => self.push_raw(Slot::Boolean, &[&[truth.into()]]),
            Datum::Number { units, scale } => {
                self.push_raw(Slot::Integer { scale }, &[&(units as i64).to_be_bytes()])
            }
            Datum::Float(number) => self.push_raw(Slot::Float, &[&number.to_be_bytes()]),
            Datum::Double(number) => self.push_raw(Slot::Double, &[&number.to_be_bytes()]),
            Datum::Date(date) => self.push_raw(Slot::Date, &[&day_number(date)]),
            Datum::Time(time) => self.push_raw(Slot::Time, &[&ticks(time)]),
            Datum::Timestamp(at) => {
                self.push_raw(Slot::Timestamp, &[&day_number(at.date()), &ticks(at.time())])
            }
            Datum::Instant(at) => {
                self.push_raw(
                    Slot::Instant,
                    &[&day_number(at.date()), &ticks(at.time()), &UTC_ZONE.to_be_bytes()],
                );
            }
            Datum::Null | Datum::Text(_) | Datum::RawText(_) | Datum::Binary(_) => {
                let index = self.slots.len();
                self.body[index / 8] |= 1 << (index % 8);
                self.slots.push(Slot::Integer { scale: 0 });
            }
        }
    }

    pub fn bytes(&self) -> usize {
        self.body.len()
    }

    pub fn put(&self, channel: &mut Channel) {
        channel
            .put_string(&format(&self.slots))
            .put(&[0, (!self.slots.is_empty()).into()])
            .put_padded(&self.body);
    }
}
