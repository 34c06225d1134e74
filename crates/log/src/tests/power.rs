//! The log under failed writes, kills and power cuts.

use rowcast_model::ErrorKind;

use super::*;
use crate::faulty::{Faulty, at_every_step, units};

const UNITS: u64 = 14;

#[derive(Default)]
struct Promised {
    /// Readers have seen this unit, or the source has been told to discard it.
    durable: u64,
    released: u64,
}

fn small(_unit: u64) -> usize {
    900
}

/// One is copied from its spill file, and one is large enough to be adopted.
fn spilling(unit: u64) -> usize {
    match unit {
        4 => 400 << 10,
        9 => 2100 << 10,
        _ => 900,
    }
}

fn work(writer: &mut Writer, promised: &mut Promised, row_bytes: fn(u64) -> usize) -> Result<()> {
    let log = writer.log();
    let outcome = (writer.head().scn.0 + 1..=UNITS).try_for_each(|unit| {
        units::append(writer, row_bytes(unit))?;
        if unit % 3 != 0 {
            writer.sync()?;
            assert_eq!(log.head().scn.0, unit);
        }
        if unit % 4 == 2 {
            promised.released = promised.released.max(unit - 1);
            log.release(units::end_of(&log, unit - 1))?;
        }
        Ok(())
    });
    promised.durable = log.head().scn.0;
    outcome
}

fn run(disk: &Arc<Faulty>, promised: &mut Promised, row_bytes: fn(u64) -> usize) -> Result<()> {
    let mut writer = open(disk, SMALL)?;
    units::assert_kept(&writer, promised.released, promised.durable);
    work(&mut writer, promised, row_bytes).or_else(|error| {
        assert_eq!(error.kind, ErrorKind::DiskFull, "{error}");
        writer.recover()?;
        work(&mut writer, promised, row_bytes)
    })
}

#[test]
fn no_fault_at_any_step_loses_what_was_shown_and_not_released() {
    assert!(at_every_step(24, |disk, promised| run(disk, promised, small)) > 100);
}

#[test]
fn nor_does_a_power_cut_among_spilled_transactions() {
    assert!(at_every_step(1, |disk, promised| run(disk, promised, spilling)) > 100);
}

#[test]
fn nor_does_any_fault_among_spilled_transactions() {
    assert!(at_every_step(6, |disk, promised| run(disk, promised, spilling)) > 100);
}

#[test]
fn a_full_disk_at_any_step_is_outlived_without_reopening() {
    for steps in 0.. {
        let (disk, promised) = (Faulty::new(), &mut Promised::default());
        let mut writer = open(&disk, SMALL).unwrap();
        disk.fail_after(steps);
        let Err(error) = work(&mut writer, promised, spilling) else { return assert!(steps > 100) };
        assert_eq!(error.kind, ErrorKind::DiskFull, "{error}");
        disk.heal();
        writer.recover().unwrap();
        units::assert_kept(&writer, promised.released, promised.durable);
        work(&mut writer, promised, spilling).unwrap();
        units::assert_kept(&writer, promised.released, UNITS);
    }
}

#[test]
fn a_power_cut_while_a_failed_roll_is_undone_leaves_no_segment_without_its_seal() {
    for trial in 0..2000 {
        let (disk, mut rng) = (Faulty::new(), fastrand::Rng::with_seed(trial));
        let mut writer = open(&disk, SMALL).unwrap();
        (0..2).try_for_each(|_| units::append(&mut writer, 10)).and_then(|()| writer.sync()).unwrap();
        disk.fail_after(rng.u64(..12));
        let _ = writer.roll();
        disk.fail_after(rng.u64(..6));
        let _ = writer.recover();
        disk.cut_power(&mut rng);
        disk.heal();
        let mut writer = open(&disk, SMALL).unwrap();
        units::assert_kept(&writer, 0, 2);
        // To begin within a sealed segment takes its index.
        let log = writer.roll().map(|()| writer.log()).unwrap();
        assert_eq!(rows_after(&log, Some(units::end_of(&log, 1))).unwrap().len(), 2);
    }
}
