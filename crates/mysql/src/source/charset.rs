//! Text in any of the server's charsets, as UTF-8.
//!
//! The table of a legacy charset is asked of the server, once. Libraries have other tables under the same
//! names: their `latin1`, `sjis`, `big5` and `gbk` all differ from the server's.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use rowcast_model::{Error, Result, Value};

use crate::wire::{Connection, quote_name};

type Bytes = RangeInclusive<u8>;

const ANY: Bytes = 0..=0xff;
const HIGH: Bytes = 0x81..=0xfe;
const DIGIT: Bytes = 0x30..=0x39;

pub enum Charset {
    Utf8,
    Utf16 { is_big_endian: bool },
    Utf32,
    Table(Box<Table>),
}

pub struct Table {
    single: [Option<char>; 256],
    /// By their bytes, as a number.
    longer: HashMap<u32, char>,
    keeps_ascii: bool,
    /// GB 18030 has all characters past U+FFFF, in order.
    is_gb18030: bool,
}

impl Charset {
    /// Text with a character that Unicode lacks is given as it is stored.
    #[inline]
    pub fn decode<'a>(&self, stored: &'a [u8], text: &'a mut Vec<u8>) -> Value<'a> {
        match self {
            Self::Utf8 => Value::from_text(stored),
            Self::Table(table) if table.keeps_ascii && stored.is_ascii() => Value::Text(stored),
            _ if self.convert(stored, text).is_some() => Value::Text(text),
            _ => Value::RawText(stored),
        }
    }

    /// For a statement, whose binary literals need not be text at all.
    pub fn decode_lossily(&self, mut stored: &[u8]) -> String {
        let Self::Table(table) = self else { return String::from_utf8_lossy(stored).into_owned() };
        let mut text = String::new();
        while !stored.is_empty() {
            let (character, length) = table.first(stored).unwrap_or((char::REPLACEMENT_CHARACTER, 1));
            text.push(character);
            stored = &stored[length..];
        }
        text
    }

    fn convert(&self, mut stored: &[u8], text: &mut Vec<u8>) -> Option<()> {
        let mut push =
            |character: char| text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        match self {
            Self::Utf8 => return None,
            Self::Utf16 { is_big_endian } => {
                let (units, []) = stored.as_chunks() else { return None };
                let unit = if *is_big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
                char::decode_utf16(units.iter().copied().map(unit)).try_for_each(|c| c.ok().map(&mut push))?
            }
            Self::Utf32 => {
                let (units, []) = stored.as_chunks() else { return None };
                units.iter().try_for_each(|unit| char::from_u32(u32::from_be_bytes(*unit)).map(&mut push))?
            }
            Self::Table(table) => {
                while !stored.is_empty() {
                    let (character, length) = table.first(stored)?;
                    push(character);
                    stored = &stored[length..];
                }
            }
        }
        Some(())
    }
}

impl Table {
    /// The first character, and the bytes that it takes.
    #[inline]
    fn first(&self, stored: &[u8]) -> Option<(char, usize)> {
        if let Some(character) = self.single[usize::from(*stored.first()?)] {
            return Some((character, 1));
        }
        if let [a @ 0x90..=0xe3, b @ 0x30..=0x39, c @ 0x81..=0xfe, d @ 0x30..=0x39, ..] = *stored
            && self.is_gb18030
        {
            let [a, b, c, d] = [a - 0x90, b - 0x30, c - 0x81, d - 0x30].map(u32::from);
            return Some((char::from_u32(0x1_0000 + ((a * 10 + b) * 126 + c) * 10 + d)?, 4));
        }
        (2..=4).find_map(|length| Some((*self.longer.get(&code(stored.get(..length)?))?, length)))
    }

    /// Asks for every sequence that has a byte from each of the ranges.
    fn learn(&mut self, sql: &mut Connection, charset: &str, ranges: &[Bytes]) -> Result<()> {
        let list = |(place, bytes): (usize, &Bytes)| {
            let rows = Vec::from_iter(bytes.clone().map(|byte| format!("SELECT x'{byte:02x}' b")));
            format!("({}) t{place}", rows.join(" UNION ALL "))
        };
        let lists = Vec::from_iter(ranges.iter().enumerate().map(list)).join(", ");
        let bytes =
            format!("CONCAT({})", Vec::from_iter((0..ranges.len()).map(|at| format!("t{at}.b"))).join(", "));
        let converted = format!("CONVERT(CONVERT({bytes} USING {}) USING utf8mb4)", quote_name(charset));
        sql.for_each_row(format!("SELECT {bytes}, CAST({converted} AS BINARY) FROM {lists}"), |mut row| {
            let (stored, text) = (row.bytes(), row.text());
            let mut characters = text.chars();
            // The server answers a sequence that it does not know with NULL or with question marks.
            match (stored, characters.next(), characters.next()) {
                ([byte], Some(character), None) if character != '?' || *byte == b'?' => {
                    self.single[usize::from(*byte)] = Some(character)
                }
                ([_, _, ..], Some(character), None) if character != '?' && self.first(stored).is_none() => {
                    self.longer.insert(code(stored), character);
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(())
    }
}

fn code(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |code, &byte| code << 8 | u32::from(byte))
}

pub struct Charsets {
    /// The most bytes that a character takes, for each that the server lists.
    pub widths: Rc<HashMap<String, u32>>,
    /// The charset of each collation, by its number.
    collations: HashMap<u16, String>,
    known: HashMap<String, Rc<Charset>>,
}

impl Charsets {
    pub fn read(sql: &mut Connection) -> Result<Self> {
        let usual = |name: String| super::ddl::usual_charset_name(&name);
        let widths = sql
            .all("SELECT character_set_name, maxlen FROM information_schema.character_sets", |row| {
                Ok((usual(row.text()), row.number()?))
            })?;
        // From this version, a collation may serve several charsets, under a number for each.
        let is_shared = sql.server.is_mariadb && sql.server.version >= [10, 10, 0];
        let view = if is_shared { "collation_character_set_applicability" } else { "collations" };
        let collations = sql
            .all(format!("SELECT id, character_set_name FROM information_schema.{view}"), |row| {
                Ok((row.number()?, usual(row.text())))
            })?;
        let (widths, collations) = (Rc::new(widths.into_iter().collect()), collations.into_iter().collect());
        Ok(Self { widths, collations, known: HashMap::new() })
    }

    pub fn of_collation(&self, id: u16) -> Option<&str> {
        self.collations.get(&id).map(String::as_str)
    }

    pub fn is_readable(&self, name: &str) -> bool {
        unicode(name).is_some() || self.sequences(name).is_some()
    }

    /// The forms that a character of a legacy charset takes.
    fn sequences(&self, name: &str) -> Option<Vec<Vec<Bytes>>> {
        let mut forms = vec![vec![ANY], vec![HIGH, 0x40..=0xfe]];
        match (name, self.widths.get(name)?) {
            (_, 1) => forms.truncate(1),
            (_, 2) => {}
            ("ujis" | "eucjpms", _) => forms.push(vec![0x8f..=0x8f, HIGH, HIGH]),
            ("gb18030", _) => forms.push(vec![0x81..=0x84, DIGIT, HIGH, DIGIT]),
            _ => return None,
        }
        Some(forms)
    }

    pub fn get(&mut self, name: &str, sql: &mut Connection) -> Result<Rc<Charset>> {
        if let Some(charset) = self.known.get(name) {
            return Ok(charset.clone());
        }
        let charset = match unicode(name) {
            Some(charset) => charset,
            None => {
                let (single, longer, is_gb18030) = ([None; 256], HashMap::new(), name == "gb18030");
                let mut table = Table { single, longer, keeps_ascii: false, is_gb18030 };
                for ranges in self.sequences(name).ok_or_else(|| unknown(name))? {
                    table.learn(sql, name, &ranges)?;
                }
                table.keeps_ascii =
                    (0..0x80_u8).all(|byte| table.single[usize::from(byte)] == Some(byte.into()));
                Charset::Table(Box::new(table))
            }
        };
        Ok(self.known.entry(name.into()).or_insert(Rc::new(charset)).clone())
    }
}

fn unicode(name: &str) -> Option<Charset> {
    match name {
        "utf8mb3" | "utf8mb4" | "binary" => Some(Charset::Utf8),
        "ucs2" | "utf16" => Some(Charset::Utf16 { is_big_endian: true }),
        "utf16le" => Some(Charset::Utf16 { is_big_endian: false }),
        "utf32" => Some(Charset::Utf32),
        _ => None,
    }
}

pub fn unknown(name: &str) -> Error {
    Error::failed(format!("Rowcast does not know the character set {name:?}")).with_fix(
        "exclude the table, and nothing else is lost; to capture it, convert it to utf8mb4 while it is excluded",
    )
}
