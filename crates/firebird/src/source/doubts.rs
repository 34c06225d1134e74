//! Who may write to a table unseen, although it has a trigger.
//!
//! A transaction that wrote before the trigger was made may commit after. And a connection goes on without a new
//! trigger until it next prepares a statement on the table, which a prepared statement or a loaded procedure never
//! does. So the older connections count their firings, and that is compared with the server's count of their writes.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_capture::Finding;
use rowcast_model::TableName;
use serde::{Deserialize, Serialize};

use super::monitor::Monitor;
use crate::names::joined;

/// While a connection goes on writing unseen, its table gets a snapshot this often.
const SECONDS_BETWEEN_MISSES: f64 = 600.0;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Doubts {
    /// No connection after this one is older than the trigger. 0 once none of them is in doubt.
    pub horizon: i64,
    pub has_looked: bool,
    /// How often changes were found to be missed. Each time calls for a snapshot.
    pub misses: u64,
    /// They must end before a snapshot can hold all that was missed.
    transactions: BTreeSet<i64>,
    /// Those that wrote to the table or were ready to, with their count of unseen writes.
    suspects: BTreeMap<i64, i64>,
    cleared: BTreeSet<i64>,
    has_missed: bool,
    /// A miss is counted once `transactions` have ended.
    owes_snapshot: bool,
    missed_at: Option<f64>,
}

impl Doubts {
    pub fn new(horizon: i64) -> Self {
        Self { horizon, ..Self::default() }
    }

    /// Whether every change that the trigger is known to have missed is committed or rolled back.
    pub fn is_settled(&self) -> bool {
        self.has_looked && self.transactions.is_empty()
    }

    pub fn needs_watching(&self) -> bool {
        !self.is_settled() || self.horizon > 0 || self.has_missed
    }

    pub fn look(&mut self, monitor: &Monitor, table: &str, layout: i64) {
        let writers = monitor.writers.get(table).cloned().unwrap_or_default();
        self.has_missed |= self.has_missed_changes(monitor, table, layout);
        self.transactions.retain(|transaction| writers.contains(transaction));
        let is_due = self.suspects.is_empty()
            || self.missed_at.is_none_or(|last| (monitor.now - last).abs() >= SECONDS_BETWEEN_MISSES);
        if !self.has_looked || (self.has_missed && is_due && !self.owes_snapshot) {
            self.transactions.extend(writers);
            self.owes_snapshot |= std::mem::take(&mut self.has_missed);
        }
        self.has_looked = true;
        if self.owes_snapshot && self.transactions.is_empty() {
            (self.misses, self.missed_at, self.owes_snapshot) = (self.misses + 1, Some(monitor.now), false);
        }
    }

    fn has_missed_changes(&mut self, monitor: &Monitor, table: &str, layout: i64) -> bool {
        // What a connection wrote between the last look and its end cannot be known.
        let mut has_missed = self.suspects.keys().any(|suspect| !monitor.connections.contains(suspect));
        self.suspects.retain(|suspect, _| monitor.connections.contains(suspect));
        self.cleared.retain(|cleared| monitor.connections.contains(cleared));
        let older =
            monitor.connections.range(..=self.horizon.max(0)).filter(|older| !self.cleared.contains(older));
        let older = Vec::from_iter(older.copied());
        self.horizon = older.last().copied().unwrap_or(0);
        for connection in older {
            let writes =
                monitor.writes.get(table).and_then(|writes| writes.get(&connection)).copied().unwrap_or(0);
            let firings = monitor.firings.get(&(layout, connection)).copied().unwrap_or(0);
            let unseen_before = self.suspects.remove(&connection);
            has_missed |= self.has_looked && writes - firings > unseen_before.unwrap_or(0);
            if firings > 0 {
                self.cleared.insert(connection);
            } else if writes > 0
                || unseen_before.is_some()
                || (!self.has_looked && monitor.has_prepared_a_write(connection, table))
            {
                self.suspects.insert(connection, writes);
            }
        }
        has_missed
    }

    pub fn warnings(&self, table: &TableName) -> impl Iterator<Item = Finding> {
        let list = |ids: &mut dyn Iterator<Item = &i64>| joined(ids.map(i64::to_string), ", ");
        let waiting = Finding::warning(format!(
            "capture of {table} waits for transactions that wrote to it unseen: {}",
            list(&mut self.transactions.iter())
        ))
        .with_fix("have the application commit or roll back; MON$TRANSACTIONS shows whose they are");
        let blind = Finding::warning(format!(
            "connections that are older than the trigger on {table} may not fire it: {}",
            list(&mut self.suspects.keys())
        ))
        .with_fix("have the application reconnect; Rowcast takes a snapshot of the table if it may have missed a change");
        [(!self.transactions.is_empty()).then_some(waiting), (!self.suspects.is_empty()).then_some(blind)]
            .into_iter()
            .flatten()
    }
}
