//! PostgreSQL as the database that holds a cluster's catalog.

use std::time::Duration;

use rowcast_capture::StopFlag;
use rowcast_model::sql::{Argument, Sql, SqlRow, SqlServer};
use rowcast_model::{Error, Result};
use rowcast_net::Timeouts;

use crate::config::Config;
use crate::wire::{Connection, SqlError, literal};

/// Its tables are never captured.
pub const CLUSTER_SCHEMA: &str = "rowcast_cluster";

pub struct PostgresServer(Config);

impl PostgresServer {
    pub fn new(url: &str) -> Result<Self> {
        Config::from_url(url).map(Self)
    }
}

impl SqlServer for PostgresServer {
    fn name(&self) -> String {
        self.0.name()
    }

    fn connect(&self, patience: Duration) -> Result<Box<dyn Sql + Send>> {
        let mut config = self.0.clone();
        config.timeouts = Timeouts { connect: patience.min(config.timeouts.connect), answer: patience };
        Ok(Box::new(Connection::open(&config, &StopFlag::default()).map_err(blame)?))
    }
}

impl Sql for Connection {
    fn query(&mut self, sql: &str, arguments: &[Argument<'_>]) -> Result<Vec<SqlRow>> {
        let mut rows = Vec::new();
        self.for_each_row(&fill_in(sql, arguments)?, |fields| {
            rows.push(SqlRow(
                fields.map(|field| Some(String::from_utf8_lossy(field?).into_owned())).collect(),
            ));
            Ok(())
        })
        .map_err(blame)?;
        Ok(rows)
    }
}

fn blame(failure: SqlError) -> Error {
    failure.error.during("the cluster's catalog")
}

/// With literals, several statements can go in one round trip.
fn fill_in(sql: &str, arguments: &[Argument<'_>]) -> Result<String> {
    let mut parts = sql.split('?');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (number, rest) = part.split_at(part.find(|c: char| !c.is_ascii_digit()).unwrap_or(part.len()));
        let argument = number.parse::<usize>().ok().and_then(|number| arguments.get(number.checked_sub(1)?));
        text +=
            &match argument.ok_or_else(|| Error::failed("a statement of the catalog lacks an argument"))? {
                Argument::Null => "NULL".into(),
                Argument::Integer(number) => format!("({number})"),
                Argument::Text(text) if text.contains('\0') => {
                    return Err(Error::usage("the cluster's catalog cannot hold a NUL character")
                        .with_fix("leave it out"));
                }
                Argument::Text(text) => literal(text),
                Argument::Bytes(bytes) => format!("{}::bytea", literal(SqlRow::text_of(bytes))),
            };
        text += rest;
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argument_stays_a_value_whatever_it_holds() {
        let arguments = ["it's ?2 \\".into(), (-1).into(), Argument::Bytes(&[0, 255]), Argument::Null];
        let filled = fill_in("SELECT ?1, 1 -?2, ?3, ?4", &arguments).unwrap();
        assert_eq!(filled, r"SELECT E'it''s ?2 \\', 1 -(-1), E'\\x00ff'::bytea, NULL");
        assert!(fill_in("SELECT ?1", &["a\0".into()]).is_err());
    }
}
