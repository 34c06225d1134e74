//! Dates and times. Any part of a date may be zero, and a time may be negative or past 24 hours.

use super::number::{big_endian, little_endian, signed, write_padded};

#[derive(Default)]
pub struct Clock {
    is_negative: bool,
    year: u64,
    month: u64,
    day: u64,
    hour: u64,
    minute: u64,
    second: u64,
    pub micros: u64,
}

/// A fraction takes a byte for each two digits.
fn micros(fraction: u64, bytes: usize) -> Option<u64> {
    Some(fraction * [0, 10_000, 100, 1].get(bytes)?)
}

impl Clock {
    pub fn of_date(stored: &[u8]) -> Option<Self> {
        let packed = little_endian(stored.get(..3)?);
        Some(Self { year: packed >> 9, month: packed >> 5 & 15, day: packed & 31, ..Self::default() })
    }

    /// From the server's bit fields for all but the fraction.
    pub fn of_packed_datetime(packed: u64, micros: u64) -> Self {
        let (months, day) = (packed >> 22 & 0x1_ffff, packed >> 17 & 31);
        Self {
            year: months / 13,
            month: months % 13,
            day,
            ..Self::of_packed_time(false, packed & 0x1_ffff, micros)
        }
    }

    pub fn of_packed_time(is_negative: bool, packed: u64, micros: u64) -> Self {
        let (hour, minute, second) = (packed >> 12 & 1023, packed >> 6 & 63, packed & 63);
        Self { is_negative, hour, minute, second, micros, ..Self::default() }
    }

    pub fn of_datetime(stored: &[u8]) -> Option<Self> {
        let (whole, fraction) = stored.split_at_checked(5)?;
        Some(Self::of_packed_datetime(big_endian(whole), micros(big_endian(fraction), fraction.len())?))
    }

    /// With its fraction it is one signed number, moved up so that its bytes sort.
    pub fn of_time(stored: &[u8]) -> Option<Self> {
        let fraction_bytes = stored.len().checked_sub(3).filter(|bytes| *bytes <= 3)?;
        let number = big_endian(stored) as i64 - (1 << (8 * stored.len() - 1));
        let (size, bits) = (number.unsigned_abs(), 8 * fraction_bytes);
        Some(Self::of_packed_time(
            number < 0,
            size >> bits,
            micros(size & ((1 << bits) - 1), fraction_bytes)?,
        ))
    }

    pub fn of_timestamp(stored: &[u8]) -> Option<Self> {
        let (seconds, fraction) = stored.split_at_checked(4)?;
        Self::of_unix(big_endian(seconds), micros(big_endian(fraction), fraction.len())?)
    }

    /// 0 is the zero timestamp, and not 1970.
    pub fn of_unix(seconds: u64, micros: u64) -> Option<Self> {
        if seconds == 0 && micros == 0 {
            return Some(Self::default());
        }
        let date =
            jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::from_second(seconds as i64).ok()?).date();
        let (year, month, day) = (date.year() as u64, date.month() as u64, date.day() as u64);
        let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
        Some(Self { is_negative: false, year, month, day, hour, minute, second, micros })
    }

    /// From a number whose decimal digits are `HHMMSS`.
    fn of_digits(is_negative: bool, digits: u64) -> Self {
        Self {
            is_negative,
            hour: digits / 10_000,
            minute: digits / 100 % 100,
            second: digits % 100,
            ..Self::default()
        }
    }

    pub fn of_old_time(stored: &[u8]) -> Option<Self> {
        signed(stored).map(|digits| Self::of_digits(digits < 0, digits.unsigned_abs()))
    }

    pub fn of_old_datetime(stored: &[u8]) -> Self {
        let digits = little_endian(stored);
        let (date, time) = (digits / 1_000_000, Self::of_digits(false, digits % 1_000_000));
        Self { year: date / 10_000, month: date / 100 % 100, day: date % 100, ..time }
    }

    pub fn write_date(&self, text: &mut Vec<u8>) -> Option<()> {
        write_padded(text, self.year, 4);
        [self.month, self.day].into_iter().try_for_each(|part| write_pair(text, b'-', part))
    }

    pub fn write_whole_seconds(&self, text: &mut Vec<u8>) -> Option<()> {
        text.extend(self.is_negative.then_some(b'-'));
        write_padded(text, self.hour, 2);
        [self.minute, self.second].into_iter().try_for_each(|part| write_pair(text, b':', part))
    }

    /// With no zeros at the end of the fraction.
    pub fn write_time(&self, text: &mut Vec<u8>) -> Option<()> {
        self.write_whole_seconds(text)?;
        if self.micros > 0 {
            text.push(b'.');
            write_padded(text, self.micros, 6);
            while text.pop_if(|digit| *digit == b'0').is_some() {}
        }
        Some(())
    }

    pub fn write_both(&self, text: &mut Vec<u8>, zone: &[u8]) -> Option<()> {
        self.write_date(text)?;
        text.push(b'T');
        self.write_time(text)?;
        text.extend_from_slice(zone);
        Some(())
    }
}

fn write_pair(text: &mut Vec<u8>, separator: u8, number: u64) -> Option<()> {
    (number < 100).then(|| text.extend([separator, b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]))
}
