//! All engines, all kinds of sink and a tree of sites at once, under load and random faults. `scripts/soak` runs it.

mod bank;
mod disk;
mod faults;
mod gauges;
mod outlets;
mod rig;

use std::sync::atomic::AtomicBool;
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use fastrand::Rng;

use self::disk::SmallDisk;
use self::faults::Fault;
use self::gauges::Gauges;
use self::rig::Rig;
use crate::support::wait::RaiseOnDrop;

/// A restart would hide a leak, so Rowcast is left alive after this part of the time.
const PART_WITH_RESTARTS: f64 = 0.4;
const FAULTS_BETWEEN_RECOVERIES: usize = 4;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a whole number"))
}

#[test]
fn nothing_is_lost_and_nothing_grows() {
    let Some(disk) = SmallDisk::mounted() else { return disk::run_this_test_again_with_one() };
    let (seed, rate) = (setting("ROWCAST_SEED", fastrand::u64(..)), setting("ROWCAST_SOAK_RATE", 20));
    let length = Duration::from_secs(60 * setting("ROWCAST_SOAK_MINUTES", 1));
    println!("ROWCAST_SEED={seed}");
    let mut random = Rng::with_seed(seed);
    let (rig, mut outlets) = Rig::start(disk);
    let (rig, stop) = (&rig, &AtomicBool::new(false));

    let gauges = thread::scope(|scope| {
        let _stop_the_writers = RaiseOnDrop(stop);
        let writers = Vec::from_iter(rig.writers().map(|writer| {
            let random = random.fork();
            scope.spawn(move || writer.write(random, rate, stop))
        }));
        let (began, mut gauges) = (Instant::now(), Gauges::default());
        while began.elapsed() < length || !gauges.has_enough() {
            let may_restart = began.elapsed() < length.mul_f64(PART_WITH_RESTARTS);
            for _ in 0..FAULTS_BETWEEN_RECOVERIES {
                let fault = Fault::pick(&mut random, may_restart);
                println!("{:>5} s  {fault:?}", began.elapsed().as_secs());
                fault.strike(rig, &mut outlets, &mut random);
                thread::sleep(Duration::from_millis(random.u64(..2000)));
            }
            assert!(!writers.iter().any(ScopedJoinHandle::is_finished), "a write failed");
            rig.wait_for_all_so_far(&mut outlets);
            if !may_restart {
                gauges.read(rig);
            }
        }
        gauges
    });

    rig.wait_for_all_so_far(&mut outlets);
    rig.assert_exact(&outlets);
    gauges.assert_flat();
}
