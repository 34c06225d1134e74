//! Packages as bytes: compressed, versioned, and signed with their edge's token.
//!
//! ```text
//!  label │ zstd( head as JSON │ blocks of rows ) │ signature │ check
//! ```
//!
//! The label and the check tell damage from forgery, and need no token. Nothing is unpacked before all three hold.

mod body;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod label;

use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use ring::digest::{Context, SHA256, digest};
use rowcast_model::{ByteSize, Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::label::{LABEL_BYTES, damaged};
pub use self::label::{Label, is_package};
use crate::{Package, Signing, SiteId, Token};

pub const DEFAULT_MAX_PACKAGE_SIZE: ByteSize = ByteSize(16 << 30);
const SIGNATURE_BYTES: usize = 32;
const CHECK_BYTES: usize = 8;
const LEVEL: i32 = 3;
/// Bounds the memory that unpacking takes.
const LARGEST_WINDOW_LOG: u32 = 23;

/// Writes a note, and perhaps a package with it, from that end of the token's edge to the other.
pub(crate) fn seal(
    mut out: impl Write + Seek,
    (token, from): (&Token, SiteId),
    note: &impl Serialize,
    package: Option<&Package>,
) -> Result<()> {
    out.write_all(&[0; LABEL_BYTES]).map_err(unwritable)?;
    let mut packer = zstd::Encoder::new(Hashed::new(&mut out), LEVEL).map_err(unwritable)?;
    if package.is_none_or(|package| package.rows.is_empty()) {
        // Most are small, and should not cost the megabytes that a large one needs.
        use zstd::stream::raw::CParameter::{ChainLog, HashLog, WindowLog};
        [WindowLog(16), HashLog(12), ChainLog(12)]
            .into_iter()
            .try_for_each(|setting| packer.set_parameter(setting))
            .map_err(unwritable)?;
    }
    let unpacked_bytes = body::write(&mut packer, note, package)?;
    let (body, packed_bytes) = packer.finish().map_err(unwritable)?.finish();
    let to = if from == token.edge.child { token.edge.parent } else { token.edge.child };
    let label = Label { tree: token.edge.tree, from, to, packed_bytes, unpacked_bytes }.to_bytes();
    let signature = token.sign(Signing::Package, &[&label[..], &body].concat());
    (out.write_all(&[&signature[..], &check(&body, &signature)].concat()))
        .and_then(|()| out.rewind())
        .and_then(|()| out.write_all(&label))
        .and_then(|()| out.flush())
        .map_err(unwritable)
}

fn check(body: &[u8], signature: &[u8]) -> Vec<u8> {
    digest(&SHA256, &[body, signature].concat()).as_ref()[..CHECK_BYTES].to_vec()
}

/// Bytes that are known to be whole, though not yet by whom they were made.
pub struct Sealed<R> {
    input: R,
    pub label: Label,
    body: Vec<u8>,
    signature: Vec<u8>,
}

impl<R: Read + Seek> Sealed<R> {
    pub fn read(mut input: R, max_size: ByteSize) -> Result<Self> {
        let length = input.seek(SeekFrom::End(0)).map_err(unreadable)?;
        let label = input.rewind().map_err(unreadable).and_then(|()| Label::read(&mut input))?;
        let whole = label.packed_bytes.saturating_add((LABEL_BYTES + SIGNATURE_BYTES + CHECK_BYTES) as u64);
        if length < whole {
            return Err(label::cut_short(&format!("it has {length} of its {whole} bytes")));
        }
        if label.unpacked_bytes.max(label.packed_bytes) > max_size.0 {
            let cause =
                format!("the package unpacks to {} bytes, and the limit is {max_size}", label.unpacked_bytes);
            return Err(Error::new(ErrorKind::Limit, cause)
                .with_fix("if that is meant, raise max_package_size, or --max-package-size"));
        }
        let mut body = Hashed::new(input.by_ref().take(label.packed_bytes));
        io::copy(&mut body, &mut io::sink()).map_err(unreadable)?;
        let (body, mut end) = (body.finish().0, [0; SIGNATURE_BYTES + CHECK_BYTES]);
        input.read_exact(&mut end).map_err(unreadable)?;
        let (signature, found) = end.split_at(SIGNATURE_BYTES);
        if length > whole || found != check(&body, signature) {
            return Err(damaged());
        }
        Ok(Self { input, label, body, signature: signature.into() })
    }

    pub(crate) fn require_for(&self, tree: u64, site: SiteId) -> Result<()> {
        let cause = match self.label {
            Label { tree: other, .. } if other != tree => "the package is from another tree".into(),
            Label { to, .. } if to != site => {
                format!("the package is for site {to}, and this is site {site}")
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Denied, cause).with_fix("take it to the site that it was made for"))
    }

    /// `site` is the end of the token's edge that reads it.
    pub(crate) fn open<N: DeserializeOwned>(
        &mut self,
        token: &Token,
        site: SiteId,
    ) -> Result<(N, Option<Package>)> {
        self.require_for(token.edge.tree, site)?;
        let (edge, signed) = (token.edge, [&self.label.to_bytes()[..], &self.body].concat());
        let sender = if site == edge.child { edge.parent } else { edge.child };
        if self.label.from != sender || !token.has_signed(Signing::Package, &signed, &self.signature) {
            let cause = format!("the package is not signed with the present token of site {}", edge.child);
            return Err(Error::new(ErrorKind::Denied, cause)
                .with_fix("if that token was made anew, give it to that site with --token; if not, the package is forged"));
        }
        self.unpack(|input, label| body::read(input, label, sender == edge.parent))
    }

    /// Reads what it says of itself, which anyone could have written.
    pub(crate) fn peek(&mut self) -> Result<Option<crate::package::Manifest>> {
        self.unpack(|input, _| body::read_manifest(input))
    }

    fn unpack<T>(&mut self, read: impl FnOnce(&mut dyn Read, &Label) -> Result<T>) -> Result<T> {
        self.input.seek(SeekFrom::Start(LABEL_BYTES as u64)).map_err(unreadable)?;
        let mut body = Hashed::new(self.input.by_ref().take(self.label.packed_bytes));
        let mut unpacker = zstd::Decoder::with_buffer(BufReader::new(&mut body)).map_err(unreadable)?;
        unpacker.window_log_max(LARGEST_WINDOW_LOG).map_err(unreadable)?;
        let found = read(&mut unpacker.take(self.label.unpacked_bytes), &self.label)?;
        // A file can change between two readings.
        io::copy(&mut body, &mut io::sink()).map_err(unreadable)?;
        if body.finish().0 == self.body { Ok(found) } else { Err(damaged()) }
    }
}

fn unwritable(error: io::Error) -> Error {
    Error::io("write the package", &error)
}

fn unreadable(error: io::Error) -> Error {
    Error::io("read the package", &error)
}

struct Hashed<T> {
    inner: T,
    context: Context,
    bytes: u64,
}

impl<T> Hashed<T> {
    fn new(inner: T) -> Self {
        Self { inner, context: Context::new(&SHA256), bytes: 0 }
    }

    fn note(&mut self, bytes: &[u8]) -> usize {
        self.context.update(bytes);
        self.bytes += bytes.len() as u64;
        bytes.len()
    }

    fn finish(self) -> (Vec<u8>, u64) {
        (self.context.finish().as_ref().to_vec(), self.bytes)
    }
}

impl<T: Read> Read for Hashed<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).map(|read| self.note(&buffer[..read]))
    }
}

impl<T: Write> Write for Hashed<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).map(|written| self.note(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
