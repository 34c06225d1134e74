//! Who sends a request: a program with Basic authentication, or the manager's page with its cookie.

use std::net::IpAddr;
use std::time::Instant;

use axum::body::Body;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use rowcast_model::{Error, ErrorKind};
use rowcast_streams::{ADMIN, Deed, User};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::Peer;
use super::refusal::Refusal;
use super::request::{JsonBody, header_text, json_body, require_json};
use super::sessions::{LIFETIME, Secrets, Sessions};
use super::throttle::Throttle;
use super::{Port, blocking};

/// The page sends it with every request, with its session's proof once it has one.
const PROOF_HEADER: &str = "rowcast-proof";

pub(crate) struct Logins {
    sessions: Mutex<Sessions>,
    throttle: Mutex<Throttle>,
    /// A browser shares cookies between the ports of a host, so the name has the port in it.
    cookie_name: String,
    is_secure: bool,
}

impl Logins {
    pub fn new(port: u16, is_secure: bool) -> Self {
        Self {
            sessions: Mutex::default(),
            throttle: Mutex::default(),
            cookie_name: format!("rowcast_{port}"),
            is_secure,
        }
    }

    pub fn issue_ticket(&self) -> Result<String, Error> {
        self.sessions.lock().issue_ticket(Instant::now())
    }

    fn cookie<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        let lines = headers
            .get_all(header::COOKIE)
            .iter()
            .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let mut pairs = lines.filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='));
        pairs.find(|(name, _)| *name == self.cookie_name).map(|(_, value)| value)
    }

    fn set_cookie(&self, value: &str, seconds: u64) -> [(header::HeaderName, String); 1] {
        let (name, secure) = (&self.cookie_name, if self.is_secure { "; Secure" } else { "" });
        [(
            header::SET_COOKIE,
            format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"),
        )]
    }
}

pub struct LoggedIn(pub User);

impl FromRequestParts<Port> for LoggedIn {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, port: &Port) -> Result<Self, Refusal> {
        require_same_site(&parts.headers)?;
        let proof = header_text(&parts.headers, PROOF_HEADER);
        // A password that the browser remembers must not undo the page's logout.
        if let Some((name, password)) = credentials(&parts.headers).filter(|_| proof.is_none()) {
            let (port, Peer(address)) = (port.clone(), parts.extensions.get().copied().unwrap_or_default());
            return blocking(move || port.check_password(address, &name, &password).map(Self)).await;
        }
        let Some(proof) = proof else {
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, "this route needs a user and a password")
                .with_fix("use Basic authentication, as in curl -u USER"));
        };
        port.session_user(&parts.headers, proof).map(Self).ok_or_else(|| {
            Refusal::needing_session(Error::failed("you are not logged in").with_fix("log in again"))
        })
    }
}

impl Port {
    fn session_user(&self, headers: &HeaderMap, proof: &str) -> Option<User> {
        let session =
            self.logins.sessions.lock().find(self.logins.cookie(headers)?, proof, Instant::now())?;
        let (user, secret) = self.instance.scram_secret(&session.user);
        user.filter(|_| secret.salt == session.salt)
    }

    fn check_password(&self, address: IpAddr, name: &str, password: &str) -> Result<User, Refusal> {
        let is_closed = |throttle: &Throttle| throttle.is_closed(address, name, Instant::now());
        if is_closed(&self.logins.throttle.lock()) {
            return Err(Refusal::too_many_logins());
        }
        let outcome = self.instance.log_in(name, password);
        // Again, or guesses that are sent at once would all be answered.
        let mut throttle = self.logins.throttle.lock();
        match outcome {
            _ if is_closed(&throttle) => Err(Refusal::too_many_logins()),
            Err(error) if error.kind == ErrorKind::Denied => {
                let is_new = throttle.note_failure(address, name, password, Instant::now());
                drop(throttle);
                if is_new {
                    // What is no user's name may be a password in the wrong field.
                    let user = self.instance.scram_secret(name).0;
                    self.note_login(
                        user.as_ref().map_or("(unknown)", User::name),
                        address,
                        Some(&error.cause),
                    );
                }
                Err(Refusal::with_status(StatusCode::UNAUTHORIZED, error))
            }
            outcome => Ok(outcome?),
        }
    }

    fn note_login(&self, user: &str, address: IpAddr, error: Option<&str>) {
        let deed = Deed {
            user: user.into(),
            action: "log in".into(),
            detail: format!("from {address}"),
            ..Deed::default()
        };
        self.instance.audit.record(&deed, error);
    }

    fn describe(&self, user: &User, proof: Option<&str>) -> Json<Value> {
        Json(json!({
            "user": user.name(),
            "is_admin": user.is_admin(),
            "has_capture": self.instance.require_capture(user).is_ok(),
            "proof": proof,
            "instance": self.instance.name(),
            "version": env!("CARGO_PKG_VERSION"),
        }))
    }
}

/// A browser adds a remembered password to the requests of any page.
fn require_same_site(headers: &HeaderMap) -> Result<(), Refusal> {
    let is_cross_site = match (header_text(headers, "sec-fetch-site"), header_text(headers, header::ORIGIN)) {
        // The browser's own word holds also behind a proxy that changes the Host header.
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => !(origin.split_once("://").zip(header_text(headers, header::HOST)))
            .is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host)),
        (None, None) => false,
    };
    if is_cross_site {
        return Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "a web page of another site may not use this server",
        )
        .with_fix("send the request from a program, with no Origin header"));
    }
    Ok(())
}

fn credentials(headers: &HeaderMap) -> Option<(String, String)> {
    let (scheme, encoded) = header_text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    let decoded =
        BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let (name, password) = str::from_utf8(&decoded).ok()?.split_once(':')?;
    Some((name.to_owned(), password.to_owned()))
}

/// Untagged, so that no error quotes the password.
#[derive(Deserialize)]
#[serde(untagged, expecting = "it needs user and password, or ticket")]
enum Login {
    Password { user: String, password: String },
    Ticket { ticket: String },
}

impl JsonBody for Login {
    const MAX_KILOBYTES: usize = 8;
    const EXAMPLE: &str = r#"{"user": "admin", "password": "..."}"#;
}

pub async fn log_in(
    State(port): State<Port>,
    Extension(Peer(address)): Extension<Peer>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    require_same_site(&headers)?;
    require_json(&headers)?;
    let login: Login = json_body(body, port.limits.request_timeout).await?;
    blocking(move || {
        // Before the check, so that a password which changes meanwhile ends the session.
        let name = if let Login::Password { user, .. } = &login { user } else { ADMIN };
        let (known, secret) = port.instance.scram_secret(name);
        let user = match &login {
            Login::Password { user, password } => {
                port.check_password(address, user, password).map_err(Refusal::without_prompt)?
            }
            Login::Ticket { ticket } => known
                .filter(|_| port.logins.sessions.lock().redeem(ticket, Instant::now()))
                .ok_or_else(|| {
                    let error = Error::failed("this link has been used, or is more than an hour old");
                    Refusal::needing_session(error.with_fix("log in with a password"))
                })?,
        };
        let Secrets { cookie, proof } =
            port.logins.sessions.lock().open(user.name(), secret.salt, Instant::now())?;
        port.note_login(user.name(), address, None);
        Ok((port.logins.set_cookie(&cookie, LIFETIME.as_secs()), port.describe(&user, Some(&proof)))
            .into_response())
    })
    .await
}

pub async fn who(State(port): State<Port>, LoggedIn(user): LoggedIn) -> Json<Value> {
    port.describe(&user, None)
}

pub async fn log_out(
    State(port): State<Port>,
    LoggedIn(user): LoggedIn,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    blocking(move || {
        port.logins.sessions.lock().close(port.logins.cookie(&headers).unwrap_or_default());
        port.instance
            .audit
            .record(&Deed { user: user.name().into(), action: "log out".into(), ..Deed::default() }, None);
        Ok((port.logins.set_cookie("", 0), Json(json!({}))).into_response())
    })
    .await
}
