//! Calls and answers as sealed bytes, for a child that has only a token and a way to send them.

use std::io::{Read, Seek};

use rowcast_model::{ByteSize, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

use super::calls::{Answer, Call, Line, answer, count_parked};
use super::header::has_left;
use super::sync::sync_by;
use super::trust::Trust;
use super::{Journals, SyncReport};
use crate::engine::{Database, Purpose};
use crate::grant::Grant;
use crate::seal::{Sealed, seal};
use crate::site::{look, transact};
use crate::{Package, Token, own_token};

/// In memory while it is small, and then in a nameless temporary file.
pub type Message = SpooledTempFile;

pub fn new_message() -> Message {
    Message::new(16 << 10)
}

/// Takes a call to the parent, and brings back its answer.
pub trait Carrier {
    fn carry(&mut self, call: Message) -> Result<Message>;
}

pub struct Remote<'a> {
    pub carrier: &'a mut dyn Carrier,
    pub token: &'a Token,
    pub max_package_size: ByteSize,
}

#[derive(Serialize, Deserialize)]
struct Fault {
    may_pass: bool,
    cause: String,
    fix: Option<String>,
}

impl Line for Remote<'_> {
    fn call(&mut self, call: Call, package: Option<&Package>) -> Result<(Answer, Option<Package>)> {
        let (edge, mut sealed) = (self.token.edge, new_message());
        seal(&mut sealed, (self.token, edge.child), &call, package)?;
        let mut answer = Sealed::read(self.carrier.carry(sealed)?, self.max_package_size)?;
        match answer.open(self.token, edge.child)? {
            (Ok(answer), package) => Ok((answer, package)),
            (Err(Fault { may_pass, cause, fix }), _) => {
                let kind = if may_pass { ErrorKind::Busy } else { ErrorKind::Failed };
                Err(Error { kind, cause, fix }.during(format_args!("at site {}", edge.parent)))
            }
        }
    }
}

/// The site keeps the token, once it has proved good.
pub fn sync_remote(
    db: &mut dyn Database,
    remote: &mut Remote<'_>,
    journals: &Journals,
) -> Result<SyncReport> {
    let (token, identity) = (remote.token, look(db, |_, site| Ok(site.identity))?);
    identity.require_own(token)?;
    let report = sync_by(remote, token.edge.parent, db, &identity, journals)?;
    own_token(db, Some(token)).map(|_| report)
}

/// Answers the call of the child that has this token. A failure is for `refuse`.
pub fn answer_call(
    db: &mut dyn Database,
    token: &Token,
    call: impl Read + Seek,
    max_package_size: ByteSize,
) -> Result<Message> {
    let (child, parent) = (token.edge.child, token.edge.parent);
    // Again, as the call may have waited for its turn.
    let grant =
        transact(db, Purpose::Look, |db| Grant::load(db, child))?.filter(|grant| grant.token == *token);
    let grant = grant
        .ok_or_else(|| Error::new(ErrorKind::Denied, format!("the token of site {child} is revoked")))?;
    let (call, package) = Sealed::read(call, max_package_size)?.open(token, parent)?;
    let (answer, package) = match &call {
        Call::Greet { header, .. } | Call::Close { header, .. } if grant.has_left && header.is_leaving => {
            let (_, parked) = transact(db, Purpose::Look, |db| count_parked(db, child))?;
            (Answer { parked, parked_from_child: parked, ..Answer::default() }, None)
        }
        _ if grant.has_left => return Err(has_left(child)),
        _ => {
            let trust = Trust::of(&grant, db.now().0);
            answer(db, child, &trust, call, package.as_ref())?
        }
    };
    let mut sealed = new_message();
    seal(&mut sealed, (token, parent), &Ok::<_, Fault>(answer), package.as_ref()).map(|()| sealed)
}

/// The answer that tells a child of a failure. Where the parent's database is, is none of its business.
pub fn refuse(token: &Token, error: &Error) -> Result<Message> {
    let may_pass = matches!(
        error.kind,
        ErrorKind::Unreachable | ErrorKind::Busy | ErrorKind::Stopped | ErrorKind::DiskFull
    );
    let fault = match may_pass {
        true => Fault {
            may_pass,
            cause: "it cannot use its database just now".into(),
            fix: Some("see its server's log".into()),
        },
        false => Fault { may_pass, cause: error.cause.clone(), fix: error.fix.clone() },
    };
    let mut sealed = new_message();
    seal(&mut sealed, (token, token.edge.parent), &Err::<Answer, _>(fault), None).map(|()| sealed)
}
