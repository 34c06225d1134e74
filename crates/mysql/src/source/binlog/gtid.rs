//! Global transaction ids, which name the same transaction on a server and on its replicas.

use std::collections::BTreeMap;
use std::fmt;

use rowcast_model::UnixMicros;
use serde::{Deserialize, Serialize};

use super::{Event, Kind};
use crate::wire::Input;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gtid {
    /// MySQL with `gtid_mode = OFF`.
    Anonymous,
    Mysql {
        origin: Origin,
        number: u64,
    },
    Mariadb {
        domain: u32,
        server: u32,
        number: u64,
    },
}

/// A server's UUID, and a tag that is mostly empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin(u128, String);

/// What the event before each transaction or lone statement says.
pub struct Opening {
    pub gtid: Gtid,
    pub time: Option<UnixMicros>,
    /// MariaDB writes no `BEGIN`.
    pub has_begun: bool,
    /// MariaDB can log an `ALTER` when it starts, and again when it commits or fails.
    pub is_without_effect: bool,
}

impl Opening {
    #[inline]
    pub fn parse(event: &Event<'_>) -> Option<Self> {
        let (gtid, micros) = match event.kind {
            Kind::MariadbGtid => return Self::of_mariadb(event.body, event.server_id),
            Kind::MysqlGtid { is_tagged: true } => tagged(event.body)?,
            _ => {
                let mut body = event.body.get(1..)?;
                let uuid = u128::from_be_bytes(body.take_bytes(16)?.try_into().ok()?);
                let gtid = Gtid::Mysql { origin: Origin(uuid, String::new()), number: body.take_uint(8)? };
                // After two logical clocks. The top bit says whether another time follows.
                let micros =
                    body.get(17..).and_then(|mut rest| rest.take_uint(7)).map(|time| time & !(1 << 55));
                (if event.kind == Kind::AnonymousGtid { Gtid::Anonymous } else { gtid }, micros)
            }
        };
        let time = micros.filter(|micros| *micros > 0).map(|micros| UnixMicros(micros as i64));
        Some(Self { gtid, time, has_begun: false, is_without_effect: false })
    }

    fn of_mariadb(mut body: &[u8], server: u32) -> Option<Self> {
        const STANDALONE: u8 = 1;
        const HAS_COMMIT_ID: u8 = 2;
        const XA: u8 = 64 | 128;
        const ALTER_STARTS_OR_FAILS: u8 = 2 | 8;
        let (number, domain, flags) = (body.take_uint(8)?, body.take_u32()?, body.take_u8()?);
        let more_flags = body.get(if flags & HAS_COMMIT_ID == 0 { 0 } else { 8 }).filter(|_| flags & XA == 0);
        Some(Self {
            gtid: Gtid::Mariadb { domain, server, number },
            time: None,
            has_begun: flags & STANDALONE == 0,
            is_without_effect: more_flags.is_some_and(|flags| flags & ALTER_STARTS_OR_FAILS != 0),
        })
    }
}

/// A number whose first byte has a low bit set for each byte that follows.
fn take_varying(bytes: &mut &[u8]) -> Option<u64> {
    match bytes.first()?.trailing_ones() as usize + 1 {
        9 => bytes.take_u8().and_then(|_| bytes.take_uint(8)),
        length => Some(bytes.take_uint(length)? >> length),
    }
}

/// After a version, a size and a field's number, each field is its number and its value.
fn tagged(mut body: &[u8]) -> Option<(Gtid, Option<u64>)> {
    let body = &mut body;
    (0..3).try_for_each(|_| take_varying(body).map(drop))?;
    let (mut origin, mut number) = (Origin(0, String::new()), 0);
    loop {
        match take_varying(body)? {
            1 => {
                origin.0 = (0..16).try_fold(0, |uuid, _| Some(uuid << 8 | u128::from(take_varying(body)?)))?
            }
            2 => number = take_varying(body)? >> 1,
            3 => {
                let length = take_varying(body)?.try_into().ok()?;
                origin.1 = String::from_utf8(body.take_bytes(length)?.into()).ok()?;
            }
            0 | 4 | 5 => take_varying(body).map(drop)?,
            6 => return Some((Gtid::Mysql { origin, number }, take_varying(body))),
            _ => return None,
        }
    }
}

/// The transactions that have been read. Its text is the server's own form.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Gtids {
    /// MySQL's: runs of numbers, in order, each with its first and last.
    runs: BTreeMap<Origin, Vec<(u64, u64)>>,
    /// MariaDB's: the server and number of the last in each domain.
    domains: BTreeMap<u32, (u32, u64)>,
}

impl Gtids {
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.domains.is_empty()
    }

    #[inline]
    pub fn add(&mut self, gtid: Gtid) {
        match gtid {
            Gtid::Anonymous => {}
            Gtid::Mariadb { domain, server, number } => drop(self.domains.insert(domain, (server, number))),
            Gtid::Mysql { origin, number } => self.add_run(origin, number, number),
        }
    }

    fn add_run(&mut self, origin: Origin, first: u64, last: u64) {
        let runs = self.runs.entry(origin).or_default();
        let start = runs.partition_point(|run| run.1.saturating_add(1) < first);
        let end = runs.partition_point(|run| run.0 <= last.saturating_add(1)).max(start);
        let joined =
            runs[start..end].iter().fold((first, last), |all, run| (all.0.min(run.0), all.1.max(run.1)));
        runs.splice(start..end, [joined]);
    }

    /// Of MySQL's: whether a server that has these has all of `other`.
    pub fn includes(&self, other: &Self) -> bool {
        let has_run = |origin: &Origin, run: &(u64, u64)| {
            self.runs.get(origin).is_some_and(|own| own.iter().any(|own| own.0 <= run.0 && run.1 <= own.1))
        };
        other.runs.iter().all(|(origin, runs)| runs.iter().all(|run| has_run(origin, run)))
    }

    /// As MySQL's request for the binlog has it.
    pub fn encoded(&self) -> Vec<u8> {
        let (count, has_tags) = (self.runs.len() as u64, self.runs.keys().any(|origin| !origin.1.is_empty()));
        let mut bytes = Vec::from(if has_tags { 1 << 56 | count << 8 | 1 } else { count }.to_le_bytes());
        for (Origin(uuid, tag), runs) in &self.runs {
            bytes.extend(uuid.to_be_bytes());
            if has_tags {
                bytes.push((tag.len() as u8) << 1);
                bytes.extend(tag.bytes());
            }
            bytes.extend((runs.len() as u64).to_le_bytes());
            bytes.extend(
                runs.iter().flat_map(|run| [run.0, run.1.saturating_add(1)]).flat_map(u64::to_le_bytes),
            );
        }
        bytes
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut gtids = Self::default();
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let Some((uuid, parts)) = item.split_once(':') else {
                let [domain, server, number] = Vec::from_iter(item.split('-')).try_into().ok()?;
                gtids.domains.insert(domain.parse().ok()?, (server.parse().ok()?, number.parse().ok()?));
                continue;
            };
            let mut origin = Origin(u128::from_str_radix(&uuid.replace('-', ""), 16).ok()?, String::new());
            for part in parts.split(':') {
                let (first, last) = part.split_once('-').unwrap_or((part, part));
                match first.parse() {
                    Ok(first) => gtids.add_run(origin.clone(), first, last.parse().ok()?),
                    Err(_) => origin.1 = part.into(),
                }
            }
        }
        Some(gtids)
    }
}

/// The transactions that a server has.
pub struct Holdings {
    /// MySQL's `gtid_executed`, or where MariaDB has replicated to.
    applied: Gtids,
    /// MariaDB's last in its binlog, for each domain and server.
    logged: Vec<Gtids>,
}

impl Holdings {
    pub fn parse(applied: &str, logged: &str) -> Option<Self> {
        Some(Self {
            applied: Gtids::parse(applied)?,
            logged: logged.split(',').map(Gtids::parse).collect::<Option<_>>()?,
        })
    }

    /// A promoted MariaDB gives out again the numbers that it never got, but under its own id. Only the server
    /// can find a hole further back, and it does when asked for the binlog.
    pub fn include(&self, read: &Gtids) -> bool {
        let has_last = |(domain, last): (&u32, &(u32, u64))| {
            let mut logged = self.logged.iter().filter_map(|one| one.domains.get(domain));
            self.applied.domains.get(domain) == Some(last)
                || logged.any(|own| own.0 == last.0 && own.1 >= last.1)
        };
        self.applied.includes(read) && read.domains.iter().all(has_last)
    }
}

impl fmt::Display for Gtids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let of_origin = |(Origin(uuid, tag), runs): (&Origin, &Vec<(u64, u64)>)| {
            let mut text = format!("{uuid:032x}{}{tag}", if tag.is_empty() { "" } else { ":" });
            [20, 16, 12, 8].into_iter().for_each(|place| text.insert(place, '-'));
            text.extend(runs.iter().map(|(first, last)| format!(":{first}-{last}")));
            text
        };
        let domains =
            self.domains.iter().map(|(domain, (server, number))| format!("{domain}-{server}-{number}"));
        f.write_str(&Vec::from_iter(self.runs.iter().map(of_origin).chain(domains)).join(","))
    }
}

impl From<Gtids> for String {
    fn from(gtids: Gtids) -> Self {
        gtids.to_string()
    }
}

impl TryFrom<String> for Gtids {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("it is not a set of GTIDs")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_higher_number_from_another_mariadb_server_proves_nothing() {
        let read = Gtids::parse("0-1-100,5-1-3").unwrap();
        let is_held = |applied, logged| Holdings::parse(applied, logged).unwrap().include(&read);
        assert!(is_held("", "0-1-100,0-2-120,5-1-4") && is_held("5-1-3", "0-1-100"));
        assert!(!is_held("0-1-90", "0-1-90,0-2-120,5-1-4"));
        assert!(!is_held("5-1-4", "0-1-100") && !is_held("", ""));
    }

    #[test]
    fn a_set_holds_what_was_added_in_any_order_and_reads_back() {
        let mut rng = fastrand::Rng::with_seed(3);
        let gtid = |number| Gtid::Mysql { origin: Origin(7, "tag".into()), number };
        for _ in 0..200 {
            let (mut set, mut model) = (Gtids::default(), BTreeSet::new());
            for number in std::iter::repeat_with(|| rng.u64(1..40)).take(30) {
                set.add(gtid(number));
                model.insert(number);
            }
            assert_eq!(Gtids::parse(&set.to_string()).as_ref(), Some(&set));
            for number in 1..41 {
                let mut one = Gtids::default();
                one.add(gtid(number));
                assert_eq!(set.includes(&one), model.contains(&number));
            }
        }
    }
}
