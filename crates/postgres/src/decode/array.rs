//! The text form of arrays: `[0:1]={{1,NULL},{"a \"b\"",c}}`.

use rowcast_model::{Kind, RowWriter, Value};

use super::values::push_scalar;

/// PostgreSQL allows six.
const MOST_DIMENSIONS: usize = 6;

/// Text that is no array, or not UTF-8, is kept whole as it came.
pub fn push(row: &mut RowWriter<'_>, kind: Kind, delimiter: u8, text: &[u8]) {
    let whole = Value::from_text(text);
    let (bounds, body) = text.split_at(text.iter().position(|&byte| byte == b'{').unwrap_or(0));
    let mut parser = Parser { rest: body, kind, delimiter };
    let bounds = bounds.strip_suffix(b"=").unwrap_or(bounds);
    let parse = |row: &mut RowWriter<'_>| parser.array(row, bounds, 1).is_some() && parser.rest.is_empty();
    if matches!(whole, Value::RawText(_)) || !row.attempt(parse) {
        row.push(whole);
    }
}

struct Parser<'a> {
    rest: &'a [u8],
    kind: Kind,
    delimiter: u8,
}

impl Parser<'_> {
    fn array(&mut self, row: &mut RowWriter<'_>, bounds: &[u8], dimension: usize) -> Option<()> {
        self.rest = self.rest.strip_prefix(b"{").filter(|_| dimension <= MOST_DIMENSIONS)?;
        row.push_array(bounds, |row| {
            loop {
                match *self.rest.first()? {
                    b'}' => return self.rest.split_off_first().map(drop),
                    b'{' => self.array(row, b"", dimension + 1)?,
                    b'"' => self.quoted(row)?,
                    _ => self.bare(row)?,
                }
                self.rest = self.rest.strip_prefix(&[self.delimiter]).unwrap_or(self.rest);
            }
        })
    }

    fn bare(&mut self, row: &mut RowWriter<'_>) -> Option<()> {
        let length = self.rest.iter().position(|&byte| byte == self.delimiter || byte == b'}')?;
        match self.rest.split_off(..length)? {
            b"NULL" => row.push(Value::Null),
            text => push_scalar(row, self.kind, text),
        }
        Some(())
    }

    fn quoted(&mut self, row: &mut RowWriter<'_>) -> Option<()> {
        self.rest.split_off_first();
        let mut unescaped = Vec::new();
        loop {
            let run = self.rest.split_off(..self.rest.iter().position(|byte| b"\"\\".contains(byte))?)?;
            if *self.rest.split_off_first()? == b'\\' {
                unescaped.extend_from_slice(run);
                unescaped.push(*self.rest.split_off_first()?);
            } else if unescaped.is_empty() {
                push_scalar(row, self.kind, run);
                return Some(());
            } else {
                unescaped.extend_from_slice(run);
                push_scalar(row, self.kind, &unescaped);
                return Some(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rowcast_model::Row;

    use super::*;

    fn shown(value: Value<'_>) -> String {
        match value {
            Value::Array(array) => format!("<{}>", array.elements().map(shown).collect::<Vec<_>>().join("|")),
            Value::Text(text) => String::from_utf8_lossy(text).into_owned(),
            other => format!("{other:?}"),
        }
    }

    fn parsed(text: &[u8]) -> Vec<String> {
        let mut buffer = Vec::new();
        push(&mut RowWriter::new(&mut buffer), Kind::Text, b',', text);
        Row::new(&buffer).map(shown).collect()
    }

    #[test]
    fn quoting_nesting_and_bounds_are_understood() {
        assert_eq!(parsed(br#"[0:1][1:2]={{NULL,"NULL"},{"a,\"}\\",""}}"#), [r#"<<Null|NULL>|<a,"}\|>>"#]);
        assert_eq!(parsed(b"{}"), ["<>"]);
        assert_eq!(parsed(b"{a,\"b"), ["{a,\"b"]);
    }

    #[test]
    fn any_text_gives_exactly_one_value() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..20_000 {
            let text: Vec<u8> = (0..rng.usize(..12)).map(|_| b"{{}},\"\\a=\xff"[rng.usize(..10)]).collect();
            assert_eq!(parsed(&text).len(), 1, "{text:?}");
        }
    }
}
