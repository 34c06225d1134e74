//! One column's definition.

use rowcast_model::{ColumnDefault, Kind};

use super::keys::{self, ForeignKey};
use super::lexer::Token;
use super::types::{self, length_bytes};
use super::{Context, Tokens};
use crate::source::schema::{ColumnDefinition, DataType, Generated};

pub const CHARSET_KEYWORDS: [&str; 3] = ["CHARACTER SET", "CHARSET", "CHAR SET"];
/// They change nothing that capture reads.
const IDLE_ATTRIBUTES: [&str; 10] = [
    "SIGNED",
    "BINARY",
    "VISIBLE",
    "INVISIBLE",
    "NOT SECONDARY",
    "ENFORCED",
    "NOT ENFORCED",
    "GENERATED ALWAYS",
    "WITHOUT SYSTEM VERSIONING",
    "COMPRESSED",
];

pub enum Place {
    First,
    After(String),
}

/// A column as it is written. Its charset is `None` where it is the table's.
pub struct WrittenColumn {
    pub column: ColumnDefinition,
    text_length: Option<u32>,
    pub is_key: bool,
    pub is_unique: bool,
    /// `AUTO_INCREMENT`.
    pub is_counted: bool,
    pub is_versioned: bool,
    /// It says `NULL`, and does not leave that to the server.
    pub says_null: bool,
    pub foreign_key: Option<ForeignKey>,
    pub place: Option<Place>,
}

impl WrittenColumn {
    pub fn finish(&self, table_charset: &str, context: Context<'_>) -> Option<ColumnDefinition> {
        let mut column = self.column.clone();
        let charset = column.charset.take().unwrap_or_else(|| table_charset.into());
        if let Some(length) = self.text_length {
            let width = context.widths.get(&charset)?;
            column.data_type = DataType::Text(length_bytes(u64::from(length) * u64::from(*width)));
        }
        column.data_type = match (column.data_type, charset.as_str()) {
            (DataType::Char(length), "binary") => DataType::Binary(length),
            (DataType::VarChar(length), "binary") => DataType::VarBinary(length),
            (DataType::Text(size), "binary") => DataType::Blob(size),
            (data_type, _) => data_type,
        };
        column.charset = column.data_type.has_charset().then_some(charset);
        Some(column)
    }
}

pub fn usual_charset_name(name: &str) -> String {
    if name == "utf8" { "utf8mb3".into() } else { name.into() }
}

/// `None` for one of MariaDB's that go with any charset.
pub fn charset_of_collation(collation: &str) -> Option<String> {
    let charset = collation.split('_').next()?;
    (charset != "default" && !charset.starts_with("uca")).then(|| usual_charset_name(charset))
}

/// Takes all of `tokens`. A foreign key's parent is by default in `database`.
pub fn parse(mut tokens: Tokens<'_>, database: &str) -> Option<WrittenColumn> {
    let name = tokens.name()?;
    let written = types::parse(&mut tokens)?;
    let mut parsed = WrittenColumn {
        column: ColumnDefinition {
            id: None,
            name,
            data_type: written.data_type,
            charset: written.charset.map(String::from),
            is_required: written.is_serial,
            default: written.is_serial.then_some(ColumnDefault::Computed),
            generated: None,
        },
        text_length: written.text_length,
        is_key: false,
        is_unique: false,
        is_counted: written.is_serial,
        is_versioned: false,
        says_null: false,
        foreign_key: None,
        place: None,
    };
    while !tokens.is_at_end() {
        attribute(&mut tokens, &mut parsed, database)?;
    }
    Some(parsed)
}

fn attribute(tokens: &mut Tokens<'_>, parsed: &mut WrittenColumn, database: &str) -> Option<()> {
    let column = &mut parsed.column;
    if tokens.eat_any(&IDLE_ATTRIBUTES) {
        return if tokens.eat_symbol('=') { tokens.take().map(drop) } else { Some(()) };
    }
    if tokens.eat_any(&CHARSET_KEYWORDS) {
        column.charset = Some(usual_charset_name(&tokens.setting()?));
        return Some(());
    }
    if tokens.eat_any(&["AS ROW START", "AS ROW END", "WITH SYSTEM VERSIONING"]) {
        parsed.is_versioned = true;
        return Some(());
    }
    let word = tokens.name()?.to_ascii_lowercase();
    match word.as_str() {
        "unsigned" | "zerofill" => {
            if let DataType::Integer { is_unsigned, is_flag, .. } = &mut column.data_type {
                (*is_unsigned, *is_flag) = (true, false);
            }
        }
        "not" if tokens.eat("NULL") => column.is_required = true,
        "null" => (column.is_required, parsed.says_null) = (false, true),
        "default" => column.default = default(tokens, &column.data_type)?,
        "on" if tokens.eat("UPDATE") => default(tokens, &column.data_type).map(drop)?,
        "auto_increment" | "serial" => {
            tokens.eat("DEFAULT VALUE");
            parsed.is_counted = true;
            (column.is_required, column.default) = (true, Some(ColumnDefault::Computed));
        }
        "unique" => {
            tokens.eat("KEY");
            parsed.is_unique = true;
        }
        "primary" | "key" => {
            tokens.eat("KEY");
            parsed.is_key = true;
        }
        "collate" => column.charset = charset_of_collation(&tokens.setting()?).or(column.charset.take()),
        "ascii" => column.charset = Some("latin1".into()),
        "unicode" => column.charset = Some("ucs2".into()),
        "byte" => column.charset = Some("binary".into()),
        "as" => column.generated = tokens.group().map(|_| Some(Generated::Virtual))?,
        "virtual" => {}
        "stored" | "persistent" => column.generated = Some(Generated::Stored),
        "constraint" if tokens.sees_any(&["CHECK", "REFERENCES"]) => {}
        "check" => {
            let mut check = tokens.group()?;
            let is_json = check.eat("JSON_VALID") && check.group().is_some() && check.is_at_end();
            if is_json && tokens.context.is_mariadb && column.data_type == DataType::Text(4) {
                column.data_type = DataType::JsonText;
            }
        }
        "references" => {
            let key = keys::references(tokens, None, vec![column.name.clone()], database)?;
            // Before version 9, MySQL reads this and makes no key.
            parsed.foreign_key =
                (tokens.context.is_mariadb || tokens.context.version >= 90_000).then_some(key);
        }
        "first" => parsed.place = Some(Place::First),
        "after" => parsed.place = Some(Place::After(tokens.name()?)),
        "constraint"
        | "comment"
        | "column_format"
        | "storage"
        | "srid"
        | "engine_attribute"
        | "secondary_engine_attribute" => tokens.setting().map(drop)?,
        // An option of the storage engine.
        _ if tokens.eat_symbol('=') => tokens.take().map(drop)?,
        _ => return None,
    }
    Some(())
}

/// What follows `DEFAULT`. The inner `None` is NULL.
pub fn default(tokens: &mut Tokens<'_>, data_type: &DataType) -> Option<Option<ColumnDefault>> {
    let computed = Some(Some(ColumnDefault::Computed));
    if tokens.group().is_some() {
        return computed;
    }
    if tokens.eat("NULL") {
        return Some(None);
    }
    // MariaDB allows a variable.
    if tokens.eat_symbol('@') {
        tokens.eat_symbol('@');
        return tokens.table_name().and(computed);
    }
    if tokens.eat_any(&["NEXT VALUE FOR", "PREVIOUS VALUE FOR"]) {
        return tokens.table_name().and(computed);
    }
    let text = match tokens.all() {
        [Token::Text(_), ..] => strings(tokens),
        // Another column.
        [Token::Quoted(_), ..] => return tokens.table_name().and(computed),
        [Token::Word(prefix), Token::Text(_), ..] => {
            tokens.take();
            match (prefix.to_ascii_lowercase().as_str(), strings(tokens)) {
                ("b", bits) if data_type.kind() == Kind::Integer => {
                    u64::from_str_radix(&bits, 2).unwrap_or(0).to_string()
                }
                ("b" | "x", _) => return computed,
                (_, text) => text,
            }
        }
        [Token::Word(word), ..] if !word.starts_with(|c: char| c.is_ascii_digit()) => {
            match tokens.keyword()?.as_str() {
                "true" => "1".into(),
                "false" => "0".into(),
                // A charset's name, before a literal in hexadecimal.
                introducer if introducer.starts_with('_') => return default(tokens, data_type).and(computed),
                _ => {
                    tokens.group();
                    return computed;
                }
            }
        }
        _ => match number(tokens)? {
            number if number.parse::<f64>().is_ok() => number,
            _ => return computed,
        },
    };
    Some(Some(as_in_a_row(text, data_type).map_or(ColumnDefault::Computed, ColumnDefault::Constant)))
}

/// Strings that stand side by side are one.
fn strings(tokens: &mut Tokens<'_>) -> String {
    let mut text = String::new();
    while let [Token::Text(part), ..] = tokens.all() {
        text.push_str(part);
        tokens.take();
    }
    text
}

fn number(tokens: &mut Tokens<'_>) -> Option<String> {
    let mut number = String::new();
    loop {
        match tokens.all().first() {
            Some(Token::Symbol(sign @ ('-' | '+'))) if number.is_empty() || number.ends_with(['e', 'E']) => {
                number.push(*sign)
            }
            Some(Token::Symbol('.')) => number.push('.'),
            Some(Token::Word(digits)) if digits.starts_with(|c: char| c.is_ascii_digit()) => {
                number.push_str(digits)
            }
            _ => return (!number.is_empty()).then_some(number),
        }
        tokens.take();
    }
}

/// `None` where only the server can tell what the value comes to.
fn as_in_a_row(text: String, data_type: &DataType) -> Option<String> {
    let trimmed = |time: &str| match time.split_once('.') {
        Some((whole, fraction)) => {
            format!("{whole}.{}", fraction.trim_end_matches('0')).trim_end_matches('.').into()
        }
        None => time.to_owned(),
    };
    let is_like = |pattern: &str| {
        let is_right = |(own, wanted): (u8, u8)| own == wanted || (wanted == b'0' && own.is_ascii_digit());
        text.len() >= pattern.len() && text.bytes().zip(pattern.bytes()).all(is_right)
    };
    match data_type {
        DataType::Integer { .. } | DataType::Bit(_) | DataType::Year => {
            Some(text.parse::<i128>().ok()?.to_string())
        }
        DataType::Float { .. } => text.parse::<f64>().is_ok().then_some(text),
        DataType::Decimal { scale, .. } => {
            let ((whole, fraction), scale) = (text.split_once('.').unwrap_or((&text, "")), *scale as usize);
            let is_plain =
                whole.parse::<i128>().is_ok() && fraction.bytes().all(|byte| byte.is_ascii_digit());
            let point = if scale > 0 { "." } else { "" };
            (is_plain && fraction.len() <= scale).then(|| format!("{whole}{point}{fraction:0<scale$}"))
        }
        DataType::Date => (is_like("0000-00-00") && text.len() == 10).then_some(text),
        DataType::Time(_) => is_like("00:00:00").then(|| trimmed(&text)),
        DataType::DateTime(_) => is_like("0000-00-00 00:00:00").then(|| trimmed(&text).replacen(' ', "T", 1)),
        DataType::Enum(labels) => labels.contains(&text).then_some(text),
        DataType::Char(_) => Some(text.trim_end_matches(' ').into()),
        // A timestamp's is in the session's zone.
        _ => matches!(data_type.kind(), Kind::Text | Kind::Json).then_some(text),
    }
}
