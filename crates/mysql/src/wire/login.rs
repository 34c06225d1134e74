//! From an address to a session that is ready, with every setting that shapes a value pinned.

use std::io;

use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_net::{Address, Handshake, SslMode, Transport};

use super::{Connection, Input, Server, SqlError, password, unexpected};
use crate::config::Config;

const LONG_PASSWORD: u32 = 1;
const FOUND_ROWS: u32 = 1 << 1;
const WITH_DATABASE: u32 = 1 << 3;
const PROTOCOL_41: u32 = 1 << 9;
const TLS: u32 = 1 << 11;
const TRANSACTIONS: u32 = 1 << 13;
const SECURE_CONNECTION: u32 = 1 << 15;
const MANY_STATEMENTS: u32 = 1 << 16;
const MANY_RESULTS: u32 = 1 << 17;
const PLUGINS: u32 = 1 << 19;
const CAPABILITIES: u32 = LONG_PASSWORD
    | FOUND_ROWS
    | PROTOCOL_41
    | TRANSACTIONS
    | SECURE_CONNECTION
    | MANY_STATEMENTS
    | MANY_RESULTS
    | PLUGINS;
const UTF8MB4_GENERAL: u8 = 45;
const NONCE_BYTES: usize = 20;
const NATIVE: &str = "mysql_native_password";
const CACHING_SHA2: &str = "caching_sha2_password";
/// No way of logging in that we know takes more packets.
const MOST_ROUNDS: usize = 6;

/// These win over the server's own, and over its `init_connect`.
const SETTINGS: &str = "SET NAMES utf8mb4, time_zone = '+00:00', \
    sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION', \
    completion_type = 0, sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0, \
    sql_auto_is_null = 0, sql_quote_show_create = 1, group_concat_max_len = 16777216, lc_messages = 'en_US', \
    wait_timeout = 2147483, net_write_timeout = 3600";

struct Greeting {
    capabilities: u32,
    nonce: Vec<u8>,
    plugin: String,
}

impl Connection {
    pub fn open(config: &Config, stop: &StopFlag) -> Result<Self, SqlError> {
        Self::open_with(&config.primary(None, stop)?, stop, config.tls.mode)
    }

    fn open_with(config: &Config, stop: &StopFlag, mode: SslMode) -> Result<Self, SqlError> {
        let address = config.host();
        let unreachable = |error: io::Error| {
            Error::new(ErrorKind::Unreachable, format!("cannot reach MySQL or MariaDB at {address}: {error}"))
                .with_fix("check the host and port, that the server runs, and its bind_address")
        };
        let mut connection = Self {
            transport: Transport::connect(address, config.timeouts).map_err(unreachable)?,
            inbox: Default::default(),
            sequence: 0,
            answer: Default::default(),
            stop: stop.clone(),
            address: address.to_string(),
            patience: config.timeouts.connect,
            server: Server { largest_packet: usize::MAX, ..Server::default() },
        };
        let greeting = match connection.receive()? {
            packet @ [0xff, ..] => return Err(SqlError::parse(packet)),
            packet => Greeting::parse(packet).ok_or_else(|| unexpected("a greeting"))?,
        };
        let is_local = matches!(address, Address::Unix(_));
        let uses_tls = !is_local && mode != SslMode::Disable && greeting.capabilities & TLS != 0;
        if !is_local && !uses_tls && mode >= SslMode::Require {
            let error = Error::failed(format!("the server at {address} does not offer TLS"));
            return Err(error.with_fix("give the server ssl_cert and ssl_key, or use sslmode=prefer").into());
        }
        let capabilities = CAPABILITIES
            | if uses_tls { TLS } else { 0 }
            | if config.database.is_some() { WITH_DATABASE } else { 0 };
        let head =
            [&capabilities.to_le_bytes()[..], &(1_u32 << 30).to_le_bytes(), &[UTF8MB4_GENERAL], &[0; 23]]
                .concat();
        if uses_tls {
            // What came before TLS must not pass for something that came through it.
            if !connection.inbox.unread().is_empty() {
                return Err(unexpected("a greeting").into());
            }
            connection.send(&head, &[])?;
            match connection.transport.start_tls(&config.tls, address, config.timeouts.connect)? {
                Handshake::Done => {}
                Handshake::FallBack => return Self::open_with(config, stop, SslMode::Disable),
                Handshake::Lost(error) => return Err(unreachable(error).into()),
            }
        }

        connection.log_in(config, greeting, &head, uses_tls || is_local)?;
        connection.patience = config.timeouts.answer;
        connection.learn_server()?;
        connection.pin_settings()?;
        connection.execute("SET autocommit = 1")?;
        Ok(connection)
    }

    fn log_in(
        &mut self,
        config: &Config,
        greeting: Greeting,
        head: &[u8],
        is_private: bool,
    ) -> Result<(), SqlError> {
        let (secret, mut nonce) = (config.password.as_bytes(), greeting.nonce);
        // If the account has another plugin, the server says so.
        let mut plugin = if greeting.plugin == CACHING_SHA2 { CACHING_SHA2 } else { NATIVE }.to_owned();
        let first = proof(&plugin, secret, &nonce)?;
        let database = config.database.as_ref().map(|name| format!("{name}\0")).unwrap_or_default();
        let user = config.user.as_bytes();
        self.send(
            head,
            &[user, &[0, first.len() as u8], &first, database.as_bytes(), plugin.as_bytes(), &[0]].concat(),
        )?;
        for _ in 0..MOST_ROUNDS {
            let reply = match self.receive()? {
                [0, ..] => return Ok(()),
                packet @ [0xff, ..] => return Err(SqlError::parse(packet)),
                [0xfe, request @ ..] => {
                    let mut request = request;
                    plugin = String::from_utf8_lossy(request.take_terminated().unwrap_or_default()).into();
                    nonce = request[..request.len().min(NONCE_BYTES)].to_vec();
                    proof(&plugin, secret, &nonce)?
                }
                _ if plugin != CACHING_SHA2 => break,
                // The proof was enough.
                [1, 3] => continue,
                // The server wants the password itself. If others may listen, we ask for its public key.
                [1, 4] if is_private => [secret, &[0]].concat(),
                [1, 4] => vec![2],
                [1, key @ ..] => password::encrypted(secret, &nonce, key)?,
                _ => break,
            };
            self.send(&[], &reply)?;
        }
        Err(unexpected("a login request").into())
    }

    fn learn_server(&mut self) -> Result<(), SqlError> {
        let (version, largest_packet) = self
            .one("SELECT VERSION(), @@max_allowed_packet LIMIT 1", |row| Ok((row.text(), row.number()?)))?;
        let mut numbers = version.split(['.', '-']).map(|number| number.parse().unwrap_or(0));
        self.server.version = [(); 3].map(|()| numbers.next().unwrap_or(0));
        self.server.is_mariadb = version.contains("MariaDB");
        self.server.largest_packet = largest_packet;
        if self.server.version < if self.server.is_mariadb { [10, 5, 0] } else { [8, 0, 0] } {
            let error = Error::failed(format!("the server at {} has version {version}", self.address));
            return Err(error.with_fix("use MySQL 8 or MariaDB 10.5, or later").into());
        }
        Ok(())
    }

    /// Also undoes what a user's script may have set, and leaves its transaction open.
    pub fn pin_settings(&mut self) -> Result<(), SqlError> {
        let own = if self.server.is_mariadb {
            "max_statement_time = 0"
        } else {
            "max_execution_time = 0, information_schema_stats_expiry = 0"
        };
        self.execute(format!("{SETTINGS}, {own}"))
    }
}

fn proof(plugin: &str, secret: &[u8], nonce: &[u8]) -> Result<Vec<u8>> {
    match plugin {
        NATIVE | CACHING_SHA2 if nonce.len() != NONCE_BYTES => Err(unexpected("a login request")),
        NATIVE | CACHING_SHA2 if secret.is_empty() => Ok(Vec::new()),
        NATIVE => Ok(password::native_proof(secret, nonce)),
        CACHING_SHA2 => Ok(password::sha2_proof(secret, nonce)),
        // MySQL names a plugin at random for an account that does not exist.
        _ => Err(Error::failed(format!("the server asks for a login by {plugin:?}, which Rowcast lacks"))
            .with_fix(format!(
                "check the user's name, and that the account is identified with {CACHING_SHA2} or {NATIVE}"
            ))),
    }
}

impl Greeting {
    fn parse(mut packet: &[u8]) -> Option<Self> {
        packet.take_u8().filter(|protocol| *protocol == 10)?;
        let _version = packet.take_terminated()?;
        let _connection_id = packet.take_u32()?;
        let nonce_start = &packet.take_bytes(9)?[..8];
        let low = packet.take_u16()?;
        let _charset_and_status = packet.take_bytes(3)?;
        let capabilities = u32::from(low) | u32::from(packet.take_u16()?) << 16;
        let nonce_bytes = usize::from(packet.take_bytes(11)?[0]);
        let nonce_end = &packet.take_bytes(nonce_bytes.max(NONCE_BYTES + 1) - 8)?[..NONCE_BYTES - 8];
        let plugin = String::from_utf8_lossy(packet.take_terminated().unwrap_or(packet)).into_owned();
        Some(Self { capabilities, nonce: [nonce_start, nonce_end].concat(), plugin })
    }
}
