//! What `check` and `uninstall` do for a site.

use rowcast_capture::{Finding, Level};
use rowcast_model::{ErrorKind, Result};
use rowcast_sites::{Membership, Status};

use super::location;
use super::output::{count, tell, with_progress};

/// A site is ready whatever streams would need of it, so their problems are only warnings there.
pub fn check(url: &str, for_streams: Result<Vec<Finding>>) -> Result<Vec<Finding>> {
    // No second wait for a server that does not answer.
    if for_streams.as_ref().is_err_and(|error| error.kind == ErrorKind::Unreachable) {
        return for_streams;
    }
    let Ok(mut site) = location::open(url) else { return for_streams };
    let mut findings = match rowcast_sites::check(&mut *site) {
        Ok(findings) if findings.is_empty() => return for_streams,
        Ok(findings) => findings,
        Err(error) => {
            // It may be no site at all, so nothing is held back.
            let mut findings = for_streams?;
            findings.extend(Some(Finding::from(error)).filter(|problem| !findings.contains(problem)));
            return Ok(findings);
        }
    };
    let for_streams = for_streams.unwrap_or_else(|error| vec![error.into()]);
    let lacks = for_streams.into_iter().filter(|finding| finding.level != Level::Ok);
    findings.extend(lacks.map(|finding| Finding {
        fix: finding.fix,
        ..Finding::warning(format!("for streams and tail only: {}", finding.message))
    }));
    Ok(findings)
}

pub fn uninstall(url: &str) -> Result<Vec<String>> {
    let mut site = location::open(url)?;
    // A site that is too damaged to give its status can still be removed.
    let status = rowcast_sites::status(&mut *site).ok();
    let removed = with_progress("uninstalling", || rowcast_sites::uninstall(&mut *site))?;
    tell(&status.as_ref().map(losses).unwrap_or_default());
    Ok(removed)
}

fn losses(status: &Status) -> Vec<Finding> {
    let &Status { id, pending, parked, .. } = status;
    let mut findings = Vec::new();
    if status.state == Membership::Left {
        return findings;
    }
    if status.state == Membership::Leaving {
        let message = format!("site {id} had not heard that its parent has its last changes");
        let fix = format!(
            "none, if an import there has said \"site {id} has left\"; else `rowcast verify` names the rows that differ"
        );
        return vec![Finding::warning(message).with_fix(fix)];
    }
    if pending > 0 && !status.edges.is_empty() {
        let message =
            format!("site {id} had {} pending, which its neighbours will not get", count(pending, "change"));
        findings.push(
            Finding::warning(message)
                .with_fix("the rows are still here; `rowcast verify` names those that differ"),
        );
    }
    if parked > 0 {
        let message = format!("site {id} had {} parked, which it will not apply", count(parked, "change"));
        findings.push(Finding::warning(message));
    }
    if let Some(parent) = status.parent {
        let message = format!("its parent, site {parent}, goes on keeping changes for it");
        findings.push(Finding::warning(message).with_fix(format!("rowcast site leave PARENT_URL --id {id}")));
    }
    findings
}
