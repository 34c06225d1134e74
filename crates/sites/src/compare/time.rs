//! Dates and times in the forms of ISO 8601. As in SQLite, a time with no zone is in UTC.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};

struct Moment<'a> {
    /// In whole seconds.
    local: DateTime,
    /// Every digit, with its point; empty if they are all zero.
    fraction: &'a str,
    offset_seconds: i64,
}

impl<'a> Moment<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (date, rest) = text.split_at_checked(10)?;
        let [year, month, day] = *Vec::from_iter(date.split('-')) else { return None };
        let date = Date::new(digits(year, 4)?, digits(month, 2)?, digits(day, 2)?).ok()?;
        let rest = if rest.is_empty() { "00:00" } else { rest.strip_prefix([' ', 'T', 't'])? };
        let (time, zone) = rest.split_at(rest.find(['+', '-', 'Z', 'z', ' ']).unwrap_or(rest.len()));
        let (time, fraction) = clock(time)?;
        Some(Self { local: date.to_datetime(time), fraction, offset_seconds: offset(zone.trim_start())? })
    }

    fn in_utc(&self) -> Option<String> {
        let utc = self.local.checked_sub(SignedDuration::from_secs(self.offset_seconds)).ok()?;
        Some(format!("{} {}{}", utc.date(), utc.time(), self.fraction))
    }
}

fn digits<T: std::str::FromStr>(text: &str, count: usize) -> Option<T> {
    (text.len() == count && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().ok())?
}

fn clock(text: &str) -> Option<(Time, &str)> {
    let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    let (hour, minute, second) = match *Vec::from_iter(whole.split(':')) {
        [hour, minute] if fraction.is_empty() => (hour, minute, "00"),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let time = Time::new(digits(hour, 2)?, digits(minute, 2)?, digits(second, 2)?, 0).ok()?;
    let is_sound = fraction.bytes().skip(1).all(|byte| byte.is_ascii_digit());
    is_sound.then_some((time, fraction.trim_end_matches(['0', '.'])))
}

fn offset(zone: &str) -> Option<i64> {
    if ["", "Z", "UTC"].iter().any(|name| name.eq_ignore_ascii_case(zone)) {
        return Some(0);
    }
    let all = zone.strip_prefix(['+', '-'])?.replace(':', "");
    let all: i64 = [2, 4, 6].contains(&all.len()).then(|| digits(&format!("{all:0<6}"), 6))??;
    let (hours, minutes, seconds) = (all / 10_000, all / 100 % 100, all % 100);
    let sign = if zone.starts_with('-') { -1 } else { 1 };
    (hours < 24 && minutes < 60 && seconds < 60).then_some(sign * (hours * 3600 + minutes * 60 + seconds))
}

pub fn date(text: &str) -> Option<String> {
    timestamp(text)?.strip_suffix(" 00:00:00").map(str::to_owned)
}

pub fn time(text: &str) -> Option<String> {
    clock(text).map(|(time, fraction)| format!("{time}{fraction}"))
}

/// A zone other than UTC says something that a timestamp cannot hold.
pub fn timestamp(text: &str) -> Option<String> {
    Moment::parse(text).filter(|moment| moment.offset_seconds == 0)?.in_utc()
}

pub fn instant(text: &str) -> Option<String> {
    Some(Moment::parse(text)?.in_utc()? + "+00:00")
}
