//! Durations as users type them.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo};

use crate::{Error, Result};

pub fn parse_duration(text: &str, range: RangeInclusive<Duration>) -> Result<Duration> {
    let span = if text.trim() == "0" { Ok(Span::new()) } else { text.trim().parse() };
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    // "10:00" might mean minutes or hours.
    let duration =
        signed.and_then(Duration::try_from).ok().filter(|_| !text.contains(':')).ok_or_else(|| {
            Error::usage("this is not a duration")
                .with_fix("write a number with ms, s, m, h or d after it, such as \"90s\" or \"1h30m\"")
        })?;
    if range.contains(&duration) {
        return Ok(duration);
    }
    let show =
        |end: &Duration| format!("{:#}", SignedDuration::try_from(*end).unwrap_or(SignedDuration::MAX));
    Err(Error::usage("the duration is out of range").with_fix(format!(
        "write one from {} to {}",
        show(range.start()),
        show(range.end())
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_write_them() {
        let read =
            |text| parse_duration(text, Duration::ZERO..=Duration::MAX).map(|duration| duration.as_millis());
        for text in ["36h", "1d12h", "2160m", " 1 day, 12 hours ", "129600s"] {
            assert_eq!(read(text), Ok(36 * 3_600_000), "{text}");
        }
        assert_eq!((read("0"), read("250ms"), read("1.5h")), (Ok(0), Ok(250), Ok(5_400_000)));
        for text in ["", "24", "-1h", "1 month", "1M", "10:00", "00:10:00", "soon", "99999999999999999999d"] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
