//! What the audit trail says of a statement. A password is never among it.

use rowcast_streams::{Caller, Deed};

use super::management::tag;
use super::syntax::Management;
use super::value::Value;

pub fn describe(caller: &Caller, statement: &Management, parameters: &[Value]) -> Deed {
    let source = caller.source.clone().unwrap_or_default();
    let (action, target, detail) = match statement {
        Management::Call(call) => {
            let arguments = call.procedure.parameters.iter().zip(&call.arguments);
            let mut given = arguments.filter_map(|(declared, argument)| {
                Some((
                    declared.name.to_lowercase(),
                    argument.as_ref()?.evaluate(parameters).ok()?.into_text()?,
                ))
            });
            let target = given.next().map_or(source, |(_, stream)| stream);
            let detail = Vec::from_iter(given.map(|(name, value)| format!("{name} = {value}")));
            (call.procedure.name, target, detail.join(", "))
        }
        Management::CreateUser { name, .. }
        | Management::AlterUser { name, .. }
        | Management::DropUser { name, .. } => (tag(statement), name.clone(), String::new()),
        Management::SetCapturePrivilege { user, .. } => {
            (tag(statement), user.clone(), "YSTREAM_CAPTURE".into())
        }
        Management::SupplementalLogging(change) => {
            let table =
                Vec::from_iter(change.table.iter().flatten().map(|part| part.text.as_str())).join(".");
            let verb = if change.add { "add" } else { "drop" };
            (
                tag(statement),
                source,
                format!("{table} {verb} supplemental log data: {:?}", change.level).trim().into(),
            )
        }
    };
    Deed { user: caller.user.name().into(), action: action.to_lowercase().replace('_', " "), target, detail }
}
