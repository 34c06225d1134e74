//! Answers that a real server cannot be made to give on cue.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use rowcast_model::ErrorKind;

use super::*;

const SILENCE: &str = "";
const STORED: &str = "HTTP/1.1 200 OK\r\netag: \"1\"\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// Gives one answer to each connection, and the last one to all later ones.
fn scripted(answers: &[&str]) -> Bucket {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let answers = Vec::from_iter(answers.iter().map(ToString::to_string));
    std::thread::spawn(move || {
        let mut open = Vec::new();
        for socket in listener.incoming().flatten() {
            let mut socket = BufReader::new(socket);
            let head = Vec::from_iter(
                (&mut socket).lines().map_while(io::Result::ok).take_while(|it| !it.is_empty()),
            );
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            // The client may have given this try up.
            let _ = socket.read_exact(&mut vec![0; length.unwrap_or(0)]);
            let _ = socket.get_mut().write_all(answers[open.len().min(answers.len() - 1)].as_bytes());
            open.push(socket);
        }
    });
    // As its own proxy, it takes the place of any that the environment names.
    let variables = [("AWS_PROXY_URL", endpoint.as_str()), ("AWS_DISABLE_BULK_DELETE", "true")];
    let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
    Bucket::open(&format!("s3://key:secret@logs?endpoint={endpoint}"), variables).unwrap()
}

fn refusal(status: u16, code: &str) -> String {
    let body =
        format!("<?xml version=\"1.0\"?>\n<Error><Code>{code}</Code><Token-0>hunter2</Token-0></Error>");
    format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

#[test]
fn a_small_get_that_is_never_answered_is_made_again() {
    assert_eq!(scripted(&[SILENCE, &refusal(404, "NoSuchKey")]).get("a", 0..1), Ok(None));
}

#[test]
fn so_is_a_small_put() {
    assert_eq!(scripted(&[SILENCE, STORED]).put("a", vec![1]), Ok(()));
}

#[test]
fn a_refusal_is_told_by_its_code_and_the_rest_of_it_is_not_shown() {
    for (status, code, kind, fix) in [
        (507, "XMinioStorageFull", ErrorKind::DiskFull, "free some space"),
        (403, "QuotaExceeded", ErrorKind::DiskFull, "quota"),
        (400, "ExpiredToken", ErrorKind::Failed, "new keys"),
        (403, "RequestTimeTooSkewed", ErrorKind::Failed, "clock"),
        (400, "AuthorizationHeaderMalformed", ErrorKind::Unreachable, "region"),
    ] {
        let error = scripted(&[&refusal(status, code)]).put("a", vec![1]).unwrap_err();
        assert!(error.kind == kind && error.fix.as_ref().unwrap().contains(fix), "{error}");
        assert!(error.cause.ends_with(&format!("({code})")) && !error.cause.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_short_or_missing_object_is_no_error_and_a_missing_bucket_is() {
    assert_eq!(scripted(&[&refusal(416, "InvalidRange")]).get("a", 5..9), Ok(Some(Vec::new())));
    assert_eq!(scripted(&[&refusal(404, "NoSuchKey")]).remove(&["a".into()]), Ok(()));
    let gone = scripted(&[&refusal(404, "NoSuchBucket")]);
    for error in [
        gone.get("a", 0..1).unwrap_err(),
        gone.list("a").unwrap_err(),
        gone.remove(&["a".into()]).unwrap_err(),
    ] {
        assert_eq!(error.fix.as_deref(), Some("make the bucket, or check its name"));
    }
}
