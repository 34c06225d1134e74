//! The application's triggers, which Firebird cannot silence, and the moment from which a new one fires.

use std::time::{Duration, Instant};

use rowcast_model::{Error, ErrorKind, Result, quote_identifier};

use crate::catalog::Column;
use crate::tokens::words;
use crate::wire::{Connection, Datum, Options};

/// Not NULL while Rowcast writes the application's rows.
pub const APPLYING: &str = "RDB$GET_CONTEXT('USER_TRANSACTION', 'ROWCAST')";
/// Its value when nothing at all is to be journalled.
pub const EVERY_TABLE: &str = "*";
const OLDER_STATEMENT_PATIENCE: Duration = Duration::from_secs(5);

const TRIGGERS: &str = "SELECT t.RDB$TRIGGER_NAME, t.RDB$TRIGGER_TYPE, t.RDB$TRIGGER_SOURCE, t.RDB$DESCRIPTION, \
    (SELECT COUNT(*) FROM RDB$DEPENDENCIES d JOIN RDB$RELATION_CONSTRAINTS c ON c.RDB$RELATION_NAME = d.RDB$DEPENDED_ON_NAME \
     WHERE d.RDB$DEPENDENT_NAME = t.RDB$TRIGGER_NAME AND c.RDB$CONSTRAINT_NAME STARTING WITH 'REPL$'), \
    (SELECT COUNT(DISTINCT d.RDB$DEPENDED_ON_NAME) FROM RDB$DEPENDENCIES d WHERE d.RDB$DEPENDENT_NAME = t.RDB$TRIGGER_NAME \
     AND d.RDB$DEPENDED_ON_TYPE IN (0, 1, 5, 7) AND d.RDB$DEPENDED_ON_NAME <> t.RDB$RELATION_NAME) \
    FROM RDB$TRIGGERS t WHERE t.RDB$RELATION_NAME = ? AND COALESCE(t.RDB$SYSTEM_FLAG, 0) = 0 \
    AND COALESCE(t.RDB$TRIGGER_INACTIVE, 0) = 0 AND t.RDB$TRIGGER_NAME NOT STARTING WITH 'REPL$' \
    AND NOT EXISTS (SELECT 1 FROM RDB$CHECK_CONSTRAINTS k WHERE k.RDB$TRIGGER_NAME = t.RDB$TRIGGER_NAME) ORDER BY 1";

pub struct Trigger {
    pub name: String,
    /// The column and the generator, if all that it does is to number new rows that have no number.
    pub numbering: Option<(String, String)>,
    /// It does nothing to the rows that Rowcast writes, or its owner has said that it may.
    pub is_harmless: bool,
}

/// The active ones, without a site's own and those of constraints.
pub fn of_table(connection: &mut Connection, table: &str) -> Result<Vec<Trigger>> {
    let trigger = |row: &Vec<Datum>| {
        let text =
            |place: usize| String::from_utf8_lossy(row[place].bytes().unwrap_or_default()).into_owned();
        let number = |place: usize| row[place].integer().unwrap_or(0);
        const BEFORE_INSERT: i64 = 1;
        let numbering = numbering(&words(&text(2))).filter(|_| number(1) == BEFORE_INSERT);
        let is_declared = [0, 2, 3].into_iter().any(|place| text(place).to_uppercase().contains("ROWCAST"));
        // The journal itself drops what is written to it during an apply.
        let only_journals = number(1) % 2 == 0 && number(4) > 0 && number(5) == 1;
        Trigger { name: text(0), is_harmless: is_declared || only_journals || numbering.is_some(), numbering }
    };
    Ok(connection.rows(TRIGGERS, &[table.into()])?.iter().map(trigger).collect())
}

/// An error for each trigger that would fire a second time on the rows that Rowcast writes.
pub fn unguarded(table: &str, triggers: &[Trigger]) -> Vec<Error> {
    let error = |Trigger { name, .. }: &Trigger| {
        Error::failed(format!(
            "the trigger {name} of {table} would fire again on the rows that Rowcast writes"
        ))
        .with_fix(format!(
            "start its body with IF ({APPLYING} IS NOT NULL) THEN EXIT; or, if it should fire, say so: \
             COMMENT ON TRIGGER {} IS 'fires under Rowcast'",
            quote_identifier(name)
        ))
    };
    triggers.iter().filter(|trigger| !trigger.is_harmless).map(error).collect()
}

/// The generator of an identity, or of a trigger that numbers new rows.
pub fn generator_of<'a>(column: &'a Column, triggers: &'a [Trigger]) -> Option<&'a str> {
    let mut numbering = triggers.iter().filter_map(|trigger| trigger.numbering.as_ref());
    column.generator.as_deref().or_else(|| Some(&numbering.find(|(name, _)| *name == column.name)?.1))
}

/// What it gives next is above `floor`. Returns its value.
pub fn raise_generator(connection: &mut Connection, generator: &str, floor: i64) -> Result<i64> {
    let name = quote_identifier(generator);
    let sql = format!(
        "SELECT GEN_ID({name}, IIF(g.v < {floor}, {floor} - g.v, 0)) \
         FROM (SELECT GEN_ID({name}, 0) AS v FROM RDB$DATABASE UNION ALL SELECT NULL FROM RDB$DATABASE WHERE 1 = 0) g"
    );
    Ok(connection.value(&sql, &[])?.integer().unwrap_or(floor))
}

/// Sets `APPLYING` until the transaction ends.
pub fn announce(connection: &mut Connection, value: &str) -> Result<()> {
    let sql = "SELECT RDB$SET_CONTEXT('USER_TRANSACTION', 'ROWCAST', ?) FROM RDB$DATABASE";
    Ok(connection.rows(sql, &[value.into()]).map(drop)?)
}

/// Recognises `IF (NEW.ID IS NULL) THEN NEW.ID = GEN_ID(G, 1);` and its usual variants.
fn numbering(words: &[String]) -> Option<(String, String)> {
    let words = words.iter().map(String::as_str).filter(|word| !["AS", "BEGIN", "END"].contains(word));
    let words = Vec::from_iter(words);
    let (column, value) = match words[..] {
        ["IF", "NEW", a, "IS", "NULL", "THEN", "NEW", b, ref value @ ..] if a == b => (a, value),
        ["IF", "NEW", a, "IS", "NULL", "OR", "NEW", b, "0", "THEN", "NEW", c, ref value @ ..]
            if a == b && a == c =>
        {
            (a, value)
        }
        ["NEW", a, "COALESCE", "NEW", b, ref value @ ..] if a == b => (a, value),
        _ => return None,
    };
    let (["GEN_ID", generator, "1"] | ["NEXT", "VALUE", "FOR", generator]) = *value else { return None };
    Some((column.into(), generator.into()))
}

/// A statement that was prepared before a trigger was made does not fire it. Call this once the triggers of
/// `tables` are committed: it waits until such statements are gone, and then until their transactions end.
pub fn outwait_older_statements(connection: &mut Connection, tables: &[&str]) -> Result<()> {
    const STATEMENTS: &str = "SELECT s.MON$STATEMENT_ID, s.MON$SQL_TEXT, a.MON$USER, a.MON$REMOTE_PROCESS \
        FROM MON$STATEMENTS s JOIN MON$ATTACHMENTS a ON a.MON$ATTACHMENT_ID = s.MON$ATTACHMENT_ID \
        WHERE s.MON$ATTACHMENT_ID <> CURRENT_CONNECTION";
    let written = |row: &[Datum]| {
        let words = words(&String::from_utf8_lossy(row[1].bytes()?));
        let writes =
            words.iter().any(|word| ["INSERT", "UPDATE", "DELETE", "MERGE"].contains(&word.as_str()));
        tables.iter().find(|table| writes && words.iter().any(|word| word == *table))
    };
    let (started, mut older) = (Instant::now(), None::<Vec<Datum>>);
    loop {
        let mut found = connection.transact(Options::READ_ONLY_SNAPSHOT, |c| c.rows(STATEMENTS, &[]))?;
        found.retain(|row| written(row).is_some() && older.as_ref().is_none_or(|ids| ids.contains(&row[0])));
        let Some(first) = found.first() else { break };
        if started.elapsed() > OLDER_STATEMENT_PATIENCE {
            let (table, user, program) =
                (written(first).unwrap_or(&""), &first[2], first[3].text().unwrap_or("a program"));
            let cause = format!(
                "{program} (user {user}) keeps a statement on {table} prepared, which would not fire a new trigger"
            );
            return Err(Error::new(ErrorKind::WrongState, cause)
                .with_fix("disconnect it for a moment, and try again"));
        }
        older = Some(found.iter().map(|row| row[0].clone()).collect());
        std::thread::sleep(Duration::from_millis(50));
    }
    connection.transact(Options { exclusive: tables, ..Options::READ_COMMITTED }, |_| Ok(()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trigger_counts_as_numbering_only_if_it_does_nothing_else() {
        for (body, is_numbering) in [
            ("as begin if (new.id is null) then new.id = gen_id(\"G\", 1); /* end */ end", true),
            ("AS BEGIN -- it's\n NEW.\"ID\" = COALESCE(NEW.ID, NEXT VALUE FOR g); END", true),
            ("AS BEGIN IF ((NEW.ID IS NULL) OR (NEW.ID = 0)) THEN BEGIN NEW.ID = GEN_ID(G,1); END END", true),
            ("AS BEGIN NEW.ID = GEN_ID(G, 1); END", false),
            ("AS BEGIN IF (NEW.ID IS NULL) THEN NEW.ID = GEN_ID(G, 1); NEW.AT = 'now'; END", false),
            ("AS '", false),
        ] {
            assert_eq!(numbering(&words(body)), is_numbering.then(|| ("ID".into(), "G".into())), "{body}");
        }
    }
}
