//! librdkafka's properties: the user's, and those that the guarantees rest on.

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;
use rowcast_model::{Error, Result};
use rowcast_sinks::Options;

const OWN_OPTIONS: &[&str] = &["prefix", "partitions", "replicas", "timeout"];

/// A property's names, the values that a user may give it, and what any other would do.
const GUARDED: &[(&[&str], &[&str], &str)] = &[
    (&["acks", "request.required.acks"], &["all", "-1"], "lose messages when a broker fails"),
    (&["enable.idempotence"], &["true"], "reorder messages"),
    (&["enable.gapless.guarantee"], &["true"], "reorder messages"),
    (&["queuing.strategy"], &["fifo"], "reorder messages"),
    (&["partitioner"], &["murmur2", "murmur2_random"], "reorder a key's messages"),
    (
        &["max.in.flight", "max.in.flight.requests.per.connection"],
        &["1", "2", "3", "4", "5"],
        "reorder messages",
    ),
    (&["message.timeout.ms", "delivery.timeout.ms"], &["0"], "lose a message that waits, but not the next"),
    (&["delivery.report.only.error"], &["false"], "lose track of what is delivered"),
    (&["transactional.id"], &[], "lose messages in a transaction that is never committed"),
    (&["test.mock.num.brokers"], &["0"], "lose every message"),
    (&["bootstrap.servers", "metadata.broker.list"], &[], "send messages elsewhere than to the URL"),
];

const FIXED: &[(&str, &str)] = &[
    ("enable.idempotence", "true"),
    ("enable.gapless.guarantee", "true"),
    // The sink has a timeout of its own, which gives up on all messages at once.
    ("message.timeout.ms", "0"),
];

/// The names of a property, and its value unless the user gives one.
const DEFAULTS: &[(&[&str], &str)] = &[
    (&["client.id"], "rowcast"),
    (&["linger.ms", "queue.buffering.max.ms"], "1"),
    (&["reconnect.backoff.max.ms"], "2000"),
    (&["socket.keepalive.enable"], "true"),
];

pub fn config(brokers: &str, options: &Options) -> Result<ClientConfig> {
    let mut config = ClientConfig::new();
    for (key, value) in options.pairs().filter(|(key, _)| !OWN_OPTIONS.contains(key)) {
        check(key, value)?;
        config.set(key, value);
    }
    for (names, value) in DEFAULTS {
        if names.iter().all(|name| config.get(name).is_none()) {
            config.set(names[0], *value);
        }
    }
    for (key, value) in FIXED {
        config.set(*key, *value);
    }
    config.set("bootstrap.servers", brokers);
    config.set_log_level(if is_debugging(&config) { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Emerg });
    Ok(config)
}

pub fn is_debugging(config: &ClientConfig) -> bool {
    config.get("debug").is_some()
}

/// The value in force of a property that is a size.
pub fn size(config: &ClientConfig, key: &str) -> Result<usize> {
    let value = config.create_native_config().and_then(|native| native.get(key));
    let size = value.ok().and_then(|value| value.parse().ok());
    size.ok_or_else(|| Error::failed(format!("librdkafka does not tell its {key}")))
}

fn check(key: &str, value: &str) -> Result<()> {
    // librdkafka knows the properties of topics with and without this prefix.
    let bare = key.strip_prefix("topic.").unwrap_or(key);
    if let Some((_, allowed, harm)) = GUARDED.iter().find(|(names, ..)| names.contains(&bare))
        && !allowed.iter().any(|allowed| allowed.eq_ignore_ascii_case(value))
    {
        let other = allowed.last().map(|value| format!(", or set it to {value}")).unwrap_or_default();
        return Err(
            Error::usage(format!("the option {key} could {harm}")).with_fix(format!("remove it{other}"))
        );
    }
    let fix = "see the producer's properties in librdkafka's CONFIGURATION.md";
    match ClientConfig::new().set(key, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => {
            Err(Error::usage(format!("Kafka has no option {key:?}"))
                .with_fix(format!("use {}, or {fix}", OWN_OPTIONS.join(", "))))
        }
        Err(error) => {
            // Its text quotes the value, but ends with what this build lacks, if that is the cause.
            let text = if let KafkaError::ClientConfig(_, text, ..) = error { text } else { String::new() };
            let lack =
                text.rsplit(": ").next().filter(|end| end.ends_with("at build time") && !end.contains('"'));
            let lack = lack.map(|lack| format!(": {lack}")).unwrap_or_default();
            Err(Error::usage(format!("librdkafka refuses the value of {key:?}{lack}")).with_fix(fix))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_property_replaces_a_default_under_either_name() {
        let given = [("queue.buffering.max.ms", "20"), ("acks", "ALL"), ("compression.type", "gzip")];
        let native = config("a:1", &crate::options(&given)).unwrap().create_native_config().unwrap();
        let values =
            ["linger.ms", "compression.codec", "enable.idempotence"].map(|key| native.get(key).unwrap());
        assert_eq!(values, ["20", "gzip", "true"]);
    }

    #[test]
    fn what_the_build_lacks_is_named() {
        let error = config("a:1", &crate::options(&[("compression.type", "zstd")])).unwrap_err();
        assert!(error.cause.ends_with("libzstd not available at build time"), "{error}");
    }
}
