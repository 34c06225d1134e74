//! Decimal numbers of any length.

use crate::Value;

/// More than any engine's decimals have. It keeps `1e999999999` from filling the memory.
const MOST_ZEROS: u64 = 150_000;
const MOST_ZEROS_IN_JSON: u64 = 30;

/// `digits` times ten to the `exponent`, with no zero at either end of the digits.
#[derive(Debug, PartialEq, Eq)]
pub struct Number {
    is_negative: bool,
    digits: String,
    exponent: i64,
}

impl Number {
    /// A float counts as its shortest text.
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Integer(number) => Self::parse(&number.to_string()),
            Value::Float(number) => Self::parse(&format!("{number:e}")),
            Value::Text(text) => Self::parse(text),
            _ => None,
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let exponent = i64::from(exponent.parse::<i32>().ok()?) - fraction.len() as i64;
        let leading = all.trim_end_matches('0');
        Some(match leading.trim_start_matches('0') {
            "" => Self { is_negative: false, digits: "0".into(), exponent: 0 },
            digits => Self {
                is_negative: text.starts_with('-'),
                digits: digits.into(),
                exponent: exponent + (all.len() - leading.len()) as i64,
            },
        })
    }

    /// With no exponent, and with at least `scale` digits after the point.
    pub fn plain(&self, scale: usize) -> Option<String> {
        if self.exponent.unsigned_abs() > MOST_ZEROS {
            return None;
        }
        let scale = scale.max(usize::try_from(-self.exponent).unwrap_or(0));
        let after = (self.exponent + scale as i64) as usize;
        let before = (scale + 1).saturating_sub(self.digits.len() + after);
        let mut text = [self.sign(), &"0".repeat(before), &self.digits, &"0".repeat(after)].concat();
        if scale > 0 {
            text.insert(text.len() - scale, '.');
        }
        Some(text)
    }

    pub fn as_json(&self) -> String {
        let plain = (self.exponent.unsigned_abs() <= MOST_ZEROS_IN_JSON).then(|| self.plain(0)).flatten();
        plain.unwrap_or_else(|| format!("{}{}e{}", self.sign(), self.digits, self.exponent))
    }

    fn sign(&self) -> &'static str {
        if self.is_negative { "-" } else { "" }
    }
}
