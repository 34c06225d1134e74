use std::rc::Rc;

use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::EmptyQueryResponse;

use super::connection::completion;
use super::encoding::{Formats, data_row};
use super::spool::Spool;
use super::wire::Wire;
use crate::sql::error::Result;
use crate::sql::session::{Output, Reply, Session};
use crate::sql::value::{Column, Value};

pub struct Prepared {
    pub text: Rc<str>,
    pub parameter_oids: Vec<u32>,
    pub columns: Vec<Column>,
    pub bytes: usize,
}

/// A prepared statement with values for its parameters.
pub struct Portal {
    pub statement: Rc<Prepared>,
    pub parameters: Vec<Value>,
    pub formats: Formats,
    pub bytes: usize,
    /// The tag and the rows, once it has run. It never runs twice.
    pub outcome: Option<(Option<&'static str>, Spool)>,
}

impl Portal {
    /// Sends the next `limit` rows. The whole result may take `room` bytes.
    pub fn execute(&mut self, wire: &mut Wire, session: &mut Session, limit: u64, room: usize) -> Result<()> {
        let outcome = match self.outcome.take() {
            Some(outcome) => outcome,
            None => {
                let (columns, formats) = (&self.statement.columns, &self.formats);
                let mut output =
                    PortalOutput { wire, columns, formats, rows: Spool::new(room), command: None };
                session.run(&self.statement.text, &self.parameters, &mut output)?;
                output.rows.finish()?;
                (output.command, output.rows)
            }
        };
        let (command, rows) = self.outcome.insert(outcome);
        let count = rows.send(wire, limit)?;
        match command {
            _ if rows.rows_left > 0 => wire.send(PortalSuspended::new()),
            Some(command) => wire.send(completion(command, count)),
            None => wire.send(EmptyQueryResponse::new()),
        }
        Ok(())
    }
}

struct PortalOutput<'a> {
    wire: &'a mut Wire,
    /// As they were described to the client.
    columns: &'a [Column],
    formats: &'a Formats,
    rows: Spool,
    command: Option<&'static str>,
}

impl Output for PortalOutput<'_> {
    fn row(&mut self, _: &[Column], values: Vec<Value>) -> Result<()> {
        self.rows.push(&data_row(self.columns, self.formats, values)?)
    }

    fn reply(&mut self, reply: Reply) -> Result<()> {
        reply.warnings.iter().for_each(|warning| self.wire.send_notice(warning));
        self.command = Some(reply.command);
        Ok(())
    }
}
