//! Single requests to the parent's server, whose certificate an authority or the token vouches for.

use std::time::Duration;

use parking_lot::Mutex;
use rowcast_client::transport::{Endpoint, Habits, Trusted, agent};
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_sites::Token;
use ureq::Agent;
use ureq::http::{HeaderMap, Request, StatusCode};

use crate::protocol::authorization;
use crate::{MAX_PIECE_BYTES, Proof};

/// The time is below that after which the server closes an idle connection.
const HABITS: Habits = Habits { user_agent: "", reuse_connections_for: Duration::from_secs(5) };
/// A link that moves nothing for this long is given up, and dialled again.
pub const SILENCE: Duration = Duration::from_secs(8);

pub struct Dialler {
    endpoint: Endpoint,
    agent: Mutex<Agent>,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Dialler {
    pub fn new(url: &str) -> Result<Self> {
        let endpoint = Endpoint::parse(url.trim()).map_err(|error| {
            Error::usage(error.message().replace("server's", "parent's"))
                .with_fix("write it like https://hq.example.com:7480, and give the token apart")
        })?;
        if !endpoint.is_tls && !endpoint.is_local {
            return Err(Error::usage("http:// would let the network read the rows")
                .with_fix("use https://, with tls_cert and tls_key under the parent's [listen]"));
        }
        let agent = Mutex::new(agent(&endpoint, Trusted::System, HABITS).map_err(converted)?);
        Ok(Self { endpoint, agent })
    }

    pub fn url(&self) -> &str {
        &self.endpoint.url
    }

    /// With a body it is a POST. An error of the kind `Unreachable` may pass.
    pub fn ask(&self, token: &Token, route: &str, body: Option<&[u8]>, silence: Duration) -> Result<Reply> {
        let ask = || {
            let agent = self.agent.lock().clone();
            self.request(&agent, route, Some(&authorization(token)), body, silence)
        };
        let reply = match ask() {
            Err(error) if error.kind() == rowcast_client::ErrorKind::Tls => {
                self.pin(token).and_then(|()| ask().map_err(converted))
            }
            reply => reply.map_err(converted),
        };
        reply.and_then(|reply| self.unless_refused(reply))
    }

    /// Nothing secret is sent before the token has vouched for the certificate.
    fn pin(&self, token: &Token) -> Result<()> {
        let trusting = |trusted| agent(&self.endpoint, trusted, HABITS).map_err(converted);
        let route = format!("certificate?edge={}", token.edge);
        let reply =
            self.request(&trusting(Trusted::Anyone)?, &route, None, None, SILENCE).map_err(converted)?;
        let proof = serde_json::from_slice::<Proof>(&self.unless_refused(reply)?.body).ok();
        let proof = proof.filter(|proof| proof.is_by(token)).ok_or_else(|| {
            let cause = format!("neither an authority nor the token vouches for the certificate of {}", self.url());
            Error::new(ErrorKind::Denied, cause)
                .with_fix("check the URL, and that the token has not been revoked; if both are right, someone is in between")
        })?;
        *self.agent.lock() = trusting(Trusted::Pem(proof.certificate.as_bytes()))?;
        Ok(())
    }

    fn request(
        &self,
        agent: &Agent,
        route: &str,
        authorization: Option<&str>,
        body: Option<&[u8]>,
        silence: Duration,
    ) -> rowcast_client::Result<Reply> {
        let send = || {
            let request = Request::builder().uri(format!("{}/v1/sites/{route}", self.url()));
            let request = authorization
                .into_iter()
                .fold(request, |request, text| request.header("authorization", text));
            let request =
                request.method(if body.is_some() { "POST" } else { "GET" }).body(body.unwrap_or_default())?;
            // With no headers that an idle branch would pay for all day.
            let settings = agent.configure_request(request).accept("").accept_encoding("");
            let settings = settings.timeout_connect(Some(SILENCE)).timeout_per_write(Some(SILENCE));
            let (head, mut body) = agent.run(settings.timeout_per_read(Some(silence)).build())?.into_parts();
            let body = body.with_config().limit(2 * MAX_PIECE_BYTES as u64).read_to_vec()?;
            Ok(Reply { status: head.status, headers: head.headers, body })
        };
        send().map_err(|error| self.endpoint.failure(error))
    }

    fn unless_refused(&self, reply: Reply) -> Result<Reply> {
        let (status, url) = (reply.status, self.url());
        if status.is_success() {
            return Ok(reply);
        }
        let said = serde_json::from_slice::<serde_json::Value>(&reply.body).unwrap_or_default();
        let [message, fix] = ["message", "fix"].map(|field| said["error"][field].as_str());
        let kind = match status.as_u16() {
            408 | 429 | 500.. => ErrorKind::Unreachable,
            401 | 403 => ErrorKind::Denied,
            410 => ErrorKind::Busy,
            _ => ErrorKind::Failed,
        };
        let cause = message
            .map_or_else(|| format!("{url} answers {status}"), |message| format!("{url} says: {message}"));
        Err(Error::new(kind, cause)
            .with_fix(fix.unwrap_or("give the URL of the HTTP port of the parent's `rowcast serve`")))
    }
}

fn converted(error: rowcast_client::Error) -> Error {
    let kind = match error.kind() {
        rowcast_client::ErrorKind::Unreachable => ErrorKind::Unreachable,
        _ => ErrorKind::Failed,
    };
    Error { kind, cause: error.message().into(), fix: error.fix().map(Into::into) }
}
