//! Replaying the events of a random concurrent workload rebuilds every table, whatever is killed meanwhile.
//!
//! One consumer reads from the start. Another joins in the middle with a snapshot. The seed fixes the
//! statements and the faults, but not how the sessions interleave; `ROWCAST_SEED` tries another.

use fastrand::Rng;
use rowcast_testkit::Database;

use super::harness::{Consumer, STREAM_EARLY, run_superuser_script};
use super::writers::{SCHEMA, Writers};
use crate::support::process::Running;
use crate::support::replay::Replay;

const ROUNDS: u32 = 16;
const TRANSACTIONS_PER_ROUND: u32 = 40;

#[derive(Clone, Copy, PartialEq)]
enum Faults {
    None,
    Kills,
}

struct Reader<'a> {
    consumer: Consumer<'a>,
    running: Running,
}

impl<'a> Reader<'a> {
    fn start(consumer: Consumer<'a>) -> Self {
        Self { running: consumer.tail().start(), consumer }
    }

    fn wait_until_capturing(&mut self) {
        self.running.wait_for_stderr("rowcast: capturing");
    }

    fn kill_and_restart(mut self) -> Self {
        let output = self.running.kill();
        assert_eq!(output.code, -9, "it had ended by itself\n{}", output.summary());
        self.consumer.replay.feed(&output);
        Self::start(self.consumer)
    }

    fn finish(mut self) -> Consumer<'a> {
        self.wait_until_capturing();
        self.consumer.replay.feed(&self.running.stop().succeeded());
        self.consumer.catch_up();
        self.consumer
    }
}

fn server() -> Database {
    Database::dedicated(&[STREAM_EARLY, "deadlock_timeout = 30ms"])
}

fn assert_replay_rebuilds_all(db: &Database, faults: Faults, default_seed: u64) {
    let seed = std::env::var("ROWCAST_SEED").map_or(default_seed, |seed| seed.parse().unwrap());
    println!("ROWCAST_SEED={seed}");
    let mut rng = Rng::with_seed(seed);
    db.run(SCHEMA);
    let first = Consumer::start_with(db, Replay::awaiting_snapshots(), &["--pool-size", "1M"]);
    let mut readers = vec![Reader::start(first)];

    let writers = Writers::default();
    std::thread::scope(|scope| {
        let _working = writers.start(scope, db, &mut rng);
        for round in 0..ROUNDS {
            if round == ROUNDS / 2 {
                let args = ["--snapshot", "--snapshot-rows", "50"];
                readers.push(Reader::start(Consumer::new(db, Replay::awaiting_snapshots(), &args)));
            }
            // Otherwise a reader may be killed while it still recovers from the last time.
            if rng.u32(0..4) > 0 {
                readers.iter_mut().for_each(Reader::wait_until_capturing);
            }
            writers.run(TRANSACTIONS_PER_ROUND, rng.u32(TRANSACTIONS_PER_ROUND / 2..TRANSACTIONS_PER_ROUND));
            match (faults, round % 4) {
                (Faults::None, _) => {}
                (Faults::Kills, 2) => {
                    // A server that is down at the first attempt to connect is an error.
                    readers.iter_mut().for_each(Reader::wait_until_capturing);
                    writers.run(TRANSACTIONS_PER_ROUND / 2, rng.u32(1..10));
                    db.server.crash();
                    db.server.start_again();
                }
                (Faults::Kills, _) => {
                    let victim = readers.swap_remove(rng.usize(..readers.len()));
                    readers.push(victim.kill_and_restart());
                }
            }
        }
    });

    let tables = db.column(
        "SELECT relname FROM pg_class
         WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition",
    );
    assert!(db.is_true("EXISTS (TABLE accounts UNION ALL TABLE documents)"), "the workload wrote nothing");
    for reader in readers {
        reader.finish().assert_has(&tables.iter().map(String::as_str).collect::<Vec<_>>());
    }
}

#[test]
fn as_superuser() {
    assert_replay_rebuilds_all(&server(), Faults::None, 1);
}

#[test]
fn as_superuser_with_kills() {
    assert_replay_rebuilds_all(&server(), Faults::Kills, 2);
}

#[test]
fn as_owner() {
    assert_replay_rebuilds_all(&server().with_owner_role(), Faults::None, 3);
}

#[test]
fn as_owner_with_kills() {
    assert_replay_rebuilds_all(&server().with_owner_role(), Faults::Kills, 4);
}

#[test]
fn as_owner_after_the_script_with_kills() {
    let db = server().with_owner_role();
    run_superuser_script(&db);
    assert_replay_rebuilds_all(&db, Faults::Kills, 5);
}
