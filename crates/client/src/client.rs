use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use ureq::http::Response;
use ureq::{Agent, Body, BodyReader};

use crate::endpoint::{Endpoint, escaped};
use crate::instances::Instances;
use crate::retry::Backoff;
use crate::transport::{Habits, Trusted, agent};
use crate::{Error, ErrorKind, ReadOptions, Reader, Result, SqlOutcome};

const DEFAULT_RETRY_TIMEOUT: Duration = Duration::from_secs(600);
/// Several heartbeats.
const DEFAULT_SILENCE_TIMEOUT: Duration = Duration::from_secs(20);
const HABITS: Habits = Habits {
    user_agent: concat!("rowcast-client/", env!("CARGO_PKG_VERSION")),
    // Well below the time after which the server closes an idle connection, so that no request meets that.
    reuse_connections_for: Duration::from_millis(500),
};
/// A stream may move while we are on our way to it.
const MOST_REDIRECTS: usize = 3;
const MAX_ANSWER_BYTES: u64 = 1 << 30;

type Sent = Result<Response<Body>, ureq::Error>;

/// A server and a user. Clones are cheap, share their connections, and may be used from any thread.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    endpoint: Endpoint,
    instances: Instances,
    authorization: String,
    pub(crate) retry_timeout: Duration,
    silence_timeout: Duration,
    has_reached_server: Arc<AtomicBool>,
}

impl Client {
    /// Checks the URL of the server's HTTP port, such as `http://127.0.0.1:7480`. It does not connect yet.
    ///
    /// `https://` trusts the system's certificate authorities. An HTTP proxy named in the environment is
    /// used for all hosts but loopback.
    pub fn new(url: &str, user: &str, password: &str) -> Result<Self> {
        let endpoint = Endpoint::parse(url)?;
        if user.contains(':') {
            return Err(Error::new(ErrorKind::Usage, "HTTP cannot carry a user name that has a colon"));
        }
        Ok(Self {
            agent: agent(&endpoint, Trusted::System, HABITS)?,
            instances: Instances::new(vec![endpoint.clone()]),
            endpoint,
            authorization: format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))),
            retry_timeout: DEFAULT_RETRY_TIMEOUT,
            silence_timeout: DEFAULT_SILENCE_TIMEOUT,
            has_reached_server: Arc::default(),
        })
    }

    /// Trusts the certificates in `pem` in place of the system's. Each is an authority, or else the
    /// server's own certificate, which then holds whatever its names and dates.
    pub fn with_trusted_certificate(self, pem: &[u8]) -> Result<Self> {
        if !self.endpoint.is_tls {
            return Err(Error::new(ErrorKind::Usage, "a certificate is given, but the URL is not for TLS")
                .with_fix("begin the URL with https://"));
        }
        Ok(Self { agent: agent(&self.endpoint, Trusted::Pem(pem), HABITS)?, ..self })
    }

    /// Names another instance of the same cluster, to turn to when one cannot be reached. The one that serves
    /// a stream need not be named, as any other tells the way to it. All must have TLS, or none.
    pub fn with_other_instance(self, url: &str) -> Result<Self> {
        let other = Endpoint::parse(url)?;
        if other.is_tls != self.endpoint.is_tls {
            return Err(Error::new(ErrorKind::Usage, "one instance's URL is for TLS, and another's is not")
                .with_fix("begin all with https://, or all with http://"));
        }
        Ok(Self { instances: Instances::new([self.instances.all(), vec![other]].concat()), ..self })
    }

    /// How long reads and acknowledgements go on trying in one outage: 10 minutes unless set, and for
    /// ever with `Duration::MAX`. A client that has never reached its server does not wait for it.
    #[must_use]
    pub fn with_retry_timeout(self, timeout: Duration) -> Self {
        Self { retry_timeout: timeout, ..self }
    }

    /// How long a connection may be silent before it counts as dead: 20 seconds unless set. An idle
    /// stream has a heartbeat at least every 5 seconds.
    #[must_use]
    pub fn with_silence_timeout(self, timeout: Duration) -> Self {
        let silence_timeout = timeout.clamp(Duration::from_millis(1), Duration::from_secs(u32::MAX.into()));
        Self { silence_timeout, ..self }
    }

    /// Connects as the stream's one reader.
    pub fn read(&self, stream: &str, options: ReadOptions) -> Result<Reader> {
        Reader::open(self.clone(), stream, options)
    }

    /// Says that all up to `position` is applied. The server makes that durable within the stream's
    /// `CHECKPOINT_INTERVAL`. A position before the last acknowledged one changes nothing.
    pub fn acknowledge(&self, stream: &str, position: &str) -> Result<()> {
        self.send_acknowledgement(stream, &json!({ "position": position }))
    }

    /// As [`acknowledge`](Self::acknowledge), but returns only once the position is on the server's disk.
    pub fn acknowledge_durably(&self, stream: &str, position: &str) -> Result<()> {
        self.send_acknowledgement(stream, &json!({ "position": position, "durable": true }))
    }

    /// Runs statements, with `parameters` as `$1`, `$2` and so on. `source` may be `None` if the server
    /// has just one. A statement that fails is [`SqlOutcome::error`], not `Err`. Nothing is tried twice.
    pub fn sql(&self, source: Option<&str>, text: &str, parameters: &[Value]) -> Result<SqlOutcome> {
        let request = json!({ "sql": text, "source": source, "parameters": parameters });
        // A statement such as TEST is silent for as long as it takes.
        let response = self.post(&format!("{}/v1/sql", self.endpoint.url), &request, None);
        let mut response = self.answered(&self.endpoint, response)?;
        let body = body_of(&self.endpoint, &mut response)?;
        serde_json::from_slice(&body).map_err(|_| refusal(&response, &body))
    }

    /// The time to wait for a server that cannot be reached. A mistyped address should fail at once.
    pub(crate) fn outage_limit(&self) -> Duration {
        if self.has_reached_server.load(Ordering::Relaxed) { self.retry_timeout } else { Duration::ZERO }
    }

    pub(crate) fn open_events(
        &self,
        stream: &str,
        options: &ReadOptions,
    ) -> Result<(Endpoint, BodyReader<'static>)> {
        let after = options.after.iter().map(|position| format!("after={}", escaped(position)));
        let format = options.format.iter().map(|format| format!("format={}", escaped(format)));
        let query: Vec<_> =
            after.chain(format).chain(options.until_caught_up.then(|| "until=caught-up".into())).collect();
        let route = if query.is_empty() { "events".into() } else { format!("events?{}", query.join("&")) };
        let (endpoint, response) = self.call(stream, &route, |url| {
            let request = (self.agent.get(url))
                .header("authorization", &self.authorization)
                .header("accept-encoding", if options.compressed { "gzip" } else { "identity" });
            request.config().timeout_per_read(Some(self.silence_timeout)).build().call()
        })?;
        Ok((endpoint, response.into_body().into_reader()))
    }

    /// Makes a request of the instance that serves the stream. It tries each known instance once.
    fn call(
        &self,
        stream: &str,
        route: &str,
        send: impl Fn(&str) -> Sent,
    ) -> Result<(Endpoint, Response<Body>)> {
        let (mut redirects, mut failures) = (0, 0);
        loop {
            let endpoint = self.instances.for_stream(stream);
            let error = match self.answered(&endpoint, send(&endpoint.stream_url(stream, route))) {
                Ok(response) if response.status().is_success() => return Ok((endpoint, response)),
                Ok(response) if response.status() == 307 && redirects < MOST_REDIRECTS => {
                    let location = response.headers().get("location").and_then(|value| value.to_str().ok());
                    self.instances.follow(stream, &endpoint, location.unwrap_or_default())?;
                    self.has_reached_server.store(true, Ordering::Relaxed);
                    redirects += 1;
                    continue;
                }
                Ok(mut response) => body_of(&endpoint, &mut response)
                    .map_or_else(|error| error, |body| refusal(&response, &body)),
                Err(error) => error,
            };
            if error.kind() != ErrorKind::Unreachable {
                return Err(error);
            }
            self.instances.pass_over(stream, &endpoint);
            failures += 1;
            if failures >= self.instances.all().len() {
                return Err(error);
            }
        }
    }

    fn send_acknowledgement(&self, stream: &str, request: &Value) -> Result<()> {
        let mut backoff = Backoff::new();
        loop {
            let response =
                self.call(stream, "ack", |url| self.post(url, request, Some(self.silence_timeout)));
            match response.and_then(|(endpoint, mut response)| body_of(&endpoint, &mut response)) {
                Err(error) if error.kind() == ErrorKind::Unreachable => {
                    if !backoff.pause_within(self.outage_limit()) {
                        return Err(error);
                    }
                }
                outcome => return outcome.map(drop),
            }
        }
    }

    fn post(&self, url: &str, body: &Value, silence_timeout: Option<Duration>) -> Sent {
        let request = self.agent.post(url).header("authorization", &self.authorization);
        let request = request.content_type("application/json").config().timeout_per_read(silence_timeout);
        request.build().send(body.to_string())
    }

    fn answered(&self, endpoint: &Endpoint, response: Sent) -> Result<Response<Body>> {
        let response = response.map_err(|error| endpoint.failure(error))?;
        if response.status().is_success() {
            self.has_reached_server.store(true, Ordering::Relaxed);
        }
        Ok(response)
    }

    /// So that the next attempt goes to another instance, if one is known.
    pub(crate) fn lost(&self, stream: &str, endpoint: &Endpoint, cause: impl fmt::Display) -> Error {
        self.instances.pass_over(stream, endpoint);
        endpoint.unreachable(cause)
    }
}

fn body_of(endpoint: &Endpoint, response: &mut Response<Body>) -> Result<Vec<u8>> {
    let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec();
    body.map_err(|error| endpoint.failure(error))
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("url", &self.endpoint.url).finish_non_exhaustive()
    }
}

fn refusal(response: &Response<Body>, body: &[u8]) -> Error {
    Error::refused(response.status().as_u16(), response.headers().contains_key("retry-after"), body)
}
