//! From the first byte to a known user and source.

use bytes::BytesMut;
use pgwire::api::auth::sasl::SCRAM_SHA_256_METHOD;
use pgwire::api::auth::sasl::scram::{ScramSecret, ScramServerAuth};
use pgwire::error::PgWireError;
use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::startup::{
    Authentication, BackendKeyData, GssEncRequest, NegotiateProtocolVersion, ParameterStatus,
    PasswordMessageFamily, SecretKey, SslRequest, Startup,
};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage};
use rowcast_model::{ErrorKind, Identifier};
use rowcast_streams::{Caller, Instance, User};

use super::Port;
use super::registry::Seat;
use super::wire::{Hangup, MAX_LOGIN_MESSAGE_BYTES, Wire, decode, violation};
use crate::sql::error::{SqlError, State, shortened};
use crate::sql::settings::ANNOUNCED;
use crate::sql::syntax::{Command, Statement, parse};

const TLS_HANDSHAKE: u8 = 0x16;
const CANCEL_CODE: [u8; 4] = 80_877_102u32.to_be_bytes();
/// What clients send as the database when their user names none.
const NO_SOURCE: [&str; 3] = ["", "postgres", "rowcast"];

pub fn log_in(port: &Port, wire: &mut Wire, seat: &Seat) -> Result<Caller, Hangup> {
    let startup = read_startup(port, wire)?;
    if !seat.is_admitted {
        let message = format!("the SQL port has its limit of {} connections", port.limits.max_connections);
        let fix = "close some, or raise max_connections in [listen]";
        return Err(SqlError::new(State::TOO_MANY_CONNECTIONS, message, fix).into());
    }
    if port.tls.is_some() && !wire.is_encrypted() {
        return Err(
            SqlError::new(State::LOGIN, "this server requires TLS", "connect with sslmode=require").into()
        );
    }
    let options: Vec<String> =
        startup.parameters.keys().filter(|key| key.starts_with("_pq_.")).cloned().collect();
    if startup.protocol_number_minor > 0 || !options.is_empty() {
        wire.send(NegotiateProtocolVersion::new(Startup::PROTOCOL_VERSION_3_0, options));
    }
    let parameter = |name| startup.parameters.get(name).map_or("", String::as_str);
    let user = authenticate(&port.instance, wire, parameter("user"))?;
    wire.send(Authentication::Ok);
    let mut caller = pick_source(&port.instance, user, parameter("database"))?;
    caller.current_schema = first_schema(parameter("search_path"), parameter("options"))?;
    for (name, value) in ANNOUNCED {
        wire.send(ParameterStatus::new(name.into(), value.into()));
    }
    let key = i64::from_be_bytes(seat.key);
    wire.send(BackendKeyData::new((key >> 32) as i32, SecretKey::I32(key as i32)));
    Ok(caller)
}

fn read_startup(port: &Port, wire: &mut Wire) -> Result<Startup, Hangup> {
    if let Some(config) = &port.tls
        && wire.peek()? == TLS_HANDSHAKE
    {
        wire.start_tls(config.clone())?;
    }
    // A client may ask for each of two kinds of encryption first.
    for _ in 0..3 {
        let frame = wire.read_frame(0, MAX_LOGIN_MESSAGE_BYTES)?;
        if let Some(key) = frame.get(4..).and_then(|body| body.strip_prefix(&CANCEL_CODE)) {
            port.registry.cancel(key);
            return Err(Hangup::Gone);
        } else if GssEncRequest::is_gss_enc_request_packet(&frame) {
            wire.send(GssEncResponse::Refuse);
            wire.flush()?;
        } else if SslRequest::is_ssl_request_packet(&frame) {
            let config = port.tls.clone().filter(|_| !wire.is_encrypted());
            wire.send(if config.is_some() { SslResponse::Accept } else { SslResponse::Refuse });
            wire.flush()?;
            config.map(|config| wire.start_tls(config)).transpose()?;
        } else {
            return decode_startup(frame);
        }
    }
    Err(violation("the client asked for encryption too often").into())
}

fn decode_startup(mut frame: BytesMut) -> Result<Startup, Hangup> {
    let startup = Startup::decode(&mut frame, &DecodeContext::default()).ok().flatten();
    Ok(startup.ok_or_else(|| violation("the client does not speak version 3 of PostgreSQL's protocol"))?)
}

/// An unknown user goes through the same steps as a wrong password, so that names cannot be probed.
fn authenticate(instance: &Instance, wire: &mut Wire, name: &str) -> Result<User, Hangup> {
    let failed = || {
        tracing::warn!(user = ?shortened(name), "refused a login on the SQL port");
        let message = format!("password authentication failed for user {:?}", shortened(name));
        SqlError::new(
            State::PASSWORD,
            message,
            "check the name and the password; admin can set one with ALTER USER",
        )
    };
    let malformed = |_: PgWireError| violation("the client does not follow SCRAM-SHA-256");
    let (user, secret) = instance.scram_secret(name);
    let verifier = ScramSecret::Verifier {
        salt: secret.salt,
        iterations: secret.iterations as usize,
        stored_key: secret.stored_key.to_vec(),
        server_key: secret.server_key.to_vec(),
    };
    let first = ask(wire, Authentication::SASL(vec![SCRAM_SHA_256_METHOD.into()]))?;
    let first = first.into_sasl_initial_response().map_err(malformed)?.data.unwrap_or_default();
    let (challenge, exchange) =
        ScramServerAuth::new().on_client_first_message_with_secret(&first, verifier).map_err(malformed)?;
    let proof =
        ask(wire, Authentication::SASLContinue(challenge.into()))?.into_sasl_response().map_err(malformed)?;
    let (Ok(signature), Some(user)) = (exchange.on_client_final_message(&proof.data), user) else {
        return Err(failed().into());
    };
    wire.send(Authentication::SASLFinal(signature.into()));
    Ok(user)
}

fn ask(wire: &mut Wire, question: Authentication) -> Result<PasswordMessageFamily, Hangup> {
    wire.send(question);
    wire.flush()?;
    match decode(wire.read_frame(1, MAX_LOGIN_MESSAGE_BYTES)?)? {
        PgWireFrontendMessage::PasswordMessageFamily(answer) => Ok(answer),
        PgWireFrontendMessage::Terminate(_) => Err(Hangup::Gone),
        _ => Err(violation("the client sent a request before it had logged in").into()),
    }
}

fn pick_source(instance: &Instance, user: User, database: &str) -> Result<Caller, SqlError> {
    let names_none = NO_SOURCE.contains(&database) || database.eq_ignore_ascii_case(user.name());
    match instance.caller(user.clone(), Some(database)) {
        Err(error) if error.kind == ErrorKind::NotFound && names_none => Ok(instance.caller(user, None)?),
        Err(error) if error.kind == ErrorKind::NotFound => {
            Err(SqlError { state: State::NO_DATABASE, ..error.into() })
        }
        outcome => Ok(outcome?),
    }
}

/// JDBC sends its `currentSchema` as `search_path`; libpq's users put that in `options`.
fn first_schema(search_path: &str, options: &str) -> Result<Option<Identifier>, SqlError> {
    let in_options = options.split_once("search_path=").and_then(|(_, rest)| rest.split(' ').next());
    let Some(path) = Some(search_path).filter(|path| !path.is_empty()).or(in_options) else {
        return Ok(None);
    };
    match parse(&format!("SET search_path = {path}")).as_deref() {
        Ok([Statement { command: Command::SetSchema { schema, .. }, .. }]) => Ok(schema.clone()),
        _ => Err(SqlError::new(
            State::BAD_VALUE,
            "search_path is not a list of schemas",
            "give a schema's name",
        )),
    }
}
