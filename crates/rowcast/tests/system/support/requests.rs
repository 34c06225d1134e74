//! Requests to a [`Served`] server's HTTP port, made without Rowcast's own client.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use ureq::http::Response;
use ureq::{Agent, Body, BodyReader};

use super::server::{ADMIN_PASSWORD, Served};
use super::wait::wait_until;

/// For a whole response, as heartbeats would keep a test that waits in vain alive for ever.
const PATIENCE: Duration = Duration::from_secs(180);

/// A request that the server turned down. The status is 0 if it could not be reached.
#[derive(Debug)]
pub struct Refusal {
    pub status: u16,
    pub body: String,
}

/// The lines of a response, parsed. They end where the connection does; dropping this hangs up.
pub struct Events(BufReader<BodyReader<'static>>);

impl Events {
    /// The next whole line, as it was sent.
    pub fn next_line(&mut self) -> Option<String> {
        let mut line = Vec::new();
        match self.0.read_until(b'\n', &mut line) {
            Err(error) if error.to_string().contains("timeout") => panic!("timed out reading events"),
            Ok(_) if line.pop() == Some(b'\n') => Some(String::from_utf8(line).expect("a line is UTF-8")),
            _ => None,
        }
    }
}

impl Iterator for Events {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        self.next_line().map(|line| serde_json::from_str(&line).expect("a line is JSON"))
    }
}

impl Served {
    /// Runs SQL as admin, and gives the rows of its last statement as objects.
    #[track_caller]
    pub fn sql(&self, text: &str) -> Vec<Value> {
        self.sql_on(None, text)
    }

    /// The same, on one of several sources.
    #[track_caller]
    pub fn sql_on<'a>(&self, source: impl Into<Option<&'a str>>, text: &str) -> Vec<Value> {
        let (source, mut outcome) = (source.into(), Value::Null);
        // A first connection waits for the transactions of other tests on a shared server.
        wait_until("the source has connected", || {
            outcome = self.sql_as("admin", ADMIN_PASSWORD, source, text);
            let is_early =
                outcome["error"]["message"].as_str().is_some_and(|m| m.contains("still connecting"));
            !is_early || outcome["results"].get(0).is_some()
        });
        assert!(outcome["error"].is_null(), "{}\nin: {text}", outcome["error"]);
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let result = list(&outcome["results"]).pop().unwrap_or_default();
        let names = list(&result["columns"]).into_iter().map(|name| name.as_str().unwrap().to_owned());
        list(&result["rows"]).iter().map(|row| names.clone().zip(list(row)).collect()).collect()
    }

    /// The whole answer, with `results` and `error`.
    #[track_caller]
    pub fn sql_as(&self, user: &str, password: &str, source: Option<&str>, text: &str) -> Value {
        let mut request = json!({ "sql": text });
        if let Some(source) = source {
            request["source"] = source.into();
        }
        let body = match self.post(user, password, "/v1/sql", &request) {
            Ok(body) | Err(Refusal { body, .. }) => body,
        };
        serde_json::from_str(&body).unwrap_or_else(|_| panic!("not JSON: {body}\nin: {text}"))
    }

    /// The error of SQL that must fail, as `SQLSTATE: MESSAGE` and a line `fix: FIX`.
    #[track_caller]
    pub fn sql_error(&self, text: &str) -> String {
        let outcome = self.sql_as("admin", ADMIN_PASSWORD, None, text);
        assert!(outcome["error"].is_object(), "no error, but {outcome}\nin: {text}");
        let part = |name| outcome["error"][name].as_str().unwrap_or_default();
        format!("{}: {}\nfix: {}", part("sqlstate"), part("message"), part("fix"))
    }

    /// Every line from the stream's checkpoint until it is caught up, the `end` line too. Acknowledges nothing.
    #[track_caller]
    pub fn read_all(&self, stream: &str) -> Vec<Value> {
        let events: Vec<_> = self.open(stream, "until=caught-up").collect();
        let last = events.last().cloned().unwrap_or_default();
        assert!(last["op"] == "end" && last["reason"] == "caught-up", "the last line is {last}");
        events
    }

    /// Connects as the stream's reader. `query` is empty, or like `after=POSITION&until=caught-up`.
    #[track_caller]
    pub fn open(&self, stream: &str, query: &str) -> Events {
        self.open_as("admin", ADMIN_PASSWORD, stream, query).expect("the stream can be read")
    }

    pub fn open_as(&self, user: &str, password: &str, stream: &str, query: &str) -> Result<Events, Refusal> {
        let url = format!("{}/v1/streams/{stream}/events?{}", self.http_url(), query.trim_start_matches('?'));
        let request = agent().get(url.trim_end_matches('?')).header("Authorization", basic(user, password));
        Ok(Events(BufReader::new(accepted(request.call())?.into_reader())))
    }

    /// `position` is text, or the JSON string from an event.
    #[track_caller]
    pub fn ack(&self, stream: &str, position: impl serde::Serialize) {
        self.try_ack(stream, position).expect("the position is taken");
    }

    pub fn try_ack(&self, stream: &str, position: impl serde::Serialize) -> Result<String, Refusal> {
        let path = format!("/v1/streams/{stream}/ack");
        self.post("admin", ADMIN_PASSWORD, &path, &json!({ "position": position }))
    }

    pub fn post(&self, user: &str, password: &str, path: &str, body: &Value) -> Result<String, Refusal> {
        let request = agent().post(self.http_url() + path).header("Authorization", basic(user, password));
        text_of(accepted(request.content_type("application/json").send(body.to_string()))?)
    }
}

fn agent() -> Agent {
    #[allow(deprecated, reason = "it is the provider that the product uses")]
    let provider = std::sync::Arc::new(rustls::crypto::ring::default_provider());
    let tls = ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
    let any_certificate = tls.disable_verification(true).build();
    let config = Agent::config_builder().proxy(None).http_status_as_error(false).accept_encoding("identity");
    config.tls_config(any_certificate).timeout_global(Some(PATIENCE)).build().new_agent()
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
}

fn accepted(response: Result<Response<Body>, ureq::Error>) -> Result<Body, Refusal> {
    let (head, body) = response.map_err(unreached)?.into_parts();
    match head.status.is_success() {
        true => Ok(body),
        false => Err(Refusal { status: head.status.as_u16(), body: text_of(body)? }),
    }
}

fn text_of(body: Body) -> Result<String, Refusal> {
    body.into_with_config().limit(1 << 30).read_to_string().map_err(unreached)
}

fn unreached(error: ureq::Error) -> Refusal {
    Refusal { status: 0, body: error.to_string() }
}
