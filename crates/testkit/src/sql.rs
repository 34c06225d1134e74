//! Cuts standard SQL into tokens and statements.

/// Words, numbers, quoted texts, `/* */` comments and single signs, each as written. White space and `--`
/// comments are left out.
pub fn tokens(sql: &str) -> impl Iterator<Item = &str> {
    let mut rest = sql;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        while rest.starts_with("--") {
            rest = rest.split_once('\n').map_or("", |(_, after)| after).trim_start();
        }
        let is_in_word = |letter: char| letter.is_alphanumeric() || "_$".contains(letter);
        let length = match rest.chars().next()? {
            quote @ ('\'' | '"' | '`') => quoted_length(rest, quote),
            '/' if rest.starts_with("/*") => rest.find("*/").map_or(rest.len(), |end| end + 2),
            letter if is_in_word(letter) => rest.find(|letter| !is_in_word(letter)).unwrap_or(rest.len()),
            sign => sign.len_utf8(),
        };
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    })
}

fn quoted_length(text: &str, quote: char) -> usize {
    let mut end = 0;
    while text[end..].starts_with(quote) {
        end += 2 + text[end + 1..].find(quote).expect("a quote is closed");
    }
    end
}

/// Where a token of `sql` starts.
pub fn offset(sql: &str, token: &str) -> usize {
    token.as_ptr() as usize - sql.as_ptr() as usize
}

/// Without their semicolons. A trigger, procedure or block is one statement.
pub fn statements(sql: &str) -> Vec<&str> {
    let (mut all, mut span, mut depth, mut awaits_body) = (Vec::new(), None, 0, false);
    for token in tokens(sql) {
        let is = |word: &str| token.eq_ignore_ascii_case(word);
        if is(";") && depth == 0 && !awaits_body {
            all.extend(span.take().map(|(start, end)| &sql[start..end]));
            continue;
        }
        if span.is_some() && (is("BEGIN") || is("CASE")) {
            (depth, awaits_body) = (depth + 1, awaits_body && is("CASE"));
        }
        depth -= i32::from(is("END") && depth > 0);
        awaits_body |= is("DECLARE") && depth == 0 && span.is_some();
        let at = offset(sql, token);
        span = Some((span.map_or(at, |(start, _)| start), at + token.len()));
    }
    all.extend(span.map(|(start, end)| &sql[start..end]));
    all
}
