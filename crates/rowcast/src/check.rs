//! `rowcast check`.

use std::process::ExitCode;

use rowcast_capture::{Finding, Level};
use rowcast_model::{Error, Result};

use crate::cli::CheckArguments;
use crate::console::printable;
use crate::{print, sites, sources};

pub fn run(arguments: &CheckArguments) -> Result<ExitCode> {
    let source = sources::open(&arguments.url)?;
    if arguments.script {
        let script = source.administrator_script();
        print(&script.ok_or_else(|| Error::usage("this kind of database needs no script"))?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let lists = arguments.filter.lists()?;
    let findings = match sites::check(&arguments.url, source.check(&lists)) {
        Err(error) if arguments.json => vec![error.into()],
        findings => findings?,
    };
    let is_ready = findings.iter().all(|finding| finding.level != Level::Problem);
    if arguments.json {
        print(&format!("{}\n", serde_json::json!({ "ready": is_ready, "findings": findings })))?;
    } else {
        print(&findings.iter().map(describe).collect::<String>())?;
        print(&format!(
            "\n{} is {}\n",
            printable(&source.name()),
            if is_ready { "ready" } else { "not ready" }
        ))?;
    }
    Ok(if is_ready { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe(finding: &Finding) -> String {
    let label = match finding.level {
        Level::Ok => "ok",
        Level::Warning => "warning",
        Level::Problem => "problem",
    };
    let fix = finding.fix.iter().map(|fix| format!("{:9}fix: {}\n", "", printable(fix))).collect::<String>();
    format!("{label:9}{}\n{fix}", printable(&finding.message))
}
