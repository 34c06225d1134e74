//! `[sinks.NAME]`.

use std::sync::Arc;

use rowcast_model::{Error, FilterLists, NameList, Result, nearest};
use rowcast_sinks::{Plan, Renames};
use rowcast_streams::{SinkSettings, require_stream_name};

use super::section::Section;
use super::values;
use crate::destinations;
use crate::sources::{self, are_schemas, are_tables};

pub const KEYS: &[&str] = &[
    "source", "stream", "url", "snapshot", "format", "tables", "schemas", "ops", "rename", "deletes",
    "on_error", "options",
];

pub fn all(sinks: &Section, sources: &Section) -> Result<Vec<SinkSettings>> {
    let mut all: Vec<SinkSettings> = Vec::new();
    for name in sinks.directory_names("sink")? {
        let section = sinks.section(name)?;
        let sink = one(name, &section, sources)?;
        if let Some(other) = all.iter().find(|other| other.stream == sink.stream) {
            let error =
                section.error("stream", format!("the sinks {} and {name} have the same stream", other.name));
            return Err(error.with_fix("give each its own, as a stream has one reader"));
        }
        all.push(sink);
    }
    Ok(all)
}

fn one(name: &str, section: &Section, sources: &Section) -> Result<SinkSettings> {
    section.allow_only(KEYS)?;
    let source = source_name(name, section, &sources.keys())?;
    let location = sources.section(&source)?.value("url", |url| sources::locate(url, section.directory()))?;
    let options = section.section("options")?.pairs()?.into_iter().collect();
    let open = |url: &str| {
        let source = location.as_ref().ok_or_else(|| Error::usage("its source has no url"))?;
        destinations::open(url, section.directory(), &options, source)
    };
    let destination = section.value("url", open)?.ok_or_else(|| {
        let error = section.error("url", format!("[sinks.{name}] has no url"));
        error.with_fix("add one, such as url = \"postgres://HOST/NAME\" or url = \"file:changes.jsonl\"")
    })?;
    let mut renames = Renames::default();
    for (old, new) in section.section("rename")?.pairs()? {
        renames.add(&old, &new).map_err(|error| section.blame("rename", error))?;
    }
    let second_of = |key, first, second| {
        section
            .value(key, |text| values::choice(text, [(first, false), (second, true)]))
            .map(Option::unwrap_or_default)
    };
    let stream = section.value("stream", |text| require_stream_name(text).map(|()| text.to_owned()))?;
    Ok(SinkSettings {
        name: name.into(),
        source,
        stream: stream.unwrap_or_else(|| name.into()),
        filter: FilterLists::new(
            section.list("tables", are_tables)?,
            section.list("schemas", are_schemas)?,
            NameList::default(),
        )?,
        snapshot: section.flag("snapshot")?,
        plan: Plan {
            destination,
            format: section.value("format", str::parse)?.unwrap_or_default(),
            ops: section.joined("ops", str::parse)?.unwrap_or_default(),
            renames: Arc::new(renames),
            has_soft_deletes: second_of("deletes", "hard", "soft")?,
            parks: second_of("on_error", "stop", "park")?,
        },
    })
}

/// With only one source, it need not be named.
fn source_name(sink: &str, section: &Section, sources: &[&str]) -> Result<String> {
    let choices = match sources {
        [] => "add a [sources.NAME] section".into(),
        _ => format!("set source to one of these: {}", sources.join(", ")),
    };
    let known = |name: &str| match nearest(name, sources.iter().copied()) {
        _ if sources.contains(&name) => Ok(name.to_owned()),
        Some(meant) => {
            Err(Error::usage("there is no such source").with_fix(format!("did you mean {meant}?")))
        }
        None => Err(Error::usage("there is no such source").with_fix(&choices)),
    };
    match (section.value("source", known)?, sources) {
        (Some(name), _) => Ok(name),
        (None, [only]) => Ok((*only).into()),
        (None, _) => Err(section.error("source", format!("[sinks.{sink}] has no source")).with_fix(choices)),
    }
}
