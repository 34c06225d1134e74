//! Drives the core through random histories on databases in memory, and judges each with a model.
//!
//! `ROWCAST_SEEDS=100000` runs that many, from `ROWCAST_FIRST_SEED` or 0. `ROWCAST_SEED=7` runs one, and
//! prints what happens in it.

mod application;
mod engine;
mod history;
mod merging;
mod model;
mod rest;
mod stories;
mod tables;
mod tokens;
mod totals;
mod tree;
mod world;

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use totals::Totals;

const DEFAULT_SEEDS: u64 = 600;
const MAX_FAILURES: usize = 40;

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

#[test]
fn every_seed_keeps_every_guarantee() {
    if let Some(seed) = setting("ROWCAST_SEED") {
        return print!("{}", history::run(seed, true));
    }
    let count = setting("ROWCAST_SEEDS").unwrap_or(DEFAULT_SEEDS);
    let mut totals = Totals::default();
    let mut failures = BTreeMap::<String, Vec<u64>>::new();
    let first = setting("ROWCAST_FIRST_SEED").unwrap_or(0);
    for seed in first..first.saturating_add(count) {
        totals.add("seeds", 1);
        match catch_unwind(|| history::run(seed, false)) {
            Ok(more) => totals.add_all(&more),
            Err(panic) => {
                let message =
                    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                let check = message.and_then(|message| message.split(':').next()).unwrap_or_default();
                eprintln!("in seed {seed}");
                failures.entry(check.into()).or_default().push(seed);
            }
        }
        if failures.values().flatten().count() == MAX_FAILURES {
            break;
        }
    }
    print!("{totals}");
    assert!(
        failures.is_empty(),
        "these checks failed in these seeds; set ROWCAST_SEED to see one: {failures:?}"
    );
    let troubles = [
        "conflicts",
        "crashes",
        "lost answers",
        "restores",
        "resolves",
        "racing transactions",
        "leaves",
        "syncs by token",
        "counters that were added up",
    ];
    for trouble in troubles.into_iter().filter(|_| count >= DEFAULT_SEEDS) {
        assert!(totals.of(trouble) > 0, "no history had {trouble}");
    }
}

#[test]
fn a_seed_always_gives_the_same_history() {
    for seed in 0..20 {
        assert_eq!(history::run(seed, false), history::run(seed, false), "seed {seed}");
    }
}
