//! What needs a person, each with its fix.

use rowcast_capture::{Finding, Level};
use rowcast_model::{Error, ErrorKind, UnixMicros};
use rowcast_streams::{SinkReport, SourceReport, SourceState, StreamReport, StreamState};
use serde::Serialize;

use crate::{Node, SiteStanding};

const LATE_SECONDS: f64 = 300.0;
const SILENT_MICROS: i64 = 15 * 60 * 1_000_000;

#[derive(Serialize)]
pub struct Problem {
    kind: &'static str,
    /// `None` for a site that is not in the config.
    name: Option<String>,
    #[serde(flatten)]
    finding: Finding,
    /// What the page can offer.
    remedy: Option<Remedy>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Remedy {
    ResetSource,
    Snapshot,
    Start,
    ReviewParked,
    ReviewOpen,
}

#[derive(Default)]
pub struct Problems(Vec<Problem>);

impl Problems {
    fn add(&mut self, kind: &'static str, name: Option<&str>, finding: Finding, remedy: Option<Remedy>) {
        self.0.push(Problem { kind, name: name.map(String::from), finding, remedy });
    }

    /// The worst first.
    pub fn into_list(mut self) -> Vec<Problem> {
        self.0.sort_by_key(|problem| problem.finding.level != Level::Problem);
        self.0
    }

    pub fn of_source(&mut self, source: &SourceReport) {
        let Some(error) = source.error.as_ref().filter(|_| source.state != SourceState::Capturing) else {
            return;
        };
        let remedy = (error.kind == ErrorKind::Gap).then_some(Remedy::ResetSource);
        self.add(
            "source",
            Some(&source.name),
            or_fix(error, "see to the database; Rowcast goes on trying"),
            remedy,
        );
    }

    /// What its source or its sink has to say is left to those.
    pub fn of_stream(
        &mut self,
        stream: &StreamReport,
        source: Option<&SourceReport>,
        sink: Option<&SinkReport>,
    ) {
        let name = Some(stream.name.as_str());
        if let Some(error) = &stream.error {
            let is_sources =
                source.and_then(|it| it.error.as_ref()).is_some_and(|it| error.cause.ends_with(&it.cause));
            if !is_sources && sink.is_none_or(|sink| sink.error.as_ref() != Some(error)) {
                let remedy = stream.has_lost_changes.then_some(Remedy::Snapshot);
                self.add("stream", name, or_fix(error, "see the server's log"), remedy);
            }
        } else if stream.lag_seconds > LATE_SECONDS {
            let (why, fix, remedy) = match stream.state {
                StreamState::Running => (
                    "its reader is slower than its source",
                    "speed the reader up, or raise PARALLELISM",
                    None,
                ),
                StreamState::Started => {
                    ("it has no reader", "start its reader; or stop and drop it, to free its log", None)
                }
                _ => ("it is not started", "start it; or drop it, to free its log", Some(Remedy::Start)),
            };
            let message = format!("it is {:.0} minutes behind, and {why}", stream.lag_seconds / 60.0);
            self.add("stream", name, Finding::warning(message).with_fix(fix), remedy);
        }
    }

    pub fn of_sink(&mut self, sink: &SinkReport, stream: Option<&StreamReport>) {
        if let Some(error) = &sink.error {
            let remedy = stream.and_then(|stream| match stream.state {
                _ if stream.has_lost_changes => Some(Remedy::Snapshot),
                StreamState::Stopped => Some(Remedy::Start),
                _ => None,
            });
            self.add(
                "sink",
                Some(&sink.name),
                or_fix(error, "see to the destination; Rowcast goes on trying"),
                remedy,
            );
        }
        if let Some(file) = &sink.parked_file {
            let message = format!("its destination has refused {}", count(sink.parked, "change"));
            let fix = format!("see why in {}, and apply them yourself or take a snapshot", file.display());
            self.add("sink", Some(&sink.name), Finding::warning(message).with_fix(fix), None);
        }
    }

    pub fn of_site(&mut self, standing: &SiteStanding) {
        let failures =
            if standing.error.is_some() { standing.error.as_slice() } else { &standing.activity.failures };
        for error in failures {
            let finding = or_fix(error, "see to the database; Rowcast goes on trying");
            self.add("site", Some(standing.site.name()), finding, None);
        }
    }

    pub fn of_node(&mut self, node: &Node, now: UnixMicros) {
        let name = node.name.as_deref();
        let subject = name.map_or(format!("site {}", node.id), |_| "it".into());
        let decisions = [
            (node.parked, "parked change", "remove the cause and retry, or decide", Remedy::ReviewParked),
            (node.open_conflicts, "open conflict", "choose the version to keep", Remedy::ReviewOpen),
        ];
        for (number, noun, fix, remedy) in decisions.into_iter().filter(|(number, ..)| *number > 0) {
            let fix = name.map_or("use that site's own manager, or `rowcast conflicts list` there", |_| fix);
            let finding = Finding::warning(format!("{subject} has {}", count(number, noun))).with_fix(fix);
            self.add("site", name, finding, name.map(|_| remedy));
        }
        if node.is_silent(now) {
            let message = format!(
                "{subject} has {} pending, and no recent contact with its parent",
                count(node.pending, "change")
            );
            let fix =
                "check that it runs and can reach its parent; if it is gone for good, `rowcast site leave`";
            self.add("site", name, Finding::warning(message).with_fix(fix), None);
        }
    }
}

impl Node {
    pub(crate) fn is_silent(&self, now: UnixMicros) -> bool {
        self.pending > 0 && self.last_contact.is_none_or(|at| now.0.saturating_sub(at.0) > SILENT_MICROS)
    }
}

fn or_fix(error: &Error, fix: &str) -> Finding {
    Finding::problem(&error.cause).with_fix(error.fix.as_deref().unwrap_or(fix))
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
