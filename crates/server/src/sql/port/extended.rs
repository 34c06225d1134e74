//! The extended query protocol: prepared statements, and the portals that bind them to values.

use std::collections::HashMap;
use std::rc::Rc;

use pgwire::messages::PgWireFrontendMessage as Request;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, CloseComplete, Describe, Execute, Parse, ParseComplete, TARGET_TYPE_BYTE_STATEMENT,
};

use super::encoding::{Formats, is_unspecified, oid_of, parameter, row_description, type_of};
use super::portal::{Portal, Prepared};
use super::spool::MAX_RESULT_BYTES;
use super::wire::{Wire, violation};
use crate::sql::error::{Result, SqlError, State, shortened};
use crate::sql::session::Session;
use crate::sql::syntax::MAX_PARAMETERS;
use crate::sql::value::{Column, Type};

const MAX_STATEMENTS: usize = 1000;
const MAX_PORTALS: usize = 16;
/// For the texts, names and values of all of them together.
const MAX_HELD_BYTES: usize = 4 << 20;

/// The unnamed statement and the unnamed portal have the name "".
#[derive(Default)]
pub struct Extended {
    statements: HashMap<String, Rc<Prepared>>,
    portals: HashMap<String, Portal>,
}

impl Extended {
    pub fn handle(&mut self, wire: &mut Wire, session: &mut Session, request: Request) -> Result<()> {
        match request {
            Request::Parse(parse) => self.parse(session, parse).map(|()| wire.send(ParseComplete::new())),
            Request::Bind(bind) => self.bind(bind).map(|()| wire.send(BindComplete::new())),
            Request::Describe(describe) => self.describe(wire, &describe),
            Request::Execute(execute) => {
                let outcome = self.execute(wire, session, &execute);
                if outcome.is_err() {
                    self.portals.remove(name_of(&execute.name));
                }
                self.deallocate(session);
                outcome
            }
            Request::Close(close) => {
                match close.target_type {
                    TARGET_TYPE_BYTE_STATEMENT => drop(self.statements.remove(name_of(&close.name))),
                    _ => drop(self.portals.remove(name_of(&close.name))),
                }
                wire.send(CloseComplete::new());
                Ok(())
            }
            _ => Err(violation("the client sent a message that has no place here")),
        }
    }

    /// The SQL that an error of this request would point into.
    pub fn text_of(&self, request: &Request) -> Option<Rc<str>> {
        match request {
            Request::Parse(parse) => Some(parse.query.as_str().into()),
            Request::Execute(execute) => {
                Some(self.portals.get(name_of(&execute.name))?.statement.text.clone())
            }
            _ => None,
        }
    }

    /// Portals last only as long as their transaction.
    pub fn end_of_requests(&mut self, session: &Session) {
        if !session.is_in_transaction {
            self.portals.clear();
        }
    }

    pub fn deallocate(&mut self, session: &mut Session) {
        for name in std::mem::take(&mut session.deallocated) {
            match name {
                Some(name) => drop(self.statements.remove(&name)),
                None => self.statements.retain(|name, _| name.is_empty()),
            }
        }
    }

    pub fn room_for_results(&self) -> usize {
        let spools = self.portals.values().filter_map(|portal| portal.outcome.as_ref());
        MAX_RESULT_BYTES.saturating_sub(spools.map(|(_, rows)| rows.bytes).sum())
    }

    fn check_room(&self, what: &str, count: usize, limit: usize, new_bytes: usize) -> Result<()> {
        let statements = self.statements.values().map(|statement| statement.bytes);
        let bytes: usize = statements.chain(self.portals.values().map(|portal| portal.bytes)).sum();
        let message = if count >= limit {
            format!("a session can have {limit} {what}")
        } else if bytes + new_bytes > MAX_HELD_BYTES {
            format!("the prepared statements and portals of a session can hold {} MB", MAX_HELD_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(SqlError::new(State::LIMIT, message, "close those that are no longer needed"))
    }

    fn parse(&mut self, session: &mut Session, parse: Parse) -> Result<()> {
        let name = parse.name.unwrap_or_default();
        if name.is_empty() {
            self.statements.remove("");
        } else if self.statements.contains_key(&name) {
            let message = format!("the prepared statement {:?} exists already", shortened(&name));
            return Err(SqlError::new(
                State::STATEMENT_EXISTS,
                message,
                "close it first, or choose another name",
            ));
        }
        if parse.type_oids.len() > MAX_PARAMETERS {
            let message = format!("a statement can have {MAX_PARAMETERS} parameters");
            return Err(SqlError::new(State::LIMIT, message, "use fewer"));
        }
        let declared: Vec<Type> = parse.type_oids.iter().copied().map(type_of).collect();
        let description = session.describe(&parse.query, &declared)?;
        let oid = |(index, kind): (usize, Type)| {
            parse
                .type_oids
                .get(index)
                .copied()
                .filter(|&oid| !is_unspecified(oid))
                .unwrap_or_else(|| oid_of(kind))
        };
        let parameter_oids: Vec<u32> = description.parameters.into_iter().enumerate().map(oid).collect();
        let columns = description.columns;
        let column_bytes: usize = columns.iter().map(|column| size_of::<Column>() + column.name.len()).sum();
        let bytes = name.len() + parse.query.len() + 4 * parameter_oids.len() + column_bytes;
        // The unnamed one always has room, so that the client can still send DEALLOCATE.
        if !name.is_empty() {
            let named = self.statements.len() - usize::from(self.statements.contains_key(""));
            self.check_room("prepared statements", named, MAX_STATEMENTS, bytes)?;
        }
        self.statements
            .insert(name, Rc::new(Prepared { text: parse.query.into(), parameter_oids, columns, bytes }));
        Ok(())
    }

    fn bind(&mut self, bind: Bind) -> Result<()> {
        let name = bind.portal_name.unwrap_or_default();
        let statement = self.statement(name_of(&bind.statement_name))?.clone();
        let (given, wanted) = (bind.parameters.len(), statement.parameter_oids.len());
        if given != wanted {
            let message = format!("the statement takes {wanted} parameters, but got {given}");
            return Err(SqlError::new(State::NO_PARAMETER, message, "pass a value for each parameter"));
        }
        let bytes = name.len()
            + statement.bytes
            + bind.parameters.iter().flatten().map(|value| value.len()).sum::<usize>();
        if self.portals.contains_key(&name) && !name.is_empty() {
            let message = format!("the portal {:?} exists already", shortened(&name));
            return Err(SqlError::new(
                State::PORTAL_EXISTS,
                message,
                "close it first, or choose another name",
            ));
        } else if !name.is_empty() {
            let named = self.portals.len() - usize::from(self.portals.contains_key(""));
            self.check_room("open portals", named, MAX_PORTALS, bytes)?;
        }
        let formats = Formats::new(bind.parameter_format_codes, given)?;
        let values = bind.parameters.iter().zip(&statement.parameter_oids).enumerate();
        let parameters = values.map(|(index, (value, &oid))| {
            parameter(value.as_deref(), oid, formats.is_binary(index), index + 1)
        });
        let parameters = parameters.collect::<Result<_>>()?;
        let formats = Formats::new(bind.result_column_format_codes, statement.columns.len())?;
        self.portals.insert(name, Portal { statement, parameters, formats, bytes, outcome: None });
        Ok(())
    }

    fn describe(&mut self, wire: &mut Wire, describe: &Describe) -> Result<()> {
        let name = name_of(&describe.name);
        let (statement, formats) = if describe.target_type == TARGET_TYPE_BYTE_STATEMENT {
            let statement = self.statement(name)?;
            wire.send(ParameterDescription::new(statement.parameter_oids.clone()));
            (statement, &Formats::default())
        } else {
            let portal = self.portal(name)?;
            (&portal.statement, &portal.formats)
        };
        if statement.columns.is_empty() {
            wire.send(NoData::new());
        } else {
            wire.send(row_description(&statement.columns, formats));
        }
        Ok(())
    }

    fn execute(&mut self, wire: &mut Wire, session: &mut Session, execute: &Execute) -> Result<()> {
        let room = self.room_for_results();
        let limit = u64::try_from(execute.max_rows).ok().filter(|&limit| limit > 0).unwrap_or(u64::MAX);
        self.portal(name_of(&execute.name))?.execute(wire, session, limit, room)
    }

    fn statement(&self, name: &str) -> Result<&Rc<Prepared>> {
        self.statements.get(name).ok_or_else(|| {
            let message = format!("the prepared statement {:?} does not exist", shortened(name));
            SqlError::new(State::NO_STATEMENT, message, "prepare it again")
        })
    }

    fn portal(&mut self, name: &str) -> Result<&mut Portal> {
        self.portals.get_mut(name).ok_or_else(|| {
            let message = format!("the portal {:?} does not exist", shortened(name));
            SqlError::new(State::NO_PORTAL, message, "keep a portal open by binding it after BEGIN")
        })
    }
}

fn name_of(name: &Option<String>) -> &str {
    name.as_deref().unwrap_or_default()
}
