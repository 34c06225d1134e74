//! Dates and times as counts. They are read from the log's ISO 8601 here, as its years go far beyond `jiff`'s.

use super::value::{parse, split_at_byte};

const SECOND: i128 = 1_000_000;
const DAY: i128 = 86_400 * SECOND;
/// A twelfth of 365.25 days.
const MONTH: i128 = 2_629_800 * SECOND;
/// What Debezium gives for a timestamp's infinities.
const INFINITY: i64 = 9_223_372_036_825_200_000;
const MINUS_INFINITY: i64 = -9_223_372_036_832_400_000;

#[derive(Clone, Copy, Debug)]
pub enum Unit {
    Millis,
    Micros,
}

impl Unit {
    #[inline]
    fn count(self, micros: i128) -> Option<i64> {
        match self {
            Self::Micros => micros.try_into().ok(),
            Self::Millis => (micros % 1000 == 0).then(|| (micros / 1000).try_into().ok())?,
        }
    }
}

#[inline]
fn number(digits: &[u8]) -> Option<i64> {
    let add = |number: i64, digit: &u8| digit.is_ascii_digit().then(|| number * 10 + i64::from(digit - b'0'));
    (1..=12).contains(&digits.len()).then(|| digits.iter().try_fold(0, add))?
}

/// Since 1970, in the Gregorian calendar.
#[inline]
pub fn days(text: &[u8]) -> Option<i32> {
    let [year @ .., b'-', m1, m2, b'-', d1, d2] = text else { return None };
    let year = match year {
        [b'-', digits @ ..] => -number(digits)?,
        [b'+', digits @ ..] | digits => number(digits)?,
    };
    let (month, day) = (number(&[*m1, *m2])?, number(&[*d1, *d2])?);
    // MySQL can be made to store the 31st of any month.
    let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let last_day = if month == 2 { 28 + i64::from(is_leap) } else { 30 + (month + month / 8) % 2 };
    ((1..=12).contains(&month) && (1..=last_day).contains(&day)).then_some(())?;
    // In years that begin in March, the leap day comes last.
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    (year * 365 + leap_days + (153 * month + 2) / 5 + day - 719_469).try_into().ok()
}

/// From `HH:MM:SS.FFFFFF`, with any number of hours.
#[inline]
fn clock_micros(text: &[u8]) -> Option<i128> {
    let (clock, fraction) = split_at_byte(text, b'.').unwrap_or((text, b"0"));
    let [hours @ .., b':', m1, m2, b':', s1, s2] = clock else { return None };
    let seconds = number(hours)? * 3600 + number(&[*m1, *m2])? * 60 + number(&[*s1, *s2])?;
    let micros = number(fraction)? * 10_i64.pow(6_u32.checked_sub(fraction.len() as u32)?);
    Some(i128::from(seconds) * SECOND + i128::from(micros))
}

pub fn since_midnight(text: &[u8], unit: Unit) -> Option<i64> {
    match text {
        [b'-', clock @ ..] => unit.count(-clock_micros(clock)?),
        clock => unit.count(clock_micros(clock)?),
    }
}

#[inline]
pub fn since_epoch(text: &[u8], unit: Unit) -> Option<i64> {
    match split_at_byte(text, b'T') {
        Some((date, clock)) => {
            unit.count(i128::from(days(date)?) * DAY + clock_micros(clock)?).filter(|count| *count < INFINITY)
        }
        None if text == b"infinity" => Some(INFINITY),
        None => (text == b"-infinity").then_some(MINUS_INFINITY),
    }
}

/// With at least so many digits after the point.
pub fn write_zoned(out: &mut Vec<u8>, text: &[u8], digits: usize) -> Option<()> {
    let Some(local) = text.strip_suffix(b"Z") else {
        return text.ends_with(b"infinity").then(|| crate::json::string(out, text));
    };
    let written = split_at_byte(local, b'.').map(|(_, fraction)| fraction.len());
    crate::json::string(out, local);
    out.pop();
    if written.is_none() && digits > 0 {
        out.push(b'.');
    }
    out.extend(std::iter::repeat_n(b'0', digits.saturating_sub(written.unwrap_or(0))));
    out.extend_from_slice(b"Z\"");
    Some(())
}

/// From `1 year -2 mons +3 days -04:05:06.789`.
pub fn interval_micros(text: &[u8]) -> Option<i64> {
    let (mut words, mut total) = (text.split(|&byte| byte == b' '), 0);
    while let Some(word) = words.next() {
        total += match word {
            _ if !word.contains(&b':') => {
                let unit = match words.next()? {
                    b"year" | b"years" => 12 * MONTH,
                    b"mon" | b"mons" => MONTH,
                    b"day" | b"days" => DAY,
                    _ => return None,
                };
                i128::from(parse::<i32>(word)?) * unit
            }
            [b'-', clock @ ..] => -clock_micros(clock)?,
            [b'+', clock @ ..] | clock => clock_micros(clock)?,
        };
    }
    total.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_agree_with_another_calendar() {
        let mut rng = fastrand::Rng::with_seed(8);
        for _ in 0..20_000 {
            let micros = rng.i64(-370_000_000_000_000_000..250_000_000_000_000_000);
            let text = jiff::Timestamp::from_microsecond(micros).unwrap().to_string();
            assert_eq!(
                since_epoch(text.trim_end_matches('Z').as_bytes(), Unit::Micros),
                Some(micros),
                "{text}"
            );
        }
    }
}
