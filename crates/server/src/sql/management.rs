//! Passes the statements that manage streams, users and logging on to the instance.

use rowcast_capture::Finding;
use rowcast_model::ErrorKind;
use rowcast_streams::{Caller, Instance, Warnings};

use super::error::{Result, SqlError, State};
use super::syntax::{Expression, Management};
use super::value::{Type, Value};
use super::{deeds, procedures};

pub fn run(
    instance: &Instance,
    caller: &Caller,
    statement: &Management,
    parameters: &[Value],
) -> Result<Warnings> {
    let outcome = execute(instance, caller, statement, parameters);
    let error = outcome.as_ref().err().map(|error| error.message.as_str());
    instance.audit.record(&deeds::describe(caller, statement, parameters), error);
    outcome
}

fn execute(
    instance: &Instance,
    caller: &Caller,
    statement: &Management,
    parameters: &[Value],
) -> Result<Warnings> {
    let by = &caller.user;
    match statement {
        Management::Call(call) => return procedures::run(instance, caller, call, parameters),
        Management::SupplementalLogging(change) => {
            return Ok(instance.set_supplemental_logging(caller, change.clone())?);
        }
        Management::DropUser { name, if_exists } => {
            return match instance.drop_user(by, name) {
                Err(error) if *if_exists && error.kind == ErrorKind::NotFound => {
                    Ok(vec![Finding::ok(error.cause)])
                }
                outcome => Ok(outcome?),
            };
        }
        Management::CreateUser { name, password } => {
            instance.create_user(by, name, &password_text(password, parameters)?)?;
        }
        Management::AlterUser { name, password } => {
            instance.alter_user(by, name, &password_text(password, parameters)?)?;
        }
        Management::SetCapturePrivilege { user, is_held } => {
            instance.set_capture_privilege(by, user, *is_held)?
        }
    }
    Ok(Vec::new())
}

fn password_text(password: &Expression, parameters: &[Value]) -> Result<String> {
    let refuse = |state, message, fix| Err(SqlError::new(state, message, fix).at(password.offset));
    match password.evaluate(parameters)? {
        // psql's \password sends a hash, which would become the password itself.
        Value::Text(text) if text.starts_with("SCRAM-SHA-256$") => {
            refuse(State::UNSUPPORTED, "the password is already hashed", "give the password itself")
        }
        Value::Text(text) => Ok(text),
        _ => refuse(State::WRONG_TYPE, "the password must be a string", "put it in single quotes"),
    }
}

pub fn tag(statement: &Management) -> &'static str {
    match statement {
        Management::Call(_) => "CALL",
        Management::CreateUser { .. } => "CREATE USER",
        Management::AlterUser { .. } => "ALTER USER",
        Management::DropUser { .. } => "DROP USER",
        Management::SetCapturePrivilege { is_held: true, .. } => "GRANT",
        Management::SetCapturePrivilege { is_held: false, .. } => "REVOKE",
        Management::SupplementalLogging(change) if change.table.is_some() => "ALTER TABLE",
        Management::SupplementalLogging(_) => "ALTER DATABASE",
    }
}

/// The number, the type and the offset of each use of a parameter.
pub fn parameter_types(statement: &Management) -> Vec<(usize, Type, usize)> {
    let within = |expression: &Expression, kind| -> Vec<_> {
        expression.parameters(kind).map(|(number, kind)| (number, kind, expression.offset)).collect()
    };
    match statement {
        Management::CreateUser { password, .. } | Management::AlterUser { password, .. } => {
            within(password, Type::Text)
        }
        Management::Call(call) => {
            let pairs = call.arguments.iter().zip(call.procedure.parameters);
            pairs
                .filter_map(|(given, declared)| Some(within(given.as_ref()?, declared.kind())))
                .flatten()
                .collect()
        }
        _ => Vec::new(),
    }
}
