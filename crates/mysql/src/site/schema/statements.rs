//! Splits a script as the `mysql` client does, at `;` or at what a line `DELIMITER` has put in its place.

/// Without the comments before each. A backslash is an ordinary character.
pub fn split(script: &str) -> Vec<&str> {
    let (mut statements, mut delimiter, mut start, mut at) = (Vec::new(), ";", None, 0);
    while let Some(first) = script[at..].chars().next() {
        let rest = &script[at..];
        let through = |skip: usize, end: &str| {
            rest[skip..].find(end).map_or(rest.len(), |found| skip + found + end.len())
        };
        let is_remark = first == '#'
            || rest
                .strip_prefix("--")
                .is_some_and(|after| after.chars().next().is_none_or(char::is_whitespace));
        at += if start.is_none() && rest.get(..10).is_some_and(|word| word.eq_ignore_ascii_case("DELIMITER "))
        {
            delimiter = rest[10..through(0, "\n")].split_whitespace().next().unwrap_or(";");
            through(0, "\n")
        } else if rest.starts_with(delimiter) {
            statements.extend(start.take().map(|start| script[start..at].trim_end()));
            delimiter.len()
        } else if is_remark {
            through(0, "\n")
        } else if rest.starts_with("/*") {
            // These two hold SQL.
            start = start.or((rest.starts_with("/*!") || rest.starts_with("/*M!")).then_some(at));
            through(2, "*/")
        } else {
            start = start.or((!first.is_whitespace()).then_some(at));
            if matches!(first, '\'' | '"' | '`') { through(1, &rest[..1]) } else { first.len_utf8() }
        };
    }
    statements.extend(start.map(|start| script[start..].trim_end()));
    statements
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_delimiter_ends_a_statement() {
        let script = "-- a;\nA 'x;''\\'; /* ; */ ;B `я;` # ;\n;\ndelimiter //\nC; D//\nDELIMITER ;\n/*!1 E */; F 1--1; 'open";
        assert_eq!(split(script), ["A 'x;''\\'", "B `я;` # ;", "C; D", "/*!1 E */", "F 1--1", "'open"]);
    }
}
