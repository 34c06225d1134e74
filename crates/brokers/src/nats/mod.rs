//! A subject for each table, in a stream of NATS JetStream.

mod connection;
mod login;
mod publisher;
mod socket;
mod stream;
mod subjects;

use std::time::Duration;

use rowcast_model::{Error, Result};
use rowcast_sinks::{Context, Destination, Options, Sink};

use self::connection::Connection;
use self::login::Login;
use self::publisher::Publisher;
use self::stream::Stream;
use crate::outbox::BrokerSink;
use crate::settings::{self, Address};
use crate::tls::TlsFiles;

const OPTIONS: &[&str] = &[
    "prefix",
    "stream",
    "replicas",
    "timeout",
    "credentials_file",
    "tls",
    "ca_file",
    "cert_file",
    "key_file",
];

pub struct Nats {
    servers: Vec<Address>,
    login: Login,
    needs_tls: bool,
    tls: TlsFiles,
    timeout: Duration,
    prefix: Option<String>,
    stream: Option<String>,
    replicas: u32,
}

impl Nats {
    /// `rest` follows `://`.
    pub fn new(rest: &str, options: &Options) -> Result<Self> {
        options.allow_only("NATS", OPTIONS)?;
        let (login, servers) = rest.rsplit_once('@').map_or((None, rest), |(a, b)| (Some(a), b));
        let servers = Address::list(servers, 4222).ok_or_else(|| {
            Error::usage("the URL of NATS is not valid")
                .with_fix("write it like nats://user:password@host:4222,host:4222, with no path")
        })?;
        let truth = |text: &str| {
            text.parse().map_err(|_| Error::usage("this is not true or false").with_fix("write one of them"))
        };
        let tls = TlsFiles::new(options)?;
        Ok(Self {
            servers,
            login: Login::new(login, options.text("credentials_file"))?,
            needs_tls: options.value("tls", truth)?.unwrap_or(tls.are_given()),
            tls,
            timeout: settings::timeout(options)?,
            prefix: options.value("prefix", subjects::checked)?,
            stream: options.value("stream", stream::checked_name)?,
            replicas: settings::number(options, "replicas", 1..=5)?.unwrap_or(1),
        })
    }
}

impl Destination for Nats {
    fn name(&self) -> String {
        format!("nats://{}", Address::join(&self.servers))
    }

    fn connect(&self, context: &Context) -> Result<Box<dyn Sink>> {
        let mut connection = Connection::open(self, &context.stop)?;
        let prefix = self.prefix.clone().unwrap_or_else(|| subjects::token(&context.origin.name));
        let name = self.stream.clone().unwrap_or_else(|| stream::name_for(&prefix));
        let stream = Stream::open(&mut connection, name, &prefix, self.replicas)?;
        let origin = self.prefix.clone().unwrap_or_else(|| context.origin.name.clone());
        let naming = subjects::Naming { origin, prefix, renames: context.renames.clone() };
        Ok(Box::new(BrokerSink::new(Publisher::new(connection, stream, naming), context)))
    }
}
