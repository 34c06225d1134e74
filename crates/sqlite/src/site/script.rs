//! Runs an upgrade script inside our transaction.

use rowcast_model::{Error, quote_identifier};
use rusqlite::ErrorCode;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use super::archive::KEEP_TRIGGER_PREFIX;
use super::refuse;
use crate::database::Database;
use crate::failure::{Outcome, message_of};
use crate::schema::has_words;
use crate::writing::with_triggers;

pub fn run(database: &mut Database, sql: &str) -> Outcome<()> {
    let journals = "SELECT tbl_name FROM main.sqlite_master WHERE type = 'trigger' AND name GLOB ?1 || '*'";
    let mut ends = Vec::new();
    for journal in database.list(journals, [KEEP_TRIGGER_PREFIX], |row| row.get::<_, String>(0))? {
        let journal = format!("main.{}", quote_identifier(&journal));
        ends.push((
            database.value::<i64>(&format!("SELECT coalesce(max(ID), 0) FROM {journal}"), [])?,
            journal,
        ));
    }

    // A script rebuilds a table by dropping it, which must not cascade, and the pragma that it would use
    // for that does nothing inside a transaction.
    let checks_keys = !has_words(sql, &["drop", "table"]) && !has_words(sql, &["pragma", "foreign_keys"]);
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, checks_keys)?;
    database.authorizer(Some(|context: AuthContext| match context.action {
        AuthAction::Transaction { .. } => Authorization::Deny,
        _ => Authorization::Allow,
    }))?;
    let outcome = with_triggers(database, true, || Ok(database.execute_batch(sql)));
    database.authorizer(None::<fn(AuthContext) -> Authorization>)?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false)?;
    if let Err(error) = outcome? {
        return match error.sqlite_error_code() {
            Some(ErrorCode::AuthorizationForStatementDenied) => refuse(
                "an upgrade script cannot begin or end a transaction".into(),
                "leave out BEGIN, COMMIT and ROLLBACK; Rowcast runs the whole script in one transaction",
            ),
            None | Some(ErrorCode::Unknown | ErrorCode::ConstraintViolation) => {
                Err(Error::failed(message_of(&error)).into())
            }
            Some(_) => Err(error.into()),
        };
    }

    // What the user's own triggers journalled.
    with_triggers(database, false, || {
        ends.iter().try_for_each(|(end, journal)| {
            database.run(&format!("DELETE FROM {journal} WHERE ID > ?1"), [end]).map(drop)
        })
    })
}
