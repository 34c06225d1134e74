//! A decimal as Java's `BigInteger` of its unscaled value: the fewest bytes of two's complement, in base64.

use super::value::split_at_byte;
use crate::json;

/// What an `i128` always holds.
const SMALL_DIGITS: usize = 38;

/// `None` if it is no number, or has digits beyond the scale.
#[inline]
pub fn write(out: &mut Vec<u8>, text: &[u8], scale: i32) -> Option<()> {
    let (is_negative, whole, fraction) = parts(text)?;
    let length = (whole.len() + fraction.len()).min(whole.len().saturating_add_signed(scale as isize));
    let digits = whole.iter().chain(fraction).copied();
    digits.clone().skip(length).all(|digit| digit == b'0').then_some(())?;
    let padding = usize::try_from(scale).unwrap_or(0).saturating_sub(fraction.len());
    let digits = digits.take(length).chain(std::iter::repeat_n(b'0', padding));
    write_integer(out, is_negative, digits, length + padding);
    Some(())
}

pub fn write_with_scale(out: &mut Vec<u8>, text: &[u8]) -> Option<()> {
    let scale = i32::try_from(parts(text)?.2.len()).ok()?;
    out.extend_from_slice(br#"{"scale":"#);
    json::number(out, scale);
    out.extend_from_slice(br#","value":"#);
    write(out, text, scale)?;
    out.push(b'}');
    Some(())
}

/// From `-$1,234.50`.
pub fn write_money(out: &mut Vec<u8>, text: &[u8]) -> Option<()> {
    let (sign, amount) =
        split_at_byte(text, b'$').filter(|(_, amount)| matches!(amount, [.., b'.', _, _]))?;
    write_integer(out, sign == b"-", amount.iter().copied().filter(u8::is_ascii_digit), amount.len());
    Some(())
}

#[inline]
fn parts(text: &[u8]) -> Option<(bool, &[u8], &[u8])> {
    let unsigned = text.strip_prefix(b"-");
    let digits = unsigned.unwrap_or(text);
    let (whole, fraction) = split_at_byte(digits, b'.').unwrap_or((digits, b""));
    let is_number = !whole.is_empty() && whole.iter().chain(fraction).all(u8::is_ascii_digit);
    is_number.then_some((unsigned.is_some(), whole, fraction))
}

#[inline]
fn write_integer(out: &mut Vec<u8>, is_negative: bool, digits: impl Iterator<Item = u8>, most_digits: usize) {
    if most_digits > SMALL_DIGITS {
        return write_shortest(out, &large(is_negative, &Vec::from_iter(digits)));
    }
    let size = digits.fold(0, |number: i128, digit| number * 10 + i128::from(digit - b'0'));
    write_shortest(out, &(if is_negative { -size } else { size }).to_be_bytes());
}

fn large(is_negative: bool, digits: &[u8]) -> Vec<u8> {
    // The least comes first.
    let mut limbs: Vec<u64> = Vec::new();
    for chunk in digits.chunks(19) {
        let factor = 10_u128.pow(chunk.len() as u32);
        let mut carry = chunk.iter().fold(0, |number: u128, digit| number * 10 + u128::from(digit - b'0'));
        for limb in &mut limbs {
            carry += u128::from(*limb) * factor;
            (*limb, carry) = (carry as u64, carry >> 64);
        }
        limbs.push(carry as u64);
    }
    // Room for the sign.
    limbs.push(0);
    if is_negative {
        let mut carry = true;
        limbs.iter_mut().for_each(|limb| (*limb, carry) = (!*limb).overflowing_add(carry.into()));
    }
    limbs.iter().rev().flat_map(|limb| limb.to_be_bytes()).collect()
}

fn write_shortest(out: &mut Vec<u8>, mut bytes: &[u8]) {
    while let [0, 0..0x80, ..] | [0xff, 0x80..=0xff, ..] = bytes {
        bytes = &bytes[1..];
    }
    json::base64(out, bytes);
}

#[cfg(test)]
mod tests {
    use base64::Engine;

    use super::*;

    fn bytes(text: &str, scale: i32) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        write(&mut out, text.as_bytes(), scale)?;
        Some(base64::engine::general_purpose::STANDARD.decode(&out[1..out.len() - 1]).unwrap())
    }

    #[test]
    fn a_value_is_moved_to_its_scale_only_if_no_digit_is_lost() {
        assert_eq!(bytes("1.28", 2), Some(vec![0, 0x80]));
        assert_eq!(bytes("-1.28", 2), Some(vec![0x80]));
        assert_eq!(bytes("-1.29", 2), Some(vec![0xff, 0x7f]));
        assert_eq!((bytes("1", 2), bytes("1.000", 2)), (Some(vec![100]), Some(vec![100])));
        assert_eq!((bytes("1200", -2), bytes("0", -2)), (Some(vec![12]), Some(vec![0])));
        for (text, scale) in [("1.005", 2), ("1250", -2), ("NaN", 0), ("-Infinity", 0), ("", 0), ("1e5", 0)] {
            assert_eq!(bytes(text, scale), None, "{text}");
        }
    }

    #[test]
    fn any_integer_reads_back_by_long_division() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..2_000 {
            let digits: String = std::iter::once(rng.char('1'..='9'))
                .chain((0..rng.usize(..90)).map(|_| rng.digit(10)))
                .collect();
            let is_negative = rng.bool();
            let mut left = bytes(&format!("{}{digits}", if is_negative { "-" } else { "" }), 0).unwrap();
            assert_eq!(left[0] >= 0x80, is_negative);
            if is_negative {
                let mut carry = true;
                left.iter_mut()
                    .rev()
                    .for_each(|byte| (*byte, carry) = (!*byte).overflowing_add(carry.into()));
            }
            for digit in digits.bytes().rev() {
                let divide = |rest: u32, byte: &mut u8| {
                    let value = rest * 256 + u32::from(*byte);
                    *byte = (value / 10) as u8;
                    value % 10
                };
                assert_eq!(left.iter_mut().fold(0, divide), u32::from(digit - b'0'), "{digits}");
            }
            assert!(left.iter().all(|&byte| byte == 0));
        }
    }
}
