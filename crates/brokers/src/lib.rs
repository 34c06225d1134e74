//! Sinks that send messages: Kafka, NATS JetStream and webhooks. Each has a page in `docs/`.

#[cfg(feature = "kafka")]
mod kafka;
mod kept;
mod nats;
mod outbox;
mod settings;
mod tls;
mod waiting;
mod webhook;

use std::ops::Range;
use std::path::Path;

use rowcast_model::{Error, Result};
use rowcast_sinks::{Destination, Options};

const PATH_OPTIONS: &[&str] = &[
    "ca_file",
    "cert_file",
    "key_file",
    "credentials_file",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.crl.location",
    "ssl.key.location",
    "ssl.keystore.location",
];
/// What a buffer keeps of its memory after a huge row.
const SPARE_BYTES: usize = 8 << 20;
/// How much of a server's own words an error shows.
const SHOWN_CHARS: usize = 300;

/// For `kafka://`, `nats://`, `http://` and `https://`. Relative paths in options start at `directory`.
pub fn destination(url: &str, directory: &Path, options: &Options) -> Result<Box<dyn Destination>> {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
    let anchored = |(key, value): (&str, &str)| {
        let is_path = PATH_OPTIONS.contains(&key) && !(key == "ssl.ca.location" && value == "probe");
        (key.to_owned(), if is_path { directory.join(value).display().to_string() } else { value.to_owned() })
    };
    let options = &options.pairs().map(anchored).collect();
    Ok(match scheme.to_ascii_lowercase().as_str() {
        #[cfg(feature = "kafka")]
        "kafka" => Box::new(kafka::Kafka::new(rest, options)?),
        #[cfg(not(feature = "kafka"))]
        "kafka" => {
            return Err(Error::usage("this Rowcast was built without Kafka")
                .with_fix("build it again, without --no-default-features"));
        }
        "nats" => Box::new(nats::Nats::new(rest, options)?),
        scheme @ ("http" | "https") => Box::new(webhook::Webhook::new(scheme, rest, options)?),
        _ => {
            return Err(Error::usage("the URL is not valid")
                .with_fix("begin it with kafka://, nats://, http:// or https://"));
        }
    })
}

fn append(buffer: &mut Vec<u8>, bytes: &[u8]) -> Range<usize> {
    buffer.extend_from_slice(bytes);
    buffer.len() - bytes.len()..buffer.len()
}

fn empty(buffer: &mut Vec<u8>) {
    buffer.clear();
    buffer.shrink_to(SPARE_BYTES);
}

/// A server's words, fit for one line of a log.
fn shown(text: &str) -> String {
    text.trim()
        .chars()
        .take(SHOWN_CHARS)
        .map(|letter| if letter.is_control() { ' ' } else { letter })
        .collect()
}

#[cfg(test)]
fn options(pairs: &[(&str, &str)]) -> Options {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

#[cfg(test)]
mod tests {
    use rowcast_model::ErrorKind;

    use super::*;

    #[test]
    fn a_name_has_no_secret() {
        for (url, name) in [
            ("https://me:hidden@Example.com/hidden?hidden", "https://Example.com:443"),
            ("HTTP://[::1]:81?hidden", "http://[::1]:81"),
            ("nats://me:hid@den@a,b:1", "nats://a:4222,b:1"),
            ("nats://hidden@a/", "nats://a:4222"),
        ] {
            assert_eq!(destination(url, Path::new(""), &options(&[])).unwrap().name(), name);
        }
    }

    #[test]
    fn mistakes_are_refused_with_a_fix_and_are_not_quoted() {
        let mut mistakes = vec![
            ("http://", None, "URL"),
            ("nats:hidden", None, "URL"),
            ("http://me:hidden/@a/", None, "URL"),
            ("http://a/hidden path", None, "URL"),
            ("http://a/#hidden", None, "URL"),
            ("http://a", Some(("secret", "hidden!")), "base64"),
            ("http://a", Some(("secret", "whsec_hiddenAA")), "24 bytes"),
            ("http://a", Some(("secrets", "hidden")), "no option"),
            ("http://a", Some(("header.x y", "hidden")), "header"),
            ("http://a", Some(("header.x", "hidden\r\ny: z")), "header"),
            ("http://a", Some(("header.Webhook-Id", "hidden")), "itself"),
            ("http://me:hidden@a", Some(("header.Authorization", "hidden")), "both"),
            ("http://a", Some(("ca_file", "hidden")), "TLS"),
            ("http://a", Some(("batch_events", "0")), "range"),
            ("http://a", Some(("batch_size", "hidden")), "size"),
            ("https://a", Some(("key_file", "hidden")), "cert_file"),
            ("nats://me:hidden@a/subject", None, "URL"),
            ("nats://a", Some(("prefix", "a.*")), "subject"),
            ("nats://a", Some(("prefix", "$JS.API")), "subject"),
            ("nats://a", Some(("stream", "a.b")), "stream"),
            ("nats://a", Some(("tls", "hidden")), "true"),
            ("nats://hidden@a", Some(("credentials_file", "hidden")), "both"),
        ];
        if cfg!(feature = "kafka") {
            mistakes.extend([
                ("kafka://me:hidden@a", None, "URL"),
                ("kafka://a/topic", None, "URL"),
                ("kafka://a", Some(("prefix", "a b")), "topic"),
                ("kafka://a", Some(("sasl.pasword", "hidden")), "no option"),
                ("kafka://a", Some(("security.protocol", "hidden")), "security.protocol"),
                ("kafka://a", Some(("debug", "broker,hidden")), "debug"),
                ("kafka://a", Some(("sasl.password", "hidden\0")), "sasl.password"),
                ("kafka://a", Some(("acks", "1")), "lose"),
                ("kafka://a", Some(("topic.request.required.acks", "0")), "lose"),
                ("kafka://a", Some(("enable.idempotence", "false")), "reorder"),
                ("kafka://a", Some(("max.in.flight", "6")), "reorder"),
                ("kafka://a", Some(("partitioner", "random")), "reorder"),
                ("kafka://a", Some(("test.mock.num.brokers", "1")), "lose"),
            ]);
        }
        for (url, option, words) in mistakes {
            let error = destination(url, Path::new(""), &options(option.as_slice())).err().expect(url);
            assert_eq!(error.kind, ErrorKind::Usage, "{error}");
            assert!(error.cause.contains(words) && error.fix.is_some(), "{url} {option:?}: {error}");
            assert!(!error.to_string().contains("hidden"), "{error}");
        }
    }
}
