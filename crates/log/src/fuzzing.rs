//! The body of this crate's target in `fuzz/`.

use std::sync::Arc;

use rowcast_model::{Change, LogId, Position, Result, Scn, UnitId, UnixMicros};

use crate::frame::{self, FrameKind, LogFile};
use crate::mark::{self, Mark};
use crate::segment::{self, Header};
use crate::{Log, Options, Scratch, Storage, Writer, record};

/// Writes segments whose checksums all hold, recovers them, and reads them from the start and from inside.
pub fn segments(parts: &[Vec<u8>]) {
    let storage = Arc::new(Scratch::default());
    write_segments(&*storage, parts).expect("temporary files can be written");
    let Ok(writer) = Writer::open(storage.clone(), Options::default()) else { return };
    let (log, head) = (writer.log(), writer.head());
    let inside = Position { log: log.id(), unit: UnitId { scn: Scn(1), step: 0 }, index: 0 };
    for after in [None, Some(inside), Some(Position::end_of(log.id(), log.last_unit()))] {
        let _ = read(&log, after);
    }
    let again = Writer::open(storage, Options::default()).expect("a recovered log opens again");
    assert_eq!(again.head(), head);
}

/// A part's first byte says what the rest is. Any byte that is not listed is the kind of a record.
fn write_segments(storage: &dyn Storage, parts: &[Vec<u8>]) -> Result<()> {
    let start = |sequence: u64| {
        let file = LogFile::create(storage, &segment::name(sequence))?;
        let after = UnitId { scn: Scn(sequence - 1), step: 0 };
        Header { log: LogId(7), sequence, after, created: UnixMicros(0) }.write(&file).map(|()| file)
    };
    let (mut sequence, mut file, mut end) = (1, start(1)?, segment::HEADER_BYTES);
    for (&tag, rest) in parts.iter().filter_map(|part| part.split_first()) {
        match tag {
            b's' => end = file.write_frame(FrameKind::Shape, rest, end)?,
            b'c' => end = file.write_frame(FrameKind::Checkpoint, rest, end)?,
            b'r' => end = file.write_frame(FrameKind::Records, rest, end)?,
            b'm' => Mark { sequence, offset: end }.write(&LogFile::create(storage, mark::NAME)?)?,
            // A seal, and the next segment.
            b'x' if sequence < 4 => {
                file.write(&end.to_le_bytes(), file.write_frame(FrameKind::Seal, rest, end)?)?;
                (sequence, file, end) = (sequence + 1, start(sequence + 1)?, segment::HEADER_BYTES);
            }
            // A frame's header, which may say anything.
            b'h' => {
                let mut header = rest.to_vec();
                header.resize(frame::HEADER_BYTES - 4, 0);
                header.extend(crc32fast::hash(&header).to_le_bytes());
                file.write(&header, end)?;
                end += header.len() as u64;
            }
            // Bytes in no frame.
            b'b' => {
                file.write(rest, end)?;
                end += rest.len() as u64;
            }
            op => {
                let mut record = vec![op];
                record::with_length(&mut record, |body| body.extend(rest));
                end = file.write_frame(FrameKind::Records, &record, end)?;
            }
        }
    }
    Ok(())
}

fn read(log: &Log, after: Option<Position>) -> Result<()> {
    let mut reader = log.read(after)?;
    while let Some(batch) = reader.next_batch()? {
        batch.for_each(|event| {
            assert!(after.is_none_or(|after| event.position > after));
            if let Change::Insert { table, after: row } | Change::Read { table, row } = &event.change {
                // Formats and sinks index the columns by the key.
                assert!(table.key.iter().all(|&place| place < table.columns.len()));
                assert!(row.clone().count() <= row.encoded_bytes());
            }
            Ok(())
        })?;
    }
    Ok(())
}
