//! `DBA_YSTREAM_TABLES`, which can have millions of rows and so is not filled in advance.
//!
//! It is a join of two small tables, the pages of each stream's filter and the slots of a page, over
//! functions that fetch one page at a time. So SQLite skips the streams that a `WHERE` rules out, and
//! stops at a `LIMIT`.

use std::sync::Arc;

use parking_lot::Mutex;
use rowcast_streams::{FilterEntry, FilterSummary, Instance, StreamReport, User};
use rusqlite::Connection;
use rusqlite::functions::{Context as Arguments, FunctionFlags};

use super::Context;

const PAGE_ENTRIES: usize = 1000;
/// For entries that are added while the query runs.
const SPARE_PAGES: usize = 32;

/// `DISTINCT` removes no row. It makes SQLite copy and index the rows, without which a join of the view
/// with itself would read one side again for each row of the other.
pub fn definition(is_used_twice: bool) -> String {
    SCHEMA.replace("SELECT", if is_used_twice { "SELECT DISTINCT" } else { "SELECT" })
}

const SCHEMA: &str = "
    CREATE TABLE filter_pages (name TEXT, stream INTEGER, page INTEGER);
    CREATE TABLE filter_slots (slot INTEGER PRIMARY KEY);
    CREATE VIEW DBA_YSTREAM_TABLES AS
        SELECT name AS SERVER_NAME,
               CAST(filter_schema(stream, page, slot) AS TEXT) AS SCHEMA_NAME,
               CAST(filter_table(stream, page, slot) AS TEXT) AS TABLE_NAME
        FROM filter_pages CROSS JOIN filter_slots
        WHERE slot < filter_length(stream, page);";

pub fn is_inner_name(name: &str) -> bool {
    ["filter_pages", "filter_slots", "filter_schema", "filter_table", "filter_length"].contains(&name)
}

struct Pager {
    instance: Arc<Instance>,
    user: User,
    streams: Vec<Paged>,
}

struct Paged {
    name: String,
    /// The last entry of each full page so far, after which the next begins.
    page_ends: Vec<FilterEntry>,
    /// The number of pages, once one was found that is not full.
    page_count: Option<usize>,
    loaded: Option<(usize, Vec<FilterEntry>)>,
}

impl Pager {
    fn page(&mut self, arguments: &Arguments) -> rusqlite::Result<&[FilterEntry]> {
        let (stream, wanted) = (arguments.get::<u32>(0)? as usize, arguments.get::<u32>(1)? as usize);
        let Some(stream) = self.streams.get_mut(stream) else { return Ok(&[]) };
        while stream.loaded.as_ref().is_none_or(|(page, _)| *page != wanted) {
            if stream.page_count.is_some_and(|count| wanted >= count) {
                return Ok(&[]);
            }
            let page = wanted.min(stream.page_ends.len());
            let after = page.checked_sub(1).and_then(|previous| stream.page_ends.get(previous));
            let entries = self.instance.filter_entries(&self.user, &stream.name, after, PAGE_ENTRIES);
            let entries = entries.map_err(|error| rusqlite::Error::UserFunctionError(error.cause.into()))?;
            if page == stream.page_ends.len() {
                match entries.get(PAGE_ENTRIES - 1) {
                    Some(last) => stream.page_ends.push(last.clone()),
                    None => stream.page_count = Some(page + 1),
                }
            }
            stream.loaded = Some((page, entries));
        }
        Ok(stream.loaded.as_ref().map_or(&[], |(_, entries)| entries))
    }

    fn entry(&mut self, arguments: &Arguments) -> rusqlite::Result<Option<&FilterEntry>> {
        Ok(self.page(arguments)?.get(arguments.get::<u32>(2)? as usize))
    }
}

pub fn add_functions(
    database: &Connection,
    context: &Context,
    streams: &[StreamReport],
) -> rusqlite::Result<()> {
    let paged = |stream: &StreamReport| Paged {
        name: stream.name.clone(),
        page_ends: Vec::new(),
        page_count: None,
        loaded: None,
    };
    let (instance, user) = (context.instance.clone(), context.caller.user.clone());
    let lengths =
        Arc::new(Mutex::new(Pager { instance, user, streams: streams.iter().map(paged).collect() }));
    let (schemas, tables) = (lengths.clone(), lengths.clone());
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    database.create_scalar_function("filter_length", 2, flags, move |arguments| {
        Ok(lengths.lock().page(arguments)?.len() as i64)
    })?;
    database.create_scalar_function("filter_schema", 3, flags, move |arguments| {
        Ok(schemas.lock().entry(arguments)?.map(|entry| entry.schema.clone()))
    })?;
    database.create_scalar_function("filter_table", 3, flags, move |arguments| {
        Ok(tables.lock().entry(arguments)?.and_then(|entry| entry.table.clone()))
    })
}

pub fn fill(database: &Connection, streams: &[StreamReport]) -> rusqlite::Result<()> {
    let mut add_slot = database.prepare("INSERT INTO filter_slots VALUES (?)")?;
    (0..PAGE_ENTRIES as i64).try_for_each(|slot| add_slot.execute([slot]).map(drop))?;
    let mut add_page = database.prepare("INSERT INTO filter_pages VALUES (?, ?, ?)")?;
    for (stream, index) in streams.iter().zip(0i64..) {
        let FilterSummary::Listed { tables, schemas } = stream.filter else { continue };
        for page in 0..(tables + schemas) as usize / PAGE_ENTRIES + SPARE_PAGES {
            add_page.execute((&stream.name, index, page as i64))?;
        }
    }
    Ok(())
}
