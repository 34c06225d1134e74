//! What a package holds once it is unpacked: frames, each after its length. The first is JSON. Then each
//! block of rows is three: its outline, its versions, and its values column by column, which packs best.

use std::io::{Read, Write};

use rowcast_model::{ByteSize, Error, ErrorKind, Result};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{Label, unwritable};
use crate::apply::{Arrival, Arrivals, Origin};
use crate::package::{Content, Entry, Manifest};
use crate::spool::{BLOCK_ROWS, encode};
use crate::version::Version;
use crate::{Key, Package, Row, TableId};

/// A parent's holds the tables' definitions and the upgrade scripts.
const LARGEST_HEAD: ByteSize = ByteSize(256 << 20);
const LARGEST_HEAD_OF_A_CHILD: ByteSize = ByteSize(4 << 20);
const LARGEST_VERSIONS: ByteSize = ByteSize(8 << 20);
const LARGEST_ROW: ByteSize = ByteSize(1 << 30);
const MOST_VALUES_IN_A_BLOCK: usize = 250_000;

#[derive(Serialize, Deserialize)]
struct Head<N, M> {
    note: N,
    manifest: Option<M>,
}

#[derive(Serialize, Deserialize)]
struct Outline {
    table: TableId,
    entries: usize,
    columns: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Sort {
    Row,
    Deleted,
    Evicted,
}

/// Returns how many bytes it wrote.
pub fn write(out: &mut impl Write, note: &impl Serialize, package: Option<&Package>) -> Result<u64> {
    let mut written = 0;
    let mut frame = |bytes: Vec<u8>, limit: ByteSize| {
        require_within(bytes.len() as u64, limit)?;
        written += 4 + bytes.len() as u64;
        out.write_all(&(bytes.len() as u32).to_le_bytes())
            .and_then(|()| out.write_all(&bytes))
            .map_err(unwritable)
    };
    let head = Head { note, manifest: package.map(|package| &package.manifest) };
    frame(crate::site::note_text(&head)?.into_bytes(), LARGEST_HEAD)?;
    let Some(package) = package else { return Ok(written) };
    package.rows.for_each_group(BLOCK_ROWS, |Origin { table, .. }, arrivals| {
        let columns = arrivals.iter().find_map(|arrival| arrival.entry.content.row()).map_or(0, Vec::len);
        for block in arrivals.chunks((MOST_VALUES_IN_A_BLOCK / columns.max(1)).max(1)) {
            let entries = || block.iter().map(|arrival| &arrival.entry);
            frame(encode(&Outline { table, entries: block.len(), columns })?, LARGEST_VERSIONS)?;
            let mut bytes = Vec::new();
            append(&mut bytes, entries().map(|entry| sort_of(&entry.content)))?;
            append(&mut bytes, entries().map(|entry| &entry.key))?;
            append(&mut bytes, entries().map(|entry| &entry.version))?;
            frame(std::mem::take(&mut bytes), LARGEST_VERSIONS)?;
            for column in 0..columns {
                append(&mut bytes, entries().filter_map(|entry| entry.content.row()?.get(column)))?;
            }
            frame(bytes, LARGEST_ROW)?;
        }
        Ok(())
    })?;
    Ok(written)
}

fn sort_of(content: &Content) -> Sort {
    match content {
        Content::Row(_) => Sort::Row,
        Content::Deleted => Sort::Deleted,
        Content::Evicted => Sort::Evicted,
    }
}

fn append(bytes: &mut Vec<u8>, mut items: impl Iterator<Item = impl Serialize>) -> Result<()> {
    items
        .try_for_each(|item| postcard::to_extend(&item, std::mem::take(bytes)).map(|more| *bytes = more))
        .map_err(malformed)
}

pub fn read_manifest(input: &mut dyn Read) -> Result<Option<Manifest>> {
    Ok(read_head::<IgnoredAny>(input, LARGEST_HEAD)?.manifest)
}

fn read_head<N: DeserializeOwned>(input: &mut dyn Read, limit: ByteSize) -> Result<Head<N, Manifest>> {
    serde_json::from_slice(&frame(input, limit)?).map_err(malformed)
}

pub fn read<N: DeserializeOwned>(
    input: &mut dyn Read,
    label: &Label,
    is_from_parent: bool,
) -> Result<(N, Option<Package>)> {
    let Head { note, manifest } =
        read_head(input, if is_from_parent { LARGEST_HEAD } else { LARGEST_HEAD_OF_A_CHILD })?;
    let Some(manifest) = manifest else { return Ok((note, None)) };
    let (mut rows, expected) = (Arrivals::new(), manifest.rows());
    while rows.len() < expected {
        let Outline { table, entries, columns } =
            postcard::from_bytes(&frame(input, LARGEST_VERSIONS)?).map_err(malformed)?;
        if !(1..=BLOCK_ROWS).contains(&entries) || columns.saturating_mul(entries) > MOST_VALUES_IN_A_BLOCK {
            return Err(malformed("a block has too many values"));
        }
        let bytes = &mut &frame(input, LARGEST_VERSIONS)?[..];
        let (sorts, keys, versions): (Vec<Sort>, Vec<Key>, Vec<Version>) =
            (take(bytes, entries)?, take(bytes, entries)?, take(bytes, entries)?);
        let bytes = &mut &frame(input, LARGEST_ROW)?[..];
        let mut values = vec![Row::new(); sorts.iter().filter(|sort| **sort == Sort::Row).count()];
        for _ in 0..columns {
            let column = take(bytes, values.len())?;
            values.iter_mut().zip(column).for_each(|(row, value)| row.push(value));
        }
        let mut values = values.into_iter();
        for ((sort, key), version) in sorts.into_iter().zip(keys).zip(versions) {
            let content = match sort {
                Sort::Row => Content::Row(values.next().unwrap_or_default()),
                Sort::Deleted => Content::Deleted,
                Sort::Evicted => Content::Evicted,
            };
            let arrival = Arrival { entry: Entry { key, version, content }, parked_id: None };
            rows.push(&(Origin { table, source: Some(label.from) }, arrival))?;
        }
    }
    Ok((note, Some(Package { manifest, rows })))
}

fn take<T: DeserializeOwned>(bytes: &mut &[u8], count: usize) -> Result<Vec<T>> {
    let mut next = |_| postcard::take_from_bytes(bytes).map(|(item, rest)| (item, *bytes = rest).0);
    (0..count).map(&mut next).collect::<Result<_, _>>().map_err(malformed)
}

fn frame(input: &mut dyn Read, limit: ByteSize) -> Result<Vec<u8>> {
    let (mut length, mut bytes) = ([0; 4], Vec::new());
    input.read_exact(&mut length).map_err(malformed)?;
    let length = u32::from_le_bytes(length).into();
    require_within(length, limit)?;
    match input.take(length).read_to_end(&mut bytes).map_err(malformed)? {
        read if read as u64 == length => Ok(bytes),
        _ => Err(malformed("it holds more than its label says")),
    }
}

fn require_within(bytes: u64, limit: ByteSize) -> Result<()> {
    if bytes <= limit.0 {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Limit,
        format!("one part of the package has {bytes} bytes, and the limit is {limit}"),
    )
    .with_fix("sync this edge directly, between its two databases"))
}

fn malformed(why: impl std::fmt::Display) -> Error {
    Error::failed(format!("the package is malformed: {why}")).with_fix("export another with Rowcast")
}
