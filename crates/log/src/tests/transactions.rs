use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rowcast_model::{ErrorKind, LogId};

use super::*;
use crate::Scratch;

fn scratch() -> Arc<Scratch> {
    Arc::new(Scratch::default())
}

fn spill_files(storage: &Scratch) -> usize {
    storage.list().unwrap().iter().filter(|name| name.ends_with(".spill")).count()
}

#[test]
fn interleaved_transactions_with_rollbacks_read_back_from_any_position() {
    for seed in 0..8 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let storage = scratch();
        let mut writer = open(&storage, Options { segment_bytes: 3 << 20, ..SMALL }).unwrap();
        let shapes = ["a", "b", "c"].map(|name| shape(&mut writer, name));
        let mut open: Vec<_> = (0..3).map(|_| (writer.begin(), Vec::new(), Vec::new())).collect();
        let mut expected = Vec::new();
        for step in 0..3000 {
            let which = rng.usize(..3);
            let (transaction, rows, savepoints) = &mut open[which];
            // The first lives long enough to be adopted; the last is often small.
            match rng.usize(..[400, 100, 20][which]) {
                0 => {
                    let (transaction, rows, _) =
                        std::mem::replace(&mut open[which], (writer.begin(), Vec::new(), Vec::new()));
                    commit(&mut writer, transaction).unwrap();
                    writer.sync().unwrap();
                    expected.extend(rows);
                }
                1..4 => savepoints.push((transaction.savepoint(), rows.len())),
                4 | 5 => {
                    let (savepoint, kept) = savepoints.pop().unwrap_or((transaction.savepoint(), rows.len()));
                    transaction.roll_back_to(savepoint).unwrap();
                    rows.truncate(kept);
                }
                _ => rows.push(
                    insert(transaction, &shapes[rng.usize(..3)], &step.to_string(), rng.usize(..60_000))
                        .unwrap(),
                ),
            }
            assert!(writer.log().0.pool.0.load(Relaxed) <= SMALL.pool_bytes);
        }
        drop(open);
        assert_eq!((spill_files(&storage), writer.log().0.pool.0.load(Relaxed)), (0, 0));

        let all = rows_after(&writer.log(), None).unwrap();
        assert_eq!(all.iter().map(|(_, row)| row.clone()).collect::<Vec<_>>(), expected, "seed {seed}");
        assert!(all.is_sorted_by(|a, b| a.0 < b.0));
        for from in (0..5).map(|_| rng.usize(..all.len())) {
            assert_eq!(rows_after(&writer.log(), Some(all[from].0)).unwrap(), all[from + 1..], "seed {seed}");
        }
    }
}

#[test]
fn a_transaction_spills_by_size_by_age_and_when_the_pool_is_full() {
    let roomy = Options::default();
    for (options, spills) in [
        (roomy, 0),
        (Options { spill_bytes: 32 << 10, ..roomy }, 1),
        (Options { spill_age: Duration::ZERO, ..roomy }, 1),
        (Options { pool_bytes: 1, ..roomy }, 1),
    ] {
        let storage = scratch();
        let mut writer = open(&storage, options).unwrap();
        let (shape, mut transaction) = (shape(&mut writer, "t"), writer.begin());
        insert(&mut transaction, &shape, "row", 300 << 10).unwrap();
        assert_eq!(spill_files(&storage), spills, "{options:?}");
    }
}

#[test]
fn readers_see_nothing_before_the_sync() {
    let mut writer = open(&scratch(), Options::default()).unwrap();
    let (shape, mut transaction) = (shape(&mut writer, "t"), writer.begin());
    insert(&mut transaction, &shape, "row", 300 << 10).unwrap();
    commit(&mut writer, transaction).unwrap();
    assert!(rows(&writer.log()).unwrap().is_empty());
    writer.sync().unwrap();
    assert_eq!(rows(&writer.log()).unwrap(), ["t:row"]);
}

#[test]
fn released_segments_go_and_the_rest_stands_alone() {
    let storage = scratch();
    let mut writer = open(&storage, SMALL).unwrap();
    let shape = shape(&mut writer, "t");
    writer.set_note("kept", Some("from the first segment".into()));
    for unit in 0..4 {
        let mut transaction = writer.begin();
        insert(&mut transaction, &shape, &unit.to_string(), 0).unwrap();
        commit(&mut writer, transaction).unwrap();
        writer.roll().unwrap();
    }
    let all = rows_after(&writer.log(), None).unwrap();
    // The third unit's commit is still to be read, so its segment stays.
    writer.log().release(all[2].0).unwrap();

    let writer = open(&storage, SMALL).unwrap();
    assert_eq!(rows(&writer.log()).unwrap(), ["t:2", "t:3"]);
    assert_eq!(writer.note("kept"), Some("from the first segment"));
    let last = all[3].0;
    let foreign = Position { log: LogId(!last.log.0), ..last };
    let future = Position { unit: rowcast_model::UnitId { scn: Scn(1000), step: 0 }, ..last };
    for (position, cause) in
        [(all[0].0, "no longer holds"), (foreign, "another change log"), (future, "past the end")]
    {
        let error = rows_after(&writer.log(), Some(position)).unwrap_err();
        assert!(error.kind == ErrorKind::Gap && error.cause.contains(cause), "{error}");
    }
}

#[test]
fn thresholds_change_for_open_transactions_and_spills_are_counted() {
    let storage = scratch();
    let mut writer = open(&storage, Options::default()).unwrap();
    let (log, shape) = (writer.log(), shape(&mut writer, "t"));
    let [mut idle, mut growing, mut piece] = [(); 3].map(|()| writer.begin());
    piece.make_piece(rowcast_model::Audience(1), None);
    insert(&mut idle, &shape, "idle", 0).unwrap();
    insert(&mut growing, &shape, "growing", 290 << 10).unwrap();
    idle.spill_if_old().unwrap();
    assert_eq!(spill_files(&storage), 0);

    log.set_spill_thresholds(300 << 10, Duration::MAX);
    insert(&mut growing, &shape, "growing", 20 << 10).unwrap();
    insert(&mut piece, &shape, "piece", 310 << 10).unwrap();
    assert_eq!((spill_files(&storage), log.spilled().transactions), (2, 1));
    assert_eq!(log.spilled().bytes >> 10, 310);

    log.set_spill_thresholds(300 << 10, Duration::ZERO);
    idle.spill_if_old().unwrap();
    assert_eq!(log.spilled().transactions, 2);
    commit(&mut writer, idle).unwrap();
    writer.sync().unwrap();
    assert_eq!(rows(&log).unwrap(), ["t:idle"]);
}

#[test]
fn a_reader_holds_the_segments_from_its_position_on() {
    let mut writer = open(&scratch(), SMALL).unwrap();
    let (log, shape) = (writer.log(), shape(&mut writer, "t"));
    for _ in 0..3 {
        let mut transaction = writer.begin();
        insert(&mut transaction, &shape, "row", 100_000).unwrap();
        commit(&mut writer, transaction).unwrap();
        writer.sync().unwrap();
    }
    writer.advance(Scn(1000));
    writer.sync().unwrap();
    let held = |position| log.bytes_after(position) / 100_000;
    let rows = rows_after(&log, None).unwrap();
    assert_eq!(rows.iter().map(|(position, _)| held(*position)).collect::<Vec<_>>(), [3, 2, 1]);
    assert_eq!(log.bytes_after(Position::end_of(log.id(), rows[2].0.unit)), 0);
    assert_eq!((log.last_unit(), log.sealed_before(UnixMicros(i64::MAX))), (rows[2].0.unit, rows[2].0.unit));
    assert_eq!(log.sealed_before(UnixMicros(0)), log.oldest());
}

#[test]
fn a_reader_at_the_last_unit_holds_nothing_however_far_the_head_has_moved() {
    let mut writer = open(&scratch(), SMALL).unwrap();
    let (log, shape) = (writer.log(), shape(&mut writer, "t"));
    let write = |writer: &mut Writer, label| {
        let mut transaction = writer.begin();
        insert(&mut transaction, &shape, label, 0).unwrap();
        commit(writer, transaction).unwrap();
        writer.sync().unwrap();
    };
    write(&mut writer, "read");
    let position = Position::end_of(log.id(), log.head());
    writer.advance(Scn(1000));
    writer.roll().unwrap();
    log.release(position).unwrap();
    write(&mut writer, "next");
    assert_eq!(log.sealed_bytes(), 0);
    assert_eq!(rows_after(&log, Some(position)).unwrap()[0].1, "t:next");
}

#[test]
fn a_reader_passes_over_released_segments_only_if_they_held_nothing_for_it() {
    for has_read_all in [true, false] {
        let mut writer = open(&scratch(), SMALL).unwrap();
        let (log, shape) = (writer.log(), shape(&mut writer, "t"));
        let mut add = |label, padding| {
            let mut transaction = writer.begin();
            insert(&mut transaction, &shape, label, padding).unwrap();
            commit(&mut writer, transaction).unwrap();
            writer.roll().unwrap();
            Position::end_of(log.id(), writer.head())
        };
        let mut released = add("first", 0);
        let mut reader = log.read(None).unwrap();
        reader.next_batch().unwrap().unwrap().for_each(|_| Ok(())).unwrap();
        if !has_read_all {
            released = add("unread", 0);
        }
        // Its spill file becomes a segment, which leaves the open one empty.
        let last = add("large", 5 << 20);
        log.release(released).unwrap();

        let next = reader.next_batch().and_then(|batch| {
            batch.unwrap().for_each(|event| {
                assert_eq!(event.position.unit, last.unit);
                Ok(())
            })
        });
        assert_eq!(next.is_ok(), has_read_all, "{next:?}");
    }
}

#[test]
fn a_reader_leaves_a_segment_that_has_gone_from_under_it_only_if_it_had_read_all() {
    for has_read_all in [true, false] {
        let storage = scratch();
        let mut writer = open(&storage, SMALL).unwrap();
        let (log, shape) = (writer.log(), shape(&mut writer, "t"));
        // The first takes several frames.
        for (label, rows) in [("first", 2), ("next", 1)] {
            let mut transaction = writer.begin();
            (0..rows).for_each(|_| drop(insert(&mut transaction, &shape, label, 260 << 10).unwrap()));
            commit(&mut writer, transaction).unwrap();
            writer.roll().unwrap();
        }
        let (mut reader, mut events) = (log.read(None).unwrap(), 0);
        while events < if has_read_all { 4 } else { 2 } {
            let count = |_: &rowcast_model::Event<'_>| {
                events += 1;
                Ok(())
            };
            reader.next_batch().unwrap().unwrap().for_each(count).unwrap();
        }
        let file = crate::Storage::open(&*storage, &crate::segment_name(1)).unwrap();
        log.release(Position::end_of(log.id(), log.end_of_oldest_segment().unwrap())).unwrap();
        file.truncate(0).unwrap();
        assert_eq!(reader.next_batch().is_ok_and(|batch| batch.is_some()), has_read_all);
    }
}
