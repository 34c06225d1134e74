//! `[sources.NAME]`.

use std::time::Duration;

use rowcast_model::{Error, ExcludedColumns, FilterLists, NameList, PatternList, Result};
use rowcast_streams::{OnFull, Release, SourceSettings, Tier};

use super::section::Section;
use super::values;
use crate::sources::{self, are_schemas, are_tables};

pub const KEYS: &[&str] = &[
    "url",
    "tables",
    "schemas",
    "exclude_tables",
    "exclude_columns",
    "retain",
    "max_log_size",
    "on_full",
    "release_source",
    "snapshot_rows",
    "tier_to",
    "tier_after",
];
const DAY: Duration = Duration::from_secs(86_400);
const MIN_LOG_BYTES: u64 = 64 << 10;

pub fn all(sources: &Section) -> Result<Vec<SourceSettings>> {
    sources.directory_names("source")?.into_iter().map(|name| one(name, &sources.section(name)?)).collect()
}

fn one(name: &str, section: &Section) -> Result<SourceSettings> {
    section.allow_only(KEYS)?;
    let source =
        section.value("url", |url| sources::open_from(url, section.directory()))?.ok_or_else(|| {
            let error = section.error("url", format!("[sources.{name}] has no url"));
            error.with_fix("add url = \"postgres://USER:PASSWORD@HOST/NAME\" or url = \"sqlite:PATH\"")
        })?;
    let on_full = [("pause", OnFull::Pause), ("fail-stream", OnFull::FailStream)];
    let release = [("logged", Release::Logged), ("applied", Release::Applied)];
    Ok(SourceSettings {
        name: name.into(),
        source: source.into(),
        filter: FilterLists::new(
            section.list("tables", are_tables)?,
            section.list("schemas", are_schemas)?,
            section.list("exclude_tables", are_excluded_tables)?,
        )?,
        exclude_columns: section.list("exclude_columns", are_columns)?,
        retain: section
            .value("retain", |text| values::duration(text, Duration::ZERO..=3650 * DAY))?
            .unwrap_or(DAY),
        max_log_bytes: section.value("max_log_size", log_size)?,
        on_full: section.value("on_full", |text| values::choice(text, on_full))?.unwrap_or(OnFull::Pause),
        release: section
            .value("release_source", |text| values::choice(text, release))?
            .unwrap_or(Release::Logged),
        snapshot_piece_rows: section
            .value("snapshot_rows", |text| values::number(text, 1..=1_000_000_000))?
            .unwrap_or(500_000),
        tier: tier(section)?,
    })
}

fn tier(section: &Section) -> Result<Option<Tier>> {
    let store = section.value("tier_to", |url| rowcast_cluster::open_store(url, section.directory()))?;
    match (store, section.value("tier_after", |text| values::duration(text, Duration::ZERO..=3650 * DAY))?) {
        (None, Some(_)) => Err(section
            .error("tier_after", "tier_after is set, but tier_to is not")
            .with_fix("add tier_to = \"s3://BUCKET/PREFIX\", or the path of a directory")),
        (store, after) => Ok(store.map(|store| Tier { store, after: after.unwrap_or(DAY / 24) })),
    }
}

fn are_excluded_tables(list: &PatternList) -> Result<()> {
    FilterLists::new(NameList::default(), NameList::default(), list.clone()).map(drop)
}

fn are_columns(list: &PatternList) -> Result<()> {
    ExcludedColumns::new(list.clone()).map(drop)
}

fn log_size(text: &str) -> Result<u64> {
    match values::size(text)? {
        ..MIN_LOG_BYTES => Err(Error::usage("the size is too small")
            .with_fix("write 64K or more, or leave the key out for no limit")),
        bytes => Ok(bytes),
    }
}
