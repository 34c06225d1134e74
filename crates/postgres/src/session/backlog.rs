//! When a backlog is read through SQL, and how much in each call.
//!
//! The replication protocol makes one send for each message, which costs the server more than decoding.
//! `pg_logical_slot_peek_binary_changes` gives the same messages in bulk, and leaves the slot alone:
//!
//! ```text
//!  peek ─▶ log ─▶ sync ─▶ advance the slot ─┬─▶ peek again
//!                                           └─▶ stream, from the end of the log
//! ```
//!
//! So a call that is cut short loses nothing. Its price is that the server keeps its result in a temporary
//! file, and that it starts from the slot's restart point. Hence the limits here.

use rowcast_model::{Result, Scn};
use serde::Deserialize;

use crate::install::Origin;
use crate::wire::{Connection, SqlError};

const LEAST_WAL_BYTES: u64 = 16 << 20;
/// Counted from the restart point, so a transaction that is larger is left to the stream.
const MOST_WAL_BYTES: u64 = 256 << 20;
/// A server keeps more than this by default anyway, and the stream lets go of it in its own time.
const KEPT_WAL_BYTES: u64 = 64 << 20;
/// WAL says little of the result, as values in it are compressed. So the server enforces this.
const MOST_TEMPORARY_KILOBYTES: i64 = 512 << 10;
/// Decoding is faster while its changes stay in the processor's cache.
const MOST_DECODING_KILOBYTES: u64 = 4 << 10;
/// Larger messages cost more on their way through the temporary file than their sends would.
const LARGEST_MEAN_MESSAGE_BYTES: u32 = 512;
const SAMPLE_MESSAGES: u32 = 1000;
/// With fewer in a call, reading its WAL again to advance the slot costs more than their sends would.
pub const LEAST_MESSAGES: u64 = 10_000;
/// Before these, advancing a slot could let a vacuum remove catalog rows that decoding still needs.
const FIRST_SAFE_VERSIONS: [u32; 4] = [140_018, 150_013, 160_009, 170_005];

#[derive(Deserialize)]
pub struct Backlog {
    version: u32,
    restart: u64,
    confirmed: u64,
    flushed: u64,
    /// In kilobytes; -1 is no limit.
    temp_file_limit: i64,
    decoding_kilobytes: u64,
}

impl Backlog {
    /// `None` if the slot is temporary, as an error would drop it, or cannot be read now.
    pub fn of(sql: &mut Connection, slot: &str) -> Result<Option<Self>, SqlError> {
        let found = sql.all(&format!(
            "SELECT json_build_object('version', current_setting('server_version_num')::int,
                 'restart', restart_lsn - '0/0', 'confirmed', confirmed_flush_lsn - '0/0',
                 'flushed', pg_current_wal_flush_lsn() - '0/0',
                 'temp_file_limit', (SELECT setting::int FROM pg_settings WHERE name = 'temp_file_limit'),
                 'decoding_kilobytes', pg_size_bytes(current_setting('logical_decoding_work_mem')) / 1024)
             FROM pg_replication_slots WHERE slot_name = '{slot}' AND NOT (temporary OR active)
               AND restart_lsn IS NOT NULL AND confirmed_flush_lsn IS NOT NULL"
        ));
        Ok(found?.pop())
    }

    /// Whether to peek at what follows `from`.
    pub fn is_for_peeking(&self, sql: &mut Connection, from: Scn) -> Result<bool, SqlError> {
        let is_unsafe = |&safe: &u32| self.version / 10_000 == safe / 10_000 && self.version < safe;
        let is_wanted = self.flushed.saturating_sub(from.0) >= LEAST_WAL_BYTES
            && self.temp_file_limit != 0
            && !FIRST_SAFE_VERSIONS.iter().any(is_unsafe);
        Ok(is_wanted && (self.has_limit() || self.may_set_limit(sql)?))
    }

    fn has_limit(&self) -> bool {
        (0..=MOST_TEMPORARY_KILOBYTES).contains(&self.temp_file_limit)
    }

    fn may_set_limit(&self, sql: &mut Connection) -> Result<bool, SqlError> {
        sql.one(match self.version {
            ..150_000 => "SELECT to_json(current_setting('is_superuser')::bool)",
            _ => "SELECT to_json(has_parameter_privilege('temp_file_limit', 'SET'))",
        })
    }

    /// How far a call from `from` would read, if one is worth making. `end` must be flushed.
    pub fn reach(&self, from: Scn, end: Scn) -> Option<Scn> {
        let reach = end.0.min(self.restart + MOST_WAL_BYTES);
        let read_again = from.0.saturating_sub(self.restart);
        // A call starts where the slot is confirmed, and that may have been moved by someone else.
        (self.confirmed == from.0 && reach.saturating_sub(from.0) >= LEAST_WAL_BYTES.max(read_again))
            .then_some(Scn(reach))
    }

    /// They last until the settings are reset. With `SET LOCAL`, the server would go through all its settings
    /// after each transaction that it decodes.
    pub fn set_limits(&self, sql: &mut Connection) -> Result<(), SqlError> {
        let temporary = match self.has_limit() {
            true => String::new(),
            false => format!("SET temp_file_limit = {MOST_TEMPORARY_KILOBYTES};"),
        };
        // Until its result is read, a call holds a snapshot. So the server must not wait long for us.
        sql.execute(&format!(
            "{temporary} SET logical_decoding_work_mem = {};
             SET client_connection_check_interval = 100; SET tcp_user_timeout = {}",
            self.decoding_kilobytes.min(MOST_DECODING_KILOBYTES),
            sql.patience.as_millis().min(i32::MAX as u128)
        ))
    }

    /// Judges by the first few.
    pub fn has_small_messages(&self, sql: &mut Connection, origin: &Origin) -> Result<bool, SqlError> {
        let messages = messages(origin, Scn(self.confirmed + LEAST_WAL_BYTES), SAMPLE_MESSAGES);
        sql.one(&format!(
            "SELECT to_json(coalesce(avg(length(data)), 0) <= {LARGEST_MEAN_MESSAGE_BYTES}) FROM {messages}"
        ))
    }

    /// Whether the slot keeps enough WAL before `logged` to be worth reading that twice more, to let go of it.
    pub fn keeps_much_before(&self, logged: Scn) -> bool {
        logged.0.saturating_sub(self.restart) > KEPT_WAL_BYTES
    }
}

pub fn call(origin: &Origin, reach: Scn) -> String {
    format!("COPY (SELECT lsn, data FROM {}) TO STDOUT (FORMAT binary)", messages(origin, reach, 0))
}

/// A count of 0 is no limit.
fn messages(origin: &Origin, reach: Scn, count: u32) -> String {
    format!(
        "pg_logical_slot_peek_binary_changes('{}', '0/0'::pg_lsn + {}, {count},
             'proto_version', '2', 'messages', 'true', 'streaming', 'true', 'publication_names', '{}')",
        origin.slot,
        reach.0,
        origin.publications.both().join(",")
    )
}

/// Lets the server discard its log up to `logged`, which must be durable in ours.
pub fn advance(sql: &mut Connection, slot: &str, logged: Scn) -> Result<(), SqlError> {
    let advance = format!("SELECT pg_replication_slot_advance('{slot}', '0/0'::pg_lsn + {});", logged.0);
    // The first moves the restart point only one step, and the second as far as it can go.
    sql.execute(&advance.repeat(2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_bounded_and_reads_more_that_is_new_than_old() {
        const MB: u64 = 1 << 20;
        let reach = |restart, confirmed, from, end| {
            let (restart, confirmed) = (restart * MB, confirmed * MB);
            let backlog = Backlog {
                version: 180_000,
                restart,
                confirmed,
                flushed: 0,
                temp_file_limit: -1,
                decoding_kilobytes: 64,
            };
            backlog.reach(Scn(from * MB), Scn(end * MB)).map(|reach| reach.0 / MB)
        };
        assert_eq!(reach(10, 20, 20, 100), Some(100));
        assert_eq!(reach(10, 20, 20, 9000), Some(266));
        assert_eq!(reach(10, 20, 20, 35), None);
        assert_eq!(reach(10, 200, 200, 9000), None);
        assert_eq!(reach(10, 400, 400, 9000), None);
        assert_eq!(reach(10, 21, 20, 100), None);
    }
}
