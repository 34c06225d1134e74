//! What becomes of one table's rows between two places in the binlog.

use std::collections::{HashMap, HashSet};

use rowcast_model::{Row, RowWriter};

const MOST_BYTES: usize = 8 << 20;
const BYTES_PER_ENTRY: usize = 64;

/// By default it follows no table.
#[derive(Default)]
pub struct Window {
    pub table_id: u64,
    key: Vec<usize>,
    /// The last state of each row that changed, by its key. Empty if it is gone.
    rows: HashMap<Vec<u8>, Vec<u8>>,
    bytes: usize,
    sessions: HashSet<u32>,
    /// A session has begun a second transaction, so its first has committed. A server that commits in the
    /// binlog's order has then committed all that came before the window.
    pub is_settled: bool,
}

impl Window {
    pub fn new(table_id: u64, key: &[usize]) -> Self {
        Self { table_id, key: key.into(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// For a transaction that was made on this very server.
    pub fn note_begin(&mut self, session: u32) {
        self.is_settled = self.is_settled || !self.sessions.insert(session);
    }

    fn key_of(&self, row: &[u8]) -> Vec<u8> {
        let mut key = Vec::new();
        let parts = self.key.iter().filter_map(|&column| Row::new(row).nth(column));
        parts.for_each(|part| RowWriter::new(&mut key).push(part));
        key
    }

    /// An image that the change lacks is empty. Returns false once the window has grown too large.
    pub fn note(&mut self, before: &[u8], after: Vec<u8>) -> bool {
        self.bytes += before.len() + after.len() + BYTES_PER_ENTRY;
        if !before.is_empty() {
            self.rows.insert(self.key_of(before), Vec::new());
        }
        if !after.is_empty() {
            self.rows.insert(self.key_of(&after), after);
        }
        self.bytes <= MOST_BYTES
    }

    /// The row as it is at the window's end, from how it was at any time within it.
    pub fn latest<'a>(&'a self, row: &'a [u8]) -> Option<Row<'a>> {
        let latest = self.rows.get(&self.key_of(row)).map_or(row, Vec::as_slice);
        (!latest.is_empty()).then(|| Row::new(latest))
    }
}
