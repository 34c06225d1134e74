//! What a failed request means. One status has many causes, which only the code in the answer tells apart.

use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
use rowcast_model::{Error, ErrorKind};

/// Amazon's service is never full. These are of MinIO, Ceph and the like.
const FULL: [&str; 4] =
    ["InsufficientStorage", "QuotaExceeded", "XMinioAdminBucketQuotaExceeded", "XMinioStorageFull"];

/// What went wrong, and the server's code for it or nothing. The rest of the crate's text has the time that each
/// try took, and the rest of the answer may quote a key.
fn summary(error: &object_store::Error) -> (String, String) {
    let root = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last();
    let root = root.map(ToString::to_string).unwrap_or_default();
    let why = root.split(['<', '\n']).next().unwrap_or_default().trim_end_matches([' ', ':']);
    let code = root.split_once("<Code>").map_or("", |(_, rest)| rest);
    (why.into(), code.chars().take_while(char::is_ascii_alphanumeric).take(64).collect())
}

/// A missing bucket has the same status, and is no sign of damage to the log.
pub fn is_missing_object(error: &object_store::Error) -> bool {
    matches!(error, NotFound { .. }) && summary(error).1 != "NoSuchBucket"
}

pub fn is_past_the_end(error: &object_store::Error) -> bool {
    summary(error).1 == "InvalidRange"
}

pub fn explain(error: &object_store::Error) -> Error {
    let (why, code) = summary(error);
    let (kind, fix) = match (code.as_str(), error) {
        (code, _) if FULL.contains(&code) => {
            (ErrorKind::DiskFull, "free some space in the store, or raise its quota")
        }
        ("ExpiredToken", _) => {
            (ErrorKind::Failed, "restart with new keys, or use a role, whose keys are renewed")
        }
        ("RequestTimeTooSkewed", _) => (ErrorKind::Failed, "set this machine's clock"),
        ("AccessDenied", _) | (_, PermissionDenied { .. } | Unauthenticated { .. }) => (
            ErrorKind::Failed,
            "check the keys and the region, and that they may get, put, list and delete there",
        ),
        ("NoSuchBucket", _) | (_, NotFound { .. }) => {
            (ErrorKind::Failed, "make the bucket, or check its name")
        }
        _ => (ErrorKind::Unreachable, "check the store's endpoint and region, and that it is up"),
    };
    Error::new(kind, if code.is_empty() { why } else { format!("{why} ({code})") }).with_fix(fix)
}
