//! Posts one body until it has an answer that counts.

use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rowcast_capture::Finding;
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_sinks::Context;
use ureq::http::StatusCode;
use ureq::{Agent, Proxy, ProxyProtocol};

use super::{Webhook, signature};
use crate::tls;
use crate::waiting::unless_stopped;

/// A short outage is sat out here, so that the batch and its id stay the same. A longer one is reported.
const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
const ANSWER_BYTES: u64 = 16 << 10;
/// Below the time after which common servers close an idle connection.
const REUSE_CONNECTIONS_FOR: Duration = Duration::from_millis(1500);

pub enum Verdict {
    Accepted,
    /// For what it holds. The text says so to people.
    Refused {
        is_too_large: bool,
        reason: String,
    },
}

struct Answer {
    status: StatusCode,
    retry_after: Option<Duration>,
    body: Vec<u8>,
}

pub struct Courier {
    webhook: Webhook,
    context: Context,
    agent: Agent,
}

impl Courier {
    pub fn new(webhook: &Webhook, context: &Context) -> Result<Self> {
        let is_http = |proxy: &Proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(if webhook.is_local { None } else { Proxy::try_from_env().filter(is_http) })
            .user_agent(concat!("rowcast/", env!("CARGO_PKG_VERSION")))
            .timeout_global(Some(webhook.timeout))
            .max_idle_age(REUSE_CONNECTIONS_FOR);
        if let Some(files) = &webhook.tls {
            config = config.tls_config(files.for_ureq()?);
        }
        Ok(Self { webhook: webhook.clone(), context: context.clone(), agent: config.build().into() })
    }

    pub fn deliver(&self, body: &[u8]) -> Result<Verdict> {
        let (id, body) = (signature::message_id(&self.context.id, body), Arc::from(body));
        let mut attempt = 0;
        loop {
            let (outcome, retry_after) = match self.post(&id, &body) {
                Ok(answer) => (self.judge(&answer), answer.retry_after),
                Err(error) => (Err(error), None),
            };
            let error = match outcome {
                Err(error) if matches!(error.kind, ErrorKind::Unreachable | ErrorKind::Busy) => error,
                outcome => return outcome,
            };
            if let Some(asked) = retry_after.filter(|asked| !asked.is_zero()) {
                let message =
                    format!("{}, and asks for a pause of {} s", error.cause, asked.as_secs().max(1));
                self.context.observer.notice(&Finding::warning(message));
                self.context.stop.sleep(asked);
            }
            attempt += 1;
            if attempt == ATTEMPTS {
                self.context.stop.check()?;
                return Err(error);
            }
            let pause = (FIRST_PAUSE * (1 << attempt)).mul_f64(0.5 + fastrand::f64() / 2.0);
            self.context.stop.sleep(pause.saturating_sub(retry_after.unwrap_or_default()));
        }
    }

    fn post(&self, id: &str, body: &Arc<[u8]>) -> Result<Answer> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let mut request = self.agent.post(&self.webhook.uri);
        for (name, value) in &self.webhook.headers {
            request = request.header(name, value);
        }
        request = request.header("webhook-id", id).header("webhook-timestamp", now);
        if let Some(signer) = &self.webhook.signer {
            request = request.header("webhook-signature", signer.sign(id, now, body));
        }
        let body = Arc::clone(body);
        let answer = unless_stopped(&self.context.stop, move || {
            let (head, answer) = request.send(&body[..])?.into_parts();
            let asked = head.headers.get("retry-after").and_then(|value| value.to_str().ok());
            let mut body = Vec::new();
            // The status has decided already, so a body that breaks off does no harm.
            let _ = answer.into_reader().take(ANSWER_BYTES).read_to_end(&mut body);
            let retry_after = asked.and_then(|text| retry_after(text, SystemTime::now()));
            Ok(Answer { status: head.status, retry_after, body })
        })?;
        answer.map_err(|error| self.failure(&error))
    }

    fn judge(&self, answer: &Answer) -> Result<Verdict> {
        let cause = format!("{} answers {}", self.webhook.name, answer.status.as_u16());
        let (kind, fix) = match answer.status.as_u16() {
            200..300 => return Ok(Verdict::Accepted),
            status @ (400 | 413 | 422) => {
                let words = self.without_secrets(&answer.body);
                let reason = if words.is_empty() { cause } else { format!("{cause} ({words})") };
                return Ok(Verdict::Refused { is_too_large: status == 413, reason });
            }
            408 | 409 | 425 | 429 => (ErrorKind::Busy, "wait, or give the receiver more capacity"),
            500.. => (ErrorKind::Unreachable, "look at the receiver's log"),
            300..400 => {
                (ErrorKind::Failed, "use the URL that it redirects to, as redirects are not followed")
            }
            401 | 403 => (ErrorKind::Denied, "check the option secret, and the login in the URL or a header"),
            _ => (ErrorKind::Failed, "check that the URL is right, and takes a POST of JSON"),
        };
        Err(Error::new(kind, cause).with_fix(fix))
    }

    /// Error pages like to repeat the request.
    fn without_secrets(&self, answer: &[u8]) -> String {
        let Webhook { uri, headers, .. } = &self.webhook;
        let values = headers.iter().filter(|(name, _)| *name != "content-type");
        let values = values.filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next());
        let in_query =
            uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.splitn(2, '=').last());
        let secrets = uri.path().split('/').chain(in_query).chain(values).filter(|secret| secret.len() > 3);
        let text = String::from_utf8_lossy(answer).into_owned();
        crate::shown(&secrets.fold(text, |text, secret| text.replace(secret, "***")))
    }

    fn failure(&self, error: &ureq::Error) -> Error {
        let name = &self.webhook.name;
        let unreachable = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Unreachable, format!("cannot reach {name}: {cause}"))
                .with_fix("check that the receiver runs and listens there")
        };
        match error {
            ureq::Error::Rustls(cause) => tls::failure(name, cause),
            ureq::Error::Io(cause) => {
                tls::cause_of(cause).map_or_else(|| unreachable(cause), |cause| tls::failure(name, cause))
            }
            ureq::Error::Timeout(_) => unreachable(&format_args!("no answer in {:?}", self.webhook.timeout))
                .with_fix("check the receiver; if it is just slow, raise timeout or lower batch_events"),
            ureq::Error::Protocol(_) | ureq::Error::LargeResponseHeader(..) => {
                unreachable(&"its answer is not HTTP")
                    .with_fix("check the port, and whether it needs https://")
            }
            // Their text may hold the URL.
            ureq::Error::Http(_) | ureq::Error::BadUri(_) | ureq::Error::Tls(_) => {
                Error::failed(format!("cannot make a request to {name}")).with_fix("check the URL")
            }
            _ => unreachable(error),
        }
    }
}

fn retry_after(text: &str, now: SystemTime) -> Option<Duration> {
    let asked = match text.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(text.trim()).ok()?.duration_since(now).ok()?,
    };
    Some(asked.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_has_a_limit() {
        let read =
            |text| retry_after(text, UNIX_EPOCH + Duration::from_secs(50)).map(|pause| pause.as_secs());
        assert_eq!(read(" 7"), Some(7));
        assert_eq!(read("Thu, 01 Jan 1970 00:01:00 GMT"), Some(10));
        assert_eq!(read("18446744073709551615"), Some(3600));
        assert_eq!(["Thu, 01 Jan 1970 00:00:01 GMT", "-1", "soon"].map(read), [None; 3]);
    }
}
