//! An upgrade script: its text for each engine, and its directives.

use std::collections::BTreeMap;

use rowcast_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::wording::Wording;
use crate::engine::Database;
use crate::site::Site;

const MAX_SCRIPT_BYTES: usize = 1 << 20;
const ENGINES: [&str; 4] = ["postgresql", "mysql", "firebird", "sqlite"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    pub name: String,
    /// For every engine. It runs before the engine's own text.
    pub common: Option<String>,
    pub by_engine: BTreeMap<String, String>,
    /// The number of an earlier upgrade whose text this mends, for the sites that have yet to run it.
    pub replaces: Option<usize>,
    /// The old and the new name of each table that it renames.
    #[serde(default)]
    pub renames: Vec<(String, String)>,
    /// The tables whose rows it gives new keys.
    #[serde(default)]
    pub rekeys: Vec<String>,
}

impl Script {
    /// A line `-- rowcast:engine NAME` starts that engine's own text. The other directives set the fields
    /// of their names.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        if text.len() > MAX_SCRIPT_BYTES || text.contains('\0') {
            return Err(Error::usage(format!("{name} is not a script of at most 1 MB"))
                .with_fix("save it as UTF-8, and leave bulk data to replication"));
        }
        let (mut script, mut engine) = (Self { name: name.into(), ..Self::default() }, None);
        for (index, line) in text.trim_start_matches('\u{feff}').split_inclusive('\n').enumerate() {
            // Engines differ on whether a comment ends there, so some would skip the statements after it.
            if line.split_once("--").is_some_and(|(_, rest)| rest.trim_end().contains('\r')) {
                return Err(Error::usage(format!(
                    "line {} of {name} has a comment that ends with CR alone",
                    index + 1
                ))
                .with_fix("save the script with LF or CRLF line ends"));
            }
            let comment = line.trim().strip_prefix("--").unwrap_or_default().trim();
            let lower = comment.to_ascii_lowercase();
            let Some(directive) = lower.strip_prefix("rowcast:") else {
                match engine {
                    Some(engine) => script.by_engine.entry(String::from(engine)).or_default().push_str(line),
                    None => script.common.get_or_insert_default().push_str(line),
                }
                continue;
            };
            let wrong = || {
                Error::usage(format!("line {} of {name} is not understood", index + 1))
                    .with_fix("after `-- rowcast:` write `engine NAME` (postgresql, mysql, firebird or sqlite), `replaces N`, `renames OLD to NEW` or `rekeys TABLE`")
            };
            // Names keep their letter case, and may hold spaces.
            let after = |word: &str| lower.find(word).map_or(lower.len(), |start| start + word.len());
            let table = |text: &str| text.trim().trim_matches('"').to_owned();
            match directive.split_whitespace().collect::<Vec<_>>()[..] {
                ["engine", named] => {
                    let named = match named {
                        "postgres" => "postgresql",
                        "mariadb" => "mysql",
                        named => named,
                    };
                    let known =
                        *engine.insert(ENGINES.into_iter().find(|known| *known == named).ok_or_else(wrong)?);
                    script.by_engine.entry(known.into()).or_default();
                }
                ["replaces", number] => script.replaces = Some(number.parse().map_err(|_| wrong())?),
                ["renames", _, _, _, ..] => {
                    let middle = lower.find(" to ").ok_or_else(wrong)?;
                    let old = comment.get(after("renames")..middle).ok_or_else(wrong)?;
                    script.renames.push((table(old), table(&comment[after(" to ")..])));
                }
                ["rekeys", _, ..] => script.rekeys.push(table(&comment[after("rekeys")..])),
                _ => return Err(wrong()),
            }
        }
        let has_statement = |text: &String| {
            text.lines().any(|line| !line.trim().is_empty() && !line.trim().starts_with("--"))
        };
        script.common = script.common.filter(has_statement);
        if script.common.is_none() && script.by_engine.is_empty() {
            return Err(Error::usage(format!("{name} holds no statement"))
                .with_fix("give the file with the SQL to run"));
        }
        Ok(script)
    }

    pub(super) fn wording(&self, engine: &str) -> Wording {
        Wording::of(self.common.iter().chain(self.by_engine.get(engine)).map(String::as_str))
    }

    pub(super) fn run(&self, db: &mut dyn Database, site: &Site, number: usize) -> Result<()> {
        let (own, engine) = (self.by_engine.get(db.engine()), db.engine());
        let outcome = match (&self.common, own) {
            (None, None) => Err(Error::failed(format!("it has no text for {engine}"))),
            (common, own) => common
                .iter()
                .chain(own)
                .filter(|text| !text.trim().is_empty())
                .try_for_each(|text| db.run_script(text)),
        };
        let fix = if site.is_central() {
            "mend the script; nothing has been changed".into()
        } else {
            format!(
                "nothing has been changed there: mend that database and sync again; or, at central, upgrade with a mended script \
                 that has the line `-- rowcast:replaces {number}`"
            )
        };
        outcome.map_err(|error| {
            error
                .during(format_args!("upgrade {number} ({}) failed at site {}", self.name, site.id()))
                .with_fix(fix)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_splits_by_engine_however_it_was_saved() {
        let text = "\u{feff}-- note\r\nA;\r\n--ROWCAST:engine  Postgres \r\nB;\r\n-- rowcast:engine sqlite\r\n-- rowcast:replaces 2";
        let script = Script::parse("s.sql", text).unwrap();
        assert_eq!((script.common.as_deref(), script.replaces), (Some("-- note\r\nA;\r\n"), Some(2)));
        assert_eq!((&*script.by_engine["postgresql"], &*script.by_engine["sqlite"]), ("B;\r\n", ""));
        let script =
            Script::parse("s.sql", "-- rowcast:Renames Old one TO \"Я\"\n--rowcast:rekeys a.B\nA;").unwrap();
        assert_eq!(
            (script.renames, script.rekeys),
            (vec![("Old one".into(), "Я".into())], vec!["a.B".into()])
        );
        for (text, cause) in [
            ("-- rowcast:renames a b c\nA;", "line 1"),
            ("A;\n-- rowcast:engine oracle", "line 2"),
            ("-- nothing\n", "no statement"),
            ("A; -- note\rB;\r", "CR alone"),
        ] {
            assert!(Script::parse("s.sql", text).unwrap_err().cause.contains(cause));
        }
    }
}
