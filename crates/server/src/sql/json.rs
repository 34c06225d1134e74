//! Runs a text in a session of its own, and gives the outcome as JSON.

use std::sync::Arc;

use rowcast_capture::Level;
use rowcast_model::ErrorKind;
use rowcast_streams::{Caller, Instance};
use serde::Serialize;
use serde_json::Value as Json;

use super::error::{Result, SqlError, State};
use super::session::{Output, Reply, Session};
use super::syntax::{block_is_open_after, parse};
use super::value::{Column, Value};

/// The whole answer is held in memory, where each value takes `VALUE_BYTES` besides its text.
const MAX_ANSWER_BYTES: usize = 16 << 20;
const VALUE_BYTES: usize = 32;

#[derive(Default, Serialize)]
pub struct SqlOutcome {
    /// Of the statements that ran before the error, if there is one.
    results: Vec<StatementResult>,
    pub error: Option<Failure>,
}

#[derive(Serialize)]
struct StatementResult {
    command: &'static str,
    columns: Vec<String>,
    rows: Vec<Vec<Json>>,
    warnings: Vec<Warning>,
}

#[derive(Serialize)]
struct Warning {
    level: &'static str,
    message: String,
    fix: Option<String>,
}

#[derive(Serialize)]
pub struct Failure {
    #[serde(skip)]
    pub kind: ErrorKind,
    sqlstate: &'static str,
    message: String,
    fix: String,
    position: Option<usize>,
    line: Option<usize>,
    column: Option<usize>,
}

/// Blocks until the statements have run.
pub fn run_to_json(instance: &Arc<Instance>, caller: Caller, text: &str, parameters: &[Json]) -> SqlOutcome {
    let mut collector = Collector::default();
    let error =
        run(Session::new(instance.clone(), caller), text, parameters, &mut collector).err().map(|error| {
            let place = error.place_in(text);
            Failure {
                kind: error.state.1,
                sqlstate: error.state.0,
                message: error.message,
                fix: error.fix,
                position: place.map(|place| place.character),
                line: place.map(|place| place.line),
                column: place.map(|place| place.column),
            }
        });
    SqlOutcome { results: collector.results, error }
}

fn run(mut session: Session, text: &str, parameters: &[Json], collector: &mut Collector) -> Result<()> {
    // No later text can close it, and one that was cut short must not run in part.
    if block_is_open_after(text, false) {
        parse(text)?;
        return Err(
            SqlError::new(State::SYNTAX, "the block is not closed", "end it with END;").at(text.len())
        );
    }
    let parameters: Vec<Value> = parameters.iter().zip(1..).map(parameter).collect::<Result<_>>()?;
    session.run(text, &parameters, collector)
}

fn parameter((json, number): (&Json, usize)) -> Result<Value> {
    Ok(match json {
        Json::Null => Value::Null,
        Json::Bool(value) => Value::Boolean(*value),
        Json::String(text) => Value::Text(text.clone()),
        Json::Number(value) => match (value.as_i64(), value.as_f64()) {
            (Some(whole), _) => Value::Integer(whole),
            (_, Some(float)) if value.is_f64() => Value::Float(float),
            _ => Value::Text(value.to_string()),
        },
        Json::Array(_) | Json::Object(_) => {
            let message = format!("parameter ${number} is an array or an object");
            return Err(SqlError::new(
                State::WRONG_TYPE,
                message,
                "give a string, a number, a boolean or null",
            ));
        }
    })
}

#[derive(Default)]
struct Collector {
    results: Vec<StatementResult>,
    rows: Vec<Vec<Json>>,
    bytes: usize,
}

impl Output for Collector {
    fn row(&mut self, _: &[Column], values: Vec<Value>) -> Result<()> {
        let text_bytes = |value: &Value| if let Value::Text(text) = value { text.len() } else { 0 };
        self.bytes += values.iter().map(|value| VALUE_BYTES + text_bytes(value)).sum::<usize>();
        if self.bytes > MAX_ANSWER_BYTES {
            let fix = "narrow the query with WHERE or LIMIT, or run it on the SQL port";
            return Err(SqlError::new(State::LIMIT, "the answer is larger than 16 MB", fix));
        }
        self.rows.push(values.into_iter().map(to_json).collect());
        Ok(())
    }

    fn reply(&mut self, reply: Reply) -> Result<()> {
        let warnings = reply.warnings.into_iter().map(|finding| Warning {
            level: if finding.level == Level::Ok { "notice" } else { "warning" },
            message: finding.message,
            fix: finding.fix,
        });
        self.results.push(StatementResult {
            command: reply.command,
            columns: reply.columns.into_iter().map(|column| column.name).collect(),
            rows: std::mem::take(&mut self.rows),
            warnings: warnings.collect(),
        });
        Ok(())
    }
}

fn to_json(value: Value) -> Json {
    match value {
        Value::Boolean(value) => value.into(),
        Value::Integer(number) => number.into(),
        Value::Float(number) if number.is_finite() => number.into(),
        Value::Time(time) => format!("{time:.6}").into(),
        other => other.into_text().into(),
    }
}
