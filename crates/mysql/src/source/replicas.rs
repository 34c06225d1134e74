//! Keeps capture behind the replicas, so that whichever is promoted has all that was read.
//!
//! The primary sends its binlog to each reader as soon as it is written, semi-synchronous or not.

use std::time::{Duration, Instant};

use rowcast_capture::{Capture, Finding, StopFlag};
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_net::{Lookout, ask_each};

use super::binlog::{Gtid, Gtids, Holdings};
use super::server::holdings;
use crate::config::Config;
use crate::wire::{Connection, literal};

/// Short, as a transaction that died with the primary never comes, and the wait holds up the failover.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Replicas {
    awaited: Vec<Replica>,
    /// One for each host that is left out for now.
    lookouts: Vec<Lookout>,
    /// The identity of the primary before this one, which may not have been made a replica yet.
    former: Option<String>,
}

struct Replica {
    host: Config,
    identity: String,
    sql: Connection,
    /// As of the last look. In a backlog, one look serves many transactions.
    holdings: Holdings,
}

impl Replicas {
    /// Those of `hosts` that answer now, and are read-only.
    pub fn connect(hosts: &[Config], former: Option<String>, capture: &Capture) -> Result<Self> {
        let stop = &capture.stop;
        let answers = ask_each(hosts, |host| Replica::connect(host, stop));
        stop.check()?;
        let mut replicas = Self { former, ..Self::default() };
        for (host, answer) in hosts.iter().zip(answers) {
            match answer {
                Ok(replica) => replicas.awaited.push(replica),
                Err(error) => replicas.leave_out(host.clone(), Gtids::default(), &error.cause, capture)?,
            }
        }
        Ok(replicas)
    }

    /// Until it answers as a replica that has `wanted`.
    fn leave_out(&mut self, host: Config, wanted: Gtids, why: &str, capture: &Capture) -> Result<()> {
        let message = format!("capture does not wait for {} now: {why}", host.address());
        capture.observer.notice(&Finding::warning(message));
        let stop = capture.stop.clone();
        let has_joined =
            move || Replica::connect(&host, &stop).is_ok_and(|replica| replica.holdings.include(&wanted));
        self.lookouts.push(Lookout::start("another replica is there to wait for", has_joined)?);
        Ok(())
    }

    #[inline]
    pub fn wait_for(&mut self, gtid: &Gtid, capture: &Capture) -> Result<()> {
        self.lookouts.iter().try_for_each(Lookout::check)?;
        for at in (0..self.awaited.len()).rev() {
            let mut wanted = Gtids::default();
            wanted.add(gtid.clone());
            if self.awaited[at].soon_has(&wanted)? {
                continue;
            }
            let Replica { host, identity, .. } = self.awaited.remove(at);
            if self.former != Some(identity) {
                let cause = format!("capture waits for the replica {}, which is behind", host.address());
                return Err(Error::new(ErrorKind::Busy, cause).with_fix(
                    "see that it replicates, with log_slave_updates; or take it out of the URL; nothing is lost meanwhile",
                ));
            }
            self.leave_out(host, wanted, "it is the former primary, and does not keep up", capture)?;
        }
        Ok(())
    }
}

impl Replica {
    fn connect(host: &Config, stop: &StopFlag) -> Result<Self> {
        let mut sql = Connection::open(host, stop)?;
        if sql.is_writable()? {
            return Err(Error::failed("it is not read_only"));
        }
        Ok(Self { host: host.clone(), identity: sql.identity()?, holdings: holdings(&mut sql)?, sql })
    }

    fn soon_has(&mut self, wanted: &Gtids) -> Result<bool> {
        let function =
            if self.sql.server.is_mariadb { "MASTER_GTID_WAIT" } else { "WAIT_FOR_EXECUTED_GTID_SET" };
        let (started, mut pause) = (Instant::now(), Duration::ZERO);
        while !self.holdings.include(wanted) {
            if started.elapsed() > PATIENCE {
                return Ok(false);
            }
            // MariaDB's function goes by the number alone, so it may return at once again and again.
            std::thread::sleep(pause);
            pause += Duration::from_millis(1);
            self.sql.execute(format!("DO {function}({}, 1)", literal(&wanted.to_string())))?;
            self.holdings = holdings(&mut self.sql)?;
        }
        Ok(true)
    }
}
