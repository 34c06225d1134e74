//! Many values in one statement: arrays as bound parameters, and `COPY`.

use std::time::Instant;

use rowcast_model::{Error, ErrorKind, Result, UnixMicros};

use super::{Ahead, Connection, EPOCH_MICROS, Fields, LARGEST_MESSAGE_BYTES, SqlError};

const COPY_MESSAGE_BYTES: usize = 256 << 10;

/// How the server writes the values of a result.
#[derive(Clone, Copy)]
pub enum Format {
    Text = 0,
    Binary = 1,
}

/// A value in the binary format, with its type.
pub struct Parameter {
    type_oid: u32,
    bytes: Vec<u8>,
}

impl Parameter {
    pub fn integer(value: i64) -> Self {
        Self { type_oid: 20, bytes: value.to_be_bytes().into() }
    }

    pub fn text(value: &str) -> Self {
        Self { type_oid: 25, bytes: value.into() }
    }

    pub fn time(value: UnixMicros) -> Self {
        Self { type_oid: 1184, bytes: time_bytes(value).into() }
    }

    pub fn times(values: impl IntoIterator<Item = UnixMicros>) -> Self {
        Self::array(1185, 1184, values.into_iter().map(|value| Some(time_bytes(value))))
    }

    pub fn integers(values: impl IntoIterator<Item = i64>) -> Self {
        Self::optional_integers(values.into_iter().map(Some))
    }

    pub fn optional_integers(values: impl IntoIterator<Item = Option<i64>>) -> Self {
        Self::array(1016, 20, values.into_iter().map(|value| value.map(i64::to_be_bytes)))
    }

    pub fn texts(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self::optional_texts(values.into_iter().map(Some))
    }

    pub fn optional_texts(values: impl IntoIterator<Item = Option<impl AsRef<[u8]>>>) -> Self {
        Self::array(1009, 25, values)
    }

    pub fn binaries(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self::optional_binaries(values.into_iter().map(Some))
    }

    pub fn optional_binaries(values: impl IntoIterator<Item = Option<impl AsRef<[u8]>>>) -> Self {
        Self::array(1001, 17, values)
    }

    pub fn no_texts() -> Self {
        Self::texts([""; 0])
    }

    /// Adds an element to an array.
    #[inline]
    pub fn push(&mut self, element: Option<&[u8]>) {
        push_field(&mut self.bytes, element);
        if let Some(length) = self.bytes.get_mut(12..).and_then(|rest| rest.first_chunk_mut()) {
            *length = (u32::from_be_bytes(*length) + 1).to_be_bytes();
        }
    }

    fn array(
        type_oid: u32,
        element_oid: u32,
        values: impl IntoIterator<Item = Option<impl AsRef<[u8]>>>,
    ) -> Self {
        // One dimension, which may hold NULL, whose length comes later, and which counts from 1.
        let mut bytes = [1, 1, element_oid, 0, 1].map(u32::to_be_bytes).concat();
        let mut length = 0_u32;
        for value in values {
            push_field(&mut bytes, value.as_ref().map(AsRef::as_ref));
            length += 1;
        }
        bytes[12..16].copy_from_slice(&length.to_be_bytes());
        Self { type_oid, bytes }
    }
}

/// A `timestamptz` in the binary format, or the nearest that there is.
pub fn time_bytes(time: UnixMicros) -> [u8; 8] {
    const EARLIEST: i64 = -211_813_488_000_000_000;
    const LATEST: i64 = 9_223_371_331_199_999_999;
    time.0.saturating_sub(EPOCH_MICROS).clamp(EARLIEST, LATEST).to_be_bytes()
}

/// The input of a `COPY` in the binary format.
pub struct BinaryRows(Vec<u8>);

impl BinaryRows {
    /// The signature, flags and empty extension.
    pub const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
    pub const TRAILER: &[u8] = &[0xff; 2];

    pub fn new() -> Self {
        Self(Self::HEADER.into())
    }

    #[inline]
    pub fn push(&mut self, fields: &[Option<&[u8]>]) {
        self.0.extend((fields.len() as u16).to_be_bytes());
        fields.iter().for_each(|field| push_field(&mut self.0, *field));
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.0.extend(Self::TRAILER);
        self.0
    }
}

#[inline]
fn push_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    out.extend(field.map_or(u32::MAX, |bytes| bytes.len() as u32).to_be_bytes());
    out.extend_from_slice(field.unwrap_or_default());
}

fn push_message(out: &mut Vec<u8>, tag: u8, write_body: impl FnOnce(&mut Vec<u8>)) {
    out.push(tag);
    let start = out.len();
    out.extend([0; 4]);
    write_body(out);
    let length = (out.len() - start) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

impl Connection {
    /// Runs one statement, planned for these very values. Even after an error of the visitor's, the
    /// connection can be used again.
    pub fn query(
        &mut self,
        sql: &str,
        parameters: &[Parameter],
        format: Format,
        mut visit: impl FnMut(Fields<'_>) -> Result<()>,
    ) -> Result<(), SqlError> {
        let bytes: usize = parameters.iter().map(|parameter| parameter.bytes.len() + 4).sum();
        if bytes + 128 > LARGEST_MESSAGE_BYTES {
            let error = Error::new(ErrorKind::Limit, "PostgreSQL takes no more than 1 GB in one statement");
            return Err(SqlError { state: "54000".into(), error });
        }
        let count = (parameters.len() as u16).to_be_bytes();
        let mut out = Vec::with_capacity(bytes + sql.len() + 128);
        push_message(&mut out, b'P', |out| {
            out.extend([b"\0", sql.as_bytes(), b"\0", &count].concat());
            out.extend(parameters.iter().flat_map(|parameter| parameter.type_oid.to_be_bytes()));
        });
        push_message(&mut out, b'B', |out| {
            out.extend([0, 0, 0, 1, 0, Format::Binary as u8]);
            out.extend(count);
            parameters.iter().for_each(|parameter| push_field(out, Some(&parameter.bytes)));
            out.extend([0, 1, 0, format as u8]);
        });
        push_message(&mut out, b'E', |out| out.extend([0; 5]));
        push_message(&mut out, b'S', |_| {});
        self.await_ahead()?;
        self.send(&out)?;
        let mut visited = Ok(());
        self.read_answer(|fields| {
            if visited.is_ok() {
                visited = visit(fields);
            }
            Ok(())
        })?;
        Ok(visited?)
    }

    /// Runs a `COPY ... FROM STDIN`. A server that has refused the statement ignores the data.
    pub fn copy_in(&mut self, sql: &str, data: &[u8]) -> Result<(), SqlError> {
        self.send_copy(sql, [data])?;
        self.read_answer(|_| Ok(()))
    }

    /// As `copy_in`, but does not wait. The next statement does, and fails if this one has.
    pub fn copy_ahead(&mut self, sql: &str, data: &[u8]) -> Result<(), SqlError> {
        self.send_copy(sql, [data])?;
        self.ahead = Ahead::SentAt(Instant::now());
        Ok(())
    }

    /// As `copy_in`, with the server at work on each part while the next is made.
    pub fn copy_parts(&mut self, sql: &str, parts: impl Iterator<Item = Vec<u8>>) -> Result<(), SqlError> {
        self.send_copy(sql, parts)?;
        self.read_answer(|_| Ok(()))
    }

    fn send_copy(
        &mut self,
        sql: &str,
        parts: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<(), SqlError> {
        self.await_ahead()?;
        self.send_query(sql)?;
        let mut out = Vec::new();
        for part in parts {
            for chunk in part.as_ref().chunks(COPY_MESSAGE_BYTES) {
                out.clear();
                push_message(&mut out, b'd', |out| out.extend_from_slice(chunk));
                self.send(&out)?;
            }
        }
        Ok(self.send(b"c\0\0\0\x04")?)
    }
}
