//! Records: one event each, as `op: u8, length: u32, body`. A table's record starts with its shape id.

use std::collections::HashMap;
use std::sync::Arc;

use rowcast_model::{Audience, Change, Row, Scn, Table, Unit, UnitId, UnitKind, UnixMicros};

use crate::frame::Take;

pub const BEGIN: u8 = b'B';
pub const COMMIT: u8 = b'C';
pub const INSERT: u8 = b'I';
pub const UPDATE: u8 = b'U';
pub const DELETE: u8 = b'D';
pub const TRUNCATE: u8 = b'T';
pub const DDL: u8 = b'Q';
pub const DESCRIBE: u8 = b'S';
pub const SNAPSHOT_BEGIN: u8 = b'[';
pub const READ: u8 = b'R';
pub const SNAPSHOT_END: u8 = b']';

pub const BEGIN_BYTES: usize = 54;
pub const COMMIT_RECORD: [u8; 5] = [COMMIT, 0, 0, 0, 0];

pub type Shapes = HashMap<u32, Arc<Table>>;

/// Writes what `fill` appends, with its length in front. A length past 32 bits fails with its frame.
#[inline]
pub fn with_length<T>(buffer: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = buffer.len();
    buffer.extend_from_slice(&[0; 4]);
    let outcome = fill(buffer);
    let length = (buffer.len() - start - 4) as u32;
    buffer[start..start + 4].copy_from_slice(&length.to_le_bytes());
    outcome
}

pub fn write_begin(buffer: &mut Vec<u8>, id: UnitId, unit: &Unit) {
    buffer.push(BEGIN);
    with_length(buffer, |body| {
        body.extend(id.scn.0.to_le_bytes());
        body.extend(id.step.to_le_bytes());
        body.extend(unit.xid.to_le_bytes());
        body.extend(unit.time.0.to_le_bytes());
        body.push(u8::from(unit.kind == UnitKind::Interlude));
        body.extend(unit.audience.0.to_le_bytes());
        body.extend(unit.began.scn.0.to_le_bytes());
        body.extend(unit.began.step.to_le_bytes());
    });
}

#[inline]
pub fn take<'a>(records: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let op = *records.split_off_first()?;
    let length = records.take_u32()?;
    Some((op, records.split_off(..length as usize)?))
}

pub fn parse_begin(mut body: &[u8]) -> Option<(UnitId, Unit)> {
    let id = UnitId { scn: Scn(body.take_u64()?), step: body.take_u32()? };
    let (xid, time) = (body.take_u64()?, UnixMicros(body.take_u64()? as i64));
    let kind = if *body.split_off_first()? == 0 { UnitKind::Transaction } else { UnitKind::Interlude };
    let audience = Audience(body.take_u64()?);
    let began = UnitId { scn: Scn(body.take_u64()?), step: body.take_u32()? };
    Some((id, Unit { kind, xid, time, audience, began }))
}

pub fn leading_unit(mut records: &[u8]) -> Option<UnitId> {
    let (BEGIN, body) = take(&mut records)? else { return None };
    Some(parse_begin(body)?.0)
}

#[inline]
pub fn parse_change<'a>(
    op: u8,
    mut body: &'a [u8],
    shape: impl FnOnce(u32) -> Option<&'a Arc<Table>>,
) -> Option<Change<'a>> {
    match op {
        BEGIN => return Some(Change::Begin),
        COMMIT => return Some(Change::Commit),
        DDL => return serde_json::from_slice(body).ok().map(Change::Ddl),
        _ => {}
    }
    let table = shape(body.take_u32()?)?;
    Some(match op {
        INSERT => Change::Insert { table, after: Row::new(body) },
        UPDATE => {
            let before_bytes = body.take_u32()? as usize;
            let before = body.split_off(..before_bytes)?;
            Change::Update {
                table,
                before: (before_bytes > 0).then(|| Row::new(before)),
                after: Row::new(body),
            }
        }
        DELETE => Change::Delete { table, before: Row::new(body) },
        TRUNCATE => Change::Truncate { table },
        DESCRIBE => Change::Describe { table },
        SNAPSHOT_BEGIN => Change::SnapshotBegin { table, reason: std::str::from_utf8(body).ok()? },
        READ => Change::Read { table, row: Row::new(body) },
        SNAPSHOT_END => Change::SnapshotEnd { table },
        _ => return None,
    })
}
