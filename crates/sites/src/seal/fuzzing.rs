//! The body of this crate's target in `fuzz/`.

use std::io::Cursor;

use ring::digest::{SHA256, digest};
use rowcast_model::ByteSize;

use super::{Label, Sealed, check};
use crate::exchange::Call;
use crate::{BLOCK_ROWS, ColumnType, EdgeName, Key, Signing, SiteId, Token, Value, canonical, inspect};

const EDGE: EdgeName = EdgeName { tree: 7, parent: SiteId(1), child: SiteId(2) };
const LIMIT: ByteSize = ByteSize(1 << 20);
const KINDS: [ColumnType; 12] = [
    ColumnType::Boolean,
    ColumnType::Integer { bits: 64 },
    ColumnType::Float { bits: 32 },
    ColumnType::Decimal { precision: Some(12), scale: Some(2) },
    ColumnType::Decimal { precision: None, scale: None },
    ColumnType::Json,
    ColumnType::Uuid,
    ColumnType::Date,
    ColumnType::Time,
    ColumnType::Timestamp,
    ColumnType::TimestampWithZone,
    ColumnType::Any,
];

/// Opens the first part as it is. Then takes each part as a frame of a package that is rightly signed.
pub fn packages(parts: &[Vec<u8>]) {
    let first = parts.first().map_or(&[][..], Vec::as_slice);
    let _ = Sealed::read(Cursor::new(first), LIMIT).and_then(|mut sealed| inspect(&mut sealed));
    let _ = String::from_utf8_lossy(first).parse::<Token>();

    let token = Token::new(EDGE).expect("the system gives random numbers");
    let bytes = signed(&token, parts);
    let mut sealed = Sealed::read(Cursor::new(bytes), LIMIT).expect("its checks hold");
    let _ = inspect(&mut sealed);
    let Ok((_, Some(package))) = sealed.open::<Option<Call>>(&token, EDGE.parent) else { return };
    let read_back = package.rows.for_each_group(BLOCK_ROWS, |_, arrivals| {
        for entry in arrivals.iter().map(|arrival| &arrival.entry) {
            if let Ok(values) = entry.key.values() {
                let key = Key::of(&values);
                assert_eq!(key.values().map(|values| Key::of(&values)), Ok(key));
            }
            entry.content.row().into_iter().flatten().for_each(compare_as_every_type);
        }
        Ok(())
    });
    assert_eq!(read_back, Ok(()));
}

fn compare_as_every_type(value: &Value) {
    for kind in KINDS {
        canonical(value, kind);
    }
}

fn signed(token: &Token, frames: &[Vec<u8>]) -> Vec<u8> {
    let with_length = |frame: &Vec<u8>| [&(frame.len() as u32).to_le_bytes()[..], frame].concat();
    let unpacked = Vec::from_iter(frames.iter().map(with_length)).concat();
    let packed =
        zstd::bulk::compress(&unpacked, zstd::zstd_safe::min_c_level()).expect("bytes can be packed");
    let (packed_bytes, unpacked_bytes) = (packed.len() as u64, unpacked.len() as u64);
    let label =
        Label { tree: EDGE.tree, from: EDGE.child, to: EDGE.parent, packed_bytes, unpacked_bytes }.to_bytes();
    let body = digest(&SHA256, &packed);
    let signature = token.sign(Signing::Package, &[&label[..], body.as_ref()].concat());
    let check = check(body.as_ref(), &signature);
    [label, packed, signature, check].concat()
}
