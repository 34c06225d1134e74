//! Splits a script into statements. It obeys `SET TERM`, and needs that only for routines within routines.

use crate::tokens::{token_length, words};

const ROUTINES: [&str; 5] = ["PROCEDURE", "TRIGGER", "FUNCTION", "PACKAGE", "BLOCK"];

pub fn split(script: &str) -> Vec<&str> {
    let (mut statements, mut terminator, mut rest) = (Vec::new(), ";", script);
    while !rest.is_empty() {
        let length = statement_length(rest, terminator);
        let statement = rest[..length].trim();
        rest = rest.get(length + terminator.len()..).unwrap_or_default();
        let words = words(statement);
        match &Vec::from_iter(words.iter().take(2).map(String::as_str))[..] {
            [] | ["SET", "SQL" | "NAMES" | "AUTODDL"] => {}
            ["SET", "TERM"] => terminator = statement.split_whitespace().last().unwrap_or(";"),
            _ => statements.push(statement),
        }
    }
    statements
}

fn statement_length(sql: &str, terminator: &str) -> usize {
    let (mut at, mut is_in_verb, mut depth) = (0, true, 0usize);
    let (mut is_routine, mut is_in_body) = (false, false);
    while at < sql.len() {
        if sql[at..].starts_with(terminator) && !(is_in_body && terminator == ";") {
            break;
        }
        let token = &sql[at..at + token_length(&sql[at..])];
        at += token.len();
        if !token.starts_with(|c: char| c.is_alphabetic()) {
            continue;
        }
        match token.to_ascii_uppercase().as_str() {
            "CREATE" | "OR" | "ALTER" | "RECREATE" | "EXECUTE" if is_in_verb => {}
            word if is_in_verb => (is_in_verb, is_routine) = (false, ROUTINES.contains(&word)),
            "AS" if is_routine && depth == 0 => is_in_body = true,
            "BEGIN" => depth += 1,
            "CASE" if depth > 0 => depth += 1,
            "END" if depth > 0 => {
                depth -= 1;
                is_in_body &= depth > 0;
            }
            _ => {}
        }
    }
    at
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn semicolons_in_strings_comments_and_routines_end_nothing() {
        let trigger = "CREATE OR ALTER TRIGGER t FOR a AFTER INSERT AS DECLARE n INT; BEGIN n = CASE 1 WHEN 1 THEN 2 END; END";
        let insert = "INSERT INTO \"a;\" VALUES ('it''s;', q'{';}') /* ; */";
        let script = format!(
            "SET SQL DIALECT 3; {insert};; {trigger};\nSET TERM ^ ;\n{trigger}^\nSET TERM ; ^ DROP TRIGGER t; -- ;\n"
        );
        assert_eq!(split("CREATE VIEW package AS SELECT 1 FROM a; DROP VIEW package").len(), 2);
        assert_eq!(split(&script), [insert, trigger, trigger, "DROP TRIGGER t"]);
    }
}
