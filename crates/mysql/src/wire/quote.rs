//! Names and values in SQL. They rely on the `sql_mode` and the character set that logging in has set.

pub fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn literal(text: &str) -> String {
    let mut quoted = Vec::with_capacity(text.len() + 2);
    push_text(&mut quoted, text.as_bytes());
    String::from_utf8_lossy(&quoted).into_owned()
}

#[inline]
pub fn push_text(sql: &mut Vec<u8>, mut text: &[u8]) {
    sql.push(b'\'');
    while let Some(at) = text.iter().position(|byte| matches!(byte, b'\'' | b'\\')) {
        sql.extend_from_slice(&text[..=at]);
        sql.push(text[at]);
        text = &text[at + 1..];
    }
    sql.extend_from_slice(text);
    sql.push(b'\'');
}

/// Half the size of hex, and so nearly all of `max_allowed_packet` is of use.
#[inline]
pub fn push_binary(sql: &mut Vec<u8>, bytes: &[u8]) {
    sql.extend_from_slice(b"_binary");
    push_text(sql, bytes);
}
