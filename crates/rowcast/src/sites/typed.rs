//! Names, dates and intervals, as users type them.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use rowcast_model::{ByteSize, Error, NameList, Result, UnixMicros};
use rowcast_sites::engine::{Database, Purpose};

use crate::config::values;
use crate::sources;

/// The tables that the lists name, in the form that sites know them by: with no default schema in front.
pub fn tables(lists: &[NameList], database: &mut dyn Database) -> Result<Vec<String>> {
    let list: NameList = lists.iter().cloned().collect();
    sources::are_tables(&list)?;
    if list.names().is_empty() {
        return Err(Error::usage("the list of tables is empty").with_fix("name at least one table"));
    }
    let stored = database.begin(Purpose::Look).and_then(|()| database.table_names());
    database.roll_back();
    let stored = stored?;
    let is_usual =
        |schema: &str| database.usual_schema().is_some_and(|usual| usual.eq_ignore_ascii_case(schema));
    let mut names = Vec::new();
    for parts in list.names() {
        let parts: Vec<_> = parts.iter().map(|part| database.name_of(part)).collect();
        let name = match (parts.join("."), &parts[..]) {
            (whole, [schema, table]) if is_usual(schema) && !stored.contains(&whole) => table.clone(),
            (whole, _) => whole,
        };
        if !names.contains(&name) {
            names.push(name);
        }
    }
    Ok(names)
}

pub fn column(text: &str, database: &dyn Database) -> Result<String> {
    match text.parse::<NameList>()?.names() {
        [name] if name.len() == 1 => Ok(name.iter().map(|part| database.name_of(part)).collect()),
        _ => Err(Error::usage(format!("{text:?} is not the name of one column"))
            .with_fix("name it with no table in front, and in double quotes if it holds a dot or a comma")),
    }
}

/// Each as its table and its column.
pub fn counters(lists: &[NameList], database: &mut dyn Database) -> Result<Vec<(String, String)>> {
    let mut counters = Vec::new();
    for name in lists.iter().flat_map(NameList::names) {
        let Some((column, table @ [_, ..])) = name.split_last() else {
            return Err(
                Error::usage("a counter is named without its table").with_fix("write --counter TABLE.COLUMN")
            );
        };
        let table = Vec::from_iter(table.iter().map(|part| match part.quoted {
            true => rowcast_model::quote_identifier(&part.text),
            false => part.text.clone(),
        }));
        let column = database.name_of(column);
        counters.extend(
            tables(&[table.join(".").parse()?], database)?.into_iter().map(|table| (table, column.clone())),
        );
    }
    Ok(counters)
}

/// Bytes a second.
pub fn rate(text: &str) -> Result<ByteSize> {
    match values::size(text.trim().trim_end_matches("/s"))? {
        bytes @ 1000.. => Ok(ByteSize(bytes)),
        _ => Err(Error::usage("this rate is too low").with_fix("give at least 1K, in bytes a second")),
    }
}

pub fn pair(text: &str) -> Result<(String, String)> {
    match text.split(',').map(str::trim).collect::<Vec<_>>()[..] {
        [first, second] => Ok((first.into(), second.into())),
        _ => Err(Error::usage("these are not two names").with_fix("write them as in: MY_CHANGES,MY_LEDGER")),
    }
}

/// In UTC, unless it has an offset.
pub fn date(text: &str) -> Result<UnixMicros> {
    let in_utc = |_| TimeZone::UTC.to_timestamp(text.trim().parse::<DateTime>()?);
    let time = text.trim().parse::<Timestamp>().or_else(in_utc).map_err(|_| {
        Error::usage("this is not a date")
            .with_fix("write 2026-03-01, '2026-03-01 10:00' or 2026-03-01T10:00+02:00")
    })?;
    Ok(UnixMicros(time.as_microsecond()))
}

/// The time between two runs of a task.
pub fn interval(text: &str) -> Result<Duration> {
    values::duration(text, Duration::from_millis(10)..=Duration::from_secs(366 * 86_400))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_is_in_utc_unless_it_says_otherwise() {
        for text in ["1970-01-02", " 1970-01-02 00:00", "1970-01-02T00:00:00Z", "1970-01-02T02:00+02:00"] {
            assert_eq!(date(text), Ok(UnixMicros(86_400_000_000)), "{text}");
        }
        for text in ["", "yesterday", "2026-02-30", "01/03/2026", "2026"] {
            assert!(date(text).is_err(), "{text}");
        }
    }
}
