//! From a value as the binlog stores it to the log's form. A snapshot's values come through here too, so that
//! the two cannot disagree.

mod address;
mod json;
mod json_diff;
mod number;
mod text_form;
mod time;

use std::rc::Rc;

use rowcast_model::{RowWriter, Value};

pub use self::json_diff::apply_json_diff;
pub use self::number::decimal_bytes;
pub use self::text_form::TextForm;
use super::binlog::inflate;
use super::charset::Charset;

#[derive(Clone)]
pub enum Codec {
    Signed,
    Unsigned,
    Bit,
    Year,
    Float,
    Decimal {
        precision: u32,
        scale: u32,
    },
    Date,
    Time,
    DateTime,
    Timestamp,
    /// The three as servers stored them before fractions of a second.
    OldTime,
    OldDateTime,
    OldTimestamp,
    Text(Rc<Charset>),
    /// The binlog leaves out the zero bytes at the end of a value that has a fixed length.
    Binary {
        padded_to: usize,
    },
    Enum(Vec<String>),
    Set(Vec<String>),
    Json,
    Uuid,
    Inet4,
    Inet6,
    /// MariaDB's `COMPRESSED`.
    Compressed(Box<Codec>),
}

impl Codec {
    /// `None` if the bytes are no such value. `text` is only room to work in.
    #[inline]
    pub fn push(&self, row: &mut RowWriter<'_>, stored: &[u8], text: &mut Vec<u8>) -> Option<()> {
        text.clear();
        let mut digits = itoa::Buffer::new();
        let value = match self {
            Self::Signed => Value::Integer(digits.format(number::signed(stored)?).as_bytes()),
            Self::Unsigned => Value::Integer(digits.format(number::little_endian(stored)).as_bytes()),
            Self::Bit => Value::Integer(digits.format(number::big_endian(stored)).as_bytes()),
            Self::Year => {
                let year = number::little_endian(stored);
                Value::Integer(digits.format(if year == 0 { 0 } else { 1900 + year }).as_bytes())
            }
            Self::Float => {
                match stored.try_into() {
                    Ok(bytes) => number::push_float(row, f32::from_le_bytes(bytes)),
                    Err(_) => number::push_float(row, f64::from_le_bytes(stored.try_into().ok()?)),
                }
                return Some(());
            }
            Self::Text(charset) => charset.decode(stored, text),
            Self::Binary { padded_to } if stored.len() < *padded_to => {
                text.extend_from_slice(stored);
                text.resize(*padded_to, 0);
                Value::Binary(text)
            }
            Self::Binary { .. } => Value::Binary(stored),
            // 0 is what the server stores for a label that it does not have.
            Self::Enum(labels) => match number::little_endian(stored).checked_sub(1) {
                None => Value::Text(b""),
                Some(place) => Value::Text(labels.get(place as usize)?.as_bytes()),
            },
            Self::Compressed(codec) => {
                return match stored {
                    [] | [0, ..] => codec.push(row, stored.get(1..).unwrap_or_default(), text),
                    _ => codec.push(row, &inflate(stored)?, text),
                };
            }
            _ => {
                self.write(text, stored)?;
                Value::Text(text)
            }
        };
        row.push(value);
        Some(())
    }

    fn write(&self, text: &mut Vec<u8>, stored: &[u8]) -> Option<()> {
        match self {
            Self::Decimal { precision, scale } => number::write_decimal(text, stored, *precision, *scale),
            Self::Date => time::Clock::of_date(stored)?.write_date(text),
            Self::Time => time::Clock::of_time(stored)?.write_time(text),
            Self::OldTime => time::Clock::of_old_time(stored)?.write_time(text),
            Self::DateTime => time::Clock::of_datetime(stored)?.write_both(text, b""),
            Self::OldDateTime => time::Clock::of_old_datetime(stored).write_both(text, b""),
            Self::Timestamp => time::Clock::of_timestamp(stored)?.write_both(text, b"Z"),
            Self::OldTimestamp => {
                time::Clock::of_unix(number::little_endian(stored), 0)?.write_both(text, b"Z")
            }
            Self::Set(labels) => {
                let members = number::little_endian(stored);
                for place in (0..64).filter(|place| members >> place & 1 == 1) {
                    text.extend((!text.is_empty()).then_some(b','));
                    text.extend_from_slice(labels.get(place)?.as_bytes());
                }
                Some(())
            }
            Self::Json => json::write(text, stored),
            Self::Uuid => address::write_uuid(text, stored),
            Self::Inet4 => address::write_inet4(text, stored),
            Self::Inet6 => address::write_inet6(text, stored),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use rowcast_model::Row;

    use super::*;

    /// An array of `count` entries that all point at `element`.
    fn repeating(count: u16, kind: u8, element: &[u8]) -> Vec<u8> {
        let start = 4 + 3 * count;
        let entries = [&[kind][..], &start.to_le_bytes()].concat().repeat(count.into());
        [&count.to_le_bytes()[..], &(start + element.len() as u16).to_le_bytes(), &entries, element].concat()
    }

    fn json_text(array: &[u8]) -> Result<usize, usize> {
        let mut text = Vec::new();
        json::write(&mut text, &[&[2], array].concat()).map(|()| text.len()).ok_or(text.len())
    }

    #[test]
    fn json_whose_entries_share_their_bytes_is_refused_before_it_grows() {
        let escapes = [&[127][..], &[1; 127]].concat();
        assert_eq!(json_text(&repeating(1, 12, &escapes)), Ok(127 * 6 + 4));
        assert!(json_text(&repeating(100, 12, &escapes)).unwrap_err() < 5000);
        let doubling = (0..20).fold(repeating(0, 2, &[]), |inner, _| repeating(2, 2, &inner));
        assert!(json_text(&doubling).unwrap_err() < 5000);
    }

    #[test]
    fn edits_do_not_unpack_the_same_bytes_again_and_again() {
        let document = [&[2][..], &repeating(2, 2, &repeating(100, 5, &[]))].concat();
        let removal = |place: u8| [&[2, 7][..], format!("$[{place}][0]").as_bytes()].concat();
        assert_eq!(apply_json_diff(&mut Vec::new(), &document, &removal(0)), Some(()));
        assert_eq!(apply_json_diff(&mut Vec::new(), &document, &[removal(0), removal(1)].concat()), None);
    }

    #[test]
    fn random_bytes_give_one_value_or_none() {
        use Codec::*;
        let (labels, decimal) = (vec!["a".to_owned()], Decimal { precision: 20, scale: 4 });
        let mut codecs =
            vec![Signed, Bit, Float, decimal, Date, Time, DateTime, Timestamp, OldTime, OldDateTime, Json];
        codecs.extend([Enum(labels.clone()), Set(labels), Uuid, Inet6, Compressed(Json.into())]);
        let mut rng = fastrand::Rng::with_seed(6);
        for _ in 0..20_000 {
            let bytes = Vec::from_iter((0..rng.usize(..20)).map(|_| rng.u8(..) >> rng.u8(..8)));
            for codec in &codecs {
                let mut row = Vec::new();
                let pushed = codec.push(&mut RowWriter::new(&mut row), &bytes, &mut Vec::new());
                assert_eq!(Row::new(&row).count(), usize::from(pushed.is_some()));
            }
            apply_json_diff(&mut Vec::new(), &bytes, &bytes);
        }
    }
}
