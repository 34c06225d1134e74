//! The client against a server that misbehaves on cue.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rowcast_client::{Client, Error, ErrorKind, ReadOptions};

enum Step {
    /// Sends this and hangs up.
    Send(String),
    /// Sends this and keeps the connection open.
    FallSilent(String),
}

/// Serves one connection for each step, and reports the target of each request.
fn scripted(steps: Vec<Step>) -> (Client, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = Client::new(&format!("http://{}", listener.local_addr().unwrap()), "u", "secret").unwrap();
    let (report, targets) = channel();
    std::thread::spawn(move || {
        let mut silent = Vec::new();
        for step in steps {
            let mut socket = BufReader::new(listener.accept().unwrap().0);
            let head: Vec<_> =
                (&mut socket).lines().map(Result::unwrap).take_while(|l| !l.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
            socket.read_exact(&mut vec![0; length.map_or(0, |length| length.parse().unwrap())]).unwrap();
            let _ = report.send(head[0].split(' ').nth(1).unwrap().replace("/v1/streams/s/", ""));
            let (Step::Send(text) | Step::FallSilent(text)) = &step;
            socket.get_mut().write_all(text.as_bytes()).unwrap();
            if matches!(step, Step::FallSilent(_)) {
                silent.push(socket);
            }
        }
        // Holds the port, so that a late attempt reaches nobody else.
        listener.incoming().for_each(drop);
    });
    (client, targets)
}

fn events(body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n{body}\r\n", body.len())
}

fn line(op: &str, position: u32) -> String {
    format!("{{\"op\":\"{op}\",\"position\":\"{position}\"}}\n")
}

fn end(reason: &str) -> String {
    format!("{{\"op\":\"end\",\"reason\":\"{reason}\",\"message\":\"why\",\"fix\":\"how\"}}\n")
}

fn answer(status: u16, headers: &str) -> Step {
    let body = r#"{"error":{"message":"why","fix":"how"}}"#;
    let length = body.len();
    Step::Send(format!(
        "HTTP/1.1 {status} X\r\n{headers}connection: close\r\ncontent-length: {length}\r\n\r\n{body}"
    ))
}

/// The ops handed out, and the error that ended them.
fn read(client: &Client) -> (String, Option<Error>) {
    let (mut ops, mut failure) = (Vec::new(), None);
    for event in client.read("s", ReadOptions::new()).unwrap() {
        assert_eq!(failure, None, "an item after an error");
        match event {
            Ok(event) => ops.push(event.op().to_owned()),
            Err(error) => failure = Some(error),
        }
    }
    (ops.join(" "), failure)
}

#[test]
fn it_resumes_after_the_last_whole_event_through_every_kind_of_break() {
    let torn = r#"{"op":"insert","position":"3"}"#;
    let (client, targets) = scripted(vec![
        Step::Send(events(&[&line("begin", 1), &line("schema", 2), torn].concat())),
        Step::Send(String::new()),
        answer(409, "retry-after: 1\r\n"),
        Step::FallSilent(events(&(line("schema", 2) + &line("insert", 3) + &line("heartbeat", 2)))),
        answer(503, ""),
        Step::Send(events(&(line("commit", 4) + &line("heartbeat", 7) + &end("shutdown")))),
        Step::Send(events(&end("caught-up"))),
    ]);
    let outcome = read(&client.with_silence_timeout(Duration::from_secs(2)));
    assert_eq!(outcome, ("begin schema schema insert heartbeat commit heartbeat end".into(), None));
    let queries: Vec<_> = targets.try_iter().map(|target| target.replace("events", "")).collect();
    assert_eq!(queries, ["", "?after=1", "?after=1", "?after=1", "?after=3", "?after=3", "?after=7"]);
}

#[test]
fn a_refusal_or_a_final_reason_ends_it_with_the_servers_words() {
    use ErrorKind::*;
    let statuses = [(401, Login), (403, Denied), (404, NotFound), (409, Stopped), (410, Gap), (500, Failed)];
    let reasons = [("stopped", Stopped), ("revoked", Denied), ("error", Failed), ("new", Failed)];
    let refusals = statuses.map(|(status, kind)| (answer(status, ""), kind));
    let ends = reasons.map(|(reason, kind)| (Step::Send(events(&end(reason))), kind));
    for (step, kind) in refusals.into_iter().chain(ends) {
        let (ops, error) = read(&scripted(vec![Step::Send(events(&line("commit", 1))), step]).0);
        let error = error.unwrap();
        assert_eq!((&*ops, error.kind(), &*error.to_string()), ("commit", kind, "why\nfix: how"));
    }
}

#[test]
fn it_gives_up_after_the_retry_timeout() {
    let (client, _) = scripted(vec![Step::Send(events(&line("commit", 1)))]);
    let (ops, error) = read(&client.with_retry_timeout(Duration::from_millis(200)));
    assert_eq!((&*ops, error.unwrap().kind()), ("commit", ErrorKind::Unreachable));
}

#[test]
fn an_acknowledgement_waits_only_for_a_server_that_has_answered_before() {
    let hang_up = || Step::Send(String::new());
    let (client, targets) =
        scripted(vec![hang_up(), answer(200, ""), hang_up(), answer(503, ""), answer(200, "")]);
    assert_eq!(client.acknowledge("s", "1").unwrap_err().kind(), ErrorKind::Unreachable);
    client.acknowledge("s", "1").unwrap();
    client.acknowledge("s", "2").unwrap();
    assert_eq!(targets.try_iter().count(), 5);
}

#[test]
fn debug_output_has_no_password() {
    let (client, _) = scripted(vec![]);
    let shown = format!("{client:?}");
    assert!(!shown.contains("secret") && !shown.contains("Basic"), "{shown}");
}
