//! Parses the messages of `pgoutput`, protocol version 2.

use rowcast_model::{Scn, TableName, UnixMicros};

use crate::catalog::{Oid, Xid};
use crate::wire::Input;

pub enum Message<'a> {
    Begin(Xid),
    /// `streamed` names the transaction if it was sent while in progress.
    Commit {
        streamed: Option<Xid>,
        /// Where its commit record starts and ends.
        start: Scn,
        end: Scn,
        time: UnixMicros,
    },
    StreamStart(Xid),
    StreamStop,
    StreamAbort {
        xid: Xid,
        subtransaction: Xid,
    },
    Relation(Relation),
    Type {
        oid: Oid,
        schema: String,
        name: String,
    },
    Row {
        table: Oid,
        change: RowChange<'a>,
    },
    Truncate(Vec<Oid>),
    Logical {
        prefix: String,
        content: &'a [u8],
    },
    Ignored,
}

pub enum RowChange<'a> {
    Insert(Tuple<'a>),
    Update(Option<OldTuple<'a>>, Tuple<'a>),
    Delete(OldTuple<'a>),
}

pub struct OldTuple<'a> {
    /// If not, only the key's cells mean anything, though the others say NULL.
    pub is_full: bool,
    pub tuple: Tuple<'a>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relation {
    pub oid: Oid,
    pub name: TableName,
    pub has_full_identity: bool,
    pub columns: Vec<RelationColumn>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RelationColumn {
    pub is_identity: bool,
    pub name: String,
    pub type_oid: Oid,
    pub modifier: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell<'a> {
    Null,
    /// A large value that the update left alone.
    Unchanged,
    Text(&'a [u8]),
}

/// Cells that `parse` has checked.
#[derive(Clone)]
pub struct Tuple<'a> {
    pub width: usize,
    cells: &'a [u8],
}

impl<'a> Iterator for Tuple<'a> {
    type Item = Cell<'a>;

    #[inline]
    fn next(&mut self) -> Option<Cell<'a>> {
        match self.cells.take_u8()? {
            b'n' => Some(Cell::Null),
            b'u' => Some(Cell::Unchanged),
            b't' => self
                .cells
                .take_u32()
                .and_then(|length| self.cells.take_bytes(length as usize))
                .map(Cell::Text),
            _ => None,
        }
    }
}

/// Inside a stream, a change also says which subtransaction made it.
#[inline]
pub fn parse(mut input: &[u8], in_stream: bool) -> Option<(Message<'_>, Option<Xid>)> {
    let tag = input.take_u8()?;
    let input = &mut input;
    let has_xid = in_stream && matches!(tag, b'R' | b'Y' | b'I' | b'U' | b'D' | b'T' | b'M');
    let made_by = if has_xid { Some(Xid(input.take_u32()?)) } else { None };
    let message = match tag {
        b'I' | b'U' | b'D' => Message::Row { table: input.take_u32()?, change: row_change(tag, input)? },
        b'B' => Message::Begin(Xid(input.get(16..)?.take_u32()?)),
        b'C' | b'c' => {
            let streamed = if tag == b'c' { Some(Xid(input.take_u32()?)) } else { None };
            let (_flags, start, end) = (input.take_u8()?, Scn(input.take_u64()?), Scn(input.take_u64()?));
            Message::Commit { streamed, start, end, time: input.take_time()? }
        }
        b'S' => Message::StreamStart(Xid(input.take_u32()?)),
        b'E' => Message::StreamStop,
        b'A' => Message::StreamAbort { xid: Xid(input.take_u32()?), subtransaction: Xid(input.take_u32()?) },
        b'R' => Message::Relation(relation(input)?),
        b'Y' => {
            Message::Type { oid: input.take_u32()?, schema: input.take_text()?, name: input.take_text()? }
        }
        b'T' => {
            let (count, _options) = (input.take_u32()?, input.take_u8()?);
            Message::Truncate((0..count).map(|_| input.take_u32()).collect::<Option<_>>()?)
        }
        b'M' => {
            let (is_transactional, _lsn) = (input.take_u8()? & 1 == 1, input.take_u64()?);
            let (prefix, content) = (input.take_text()?, input.get(4..)?);
            if is_transactional { Message::Logical { prefix, content } } else { Message::Ignored }
        }
        b'O' => Message::Ignored,
        _ => return None,
    };
    Some((message, made_by))
}

#[inline]
fn row_change<'a>(tag: u8, input: &mut &'a [u8]) -> Option<RowChange<'a>> {
    let (marker, first) = (input.take_u8()?, tuple(input)?);
    let old = |tuple| OldTuple { is_full: marker == b'O', tuple };
    match (tag, marker) {
        (b'I', b'N') => Some(RowChange::Insert(first)),
        (b'U', b'N') => Some(RowChange::Update(None, first)),
        (b'U', b'K' | b'O') if input.take_u8()? == b'N' => {
            Some(RowChange::Update(Some(old(first)), tuple(input)?))
        }
        (b'D', b'K' | b'O') => Some(RowChange::Delete(old(first))),
        _ => None,
    }
}

#[inline]
fn tuple<'a>(input: &mut &'a [u8]) -> Option<Tuple<'a>> {
    let width = usize::from(input.take_u16()?);
    let mut walk = Tuple { width, cells: input };
    for _ in 0..width {
        walk.next()?;
    }
    Some(Tuple { width, cells: input.take_bytes(input.len() - walk.cells.len())? })
}

fn relation(input: &mut &[u8]) -> Option<Relation> {
    let (oid, name) =
        (input.take_u32()?, TableName { schema: input.take_text()?, table: input.take_text()? });
    let (has_full_identity, width) = (input.take_u8()? == b'f', input.take_u16()?);
    let column = |_| {
        let (is_identity, name) = (input.take_u8()? & 1 == 1, input.take_text()?);
        Some(RelationColumn {
            is_identity,
            name,
            type_oid: input.take_u32()?,
            modifier: input.take_u32()? as i32,
        })
    };
    Some(Relation { oid, name, has_full_identity, columns: (0..width).map(column).collect::<Option<_>>()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_cut_anywhere_is_refused() {
        let update = b"U\0\0\0\x09\0\0\0\x01K\0\x02t\0\0\0\x017nN\0\x02t\0\0\0\x018u";
        let Some((Message::Row { table: 1, change: RowChange::Update(Some(old), new) }, Some(Xid(9)))) =
            parse(update, true)
        else {
            panic!("not an update");
        };
        assert_eq!(
            old.tuple.chain(new).collect::<Vec<_>>(),
            [Cell::Text(b"7"), Cell::Null, Cell::Text(b"8"), Cell::Unchanged]
        );
        assert!((0..update.len()).all(|length| parse(&update[..length], true).is_none()));
    }
}
