//! Cuts: making them, finding our place among them, and purging them.

use rowcast_capture::Capture;
use rowcast_model::{Error, ErrorKind, Result, UnixMicros};
use serde::{Deserialize, Serialize};

use super::readers::is_current;
use crate::wire::{Connection, Datum, Facts, code};

const RESUME_NOTE: &str = "firebird/resume";
const PURGE_ROWS: u64 = 10_000;
/// The Unix time at which `clock` starts.
const EPOCH_SECONDS: f64 = 1_577_836_800.0;

pub mod op {
    pub const INSERT: char = 'I';
    pub const UPDATE: char = 'U';
    /// These two stand before an update.
    pub const OLD_KEY: char = 'K';
    pub const OLD_ROW: char = 'O';
    pub const DELETE_KEY: char = 'D';
    pub const DELETE_ROW: char = 'E';
    /// The trigger failed.
    pub const MISSED: char = 'M';
}

/// The server's time in seconds since 2020, which suits a generator of dialect 1. Firebird 3 knows only local time.
pub fn clock(facts: Facts) -> &'static str {
    match facts.is_from_version_4() {
        false => "((CURRENT_TIMESTAMP - CAST('2020-01-01' AS TIMESTAMP)) * 86400e0)",
        true => {
            "((CURRENT_TIMESTAMP - CAST('2020-01-01 00:00 +00:00' AS TIMESTAMP WITH TIME ZONE)) * 86400e0)"
        }
    }
}

pub fn seconds(datum: &Datum) -> f64 {
    if let Datum::Double(seconds) = datum { *seconds } else { 0.0 }
}

pub fn count(datum: &Datum) -> i64 {
    datum.integer().unwrap_or(0)
}

/// Turns the server's clock to UTC.
#[derive(Clone, Copy)]
pub struct Zone(f64);

impl Zone {
    fn of(server_now: f64) -> Self {
        const QUARTER_HOUR: f64 = 900.0;
        let behind = UnixMicros::now().0 as f64 / 1e6 - EPOCH_SECONDS - server_now;
        Self((behind / QUARTER_HOUR).round() * QUARTER_HOUR)
    }

    pub fn time(self, clock: f64) -> UnixMicros {
        UnixMicros((((clock + self.0 + EPOCH_SECONDS) * 1e3).round() as i64).saturating_mul(1000))
    }
}

/// How far the change log has got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Resume {
    pub database_id: String,
    pub cut: i64,
    /// Random, and in the cut's first row: a restored database makes other cuts under the same numbers.
    pub token: i64,
}

/// What the open transaction sees of the journal.
pub struct View {
    pub last_cut: i64,
    pub has_uncut_rows: bool,
    pub zone: Zone,
}

impl Resume {
    pub fn load(capture: &Capture) -> Result<Option<Self>> {
        capture.load(RESUME_NOTE)
    }

    pub fn store(&self, capture: &mut Capture) -> Result<()> {
        capture.store(RESUME_NOTE, self)
    }

    /// Fails with a gap unless the journal holds every change after this point.
    pub fn view(&self, connection: &mut Connection, reader: &str) -> Result<View> {
        let sql = format!(
            "SELECT DATABASE_ID, (SELECT MAX(IIF({}, 1, 0)) FROM ROWCAST$READERS WHERE ID = ?),
               (SELECT XID FROM ROWCAST$JOURNAL WHERE CUT = ? AND ID = 0), GEN_ID(ROWCAST$ID, 0), LAST_CUT,
               (SELECT FIRST 1 1 FROM ROWCAST$JOURNAL WHERE CUT = 0 ORDER BY CUT, ID), {} FROM ROWCAST$META",
            is_current(connection),
            clock(connection.facts)
        );
        let rows = match connection.rows(&sql, &[reader.into(), self.cut.into()]) {
            Err(error) if error.is(&[code::UNKNOWN_TABLE]) => Vec::new(),
            rows => rows?,
        };
        let lost =
            |why: &str| Err(Error::gap(format!("changes of the Firebird database were missed: {why}")));
        let Some([id, is_current, token, last_id, last_cut, uncut, now]) = rows.first().map(Vec::as_slice)
        else {
            return lost("Rowcast was uninstalled from it, or it is another database than before");
        };
        if id.text() != Some(&self.database_id) {
            lost("it is another database than before, or Rowcast was uninstalled from it since")
        } else if is_current.is_null() {
            lost("this reader is no longer registered in it")
        } else if count(is_current) == 0 {
            Err(lease_has_run_out())
        } else if token.integer() != Some(self.token) {
            lost("it or the change log was restored from a backup, or its journal was emptied")
        } else if connection.facts.dialect == 1 && count(last_id) > i32::MAX.into() {
            lost("the journal's ids have run out, as they do in SQL dialect 1, until `rowcast uninstall`")
        } else {
            Ok(View {
                last_cut: count(last_cut),
                has_uncut_rows: !uncut.is_null(),
                zone: Zone::of(seconds(now)),
            })
        }
    }
}

/// The next session makes up for it with snapshots.
pub fn lease_has_run_out() -> Error {
    Error::new(ErrorKind::Busy, "the lease on the Firebird database has run out")
}

/// Stamps the rows that the open snapshot sees and no cut has. Gives the cut and its token. `Busy` if another
/// reader has made a cut since the snapshot began.
pub fn make_cut(connection: &mut Connection) -> Result<(i64, i64)> {
    let cut =
        count(&connection.value("UPDATE ROWCAST$META SET LAST_CUT = LAST_CUT + 1 RETURNING LAST_CUT", &[])?);
    let token = fastrand::i64(1..1 << 52);
    connection.execute(
        "INSERT INTO ROWCAST$JOURNAL (CUT, ID, XID) VALUES (?, 0, ?)",
        &[cut.into(), token.into()],
    )?;
    connection.patiently(|c| c.execute("UPDATE ROWCAST$JOURNAL SET CUT = ? WHERE CUT = 0", &[cut.into()]))?;
    Ok((cut, token))
}

/// Deletes some of the rows that every reader has. Returns whether it got them all. Call it locked.
pub fn purge(connection: &mut Connection) -> Result<bool> {
    let sql = format!("SELECT MIN(ACKED) FROM ROWCAST$READERS WHERE {}", is_current(connection));
    let slowest = connection.value(&sql, &[])?;
    let sql = format!(
        "DELETE FROM ROWCAST$JOURNAL WHERE CUT BETWEEN 1 AND ? AND NOT (CUT + 0 = ? AND ID + 0 = 0)
         ORDER BY CUT, ID ROWS {PURGE_ROWS}"
    );
    Ok(connection.patiently(|c| c.execute(&sql, &[slowest.clone(), slowest]))? < PURGE_ROWS)
}
