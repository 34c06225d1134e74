//! The parent's end, for a server's routes to call. Whatever the number of children, it works on a few
//! threads, each with one connection to the database.

mod calls;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rowcast_capture::StopFlag;
use rowcast_model::{ByteSize, Error, ErrorKind, Result};
use rowcast_sites::engine::Database;
use rowcast_sites::{Cut, EdgeName, Signing, Standpoint, Token, issued_token};

use self::calls::Calls;
pub use self::calls::PendingCall;
use self::watch::Watch;
use crate::protocol::parse_authorization;
use crate::{Piece, Proof, Wait};

const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// A site that children may call.
pub trait ParentDatabase: Send + Sync {
    /// As in the config.
    fn name(&self) -> &str;

    fn max_package_size(&self) -> ByteSize;

    /// Lends a connection.
    fn lend(&self, work: &mut dyn FnMut(&mut dyn Database) -> Result<()>) -> Result<()>;
}

impl dyn ParentDatabase {
    fn with<T>(&self, mut work: impl FnMut(&mut dyn Database) -> Result<T>) -> Result<T> {
        let mut done = Err(Error::stopped());
        self.lend(&mut |db| work(db).map(|outcome| done = Ok(outcome))).and(done)
    }
}

struct Parent {
    database: Arc<dyn ParentDatabase>,
    watch: Watch,
    /// Keeps the looks at tokens to one connection.
    lookup: Mutex<()>,
}

/// A child that has shown a good token.
#[derive(Clone)]
pub struct Caller {
    parent: Arc<Parent>,
    token: Token,
}

/// Its threads begin with the first call, and end once the stop flag is raised.
pub struct Gate {
    parents: Vec<Arc<Parent>>,
    calls: Calls,
}

impl Gate {
    pub fn new(databases: Vec<Arc<dyn ParentDatabase>>, stop: &StopFlag) -> Self {
        let parent = |database: Arc<dyn ParentDatabase>| {
            Arc::new(Parent {
                watch: Watch::new(database.clone(), stop.clone()),
                database,
                lookup: Mutex::new(()),
            })
        };
        Self { parents: databases.into_iter().map(parent).collect(), calls: Calls::new(stop.clone()) }
    }

    /// Blocks. It reads the database each time, so a token that is revoked gets no further byte.
    pub fn log_in(&self, authorization: &str) -> Result<Caller> {
        let (edge, signature) = parse_authorization(authorization).ok_or_else(no_such_token)?;
        let caller = self.find(edge)?;
        if caller.token.has_signed(Signing::Login, &[], &signature) {
            Ok(caller)
        } else {
            Err(no_such_token())
        }
    }

    /// Blocks.
    pub fn vouch(&self, edge: &str, certificate: &str) -> Result<Proof> {
        Ok(Proof::of(certificate, &self.find(EdgeName::parse(edge).ok_or_else(no_such_token)?)?.token))
    }

    fn find(&self, edge: EdgeName) -> Result<Caller> {
        let mut failure = no_such_token();
        for parent in &self.parents {
            let _one_at_a_time = parent.lookup.lock();
            match parent.database.with(|db| issued_token(db, edge)) {
                Ok(Some(token)) => return Ok(Caller { parent: parent.clone(), token }),
                Ok(None) => {}
                Err(error) => {
                    tracing::debug!(site = parent.database.name(), "cannot look a token up: {}", error.cause);
                    failure = Error::new(
                        ErrorKind::Unreachable,
                        "the server cannot use a site's database just now",
                    )
                    .with_fix("run `rowcast check` on the parent's database");
                }
            }
        }
        Err(failure)
    }

    /// Blocks.
    pub fn receive(&self, caller: &Caller, piece: &Piece, bytes: &[u8]) -> Result<Arc<PendingCall>> {
        self.calls.receive(caller, piece, bytes)
    }
}

impl Caller {
    /// Whether there is news, as soon as there is.
    pub async fn wait_for_news(&self, wait: Wait) -> Result<bool> {
        let has = Standpoint { cut: Cut(wait.cut), plan_token: wait.plan };
        let news = self.parent.watch.wait(self.token.edge.child, has);
        let waited = tokio::time::timeout(LONGEST_WAIT.min(Duration::from_secs(wait.seconds)), news).await;
        waited.map_or(Ok(false), |news| news.map(|()| true))
    }
}

fn no_such_token() -> Error {
    Error::new(ErrorKind::Denied, "no site that it serves has issued this token, or it is revoked").with_fix(
        "give the parent a [sites.NAME] section in that server's config, and make a token with `rowcast site token URL --id N`",
    )
}
