//! A tiered log under failed writes, kills and power cuts, which reach its store too.

use std::ops::Range;
use std::time::Duration;

use rowcast_log::faulty::{Faulty, at_every_step, units};
use rowcast_log::{Options, Writer};

use super::*;

const UNITS: u64 = 8;

/// As a directory that is a store: a piece is overwritten in place, and a removal is not synced.
struct FaultyStore(Arc<Faulty>);

fn failed(error: io::Error) -> Error {
    Error::io("use the store", &error)
}

impl Store for FaultyStore {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let file = self.0.create(name).map_err(failed)?;
        file.write_all_at(&bytes, 0)
            .and_then(|()| file.sync())
            .and_then(|()| self.0.sync_names())
            .map_err(failed)
    }

    fn get(&self, name: &str, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        let part = |bytes: &[u8]| {
            bytes.iter().take(range.end as usize).skip(range.start as usize).copied().collect()
        };
        Ok(self.0.names.lock().get(name).map(|file| part(&file.bytes.lock())))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let (names, folder) = (self.0.list().map_err(failed)?, format!("{folder}/"));
        Ok(names.iter().filter_map(|name| Some(name.strip_prefix(&folder)?.into())).collect())
    }

    fn remove(&self, names: &[String]) -> Result<()> {
        names.iter().try_for_each(|name| self.0.remove(name)).map_err(failed)
    }

    fn locate(&self, name: &str) -> String {
        name.into()
    }
}

#[derive(Default)]
struct Promised {
    durable: u64,
    released: u64,
}

fn work(tiered: &Tiered, writer: &mut Writer, promised: &mut Promised) -> Result<()> {
    let log = writer.log();
    loop {
        writer.roll()?;
        let head = log.head().scn.0;
        promised.durable = head;
        // Some segments are released from the store, and some before they get there.
        if head % 3 != 1 {
            promised.released = head.saturating_sub(if head == 6 { 0 } else { 2 }).max(promised.released);
            log.release(units::end_of(&log, promised.released))?;
        }
        while tiered.move_one(&log, UnixMicros(i64::MAX))? {}
        if head == UNITS {
            return Ok(());
        }
        units::append(writer, 100)?;
    }
}

fn run(disk: &Arc<Faulty>, promised: &mut Promised) -> Result<()> {
    let store = Arc::new(FaultyStore(disk.sibling("store")));
    let tiered = Arc::new(Tiered::new(disk.clone(), Some(store.clone()), "shop"));
    let options = Options { segment_age: Duration::MAX, ..Options::default() };
    let mut writer = Writer::open(tiered.clone(), options)?;
    units::assert_kept(&writer, promised.released, promised.durable);
    work(&tiered, &mut writer, promised)
        .or_else(|_| writer.recover().and_then(|()| work(&tiered, &mut writer, promised)))?;

    units::assert_kept(&writer, promised.released, UNITS);
    let (names, sealed) = (disk.list().unwrap(), writer.log().segments().len() - 1);
    let count = |suffix| names.iter().filter(|name| name.ends_with(suffix)).count();
    let pieces = store.list(&format!("shop/{}", writer.log().id()))?;
    assert!(sealed > 0);
    assert_eq!([count(".segment"), count(STUB), pieces.len()], [1, sealed, sealed], "{names:?}");
    Ok(())
}

#[test]
fn no_fault_at_any_step_loses_a_segment_or_leaves_a_piece_behind() {
    assert!(at_every_step(12, run) > 150);
}
