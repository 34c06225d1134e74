//! `rowcast pipe`, and `tail`, which is a pipe to stdout.

mod courier;
mod feed;
mod flow;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_sinks::{Ops, Options, Plan, Refusals, Renames, Stdout};

use crate::cli::{CaptureArguments, DeleteStyle, OnError, PipeArguments, TailArguments};
use crate::config::variables;
use crate::{console, destinations, sources};

pub fn tail(arguments: &TailArguments, stop: &StopFlag) -> Result<()> {
    let plan = Plan {
        destination: Box::new(Stdout),
        format: arguments.capture.format,
        ops: Ops::default(),
        renames: Arc::default(),
        has_soft_deletes: false,
        parks: false,
    };
    let flowed = flow::run(&arguments.url, &arguments.capture, plan, Arc::new(Refusals::stopping()), stop);
    flowed.map_err(|error| with_fresh_start(error, "tail URL", &arguments.capture))
}

/// Exits 1 while changes are parked, so that a script cannot miss them.
pub fn run(arguments: &PipeArguments, stop: &StopFlag) -> Result<ExitCode> {
    let plan = plan(arguments)?;
    let refusals = Arc::new(plan.refusals(arguments.capture.state.as_deref())?);
    let flowed = flow::run(&arguments.from, &arguments.capture, plan, refusals.clone(), stop);
    flowed.map_err(|error| with_fresh_start(error, "pipe URL TO", &arguments.capture))?;
    let Some((count @ 1.., path)) = refusals.parked() else { return Ok(ExitCode::SUCCESS) };
    let changes = if count == 1 { "1 change is".into() } else { format!("{count} changes are") };
    let fix = "see to them, then remove that file";
    console::say("warning: ", &format!("{changes} parked in {}", path.display()), Some(fix));
    Ok(ExitCode::FAILURE)
}

fn plan(arguments: &PipeArguments) -> Result<Plan> {
    let mut renames = Renames::default();
    for rule in &arguments.rename {
        let (old, new) = pair(rule, "--rename", "OLD=NEW")?;
        renames.add(old, new).map_err(|error| error.during("--rename"))?;
    }
    let option = |text: &String| {
        let (key, value) = pair(text, "--option", "KEY=VALUE")?;
        Ok((key.trim().to_owned(), variables::expand(value, false, |name| std::env::var(name))?))
    };
    let options: Options = arguments.option.iter().map(option).collect::<Result<_>>()?;
    let here = Path::new("");
    Ok(Plan {
        destination: destinations::open(
            &arguments.to,
            here,
            &options,
            &sources::locate(&arguments.from, here)?,
        )?,
        format: arguments.capture.format,
        ops: arguments.ops.unwrap_or_default(),
        renames: Arc::new(renames),
        has_soft_deletes: arguments.deletes == DeleteStyle::Soft,
        parks: arguments.on_error == OnError::Park,
    })
}

fn pair<'a>(text: &'a str, flag: &str, form: &str) -> Result<(&'a str, &'a str)> {
    text.split_once('=').ok_or_else(|| {
        Error::usage(format!("a value of {flag} has no =")).with_fix(format!("write {flag} {form}"))
    })
}

fn with_fresh_start(error: Error, command: &str, arguments: &CaptureArguments) -> Error {
    if error.kind != ErrorKind::Gap || error.fix.is_some() {
        return error;
    }
    error.with_fix(match arguments.state.as_deref().map(Path::display) {
        Some(state) => format!(
            "start afresh: remove {state}, run `rowcast uninstall URL` unless another Rowcast reads this \
             database, then `rowcast {command} --state {state} --snapshot`"
        ),
        None => format!(
            "start afresh with `rowcast {command} --snapshot`; add --state DIR to outlast such a break"
        ),
    })
}
