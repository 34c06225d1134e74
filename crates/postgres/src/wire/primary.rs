//! Finds the primary among a URL's hosts.

use std::cmp::Reverse;

use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_net::{HostList, Lookout, ask_each, no_primary};

use super::Connection;
use crate::config::Config;

/// A primary's timeline, and null on a standby. The name of a WAL file begins with it.
pub const TIMELINE_SQL: &str = "CASE WHEN NOT pg_is_in_recovery()
    THEN ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int8 END";

fn timeline_of(host: &Config, stop: &StopFlag) -> Result<u32> {
    let timeline: Option<u32> =
        Connection::open(host, stop)?.one(&format!("SELECT to_json({TIMELINE_SQL})"))?;
    timeline.ok_or_else(|| Error::new(ErrorKind::Unreachable, format!("{} is a standby", host.address())))
}

impl Config {
    /// Narrows it to one host, for connections that must all reach the same server.
    ///
    /// Each promotion begins a higher timeline, so an old primary that has come back loses to its successor.
    pub fn primary(&self, stop: &StopFlag) -> Result<Self> {
        if !self.has_several_hosts() {
            return Ok(self.clone());
        }
        let mut hosts = self.each_host();
        let answers = ask_each(&hosts, |host| timeline_of(host, stop));
        stop.check()?;
        let primaries =
            answers.iter().enumerate().filter_map(|(at, answer)| Some((at, *answer.as_ref().ok()?)));
        match primaries.min_by_key(|(_, timeline)| Reverse(*timeline)) {
            Some((at, _)) => Ok(hosts.swap_remove(at)),
            None => Err(no_primary(answers.into_iter().filter_map(Result::err).collect())),
        }
    }

    /// Watches the hosts beside `primary`, if there are any, for a promotion past `timeline`.
    pub fn look_out(&self, primary: &Self, timeline: u32, stop: &StopFlag) -> Result<Option<Lookout>> {
        let (others, stop) = (self.each_host_but(primary), stop.clone());
        if others.is_empty() {
            return Ok(None);
        }
        let is_replaced = move || {
            ask_each(&others, |host| timeline_of(host, &stop))
                .into_iter()
                .flatten()
                .any(|other| other > timeline)
        };
        Lookout::start(Lookout::NEW_PRIMARY, is_replaced).map(Some)
    }
}
