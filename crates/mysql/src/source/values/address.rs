//! MariaDB's `UUID`, `INET4` and `INET6`.

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr};

/// Puts back the zero bytes at the end.
fn padded<const BYTES: usize>(stored: &[u8]) -> Option<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    bytes.get_mut(..stored.len())?.copy_from_slice(stored);
    Some(bytes)
}

pub fn write_uuid(text: &mut Vec<u8>, stored: &[u8]) -> Option<()> {
    for (place, byte) in padded::<16>(stored)?.into_iter().enumerate() {
        write!(text, "{}{byte:02x}", if [4, 6, 8, 10].contains(&place) { "-" } else { "" }).ok()?;
    }
    Some(())
}

pub fn write_inet4(text: &mut Vec<u8>, stored: &[u8]) -> Option<()> {
    write!(text, "{}", Ipv4Addr::from(padded::<4>(stored)?)).ok()
}

/// As the server writes it, which unlike the standard form shortens even a single group of zeros.
pub fn write_inet6(text: &mut Vec<u8>, stored: &[u8]) -> Option<()> {
    let bytes = padded::<16>(stored)?;
    let groups = Ipv6Addr::from(bytes).segments();
    let zeros_at = |start: usize| groups[start..].iter().take_while(|&&group| group == 0).count();
    let start = (0..8).rev().max_by_key(|&start| zeros_at(start))?;
    let hex = |groups: &[u16]| Vec::from_iter(groups.iter().map(|group| format!("{group:x}"))).join(":");
    let old = Ipv4Addr::from(padded::<4>(&bytes[12..])?);
    match (start, zeros_at(start)) {
        (_, 0) => write!(text, "{}", hex(&groups)),
        (0, 6) => write!(text, "::{old}"),
        (0, 5) if groups[5] == 0xffff => write!(text, "::ffff:{old}"),
        (_, zeros) => write!(text, "{}::{}", hex(&groups[..start]), hex(&groups[start + zeros..])),
    }
    .ok()
}
