//! What a query gives.

/// Every value as text. Binary is `\x` and hex digits.
pub type Rows = Vec<Vec<Option<String>>>;

pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    "\\x".chars().chain(digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)]))).collect()
}

#[track_caller]
pub(crate) fn expect(result: Result<Rows, String>, sql: &str) -> Rows {
    match result {
        Ok(rows) => rows,
        Err(error) => panic!("{error}\nin: {sql:.2000}"),
    }
}

pub(crate) fn first_column(rows: Rows) -> Vec<String> {
    rows.into_iter().map(|mut row| row.swap_remove(0).unwrap_or_default()).collect()
}
