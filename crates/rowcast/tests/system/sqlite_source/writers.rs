//! Threads that write to the database without pause.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::JoinHandle;

use fastrand::Rng;
use rusqlite::Connection;

use super::harness::{App, connect};
use crate::support::wait::wait_until;

pub struct Writers {
    threads: Vec<JoinHandle<()>>,
    should_stop: Arc<AtomicBool>,
    rounds: Arc<AtomicUsize>,
}

impl Writers {
    pub fn start(app: &App, count: u64, seed: u64, round: fn(&Connection, &mut Rng)) -> Self {
        let (should_stop, rounds) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicUsize::new(0)));
        let spawn = |number| {
            let (connection, should_stop, rounds) = (connect(&app.path), should_stop.clone(), rounds.clone());
            std::thread::spawn(move || {
                let mut rng = Rng::with_seed(seed.wrapping_mul(count).wrapping_add(number));
                while !should_stop.load(SeqCst) {
                    round(&connection, &mut rng);
                    rounds.fetch_add(1, SeqCst);
                    // SQLite's locks have no queue, so a writer that never lets go starves all others.
                    std::thread::sleep(std::time::Duration::from_micros(300));
                }
            })
        };
        let writers = Self { threads: (0..count).map(spawn).collect(), should_stop, rounds };
        writers.wait_for_rounds(1);
        writers
    }

    pub fn wait_for_rounds(&self, more: usize) {
        let goal = self.rounds.load(SeqCst) + more;
        wait_until("the writers have written", || {
            assert!(!self.threads.iter().any(JoinHandle::is_finished), "a write failed");
            self.rounds.load(SeqCst) >= goal
        });
    }

    /// Fails if any write did.
    pub fn stop(mut self) {
        self.should_stop.store(true, SeqCst);
        self.threads.drain(..).for_each(|thread| thread.join().expect("no write failed"));
    }
}

impl Drop for Writers {
    fn drop(&mut self) {
        self.should_stop.store(true, SeqCst);
    }
}
