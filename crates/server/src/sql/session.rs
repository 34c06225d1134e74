//! Runs statements for one user, and keeps what lasts from one to the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rowcast_capture::Finding;
use rowcast_streams::{Caller, Instance, Warnings};

use super::error::{Result, SqlError, State};
use super::management;
use super::query::{Context, Query};
use super::settings::Settings;
use super::syntax::{Command, Management, Statement, block_is_open_after, parse};
use super::value::{Column, Type, Value};

/// Takes what statements give: the rows of each, and then its reply.
pub trait Output {
    fn row(&mut self, columns: &[Column], values: Vec<Value>) -> Result<()>;
    fn reply(&mut self, reply: Reply) -> Result<()>;
}

pub struct Reply {
    pub command: &'static str,
    /// Empty unless the statement is one that returns rows.
    pub columns: Vec<Column>,
    pub warnings: Warnings,
}

/// What can be told of a text without running it.
pub struct Description {
    pub parameters: Vec<Type>,
    pub columns: Vec<Column>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Block {
    Closed,
    Open,
    /// A statement in it failed, so the calls that psql still sends must not run.
    Failed,
}

pub struct Session {
    instance: Arc<Instance>,
    caller: Caller,
    settings: Settings,
    block: Block,
    /// Whether something took effect that a `ROLLBACK` would be expected to undo.
    has_changes: bool,
    pub is_in_transaction: bool,
    pub is_cancelled: Arc<AtomicBool>,
    /// Prepared statements that the port has yet to drop; `None` is all.
    pub deallocated: Vec<Option<String>>,
}

impl Session {
    pub fn new(instance: Arc<Instance>, caller: Caller) -> Self {
        Self {
            instance,
            caller,
            settings: Settings::default(),
            block: Block::Closed,
            has_changes: false,
            is_in_transaction: false,
            is_cancelled: Arc::default(),
            deallocated: Vec::new(),
        }
    }

    /// For a text that is prepared. `declared` are the types that the client gave its parameters.
    pub fn describe(&mut self, text: &str, declared: &[Type]) -> Result<Description> {
        self.is_cancelled.store(false, Ordering::Relaxed);
        self.try_describe(text, declared).inspect_err(|_| self.note_failure(text))
    }

    fn try_describe(&self, text: &str, declared: &[Type]) -> Result<Description> {
        let statements = parse(text)?;
        let mut description = Description { parameters: declared.to_vec(), columns: Vec::new() };
        for (number, kind, _) in statements.iter().flat_map(parameters_of) {
            description.parameters.resize(description.parameters.len().max(number), Type::Unknown);
            if let Some(slot @ Type::Unknown) = description.parameters.get_mut(number - 1) {
                *slot = kind;
            }
        }
        for statement in &statements {
            description.columns = match &statement.command {
                Command::Select(tokens) => {
                    Query::new(tokens)?.describe(&self.context(), &description.parameters)?
                }
                Command::Show(name) => vec![setting_column(name)],
                _ => continue,
            };
            if statements.len() > 1 {
                let message = "a prepared text that returns rows can hold only one statement";
                return Err(
                    SqlError::new(State::SYNTAX, message, "send them one by one").at(statement.offset)
                );
            }
        }
        Ok(description)
    }

    /// Runs nothing if any of the text is malformed, and stops at the first statement that fails.
    pub fn run(&mut self, text: &str, parameters: &[Value], output: &mut dyn Output) -> Result<()> {
        self.is_cancelled.store(false, Ordering::Relaxed);
        self.try_run(text, parameters, output).inspect_err(|_| self.note_failure(text))
    }

    fn try_run(&mut self, text: &str, parameters: &[Value], output: &mut dyn Output) -> Result<()> {
        let statements = parse(text)?;
        let mut used = statements.iter().flat_map(parameters_of);
        if let Some((number, _, offset)) = used.find(|(number, ..)| *number > parameters.len()) {
            let fix = "pass a value for each parameter";
            return Err(SqlError::new(State::NO_PARAMETER, format!("${number} has no value"), fix).at(offset));
        }
        statements.iter().try_for_each(|statement| {
            self.execute(&statement.command, parameters, output).map_err(|error| error.at(statement.offset))
        })
    }

    fn note_failure(&mut self, text: &str) {
        let is_open = block_is_open_after(text, self.block != Block::Closed);
        self.block = if is_open { Block::Failed } else { Block::Closed };
    }

    fn context(&self) -> Context<'_> {
        Context { instance: &self.instance, caller: &self.caller, is_cancelled: &self.is_cancelled }
    }

    fn execute(&mut self, command: &Command, parameters: &[Value], output: &mut dyn Output) -> Result<()> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(super::query::cancelled());
        }
        let mut columns = Vec::new();
        let mut warnings = Vec::new();
        let tag = match command {
            Command::Manage(statement) => {
                self.check_may_manage(statement)?;
                warnings = management::run(&self.instance, &self.caller, statement, parameters)?;
                self.has_changes = true;
                management::tag(statement)
            }
            Command::Select(tokens) => {
                (columns, warnings) = Query::new(tokens)?.run(&self.context(), parameters, output)?;
                "SELECT"
            }
            Command::Show(name) => {
                columns.push(setting_column(name));
                let value = match name.as_str() {
                    "search_path" | "current_schema" => self.context().schema().into(),
                    _ => self.settings.show(name)?.into(),
                };
                output.row(&columns, vec![value])?;
                "SHOW"
            }
            Command::OpenBlock => {
                self.block = Block::Open;
                return Ok(());
            }
            Command::End if self.block != Block::Closed => {
                self.block = Block::Closed;
                return Ok(());
            }
            Command::Nothing => return Ok(()),
            Command::Begin { is_read_only } => {
                self.has_changes &= self.is_in_transaction;
                self.is_in_transaction = true;
                self.settings.is_read_only |= is_read_only;
                "BEGIN"
            }
            Command::Commit | Command::End => {
                self.end_transaction();
                "COMMIT"
            }
            Command::Rollback { is_to_savepoint } => {
                if self.has_changes {
                    let warning =
                        Finding::warning("ROLLBACK undid nothing: each statement took effect at once");
                    warnings
                        .push(warning.with_fix("undo a change with its opposite, such as DROP after CREATE"));
                }
                if !is_to_savepoint {
                    self.end_transaction();
                }
                "ROLLBACK"
            }
            Command::Acknowledge(tag) => tag,
            Command::SetSchema { schema, tag } => {
                self.caller.current_schema = schema.clone();
                tag
            }
            Command::Set { name, value } => {
                warnings = self.settings.set(name, value.as_deref())?;
                "SET"
            }
            Command::Deallocate(name) => {
                self.deallocated.push(name.clone());
                if name.is_some() { "DEALLOCATE" } else { "DEALLOCATE ALL" }
            }
            Command::ResetAll => {
                (self.settings, self.caller.current_schema) = Default::default();
                "RESET"
            }
            Command::DiscardAll => {
                (self.settings, self.caller.current_schema) = Default::default();
                self.deallocated.push(None);
                self.block = Block::Closed;
                "DISCARD ALL"
            }
        };
        output.reply(Reply { command: tag, columns, warnings })
    }

    fn end_transaction(&mut self) {
        (self.is_in_transaction, self.has_changes, self.settings.is_read_only) = (false, false, false);
    }

    fn check_may_manage(&self, statement: &Management) -> Result<()> {
        if self.block == Block::Failed && matches!(statement, Management::Call(call) if call.is_bare) {
            let message = "this call was skipped, as an earlier statement of its block failed";
            return Err(SqlError::new(
                State::SKIPPED,
                message,
                "close the block with END; and mend that statement",
            ));
        }
        if self.settings.refuses_changes() {
            let fix = "end it, and turn off the driver's read-only mode";
            return Err(SqlError::new(State::READ_ONLY, "the transaction is read-only", fix));
        }
        Ok(())
    }
}

fn setting_column(name: &str) -> Column {
    Column { name: name.to_uppercase(), kind: Type::Text }
}

/// The number, the likely type and the offset of each use of a parameter.
fn parameters_of(statement: &Statement) -> Vec<(usize, Type, usize)> {
    match &statement.command {
        Command::Select(tokens) => super::query::parameter_types(tokens),
        Command::Manage(statement) => management::parameter_types(statement),
        _ => Vec::new(),
    }
}
