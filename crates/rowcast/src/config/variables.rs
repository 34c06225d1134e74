//! `${NAME}` in a value.

use std::env::VarError;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rowcast_model::{Error, Result};

/// A colon stays, so that one variable can hold `USER:PASSWORD`.
const IN_CREDENTIALS: &AsciiSet = &NON_ALPHANUMERIC.remove(b':');

/// `$${` stands for a literal `${`. In the credentials of a URL, a variable holds the password as it is typed.
pub fn expand(
    text: &str,
    is_url: bool,
    variable: impl Fn(&str) -> Result<String, VarError>,
) -> Result<String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (name, after) = after.split_once('}').filter(|(name, _)| is_name(name)).ok_or_else(|| {
            Error::usage("${ is not followed by the name of a variable and }")
                .with_fix("write ${NAME}, with letters, digits and _ only; or $${ for a literal ${")
        })?;
        let value = variable(name).map_err(|error| {
            let problem = if error == VarError::NotPresent { "is not set" } else { "is not UTF-8" };
            Error::usage(format!("the environment variable {name} {problem}"))
                .with_fix("set and export it; or write $${ for a literal ${")
        })?;
        if is_url && is_in_credentials(&expanded, after) {
            expanded.extend(utf8_percent_encode(&value, IN_CREDENTIALS));
        } else {
            expanded.push_str(&value);
        }
        rest = after;
    }
    Ok(expanded + rest)
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn is_in_credentials(before: &str, after: &str) -> bool {
    let Some((scheme, before)) = before.split_once("://") else { return false };
    if scheme.trim_start().to_ascii_lowercase().starts_with("sqlite") {
        return false;
    }
    match before.split_once('?') {
        Some((_, query)) => query.rsplit('&').next().is_some_and(|pair| pair.starts_with("password=")),
        None => {
            !before.contains('/') && after.split(['/', '?']).next().is_some_and(|rest| rest.contains('@'))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str, is_url: bool) -> Result<String> {
        expand(text, is_url, |name| match name {
            "PW" => Ok("a/b?%41@${X}".into()),
            "HOST" => Ok("db.example:5".into()),
            "URL" => Ok("postgres://u:a%2Fb@h/db".into()),
            _ => Err(VarError::NotPresent),
        })
    }

    #[test]
    fn only_the_credentials_of_a_url_are_encoded() {
        let password = "a%2Fb%3F%2541%40%24%7BX%7D";
        for (text, expected) in [
            ("postgres://u:${PW}@${HOST}/db", format!("postgres://u:{password}@db.example:5/db")),
            (
                "postgres://${HOST}/db?user=a@b&password=${PW}",
                format!("postgres://db.example:5/db?user=a@b&password={password}"),
            ),
            ("${URL}", "postgres://u:a%2Fb@h/db".into()),
            ("sqlite://${HOST}@x", "sqlite://db.example:5@x".into()),
        ] {
            assert_eq!(expanded(text, true), Ok(expected));
        }
    }

    #[test]
    fn other_dollars_and_the_value_itself_stay_as_they_are() {
        assert_eq!(expanded("$a $$ $${PW} ${PW}$", false).unwrap(), "$a $$ ${PW} a/b?%41@${X}$");
    }

    #[test]
    fn a_broken_reference_is_not_quoted() {
        for text in ["${hunter2", "${PW:-hunter2}", "hunter2${}"] {
            assert!(!expanded(text, false).unwrap_err().to_string().contains("hunter2"));
        }
    }
}
