//! Relates what a query saw to places in the stream.

use rowcast_model::{Result, Scn};
use serde::Deserialize;

use crate::wire::Connection;

/// A transaction id as the stream gives it: the low 32 bits, which wrap round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Xid(pub u32);

impl Xid {
    pub fn precedes(self, other: Self) -> bool {
        (self.0.wrapping_sub(other.0) as i32) < 0
    }
}

/// Which transactions a query sees: `pg_current_snapshot()`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Visibility {
    first_unseen: Xid,
    running: Vec<Xid>,
}

impl Visibility {
    pub const SQL: &str = "to_json(pg_current_snapshot()::text)";

    /// For a transaction that has committed.
    pub fn sees(&self, xid: Xid) -> bool {
        xid.precedes(self.first_unseen) && !self.running.contains(&xid)
    }
}

impl TryFrom<String> for Visibility {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut ids = text.split([':', ',']).skip(1).filter(|id| !id.is_empty());
        let parse = |id: &str| id.parse::<u64>().map(|id| Xid(id as u32)).map_err(|_| "not a transaction id");
        Ok(Self {
            first_unseen: parse(ids.next().unwrap_or_default())?,
            running: ids.map(parse).collect::<Result<_, _>>()?,
        })
    }
}

/// A position at or past every commit so far, which the stream is certain to reach soon.
///
/// The stream only carries what is flushed, and nothing hurries the flush of an asynchronous commit
/// or an open transaction. So if some WAL is unflushed, a tiny transaction of our own flushes it.
pub fn barrier(sql: &mut Connection) -> Result<Scn> {
    let (inserted, flushed): (u64, u64) = sql.one(
        "SELECT json_build_array(pg_current_wal_insert_lsn() - '0/0', pg_current_wal_flush_lsn() - '0/0')",
    )?;
    if inserted == flushed {
        return Ok(Scn(flushed));
    }
    Ok(Scn(sql.one("SELECT to_json(pg_logical_emit_message(true, 'rowcast', '') - '0/0')")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn visibility_holds_across_the_wrap() {
        let visibility =
            Visibility::try_from("4294967290:4294967301:4294967290,4294967299".to_owned()).unwrap();
        let seen =
            [4_294_967_289, 4_294_967_290, 4_294_967_295, 3, 4, 5].map(|xid| visibility.sees(Xid(xid)));
        assert_eq!(seen, [true, false, true, false, true, false]);
    }
}
