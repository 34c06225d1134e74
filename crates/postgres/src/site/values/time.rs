//! Dates and times that PostgreSQL will store as they are written. It takes much else besides: it reads
//! `now`, drops a time from a date and a zone from a timestamp, and rounds fractions.

use rowcast_sites::ColumnType;

/// `precision` is the number of digits that the column keeps of a second.
pub fn is_exact(text: &str, kind: ColumnType, precision: usize) -> bool {
    if kind == ColumnType::Time {
        return after_time(text, precision) == Some("") || text == "24:00:00";
    }
    if matches!(text, "infinity" | "-infinity") {
        return true;
    }
    let Some(rest) = after_date(text.strip_suffix(" BC").unwrap_or(text)) else { return false };
    let Some(time) = rest.strip_prefix([' ', 'T']) else { return rest.is_empty() };
    let Some(zone) = after_time(time, precision).map(str::trim_start) else { return false };
    let is_zero = |text: &str| !text.bytes().any(|byte| matches!(byte, b'1'..=b'9'));
    is_zone(zone)
        && match kind {
            ColumnType::Date => is_zero(time),
            ColumnType::Timestamp => is_zero(zone),
            _ => true,
        }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn after_pair<'a>(text: &'a str, highest: &str) -> Option<&'a str> {
    let (digits, rest) = split_digits(text);
    (digits.len() == 2 && digits <= highest).then_some(rest)
}

fn after_date(text: &str) -> Option<&str> {
    let (_, rest) = Some(split_digits(text)).filter(|(year, _)| year.len() >= 4)?;
    after_pair(after_pair(rest.strip_prefix('-')?, "12")?.strip_prefix('-')?, "31")
}

fn after_time(text: &str, precision: usize) -> Option<&str> {
    let rest = after_pair(after_pair(text, "23")?.strip_prefix(':')?, "59")?;
    let Some(seconds) = rest.strip_prefix(':') else { return Some(rest) };
    let rest = after_pair(seconds, "59")?;
    let Some((fraction, rest)) = rest.strip_prefix('.').map(split_digits) else { return Some(rest) };
    (fraction.trim_end_matches('0').len() <= precision).then_some(rest)
}

fn is_zone(text: &str) -> bool {
    let is_offset = |offset: &str| offset.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    matches!(text, "" | "Z" | "z") || text.strip_prefix(['+', '-']).is_some_and(is_offset)
}

#[cfg(test)]
mod tests {
    use rowcast_sites::ColumnType::{Date, Time, Timestamp, TimestampWithZone};

    use super::*;

    #[test]
    fn only_what_is_stored_whole_passes() {
        for (text, kind, passes) in [
            ("2026-03-01", Timestamp, true),
            ("2026-03-01T10:00:00.120000Z", Timestamp, true),
            ("0044-03-15 12:00:00+00:00 BC", TimestampWithZone, true),
            ("294276-01-01 00:00", Date, true),
            ("24:00:00", Time, true),
            ("now", Timestamp, false),
            ("01/02/2026", Date, false),
            ("2026-03-01 10:00:00", Date, false),
            ("2026-03-01 10:00:00+02:00", Timestamp, false),
            ("2026-03-01 10:00:00.1234", TimestampWithZone, false),
            ("2026-03-01 23:59:60", Timestamp, false),
            ("10:00:00+02", Time, false),
            ("2026-03-01 10:00:00", Time, false),
        ] {
            assert_eq!(is_exact(text, kind, 3), passes, "{text}");
        }
    }
}
