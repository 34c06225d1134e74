//! Batches of events, posted to a URL.

mod batches;
mod courier;
mod signature;

use std::net::IpAddr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use rowcast_model::{ByteSize, Error, Result};
use rowcast_sinks::{Context, Destination, Options, Sink};
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};

use self::batches::WebhookSink;
use self::courier::Courier;
use self::signature::Signer;
use crate::settings::{self, Address};
use crate::tls::TlsFiles;

const OPTIONS: &[&str] =
    &["secret", "header.NAME", "batch_events", "batch_size", "timeout", "ca_file", "cert_file", "key_file"];
const OWN_HEADERS: &[&str] = &[
    "connection",
    "content-encoding",
    "content-length",
    "expect",
    "transfer-encoding",
    "webhook-id",
    "webhook-signature",
    "webhook-timestamp",
];
const DEFAULT_BATCH_EVENTS: u32 = 1000;
const DEFAULT_BATCH_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Webhook {
    /// The scheme, the host and the port. All else in the URL may be a secret.
    name: String,
    uri: Uri,
    is_local: bool,
    headers: HeaderMap,
    signer: Option<Signer>,
    tls: Option<TlsFiles>,
    timeout: Duration,
    batch_events: usize,
    batch_bytes: usize,
}

impl Webhook {
    /// `rest` follows `://`.
    pub fn new(scheme: &str, rest: &str, options: &Options) -> Result<Self> {
        let others = options.pairs().filter(|(key, _)| !key.starts_with("header."));
        let others: Options = others.map(|(key, value)| (key.into(), value.into())).collect();
        others.allow_only("a webhook", OPTIONS)?;

        let invalid = || {
            Error::usage("the webhook's URL is not valid").with_fix(
                "write it like https://example.com/hook, with no #, and percent-encode a password's punctuation",
            )
        };
        let is_tls = scheme == "https";
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (login, host) = authority.rsplit_once('@').map_or((None, authority), |(a, b)| (Some(a), b));
        let address = Address::parse(host, if is_tls { 443 } else { 80 }).ok_or_else(invalid)?;
        let slash = if path.starts_with('/') { "" } else { "/" };
        let uri = format!("{scheme}://{host}{slash}{path}").parse().ok().filter(|_| !rest.contains('#'));

        let tls = TlsFiles::new(options)?;
        if tls.are_given() && !is_tls {
            return Err(Error::usage("a certificate is given, but the URL is not for TLS")
                .with_fix("begin the URL with https://"));
        }
        Ok(Self {
            name: format!("{scheme}://{address}"),
            uri: uri.ok_or_else(invalid)?,
            is_local: address.host.eq_ignore_ascii_case("localhost")
                || address.host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback()),
            headers: headers(login, options)?,
            signer: options.value("secret", Signer::new)?,
            tls: is_tls.then_some(tls),
            timeout: settings::timeout(options)?,
            batch_events: settings::number(options, "batch_events", 1..=100_000)?
                .unwrap_or(DEFAULT_BATCH_EVENTS) as usize,
            batch_bytes: options.value("batch_size", batch_size)?.unwrap_or(DEFAULT_BATCH_BYTES),
        })
    }
}

impl Destination for Webhook {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn connect(&self, context: &Context) -> Result<Box<dyn Sink>> {
        Ok(Box::new(WebhookSink::new(self, Courier::new(self, context)?, context)))
    }
}

fn batch_size(text: &str) -> Result<usize> {
    let size = text.parse::<ByteSize>().ok().filter(|size| (1 << 10..=64 << 20).contains(&size.0));
    size.map(|size| size.0 as usize)
        .ok_or_else(|| Error::usage("this is not a size in range").with_fix("write one from 1K to 64M"))
}

fn headers(login: Option<&str>, options: &Options) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let mut set = |name: &str, value: &str| {
        let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), value.trim().parse::<HeaderValue>()) else {
            return Err(Error::usage("an option holds a header that HTTP cannot carry")
                .with_fix("write it like header.X-Api-Key=VALUE, with no line break"));
        };
        if OWN_HEADERS.contains(&name.as_str()) {
            return Err(Error::usage(format!("Rowcast decides the header {name} itself"))
                .with_fix("remove that option"));
        }
        let too_many = |_| Error::usage("there are too many headers").with_fix("remove some");
        Ok(headers.try_insert(name, value).map_err(too_many)?.is_none())
    };
    set("content-type", "application/json")?;
    for (key, value) in options.pairs() {
        key.strip_prefix("header.").map(|name| set(name, value)).transpose()?;
    }
    if let Some(login) = login {
        let mut pair: Vec<u8> = percent_decode_str(login).collect();
        pair.extend((!login.contains(':')).then_some(b':'));
        if !set(AUTHORIZATION.as_str(), &format!("Basic {}", BASE64_STANDARD.encode(pair)))? {
            return Err(Error::usage("both the URL and the option header.Authorization give a login")
                .with_fix("remove one of them"));
        }
    }
    Ok(headers)
}
