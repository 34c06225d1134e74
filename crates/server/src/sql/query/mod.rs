//! `SELECT` over the views. Each query gets a SQLite database of its own, which holds only what its
//! user may see.

mod dialect;
mod failure;
mod fence;
mod filter_view;
mod functions;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod inference;
mod views;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

pub use inference::parameter_types;
use rowcast_streams::{Caller, Instance, StreamReport, Warnings};
use rusqlite::Connection;

use self::functions::{from_stored, to_stored};
use self::views::{Filling, VIEWS, View};
use super::error::{Result, SqlError, State, shortened_to};
use super::session::Output;
use super::syntax::{Kind, Token};
use super::value::{Column, Type, Value};

pub struct Context<'a> {
    pub instance: &'a Arc<Instance>,
    pub caller: &'a Caller,
    pub is_cancelled: &'a Arc<AtomicBool>,
}

impl Context<'_> {
    /// `None` while it is the source's default.
    pub fn schema(&self) -> Option<&str> {
        self.caller.current_schema.as_ref().map(|schema| schema.text.as_str())
    }
}

pub fn cancelled() -> SqlError {
    SqlError::new(State::CANCELLED, "the statement was cancelled", "run it again if that was not meant")
}

pub struct Query {
    tokens: Vec<Token>,
    sql: String,
    /// Where each token begins in `sql`.
    starts: Vec<usize>,
}

/// A query that SQLite has accepted, with views that are still empty.
struct Checked {
    database: Connection,
    streams: Vec<StreamReport>,
    columns: Vec<Column>,
    needs_current_scn: bool,
    deadline: Instant,
}

impl Query {
    pub fn new(tokens: &[Token]) -> Result<Self> {
        let span =
            tokens.first().zip(tokens.last()).map_or(0, |(first, last)| last.span.end - first.span.start);
        if span > fence::MAX_QUERY_BYTES || tokens.len() > fence::MAX_QUERY_TOKENS {
            let message = "the query is longer than 64 KB, or than 10000 words and symbols";
            return Err(SqlError::new(State::LIMIT, message, "shorten it"));
        }
        failure::refuse_system_catalogs(tokens)?;
        let tokens = dialect::translate(tokens)?;
        let (sql, starts) = dialect::render(&tokens);
        Ok(Self { tokens, sql, starts })
    }

    pub fn describe(&self, context: &Context, parameters: &[Type]) -> Result<Vec<Column>> {
        Ok(self.check(context, parameters)?.columns)
    }

    pub fn run(
        &self,
        context: &Context,
        parameters: &[Value],
        output: &mut dyn Output,
    ) -> Result<(Vec<Column>, Warnings)> {
        let types: Vec<Type> = parameters.iter().map(Value::kind).collect();
        let Checked { mut database, streams, columns, needs_current_scn, deadline } =
            self.check(context, &types)?;
        let explain = |error| self.explain(context, error);
        let mut filling = Filling { context, streams, needs_current_scn, warnings: Vec::new() };
        fence::reopen(&mut database).map_err(explain)?;
        for view in self.views() {
            match view.rows {
                Some(rows) => insert(&database, view, rows(&mut filling)?),
                None => filter_view::fill(&database, &filling.streams),
            }
            .map_err(explain)?;
        }
        fence::close(&mut database).map_err(explain)?;

        // Not before now, so that waiting for a source that is down holds up no other query.
        let _turn = fence::Turn::wait(deadline)?;
        let mut statement = database.prepare(&self.sql).map_err(explain)?;
        for (value, number) in parameters.iter().zip(1..=statement.parameter_count()) {
            statement.raw_bind_parameter(number, to_stored(value.clone())).map_err(explain)?;
        }
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next().map_err(explain)? {
            let value =
                |(index, column): (usize, &Column)| Ok(from_stored(row.get_ref(index)?).towards(column.kind));
            let values: rusqlite::Result<_> = columns.iter().enumerate().map(value).collect();
            output.row(&columns, values.map_err(explain)?)?;
        }
        Ok((columns, filling.warnings))
    }

    fn views(&self) -> impl Iterator<Item = &'static View> {
        VIEWS.iter().filter(|view| self.mentions(view.name) > 0)
    }

    fn mentions(&self, name: &str) -> usize {
        self.tokens.iter().filter(|token| token.is_named(name)).count()
    }

    fn explain(&self, context: &Context, error: rusqlite::Error) -> SqlError {
        if context.is_cancelled.load(Ordering::Relaxed) { cancelled() } else { failure::explain(self, error) }
    }

    fn check(&self, context: &Context, parameters: &[Type]) -> Result<Checked> {
        let deadline = Instant::now() + fence::TIME_LIMIT;
        let streams = context.instance.streams(&context.caller.user)?;
        let _turn = fence::Turn::wait(deadline)?;
        let explain = |error| self.explain(context, error);
        let mut database = self.empty_views(context, &streams).map_err(explain)?;
        fence::limit(&mut database, deadline, context.is_cancelled.clone()).map_err(explain)?;
        let reads_current_scn = fence::close(&mut database).map_err(explain)?;
        let statement = database.prepare(&self.sql).map_err(explain)?;
        let names: Vec<&str> = statement.column_names().collect();
        let types = inference::column_types(&self.tokens, parameters, &names);
        let columns =
            names.into_iter().zip(types).map(|(name, kind)| Column { name: self.column_name(name), kind });
        let columns = columns.collect();
        drop(statement);
        let needs_current_scn = reads_current_scn.load(Ordering::Relaxed) || self.mentions("CURRENT_SCN") > 0;
        Ok(Checked { database, streams, columns, needs_current_scn, deadline })
    }

    fn empty_views(&self, context: &Context, streams: &[StreamReport]) -> rusqlite::Result<Connection> {
        let database = fence::open()?;
        functions::add(&database, context)?;
        for view in self.views() {
            if view.rows.is_some() {
                database.execute_batch(&definition(view))?;
            } else {
                filter_view::add_functions(&database, context, streams)?;
                database.execute_batch(&filter_view::definition(self.mentions(view.name) > 1))?;
            }
        }
        Ok(database)
    }

    /// In upper case, unless it is an alias in double quotes.
    fn column_name(&self, name: &str) -> String {
        let is_quoted =
            self.tokens.iter().any(|token| matches!(&token.kind, Kind::QuotedName(text) if text == name));
        let name = shortened_to(name, 128);
        if is_quoted { name } else { name.to_uppercase() }
    }
}

fn definition(view: &View) -> String {
    let column = |(name, kind): &(&str, Type)| match kind {
        Type::Integer => format!("{name} INTEGER"),
        Type::Float => format!("{name} REAL"),
        _ => format!("{name} TEXT"),
    };
    format!("CREATE TABLE {} ({})", view.name, view.columns.iter().map(column).collect::<Vec<_>>().join(", "))
}

fn insert(database: &Connection, view: &View, rows: Vec<Vec<Value>>) -> rusqlite::Result<()> {
    let marks = vec!["?"; view.columns.len()].join(", ");
    let mut insert = database.prepare(&format!("INSERT INTO {} VALUES ({marks})", view.name))?;
    rows.into_iter().try_for_each(|row| {
        insert.execute(rusqlite::params_from_iter(row.into_iter().map(to_stored))).map(drop)
    })
}
