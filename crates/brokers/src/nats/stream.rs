//! Finds or makes the stream, through JetStream's API.

use rowcast_model::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::Connection;
use super::subjects;

/// Marks a stream whose subjects are ours to add to.
const DESCRIPTION: &str = "Made by Rowcast";
const LONGEST_NAME: usize = 200;

const ACCOUNT_IS_FULL: u32 = 10002;
const NOT_FOR_THIS_ACCOUNT: u32 = 10039;
const NO_SUCH_STREAM: u32 = 10059;
const NAME_IS_TAKEN: u32 = 10058;
const SUBJECTS_OVERLAP: u32 = 10065;
const NOT_ENABLED: u32 = 10076;
const CANNOT_STORE: u32 = 10077;
/// The servers of a cluster that hold the stream are down.
const STREAM_IS_OFFLINE: u32 = 10118;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApiError {
    /// As in HTTP.
    code: u16,
    pub err_code: u32,
    description: String,
}

impl ApiError {
    pub fn into_error(self, server: &str, stream: &str) -> Error {
        let (kind, fix) = match (self.err_code, self.code) {
            (NOT_ENABLED | NOT_FOR_THIS_ACCOUNT, _) => {
                (ErrorKind::Failed, "enable JetStream for the account")
            }
            (SUBJECTS_OVERLAP, _) => (
                ErrorKind::Failed,
                "name the stream that has them with the option stream, or set another prefix",
            ),
            (CANNOT_STORE | ACCOUNT_IS_FULL, _) => {
                (ErrorKind::Busy, "make room in the stream, or raise its limits")
            }
            (NAME_IS_TAKEN | STREAM_IS_OFFLINE, _) | (_, 409 | 429 | 503) => {
                (ErrorKind::Busy, "wait, or look at the server's log")
            }
            _ => (ErrorKind::Failed, "mend the stream's settings, or the sink's options"),
        };
        let cause = format!("{server} says of the stream {stream}: {}", crate::shown(&self.description));
        Error::new(kind, cause).with_fix(fix)
    }
}

fn is_plain(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "_-".contains(letter)
}

pub fn checked_name(name: &str) -> Result<String> {
    if name.chars().all(is_plain) && (1..=LONGEST_NAME).contains(&name.len()) {
        return Ok(name.to_owned());
    }
    Err(Error::usage("this is not a name for a stream")
        .with_fix(format!("use 1 to {LONGEST_NAME} ASCII letters, digits, _ or -")))
}

pub fn name_for(prefix: &str) -> String {
    prefix.chars().take(LONGEST_NAME).map(|letter| if is_plain(letter) { letter } else { '_' }).collect()
}

pub struct Stream {
    pub name: String,
    config: Value,
}

impl Stream {
    pub fn open(connection: &mut Connection, name: String, prefix: &str, replicas: u32) -> Result<Self> {
        let mut stream = Self { name, config: Value::Null };
        let mut found = stream.ask(connection, "INFO", None)?;
        if found.as_ref().is_err_and(|error| error.err_code == NO_SUCH_STREAM) {
            let config = json!({
                "name": stream.name, "description": DESCRIPTION, "subjects": [format!("{prefix}.>")],
                "storage": "file", "retention": "limits", "num_replicas": replicas,
            });
            found = stream.ask(connection, "CREATE", Some(&config))?;
        }
        stream.config =
            found.map_err(|error| error.into_error(&connection.name, &stream.name))?["config"].take();
        if stream.config["no_ack"] == true {
            return Err(Error::failed(format!("the stream {} does not acknowledge messages", stream.name))
                .with_fix("turn off its no_ack, or name another with the option stream"));
        }
        Ok(stream)
    }

    pub fn largest_message(&self) -> usize {
        self.config["max_msg_size"].as_u64().filter(|size| *size > 0).map_or(usize::MAX, |size| size as usize)
    }

    /// Sees to it that the stream stores what is published to `subject`.
    pub fn cover(&mut self, connection: &mut Connection, subject: &str) -> Result<()> {
        if self.covers(subject) {
            return Ok(());
        }
        // Its settings may have changed, and an update replaces them all.
        self.refresh(connection, "INFO", None)?;
        if self.covers(subject) {
            return Ok(());
        }
        let (mut config, is_ours) = (self.config.clone(), self.config["description"] == DESCRIPTION);
        let Some(subjects) = config.get_mut("subjects").and_then(Value::as_array_mut).filter(|_| is_ours)
        else {
            return Err(Error::failed(format!("the stream {} lacks the subject {subject}", self.name))
                .with_fix("add it to the stream's subjects, or set the option prefix or stream"));
        };
        subjects.push(subject.into());
        self.refresh(connection, "UPDATE", Some(&config))
    }

    /// `None` if the message is gone, or may not be read.
    pub fn subject_at(&self, connection: &mut Connection, sequence: u64) -> Result<Option<String>> {
        match self.ask(connection, "MSG.GET", Some(&json!({ "seq": sequence }))) {
            Err(error) if error.kind == ErrorKind::Denied => Ok(None),
            answer => {
                Ok(answer?.ok().and_then(|found| found["message"]["subject"].as_str().map(str::to_owned)))
            }
        }
    }

    fn covers(&self, subject: &str) -> bool {
        let patterns = self.config["subjects"].as_array().into_iter().flatten().filter_map(Value::as_str);
        patterns.into_iter().any(|pattern| subjects::matches(pattern, subject))
    }

    fn refresh(&mut self, connection: &mut Connection, verb: &str, body: Option<&Value>) -> Result<()> {
        let answer = self.ask(connection, verb, body)?;
        self.config =
            answer.map_err(|error| error.into_error(&connection.name, &self.name))?["config"].take();
        Ok(())
    }

    /// The answer is a JSON object.
    fn ask(
        &self,
        connection: &mut Connection,
        verb: &str,
        body: Option<&Value>,
    ) -> Result<Result<Value, ApiError>> {
        let body = body.map(Value::to_string).unwrap_or_default();
        let reply = connection.request(&format!("$JS.API.STREAM.{verb}.{}", self.name), body.as_bytes())?;
        let Some(answer) = serde_json::from_slice(&reply).ok().filter(Value::is_object) else {
            let kind = if connection.info.jetstream { ErrorKind::Busy } else { ErrorKind::Failed };
            return Err(Error::new(kind, format!("JetStream does not answer at {}", connection.name))
                .with_fix("start nats-server with -js"));
        };
        Ok(match answer.get("error") {
            Some(error) => Err(ApiError::deserialize(error).unwrap_or_default()),
            None => Ok(answer),
        })
    }
}
