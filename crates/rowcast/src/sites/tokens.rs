//! `site token` and `site restored`.

use rowcast_model::Result;
use serde_json::json;

use super::location;
use super::output::report;
use crate::cli::{SiteArguments, TokenArguments};

pub fn run(arguments: &TokenArguments) -> Result<()> {
    let (mut site, id) = (location::open(&arguments.site.url)?, arguments.id);
    if arguments.revoke {
        rowcast_sites::revoke_token(&mut *site, id)?;
        return report(
            arguments.site.json,
            &json!({ "revoked": id }),
            &format!("the token of site {id} is revoked"),
        );
    }
    let below = arguments.below.as_ref().map(|below| &below.0[..]);
    let token = rowcast_sites::issue_token(&mut *site, id, below)?.reveal();
    report(arguments.site.json, &json!({ "id": id, "token": token }), &token)
}

pub fn confirm_restore(arguments: &SiteArguments) -> Result<()> {
    let children = rowcast_sites::confirm_restore(&mut *location::open(&arguments.url)?)?;
    let text = match Vec::from_iter(children.iter().map(ToString::to_string)).join(", ") {
        none if none.is_empty() => "no child has a token, so each sync notices a restore by itself".into(),
        ids => format!("these children may now give back what the restore has lost, once each: {ids}"),
    };
    report(arguments.json, &json!({ "children": children }), &text)
}
