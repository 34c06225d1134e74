//! The statements in the binlog: those that frame a transaction, DDL, and those that should not be there.

use rowcast_capture::{Capture, Finding};
use rowcast_model::{Error, Result};

use super::Decoder;
use super::definitions::Applying;
use crate::source::binlog::{Event, Query};
use crate::source::ddl::{Context, Statement, Tokens, classify, may_hold_password};

/// What `LOAD DATA` has between a statement's fixed fields and its settings.
const LOAD_DATA_FIELDS: std::ops::Range<usize> = 13..26;

impl Decoder {
    #[inline]
    pub(super) fn read_statement(
        &mut self,
        capture: &mut Capture,
        event: &Event<'_>,
        is_compressed: bool,
    ) -> Result<()> {
        let query = Query::parse(event.body, is_compressed).ok_or_else(|| self.damaged())?;
        match &*query.sql {
            b"BEGIN" => {
                if let Some(window) = &mut self.window
                    && self.server.variable("server_id").parse() == Ok(event.server_id)
                {
                    window.note_begin(query.session);
                }
                self.open_group().map(|group| group.opening.has_begun = true)
            }
            b"COMMIT" => self.commit(capture, event),
            _ => self.interpret(capture, event, &query),
        }
    }

    pub(super) fn read_load_data(&mut self, capture: &mut Capture, event: &Event<'_>) -> Result<()> {
        let parts = event.body.get(..LOAD_DATA_FIELDS.start).zip(event.body.get(LOAD_DATA_FIELDS.end..));
        let body = parts.map(|(fixed, rest)| [fixed, rest].concat()).unwrap_or_default();
        self.read_statement(capture, &event.with_body(&body), false)
    }

    fn interpret(&mut self, capture: &mut Capture, event: &Event<'_>, query: &Query<'_>) -> Result<()> {
        let settings = query.settings();
        let sql = self.server.decode_statement(&query.sql, settings.client_collation)?;
        let (database, widths) =
            (String::from_utf8_lossy(query.database), self.server.charsets.widths.clone());
        let context =
            Context { sql_mode: settings.sql_mode, database: &database, ..self.server.context(&widths) };
        let tokens = Tokens::lex(&sql, context);
        let tokens = Tokens::new(&tokens, context);
        let group = self.open_group()?;
        let (is_wanted, is_in_transaction) = (group.is_wanted, group.opening.has_begun);
        match classify(tokens.clone()) {
            Statement::Begin => {
                group.opening.has_begun = true;
                return Ok(());
            }
            Statement::Commit => return self.commit(capture, event),
            // Rows of a table with no transactions are in groups of their own, and so are not undone.
            Statement::RollBack => {
                group.roll_back()?;
                self.spoil_window();
                return self.commit(capture, event);
            }
            Statement::Savepoint(name) => group.set_savepoint(name),
            Statement::RollBackTo(name) => {
                group.roll_back_to(&name)?;
                self.spoil_window();
            }
            Statement::EndPrepared { name, commits } => {
                return self.end_prepared(capture, event, &name, commits);
            }
            Statement::Idle => {}
            _ if group.opening.is_without_effect => {}
            Statement::Other if is_wanted => self.refuse_statement(capture, &database, &sql)?,
            statement => {
                let mut applying = Applying {
                    sql: (!may_hold_password(&tokens)).then_some(&sql),
                    database: &database,
                    server_charset: self
                        .server
                        .charsets
                        .of_collation(settings.server_collation)
                        .map(String::from),
                    is_in_transaction,
                    decoder: self,
                    capture,
                };
                let may_be_temporary = event.is_thread_specific() && statement.alters_tables();
                if is_wanted && !query.has_failed && !may_be_temporary {
                    applying.apply(statement)?;
                } else if is_wanted || applying.decoder.resume.described_from.is_some() {
                    applying.distrust(statement)?;
                }
            }
        }
        if is_in_transaction { Ok(()) } else { self.commit(capture, event) }
    }

    /// The statement's text is shown nowhere, as it may hold any value.
    fn refuse_statement(&self, capture: &mut Capture, database: &str, sql: &str) -> Result<()> {
        if self.scope.may_be_changed_by(database, sql) {
            return Err(Error::gap(format!(
                "the binlog has a statement near {} in place of the rows that it changed, as a session had \
                 binlog_format set to STATEMENT or MIXED; every session needs ROW",
                self.at
            )));
        }
        capture.warn_once(
            Finding::warning(
                "a session in another database logs statements in place of rows; if one changes a captured table \
                 through a trigger, a function or a view, that change is missed",
            )
            .with_fix("leave binlog_format at ROW in every session"),
        );
        Ok(())
    }
}
