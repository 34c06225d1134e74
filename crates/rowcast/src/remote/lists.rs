//! Cuts a list of names into parts that a procedure takes.

use rowcast_model::{Error, NameList, Result};

use super::read_stdin;

/// The declared length of the procedures' lists.
const MAX_CHARACTERS: usize = 4096;

/// No parts for an empty list. Every name is checked before the first part is sent, so a mistake changes nothing.
pub fn parts(argument: &str, check: impl Fn(NameList) -> Result<()>) -> Result<Vec<String>> {
    if argument != "-" {
        return split(argument, check);
    }
    // An empty list would mean every table, and a failed command before the pipe gives just that.
    Some(split(&read_stdin()?, check)?)
        .filter(|parts| !parts.is_empty())
        .ok_or_else(|| Error::usage("the list on stdin is empty").with_fix("give one name on each line"))
}

fn split(list: &str, check: impl Fn(NameList) -> Result<()>) -> Result<Vec<String>> {
    let mut is_quoted = false;
    let names = list.split(|c| {
        is_quoted ^= c == '"';
        !is_quoted && matches!(c, ',' | '\n' | '\r')
    });
    let (mut parts, mut length) = (Vec::<String>::new(), 0);
    for (index, name) in names.map(str::trim).filter(|name| !name.is_empty()).enumerate() {
        let in_list = |error: Error| error.during(format_args!("name {} of the list", index + 1));
        let characters = name.chars().count();
        if characters > MAX_CHARACTERS {
            return Err(in_list(Error::usage(format!("it is longer than {MAX_CHARACTERS} characters")))
                .with_fix("look there for a missing comma or double quote"));
        }
        name.parse().and_then(&check).map_err(in_list)?;
        length += 1 + characters;
        match parts.last_mut() {
            Some(part) if length <= MAX_CHARACTERS => part.extend([",", name]),
            _ => {
                parts.push(name.into());
                length = characters;
            }
        }
    }
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_cut_only_between_names() {
        let names: Vec<_> = (0..2000).map(|number| format!("s.\"я,\n\"\"{number}\"")).collect();
        let parts = split(&names.join(" \r\n"), |_| Ok(())).unwrap();
        assert_eq!(parts.join(","), names.join(","));
        assert!(
            parts
                .iter()
                .all(|part| part.chars().count() <= MAX_CHARACTERS && part.parse::<NameList>().is_ok())
        );
    }

    #[test]
    fn a_part_is_filled_to_the_last_character() {
        let count =
            |length| split(&format!("a,{}", "b".repeat(length)), |_| Ok(())).map(|parts| parts.len()).ok();
        assert_eq!([4094, 4095, 4096, 4097].map(count), [Some(1), Some(2), Some(2), None]);
    }
}
