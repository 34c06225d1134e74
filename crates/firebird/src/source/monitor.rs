//! What the other connections are doing, from the monitoring tables.

use std::collections::{BTreeSet, HashMap};

use rowcast_model::Result;

use super::journal::{self, count};
use super::triggers::COUNTER_PREFIX;
use crate::wire::Connection;

const WRITES: &str = "s.MON$TABLE_NAME, r.MON$RECORD_INSERTS + r.MON$RECORD_UPDATES + r.MON$RECORD_DELETES FROM @ o
    JOIN MON$TABLE_STATS s ON s.MON$STAT_ID = o.MON$STAT_ID JOIN MON$RECORD_STATS r ON r.MON$STAT_ID = s.MON$RECORD_STAT_ID
    WHERE r.MON$RECORD_INSERTS + r.MON$RECORD_UPDATES + r.MON$RECORD_DELETES > 0";
const CONNECTIONS: &str = "SELECT MON$ATTACHMENT_ID FROM MON$ATTACHMENTS
    WHERE MON$SYSTEM_FLAG = 0 AND MON$ATTACHMENT_ID <> CURRENT_CONNECTION";
const STATEMENTS: &str =
    "SELECT MON$ATTACHMENT_ID, CAST(MON$SQL_TEXT AS BLOB SUB_TYPE 0) FROM MON$STATEMENTS";

/// All of one moment.
#[derive(Default)]
pub struct Monitor {
    pub now: f64,
    pub connections: BTreeSet<i64>,
    /// By table, the open transactions that have written to it.
    pub writers: HashMap<String, BTreeSet<i64>>,
    /// By table and connection, the rows written.
    pub writes: HashMap<String, HashMap<i64, i64>>,
    /// By layout and connection, how often the trigger has fired.
    pub firings: HashMap<(i64, i64), i64>,
    /// The connections' prepared statements that write, in upper case.
    pub statements: Vec<(i64, String)>,
}

impl Monitor {
    pub fn read(connection: &mut Connection, needs_statements: bool) -> Result<Self> {
        let mut monitor = Self::default();
        let mut rows = |sql: &str| connection.rows(sql, &[]);
        monitor.connections = rows(CONNECTIONS)?.iter().flatten().map(count).collect();
        for row in rows(&format!("SELECT o.MON$TRANSACTION_ID, {}", WRITES.replace('@', "MON$TRANSACTIONS")))?
        {
            let [transaction, table, _] = row.as_slice() else { continue };
            monitor.writers.entry(table.to_string()).or_default().insert(count(transaction));
        }
        for row in rows(&format!("SELECT o.MON$ATTACHMENT_ID, {}", WRITES.replace('@', "MON$ATTACHMENTS")))? {
            let [writer, table, writes] = row.as_slice() else { continue };
            monitor.writes.entry(table.to_string()).or_default().insert(count(writer), count(writes));
        }
        for row in rows(&format!(
            "SELECT MON$ATTACHMENT_ID, MON$VARIABLE_NAME, MON$VARIABLE_VALUE FROM MON$CONTEXT_VARIABLES
             WHERE MON$VARIABLE_NAME STARTING WITH '{COUNTER_PREFIX}'"
        ))? {
            let [writer, name, value] = row.as_slice() else { continue };
            let layout = name.to_string().trim_start_matches(COUNTER_PREFIX).parse();
            if let (Ok(layout), Ok(firings)) = (layout, value.to_string().parse::<f64>()) {
                monitor.firings.insert((layout, count(writer)), firings as i64);
            }
        }
        for row in if needs_statements { rows(STATEMENTS)? } else { Vec::new() } {
            let [owner, sql] = row.as_slice() else { continue };
            let sql = String::from_utf8_lossy(sql.bytes().unwrap_or_default()).to_uppercase();
            if ["INSERT", "UPDATE", "DELETE", "MERGE"].iter().any(|verb| has_word(&sql, verb)) {
                monitor.statements.push((count(owner), sql));
            }
        }
        let sql = format!("SELECT {} FROM RDB$DATABASE", journal::clock(connection.facts));
        monitor.now = journal::seconds(&connection.value(&sql, &[])?);
        Ok(monitor)
    }

    pub fn has_prepared_a_write(&self, connection: i64, table: &str) -> bool {
        self.statements
            .iter()
            .any(|(owner, sql)| *owner == connection && has_word(sql, &table.to_uppercase()))
    }
}

fn has_word(sql: &str, word: &str) -> bool {
    let is_in_word = |letter: char| letter.is_alphanumeric() || "_$".contains(letter);
    let stands_alone = |(at, _): (usize, &str)| {
        !sql[..at].ends_with(is_in_word) && !sql[at + word.len()..].starts_with(is_in_word)
    };
    sql.match_indices(word).any(stands_alone)
}
