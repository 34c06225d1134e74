//! Where Debezium's MySQL connector differs from its PostgreSQL one.

use rowcast_model::{Event, UnitKind};

use super::value::{parse, write_float};
use crate::json;

/// A transaction's `xid` is its binlog file's number, and then its offset in ten digits.
const OFFSETS: u64 = 10_000_000_000;

/// The fields of `source` after `table`, with their types and whether they are optional.
pub const SOURCE_FIELDS: [(&str, &str, bool); 7] = [
    ("server_id", "int64", false),
    ("gtid", "string", true),
    ("file", "string", false),
    ("pos", "int64", false),
    ("row", "int32", false),
    ("thread", "int64", true),
    ("query", "string", true),
];

#[inline]
pub fn write_source_fields(out: &mut Vec<u8>, event: &Event<'_>) {
    let (file, offset) = (event.unit.xid / OFFSETS, event.unit.xid % OFFSETS);
    out.extend_from_slice(br#","server_id":0,"gtid":null,"file":""#);
    if event.unit.kind == UnitKind::Transaction {
        out.extend_from_slice(b"binlog.");
        out.extend(std::iter::repeat_n(b'0', 5_u32.saturating_sub(file.max(1).ilog10()) as usize));
        json::number(out, file);
    }
    out.extend_from_slice(br#"","pos":"#);
    json::number(out, offset);
    out.extend_from_slice(br#","row":"#);
    let row =
        if event.unit.kind == UnitKind::Transaction { event.position.index.saturating_sub(1) } else { 0 };
    json::number(out, row.min(i32::MAX as u64));
    out.extend_from_slice(br#","thread":null,"query":null"#);
}

/// From a number. One bit is a boolean, and more are bytes, the least first.
pub fn write_bits(out: &mut Vec<u8>, digits: &[u8], bits: u32) -> Option<()> {
    match (parse::<u64>(digits)?, bits) {
        (number, 1) => out.extend_from_slice(if number == 0 { b"false" } else { b"true" }),
        (number, _) => json::base64(out, number.to_le_bytes().get(..bits.div_ceil(8) as usize)?),
    }
    Some(())
}

/// From the SRID, and then well-known binary.
pub fn write_geometry(out: &mut Vec<u8>, stored: &[u8], is_point: bool) -> Option<()> {
    let (srid, wkb) = stored.split_first_chunk()?;
    out.push(b'{');
    if is_point {
        let ([x, y], []) = wkb.strip_prefix(&[1, 1, 0, 0, 0])?.as_chunks() else { return None };
        for (name, bytes) in [(br#""x":"#, x), (br#""y":"#, y)] {
            out.extend_from_slice(name);
            write_float(out, format!("{:?}", f64::from_le_bytes(*bytes)).as_bytes());
            out.push(b',');
        }
    }
    out.extend_from_slice(br#""wkb":"#);
    json::base64(out, wkb);
    out.extend_from_slice(br#","srid":"#);
    match i32::try_from(u32::from_le_bytes(*srid)).ok()? {
        0 => out.extend_from_slice(b"null"),
        srid => json::number(out, srid),
    }
    out.push(b'}');
    Some(())
}
