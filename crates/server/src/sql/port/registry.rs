//! The open connections: to count them, to cancel their statements and to close them all.

use std::collections::HashMap;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use ring::rand::{SystemRandom, generate};

/// Connections beyond the limit that are told why they are refused. Any more are just closed.
const MAX_REFUSALS: usize = 16;

/// The process id and the secret of the protocol, as one random whole.
pub type CancelKey = [u8; 8];

pub struct Registry {
    max_connections: usize,
    entries: Mutex<HashMap<CancelKey, Entry>>,
}

struct Entry {
    socket: Arc<TcpStream>,
    is_admitted: bool,
    is_cancelled: Arc<AtomicBool>,
}

impl Registry {
    pub fn new(max_connections: usize) -> Self {
        Self { max_connections, entries: Mutex::default() }
    }

    pub fn cancel(&self, key: &[u8]) {
        if let Some(entry) = self.entries.lock().get(key) {
            entry.is_cancelled.store(true, Ordering::Relaxed);
        }
    }

    pub fn close_all(&self) {
        for entry in self.entries.lock().values() {
            entry.is_cancelled.store(true, Ordering::Relaxed);
            // Only reading ends, so that the answer to a statement that is running still goes out.
            let _ = entry.socket.shutdown(Shutdown::Read);
        }
    }
}

/// A connection's place in the registry, which it gives up when dropped.
pub struct Seat {
    registry: Arc<Registry>,
    pub key: CancelKey,
    pub is_admitted: bool,
    pub is_cancelled: Arc<AtomicBool>,
}

impl Seat {
    pub fn take(registry: &Arc<Registry>, socket: Arc<TcpStream>) -> Option<Self> {
        let mut key: CancelKey = generate(&SystemRandom::new()).ok()?.expose();
        // Clients expect a positive process id.
        key[0] &= 0x7f;
        let mut entries = registry.entries.lock();
        let admitted = entries.values().filter(|entry| entry.is_admitted).count();
        let is_admitted = admitted < registry.max_connections;
        if !is_admitted && entries.len() - admitted >= MAX_REFUSALS {
            return None;
        }
        let is_cancelled = Arc::<AtomicBool>::default();
        entries.insert(key, Entry { socket, is_admitted, is_cancelled: is_cancelled.clone() });
        Some(Self { registry: registry.clone(), key, is_admitted, is_cancelled })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.registry.entries.lock().remove(&self.key);
    }
}
