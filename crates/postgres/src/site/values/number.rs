//! Decimal numbers as digits, which never pass through a float.

/// `digits` times ten to the `exponent`. The digits have no zeros at either end, so zero has none.
#[derive(Debug, PartialEq, Eq)]
pub struct Number {
    is_negative: bool,
    digits: String,
    exponent: i64,
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, i64::from(exponent.parse::<i32>().ok()?)),
            None => (text, 0),
        };
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all = [whole, fraction].concat();
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let trailing_zeros = all.len() - all.trim_end_matches('0').len();
        let exponent = exponent + trailing_zeros as i64 - fraction.len() as i64;
        Some(match all.trim_matches('0') {
            "" => Self { is_negative: false, digits: String::new(), exponent: 0 },
            digits => Self { is_negative: text.starts_with('-'), digits: digits.into(), exponent },
        })
    }

    /// Whether it has no digit beyond `scale` places after the point, nor too many in all.
    pub fn fits(&self, precision: u16, scale: i16) -> bool {
        let lowest = self.exponent + i64::from(scale);
        self.digits.is_empty() || (lowest >= 0 && lowest + self.digits.len() as i64 <= precision.into())
    }

    pub fn to_integer(&self) -> Option<i64> {
        let digits: i128 = if self.digits.is_empty() { 0 } else { self.digits.parse().ok()? };
        let size = digits.checked_mul(10_i128.checked_pow(self.exponent.try_into().ok()?)?)?;
        (if self.is_negative { -size } else { size }).try_into().ok()
    }
}

/// The float whose shortest text is this very number.
pub fn exact_float(text: &str) -> Option<f64> {
    if ["NaN", "Infinity", "-Infinity"].contains(&text) {
        return text.parse().ok();
    }
    let float: f64 = text.parse().ok()?;
    (Number::parse(text)? == Number::parse(&format!("{float:e}"))?).then_some(float)
}

/// In plain digits, or one of PostgreSQL's three words.
pub fn float_text(float: f64) -> String {
    match float {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ => float.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_fits_only_with_every_digit() {
        let fits = |text, precision, scale| Number::parse(text).unwrap().fits(precision, scale);
        assert!(
            fits("-123.4500", 5, 2) && fits("0.000", 1, 0) && fits("1.2e3", 2, -2) && fits("0.001", 1, 3)
        );
        assert!(!fits("1.005", 5, 2) && !fits("1234", 5, 2) && !fits("1250", 4, -2) && !fits("1e-999", 9, 9));
        assert_eq!(
            ["", "-", ".", "1e", "0x10", "1_000", " 1"].iter().find_map(|text| Number::parse(text)),
            None
        );
    }

    #[test]
    fn conversions_never_round() {
        let integer = |text| Number::parse(text).unwrap().to_integer();
        assert_eq!(integer("-9223372036854775808.0"), Some(i64::MIN));
        assert_eq!([integer("1.5"), integer("1e19"), integer("1e999")], [None; 3]);
        assert_eq!([exact_float("0.10"), exact_float("9007199254740993")], [Some(0.1), None]);
    }
}
