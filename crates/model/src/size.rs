use std::fmt;
use std::str::FromStr;

use crate::Error;

const UNITS: [(char, u32); 4] = [('T', 40), ('G', 30), ('M', 20), ('K', 10)];

/// A number of bytes, written like `256M`. The units are powers of 1024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteSize(pub u64);

impl FromStr for ByteSize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let upper = text.trim().to_ascii_uppercase();
        let bare = upper.strip_suffix("IB").or(upper.strip_suffix('B')).unwrap_or(&upper);
        let (digits, shift) = UNITS
            .iter()
            .find_map(|&(unit, shift)| Some((bare.strip_suffix(unit)?, shift)))
            .unwrap_or((bare, 0));
        let bytes = digits.trim().parse::<u64>().ok().and_then(|count| count.checked_mul(1 << shift));
        bytes.map(Self).ok_or_else(|| {
            Error::usage(format!("{text:?} is not a size"))
                .with_fix("write a whole number with K, M, G or T after it, such as 256M")
        })
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, shift)| self.0 > 0 && self.0.trailing_zeros() >= *shift) {
            Some((unit, shift)) => write!(f, "{}{unit}", self.0 >> shift),
            None => write!(f, "{}", self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_people_write_them() {
        for text in ["2M", "2m", " 2 MB", "2MiB", "2048K", "2097152"] {
            assert_eq!(text.parse::<ByteSize>().unwrap().to_string(), "2M", "{text}");
        }
        for text in ["", "M", "-1K", "1.5G", "99999999999T", "2X"] {
            assert!(text.parse::<ByteSize>().is_err(), "{text}");
        }
    }
}
