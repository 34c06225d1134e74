use rowcast_model::{RowWriter, Value};

/// A decimal is stored in groups of nine digits. These are the bytes that a shorter group takes.
const GROUP_BYTES: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

#[inline]
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[inline]
pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[inline]
pub fn signed(bytes: &[u8]) -> Option<i64> {
    let unused = 64_u32.checked_sub(8 * bytes.len() as u32).filter(|bits| *bits < 64)?;
    Some(((little_endian(bytes) << unused) as i64) >> unused)
}

/// With zeros in front, to at least so many digits.
#[inline]
pub fn write_padded(text: &mut Vec<u8>, number: u64, width: usize) {
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(number).as_bytes();
    text.extend(std::iter::repeat_n(b'0', width.saturating_sub(digits.len())));
    text.extend_from_slice(digits);
}

/// In the fewest digits that read back the same.
pub fn push_float(row: &mut RowWriter<'_>, number: impl ryu::Float) {
    let mut digits = ryu::Buffer::new();
    let text = match digits.format(number) {
        "inf" => "Infinity",
        "-inf" => "-Infinity",
        text => text.strip_suffix(".0").unwrap_or(text),
    };
    row.push(Value::Float(text.as_bytes()));
}

pub fn decimal_bytes(precision: u32, scale: u32) -> usize {
    let bytes = |digits: u32| digits as usize / 9 * 4 + GROUP_BYTES[digits as usize % 9];
    bytes(precision.saturating_sub(scale)) + bytes(scale)
}

/// The first bit is set in a number that is not negative. A negative one has all its bits inverted.
pub fn write_decimal(text: &mut Vec<u8>, mut stored: &[u8], precision: u32, scale: u32) -> Option<()> {
    let is_negative = stored.first()? & 0x80 == 0;
    let (whole, scale, mut sign_bit) = (precision.checked_sub(scale)? as usize, scale as usize, 0x80);
    let mut write_group = |text: &mut Vec<u8>, digits: usize| {
        let mut number = 0;
        for byte in stored.split_off(..GROUP_BYTES[digits])? {
            let byte = byte ^ std::mem::take(&mut sign_bit);
            number = number << 8 | u64::from(if is_negative { !byte } else { byte });
        }
        (digits > 0).then(|| write_padded(text, number, digits));
        Some(())
    };
    text.extend(is_negative.then_some(b'-'));
    let start = text.len();
    text.push(b'0');
    write_group(text, whole % 9)?;
    (0..whole / 9).try_for_each(|_| write_group(text, 9))?;
    let zeros = text[start..text.len() - 1].iter().take_while(|&&digit| digit == b'0').count();
    text.drain(start..start + zeros);
    text.extend((scale > 0).then_some(b'.'));
    (0..scale / 9).try_for_each(|_| write_group(text, 9))?;
    write_group(text, scale % 9)
}
