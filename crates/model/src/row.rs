//! Rows as compact bytes, written once at capture and then only borrowed.
//!
//! A row is its values end to end. Each starts with a varint of `length << 3 | tag`. For the tag
//! `CONSTANT` the length names the value, and no bytes follow.

const CONSTANT: u64 = 0;
const INTEGER: u64 = 1;
const FLOAT: u64 = 2;
const TEXT: u64 = 3;
const BINARY: u64 = 4;
const RAW_TEXT: u64 = 5;
const ARRAY: u64 = 6;

/// Numbers stay in the digits that the source gave, so that none is rounded on the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    /// The source left this column out. That says nothing about its value.
    Absent,
    Boolean(bool),
    Integer(&'a [u8]),
    /// A JSON number, `NaN`, `Infinity` or `-Infinity`.
    Float(&'a [u8]),
    /// Valid UTF-8.
    Text(&'a [u8]),
    Binary(&'a [u8]),
    /// Text that is not valid UTF-8.
    RawText(&'a [u8]),
    Array(Array<'a>),
}

impl<'a> Value<'a> {
    /// Text from a source that does not promise UTF-8.
    #[inline]
    pub fn from_text(bytes: &'a [u8]) -> Self {
        if bytes.is_ascii() || std::str::from_utf8(bytes).is_ok() {
            Self::Text(bytes)
        } else {
            Self::RawText(bytes)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Array<'a>(&'a [u8]);

impl<'a> Array<'a> {
    /// The source's note of unusual bounds, such as `[0:2]`; mostly empty.
    pub fn bounds(self) -> &'a [u8] {
        match Row(self.0).next() {
            Some(Value::Text(bounds)) => bounds,
            _ => b"",
        }
    }

    pub fn elements(self) -> Row<'a> {
        let mut values = Row(self.0);
        values.next();
        values
    }
}

/// An encoded row, and an iterator over its values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row<'a>(&'a [u8]);

impl<'a> Row<'a> {
    pub fn new(encoded: &'a [u8]) -> Self {
        Self(encoded)
    }

    pub fn encoded(&self) -> &'a [u8] {
        self.0
    }

    pub fn encoded_bytes(&self) -> usize {
        self.0.len()
    }
}

impl<'a> Iterator for Row<'a> {
    type Item = Value<'a>;

    #[inline]
    fn next(&mut self) -> Option<Value<'a>> {
        let mut header = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first()?;
            header |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        let (length, tag) = ((header >> 3) as usize, header & 7);
        if tag == CONSTANT {
            return [Value::Null, Value::Absent, Value::Boolean(false), Value::Boolean(true)]
                .get(length)
                .copied();
        }
        let bytes = self.0.split_off(..length)?;
        match tag {
            INTEGER => Some(Value::Integer(bytes)),
            FLOAT => Some(Value::Float(bytes)),
            TEXT => Some(Value::Text(bytes)),
            BINARY => Some(Value::Binary(bytes)),
            RAW_TEXT => Some(Value::RawText(bytes)),
            ARRAY => Some(Value::Array(Array(bytes))),
            _ => None,
        }
    }
}

/// Appends values to a buffer.
pub struct RowWriter<'a>(&'a mut Vec<u8>);

impl<'a> RowWriter<'a> {
    pub fn new(buffer: &'a mut Vec<u8>) -> Self {
        Self(buffer)
    }

    #[inline]
    pub fn push(&mut self, value: Value<'_>) {
        let (tag, bytes) = match value {
            Value::Null => return self.header(0, CONSTANT),
            Value::Absent => return self.header(1, CONSTANT),
            Value::Boolean(truth) => return self.header(2 + usize::from(truth), CONSTANT),
            Value::Integer(bytes) => (INTEGER, bytes),
            Value::Float(bytes) => (FLOAT, bytes),
            Value::Text(bytes) => (TEXT, bytes),
            Value::Binary(bytes) => (BINARY, bytes),
            Value::RawText(bytes) => (RAW_TEXT, bytes),
            Value::Array(Array(bytes)) => (ARRAY, bytes),
        };
        self.header(bytes.len(), tag);
        self.0.extend_from_slice(bytes);
    }

    /// Pushes valid UTF-8 given in pieces.
    #[inline]
    pub fn push_text_pieces(&mut self, pieces: &[&[u8]]) {
        self.header(pieces.iter().map(|piece| piece.len()).sum(), TEXT);
        for piece in pieces {
            self.0.extend_from_slice(piece);
        }
    }

    /// Pushes binary data while it is decoded, which saves a copy of a large value.
    pub fn push_binary_from(&mut self, bytes: impl ExactSizeIterator<Item = u8>) {
        self.header(bytes.len(), BINARY);
        self.0.extend(bytes);
    }

    /// Keeps what `write` pushes only if it returns true.
    pub fn attempt(&mut self, write: impl FnOnce(&mut Self) -> bool) -> bool {
        let start = self.0.len();
        let is_kept = write(self);
        if !is_kept {
            self.0.truncate(start);
        }
        is_kept
    }

    /// Pushes an array whose elements `fill` writes.
    pub fn push_array<T>(&mut self, bounds: &[u8], fill: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.0.len();
        self.push(Value::Text(bounds));
        let outcome = fill(self);
        // The header needs the length, so it is written last and turned to the front.
        let length = self.0.len() - start;
        self.header(length, ARRAY);
        self.0[start..].rotate_left(length);
        outcome
    }

    #[inline]
    fn header(&mut self, length: usize, tag: u64) {
        let mut header = (length as u64) << 3 | tag;
        while header >= 0x80 {
            self.0.push(header as u8 | 0x80);
            header >>= 7;
        }
        self.0.push(header as u8);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_read_back() {
        let long = vec![b'x'; 70_000];
        let values = [
            Value::Null,
            Value::Absent,
            Value::Boolean(true),
            Value::Boolean(false),
            Value::Integer(b"-1"),
            Value::Float(b"NaN"),
            Value::Text(b""),
            Value::Binary(&long),
            Value::RawText(b"\xff"),
        ];
        let mut buffer = Vec::new();
        let mut writer = RowWriter::new(&mut buffer);
        writer.push_array(b"[0:8]", |elements| values.iter().for_each(|value| elements.push(*value)));
        values.iter().for_each(|value| writer.push(*value));

        let mut row = Row::new(&buffer);
        let Some(Value::Array(array)) = row.next() else { panic!("no array") };
        assert_eq!(array.bounds(), b"[0:8]");
        assert_eq!(array.elements().collect::<Vec<_>>(), values);
        assert_eq!(row.collect::<Vec<_>>(), values);
    }

    #[test]
    fn random_bytes_end_the_row_without_a_panic() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let bytes: Vec<u8> = (0..rng.usize(..24)).map(|_| rng.u8(..)).collect();
            assert!(Row::new(&bytes).count() <= bytes.len());
        }
    }
}
