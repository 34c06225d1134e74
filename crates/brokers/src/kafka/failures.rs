//! Which of Kafka's errors pass, and which need a person.

use rdkafka::types::RDKafkaErrorCode as Code;
use rowcast_model::{Error, ErrorKind};

/// For an error in answer to a request. `step` reads like "write to the topic orders".
pub fn of_request(cluster: &str, step: &str, code: Code) -> Error {
    let (kind, fix) = match code {
        Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed => (
            ErrorKind::Denied,
            "give the user the rights Describe, Write and IdempotentWrite, and Create for new topics",
        ),
        Code::InvalidTopic => (ErrorKind::Failed, "give the topic another name with prefix or rename"),
        Code::InvalidPartitions | Code::InvalidReplicationFactor | Code::PolicyViolation => {
            (ErrorKind::Failed, "check the options partitions and replicas, or make the topic yourself")
        }
        Code::InvalidRecord
        | Code::InvalidTimestamp
        | Code::InvalidRequiredAcks
        | Code::UnsupportedCompressionType
        | Code::UnsupportedForMessageFormat
        | Code::UnsupportedVersion
        | Code::UnsupportedFeature => (ErrorKind::Failed, "check the topic's settings, and the broker's log"),
        _ => (ErrorKind::Unreachable, "check that the brokers run"),
    };
    Error::new(kind, format!("cannot {step} at {cluster}: {code}")).with_fix(fix)
}

/// For trouble with a connection, if trying again would not mend it. librdkafka gives a connection that
/// breaks during a login or a handshake the same code as one that is refused, so the words must decide.
pub fn of_connection(cluster: &str, code: Code, reason: &str) -> Option<Error> {
    let lower = reason.to_ascii_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| lower.contains(word));
    let (kind, fix) = match code {
        Code::Authentication if !has(&["transport failure", "timed out", "disconnect", "destroy"]) => {
            (ErrorKind::Denied, "check the options sasl.mechanism, sasl.username and sasl.password")
        }
        Code::SSL if has(&["verify failed", "alert", "wrong version"]) && !has(&["internal error"]) => (
            ErrorKind::Failed,
            "check the options security.protocol, ssl.ca.location and ssl.certificate.location",
        ),
        _ => return None,
    };
    Some(Error::new(kind, format!("cannot log in to {cluster}: {}", crate::shown(reason))).with_fix(fix))
}
