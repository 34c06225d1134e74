//! From an open socket to a session that is ready, with every setting that shapes a value pinned.

use bytes::BytesMut;
use postgres_protocol::authentication::{md5_hash, sasl};
use postgres_protocol::message::frontend;
use rowcast_model::{Error, Result};

use super::{Connection, Input, SqlError, passfile, transport, unexpected};
use crate::config::{ChannelBinding, Config};

/// Given at start-up, these win over the role's and the database's own.
const SETTINGS: [(&str, &str); 23] = [
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, YMD"),
    ("IntervalStyle", "postgres"),
    ("TimeZone", "UTC"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("lc_monetary", "C"),
    ("quote_all_identifiers", "off"),
    ("standard_conforming_strings", "on"),
    ("array_nulls", "on"),
    ("xmloption", "content"),
    ("exit_on_error", "off"),
    // With this off, a query that row security would trim fails instead.
    ("row_security", "off"),
    ("statement_timeout", "0"),
    ("lock_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
    ("default_transaction_read_only", "off"),
    ("default_transaction_isolation", "read committed"),
    ("synchronous_commit", "local"),
    ("client_min_messages", "warning"),
    ("jit", "off"),
    ("max_parallel_workers_per_gather", "0"),
    ("synchronize_seqscans", "off"),
];

/// These are not in every version, where naming them at start-up would fail.
const NEWER_SETTINGS: &str = "
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN ('idle_session_timeout', 'transaction_timeout');
    -- The server would refuse for ever to send a value that is not UTF-8, so such bytes come as they are.
    SELECT set_config('client_encoding', 'SQL_ASCII', false) WHERE current_setting('server_encoding') = 'SQL_ASCII'";

pub fn log_in(connection: &mut Connection, config: &Config, for_replication: bool) -> Result<(), SqlError> {
    let identity = [
        ("user", &config.user),
        ("database", &config.database),
        ("application_name", &config.application_name),
    ];
    let parameters = (identity.into_iter().map(|(name, value)| (name, value.as_str())))
        .chain(config.options.as_deref().map(|options| ("options", options)))
        .chain(for_replication.then_some(("replication", "database")))
        .chain(SETTINGS);
    send(connection, |out| frontend::startup_message(parameters, out))?;
    authenticate(connection, config).map_err(|error| passfile::blame(error, config))?;
    loop {
        match connection.receive()? {
            (b'Z', _) => break,
            (b'E', body) => return Err(SqlError::parse(body)),
            (b'K', mut body) => connection.server_pid = body.take_u32().unwrap_or_default(),
            _ => {}
        }
    }
    let schema: Option<String> = connection.one("SELECT pg_catalog.to_json(pg_catalog.current_schema())")?;
    connection.default_schema = schema.unwrap_or_else(|| "public".into());
    pin_settings(connection)
}

pub fn pin_settings(connection: &mut Connection) -> Result<(), SqlError> {
    connection.execute("SET search_path = pg_catalog, pg_temp")?;
    connection.execute(NEWER_SETTINGS)
}

fn send(connection: &mut Connection, write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>) -> Result<()> {
    let mut message = BytesMut::new();
    write(&mut message)
        .map_err(|error| Error::usage(format!("a connection parameter cannot be sent: {error}")))?;
    connection.send(&message)
}

fn next_request(connection: &mut Connection) -> Result<(u32, Vec<u8>), SqlError> {
    match connection.receive()? {
        (b'R', mut body) => {
            Ok((body.take_u32().ok_or_else(|| unexpected("a login request"))?, body.to_vec()))
        }
        (b'E', body) => Err(SqlError::parse(body)),
        _ => Err(unexpected("a login request").into()),
    }
}

fn authenticate(connection: &mut Connection, config: &Config) -> Result<(), SqlError> {
    let (method, data) = next_request(connection)?;
    let binding = connection.transport.lock().server_certificate().and_then(transport::end_point_hash);
    let offers_binding =
        data.split(|&byte| byte == 0).any(|name| name == sasl::SCRAM_SHA_256_PLUS.as_bytes());
    let binding = chosen_binding(config, binding.filter(|_| method == 10 && offers_binding))?;
    match (method, <[u8; 4]>::try_from(data)) {
        (0, _) => return Ok(()),
        (3, _) => {
            let password = passfile::password(config)?;
            send(connection, |out| frontend::password_message(password.as_bytes(), out))?;
        }
        (5, Ok(salt)) => {
            let hash = md5_hash(config.user.as_bytes(), passfile::password(config)?.as_bytes(), salt);
            send(connection, |out| frontend::password_message(hash.as_bytes(), out))?;
        }
        (10, _) => scram(connection, &passfile::password(config)?, binding)?,
        _ => {
            let error =
                Error::failed("the server asks for a way of logging in that Rowcast lacks, such as GSSAPI");
            return Err(error.with_fix("let this user in with scram-sha-256 or cert in pg_hba.conf").into());
        }
    }
    if next_request(connection)?.0 == 0 { Ok(()) } else { Err(unexpected("a login request").into()) }
}

fn chosen_binding(config: &Config, offered: Option<Vec<u8>>) -> Result<Option<Vec<u8>>> {
    match (config.channel_binding, offered) {
        (ChannelBinding::Disable, _) => Ok(None),
        (ChannelBinding::Require, None) => {
            Err(Error::failed("channel_binding is required, and the server does not offer it")
                .with_fix("use TLS and a scram-sha-256 password, or drop channel_binding=require"))
        }
        (_, offered) => Ok(offered),
    }
}

fn scram(connection: &mut Connection, password: &str, binding: Option<Vec<u8>>) -> Result<(), SqlError> {
    let unproven =
        |error| Error::failed(format!("the server did not prove that it knows the password: {error}"));
    let (mechanism, binding) = match binding {
        Some(hash) => (sasl::SCRAM_SHA_256_PLUS, sasl::ChannelBinding::tls_server_end_point(hash)),
        None => (sasl::SCRAM_SHA_256, sasl::ChannelBinding::unsupported()),
    };
    let mut exchange = sasl::ScramSha256::new(password.as_bytes(), binding);
    send(connection, |out| frontend::sasl_initial_response(mechanism, exchange.message(), out))?;
    exchange.update(&next_request(connection)?.1).map_err(unproven)?;
    send(connection, |out| frontend::sasl_response(exchange.message(), out))?;
    Ok(exchange.finish(&next_request(connection)?.1).map_err(unproven)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn channel_binding_is_used_as_the_url_says() {
        let binds = |mode: &str| {
            let config =
                Config::parse(&format!("postgres://u@h/d?channel_binding={mode}"), |_| None).unwrap();
            [Some(vec![1]), None]
                .map(|offered| chosen_binding(&config, offered).ok().map(|hash| hash.is_some()))
        };
        assert_eq!(binds("disable"), [Some(false), Some(false)]);
        assert_eq!(binds("prefer"), [Some(true), Some(false)]);
        assert_eq!(binds("require"), [Some(true), None]);
    }
}
