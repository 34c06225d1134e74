//! JSON's smallest parts, appended to a buffer with no allocation.

use std::io::Write;

use base64::Engine;

const fn needs_escape(byte: u8) -> bool {
    byte < 0x20 || byte == b'"' || byte == b'\\'
}

/// `text` is valid UTF-8.
#[inline]
pub fn string(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    // No early exit, so that the compiler checks many bytes at once.
    if text.iter().fold(false, |found, &byte| found | needs_escape(byte)) {
        escaped(out, text);
    } else {
        out.extend_from_slice(text);
    }
    out.push(b'"');
}

/// A JSON document has a quote every few bytes, so each byte is looked up and none is branched on.
pub fn escaped(out: &mut Vec<u8>, text: &[u8]) {
    // What a chunk becomes is then counted in a byte, which spares the checks of bounds.
    const CHUNK_BYTES: usize = 32;
    let mut spelt = [0; 256 + size_of::<Spelling>()];
    for chunk in text.chunks(CHUNK_BYTES) {
        let mut length = 0_u8;
        for &byte in chunk {
            let spelling @ [.., added] = &SPELLINGS[usize::from(byte)];
            spelt[length.into()..][..spelling.len()].copy_from_slice(spelling);
            length += added;
        }
        out.extend_from_slice(&spelt[..length.into()]);
    }
}

/// How a byte is written in a string: up to six bytes, padding, and last their count.
type Spelling = [u8; 8];

static SPELLINGS: [Spelling; 256] = {
    const HEX: &[u8] = b"0123456789abcdef";
    let (mut spellings, mut at) = ([[0; 8]; 256], 0);
    while at < spellings.len() {
        spellings[at] = match at as u8 {
            b'\n' => [b'\\', b'n', 0, 0, 0, 0, 0, 2],
            b'\r' => [b'\\', b'r', 0, 0, 0, 0, 0, 2],
            b'\t' => [b'\\', b't', 0, 0, 0, 0, 0, 2],
            byte @ (b'"' | b'\\') => [b'\\', byte, 0, 0, 0, 0, 0, 2],
            ..0x20 => [b'\\', b'u', b'0', b'0', HEX[at >> 4], HEX[at & 15], 0, 6],
            byte => [byte, 0, 0, 0, 0, 0, 0, 1],
        };
        at += 1;
    }
    spellings
};

/// Spells the JSON from `start` on as Java's Jackson does: it has two more short escapes, writes hex in upper
/// case, and escapes what needs a surrogate pair.
pub fn escape_as_jackson(out: &mut Vec<u8>, start: usize) {
    if !out[start..].iter().any(|&byte| byte == b'\\' || byte >= 0xf0) {
        return;
    }
    let end = out.len();
    let mut at = start;
    while at < end {
        let mut next = [0; 6];
        next.iter_mut().zip(&out[at..end]).for_each(|(copy, byte)| *copy = *byte);
        at += match next {
            [b'\\', b'u', _, _, high, low] => {
                match [high, low] {
                    [b'0', b'8'] => out.extend_from_slice(b"\\b"),
                    [b'0', b'c'] => out.extend_from_slice(b"\\f"),
                    _ => out.extend([b'\\', b'u', b'0', b'0', high, low.to_ascii_uppercase()]),
                }
                6
            }
            [b'\\', escaped, ..] => {
                out.extend([b'\\', escaped]);
                2
            }
            [0xf0..=0xff, ..] => {
                for unit in std::str::from_utf8(&next[..4]).unwrap_or_default().encode_utf16() {
                    // Writing to a vector cannot fail.
                    let _ = write!(out, "\\u{unit:04X}");
                }
                4
            }
            [byte, ..] => {
                out.push(byte);
                1
            }
        };
    }
    out.drain(start..end);
}

pub fn string_or_null(out: &mut Vec<u8>, text: Option<&str>) {
    match text {
        Some(text) => string(out, text.as_bytes()),
        None => out.extend_from_slice(b"null"),
    }
}

pub fn base64(out: &mut Vec<u8>, bytes: &[u8]) {
    out.push(b'"');
    bare_base64(out, bytes);
    out.push(b'"');
}

/// For bytes that are worked out as they go.
pub fn base64_of(out: &mut Vec<u8>, mut bytes: impl Iterator<Item = u8>) {
    // A multiple of 3, so that only the last is padded.
    let mut chunk = [0; 48];
    out.push(b'"');
    loop {
        let length = chunk.iter_mut().zip(&mut bytes).map(|(slot, byte)| *slot = byte).count();
        bare_base64(out, &chunk[..length]);
        if length < chunk.len() {
            return out.push(b'"');
        }
    }
}

fn bare_base64(out: &mut Vec<u8>, bytes: &[u8]) {
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    let written = base64::engine::general_purpose::STANDARD.encode_slice(bytes, &mut out[start..]);
    debug_assert_eq!(written.ok(), Some(out.len() - start));
}

#[inline]
pub fn number(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Writes `items` with commas between them, inside `brackets`.
#[inline]
pub fn list<T>(
    out: &mut Vec<u8>,
    brackets: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Vec<u8>, T),
) {
    out.push(brackets[0]);
    let start = out.len();
    for item in items {
        write(out, item);
        out.push(b',');
    }
    out.truncate(start.max(out.len() - 1));
    out.push(brackets[1]);
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_run_of_each_byte_is_escaped_whole() {
        for byte in 0..0x80 {
            let (text, mut out) = (char::from(byte).to_string().repeat(100), Vec::new());
            super::string(&mut out, text.as_bytes());
            assert_eq!(serde_json::from_slice::<String>(&out).unwrap(), text);
        }
    }

    #[test]
    fn any_text_reads_back_through_another_parser() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..5_000 {
            let (lowest, highest) =
                (['\0', ' ', '"'][rng.usize(..3)], ['"', '\x7f', char::MAX][rng.usize(..3)]);
            let text: String = (0..rng.usize(..200))
                .map(|_| {
                    let top = if rng.bool() { highest.min('\x7f') } else { highest };
                    rng.char(lowest..=top)
                })
                .collect();
            let mut out = Vec::new();
            super::string(&mut out, text.as_bytes());
            assert_eq!(serde_json::from_slice::<String>(&out).unwrap(), text);
            super::escape_as_jackson(&mut out, 0);
            assert_eq!(serde_json::from_slice::<String>(&out).unwrap(), text);
        }
    }
}
