//! The kinds of value in the config.

use std::fs::File;
use std::net::Ipv6Addr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

pub use rowcast_model::parse_duration as duration;
use rowcast_model::{ByteSize, Error, Result};

pub fn name(text: &str) -> Result<String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_plain && (1..=63).contains(&text.len()) {
        return Ok(text.into());
    }
    Err(Error::usage("this is not a valid name").with_fix("use 1 to 63 ASCII letters, digits, _ or -"))
}

pub fn password(text: &str) -> Result<String> {
    let fix = "set one, or leave the key out to have one made in the data directory";
    match text {
        "" => Err(Error::usage("the password is empty").with_fix(fix)),
        _ if text.len() > 1024 => {
            Err(Error::usage("the password is too long").with_fix("use at most 1024 bytes"))
        }
        _ if text.contains(char::is_control) => {
            Err(Error::usage("the password holds a line break or another control character")
                .with_fix("remove that; it may be at the end of a variable"))
        }
        _ => Ok(text.into()),
    }
}

pub fn size(text: &str) -> Result<u64> {
    let size = text.parse::<ByteSize>();
    size.map(|size| size.0).map_err(|error| Error { cause: "this is not a size".into(), ..error })
}

pub fn number(text: &str, range: RangeInclusive<u64>) -> Result<u64> {
    text.trim().parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
        Error::usage("this is not a number in range").with_fix(format!(
            "write a whole number from {} to {}",
            range.start(),
            range.end()
        ))
    })
}

pub fn choice<T: Copy>(text: &str, choices: [(&str, T); 2]) -> Result<T> {
    let typed = text.trim().replace('_', "-");
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&typed));
    let [(first, _), (second, _)] = choices;
    chosen.map(|&(_, value)| value).ok_or_else(|| {
        Error::usage("this is not one of the choices").with_fix(format!("write {first:?} or {second:?}"))
    })
}

pub fn list<L: std::str::FromStr<Err = Error>>(text: &str) -> Result<L> {
    text.parse()
        .map_err(|error: Error| Error { cause: error.cause.replace(&format!(" {text:?}"), ""), ..error })
}

pub fn address(text: &str, example: &str) -> Result<String> {
    let is_host = |host: &str| match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(ipv6) => ipv6.parse::<Ipv6Addr>().is_ok(),
        None => {
            !host.is_empty()
                && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        }
    };
    match text.trim().rsplit_once(':').map(|(host, port)| (host, port.parse::<u16>())) {
        Some((host, Ok(port))) if is_host(host) => Ok(format!("{host}:{port}")),
        _ => Err(Error::usage("this is not an address").with_fix(format!(
            "write HOST:PORT, such as {example:?}; the host 0.0.0.0 is every interface, and port 0 picks a free one"
        ))),
    }
}

pub fn path(text: &str, directory: &Path) -> Result<PathBuf> {
    let problem = match text {
        _ if text.trim().is_empty() => "the path is empty",
        _ if text.starts_with("~/") => "~ is not expanded",
        _ if text.contains(char::is_control) => "the path holds a line break or another control character",
        _ => return Ok(directory.join(text)),
    };
    Err(Error::usage(problem).with_fix(
        "write a path that is absolute, relative to this file, or starts with ${HOME}; \
         put single quotes around one that holds a backslash",
    ))
}

pub fn readable_file(text: &str, directory: &Path) -> Result<PathBuf> {
    let fix = "give the path of a PEM file, absolute or relative to the config";
    if text.contains("-----") {
        return Err(Error::usage("this is the content of a file, not its path").with_fix(fix));
    }
    let path = path(text, directory)?;
    File::open(&path)
        .map_err(|error| Error::io(format_args!("read {}", path.display()), &error).with_fix(fix))?;
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_needs_a_host_and_a_port() {
        for text in ["localhost:1", "0.0.0.0:0", "[::1]:65535"] {
            assert_eq!(address(text, ""), Ok(text.into()));
        }
        for text in ["7432", ":7432", "localhost", "::1:7432", "http://h:1", "h:65536", "u:pw@h:1"] {
            assert!(address(text, "").is_err(), "{text}");
        }
    }
}
