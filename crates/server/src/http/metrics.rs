//! Prometheus text. It needs no login, so it holds names and numbers, and never an error's text or a URL.

use std::fmt::{Display, Write};

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use rowcast_manager::{Monitor, Node, SiteStanding, nodes};
use rowcast_streams::{SinkReport, SinkState, SourceReport, SourceState, StreamReport, StreamState};

use super::refusal::Refusal;
use super::{Port, blocking};

/// A name, its help, and how to get its value if there is one.
type Metric<Report> = (&'static str, &'static str, fn(&Report) -> Option<u64>);

const SOURCE_METRICS: [Metric<SourceReport>; 3] = [
    ("source_log_bytes", "Size of the change log.", |it| Some(it.log_bytes)),
    ("source_captured_scn", "Newest SCN in the change log.", |it| Some(it.captured_scn?.0)),
    ("source_oldest_scn", "Oldest SCN that a stream can start at.", |it| Some(it.oldest_scn?.0)),
];

const STREAM_METRICS: [Metric<StreamReport>; 9] = [
    ("stream_failed", "1 if the stream has an error.", |it| Some(it.error.is_some().into())),
    ("stream_snapshotting", "1 while a snapshot is being taken for it.", |it| {
        Some(it.is_snapshotting.into())
    }),
    ("stream_retained_bytes", "Change log kept for the stream.", |it| Some(it.retained_bytes)),
    ("stream_applied_scn", "SCN of the last durable acknowledgement.", |it| Some(it.applied?.unit.scn.0)),
    ("stream_sent_events_total", "Events sent to readers.", |it| Some(it.sent_events)),
    ("stream_sent_transactions_total", "Transactions sent to readers.", |it| Some(it.sent_transactions)),
    ("stream_sent_bytes_total", "Bytes sent to readers, before compression.", |it| Some(it.sent_bytes)),
    ("stream_spilled_transactions_total", "Open transactions moved to disk.", |it| {
        Some(it.spilled_transactions)
    }),
    ("stream_spilled_bytes_total", "Bytes of open transactions moved to disk.", |it| Some(it.spilled_bytes)),
];

const SITE_METRICS: [Metric<SiteStanding>; 3] = [
    ("site_up", "1 if the site's database answered the last look.", |it| Some(it.is_up().into())),
    ("site_failing_tasks", "Scheduled tasks whose last run failed.", |it| {
        Some(it.activity.failures.len() as u64)
    }),
    ("site_synced_rows_total", "Rows that this server has synced with the parent.", |it| {
        Some(it.activity.synced_rows)
    }),
];

const TREE_METRICS: [Metric<Node>; 5] = [
    ("tree_pending_changes", "Changes pending between a site and its parent.", |it| {
        it.parent.map(|_| it.pending)
    }),
    ("tree_last_contact_timestamp_seconds", "A site's last contact with its parent.", |it| {
        u64::try_from(it.last_contact?.0 / 1_000_000).ok()
    }),
    ("tree_parked_changes", "Changes that a site cannot apply.", |it| it.schema_version.map(|_| it.parked)),
    ("tree_open_conflicts", "Conflicts that wait for a person.", |it| {
        it.schema_version.map(|_| it.open_conflicts)
    }),
    ("tree_schema_version", "Upgrades that a site has run.", |it| it.schema_version),
];

pub async fn serve(State(port): State<Port>) -> Result<impl IntoResponse, Refusal> {
    let text = blocking(move || {
        let mut page = Page::default();
        page.begin("build_info", "The server's version.");
        page.sample(&[("version", env!("CARGO_PKG_VERSION"))], 1);
        page.begin("http_connections", "Open connections on the HTTP port.");
        page.sample(&[], port.open_connections());
        let monitor = &port.manager.monitor;
        monitor.note_watcher();
        write_sources(&mut page, &port.instance.sources(), monitor);
        write_streams(&mut page, &port.instance.all_streams());
        write_sinks(&mut page, &port.instance.sinks());
        write_sites(&mut page, &monitor.sites());
        Ok(page.text)
    });
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text.await?))
}

fn write_sources(page: &mut Page, sources: &[SourceReport], monitor: &Monitor) {
    use SourceState::*;
    page.begin("source_held_bytes", "Disk that the database keeps for the change log.");
    for (source, bytes) in sources.iter().filter_map(|it| Some((&it.name, monitor.held_bytes(&it.name)?))) {
        page.sample(&[("source", source)], bytes);
    }
    page.begin("source_state", "1 for the state that the source is in.");
    for source in sources {
        for state in [Connecting, Capturing, Paused, Retrying, Failed] {
            page.sample(
                &[("source", &source.name), ("state", state.name())],
                u8::from(source.state == state),
            );
        }
    }
    for (name, help, value_of) in SOURCE_METRICS {
        page.begin(name, help);
        for (source, value) in sources.iter().filter_map(|source| Some((source, value_of(source)?))) {
            page.sample(&[("source", &source.name)], value);
        }
    }
}

fn write_streams(page: &mut Page, streams: &[StreamReport]) {
    use StreamState::*;
    fn labels(stream: &StreamReport) -> [(&str, &str); 2] {
        [("source", &stream.source), ("stream", &stream.name)]
    }
    page.begin("stream_state", "1 for the state that the stream is in.");
    for stream in streams {
        for state in [Created, Started, Running, Stopped] {
            let [source, name] = labels(stream);
            page.sample(&[source, name, ("state", state.name())], u8::from(stream.state == state));
        }
    }
    page.begin("stream_lag_seconds", "How far the stream is behind its source.");
    for stream in streams {
        page.sample(&labels(stream), stream.lag_seconds);
    }
    for (name, help, value_of) in STREAM_METRICS {
        page.begin(name, help);
        for (stream, value) in streams.iter().filter_map(|stream| Some((stream, value_of(stream)?))) {
            page.sample(&labels(stream), value);
        }
    }
}

fn write_sinks(page: &mut Page, sinks: &[SinkReport]) {
    use SinkState::*;
    page.begin("sink_state", "1 for the state that the sink is in.");
    for sink in sinks {
        for state in [Connecting, Delivering, Retrying, Stopped, Failed] {
            page.sample(&[("sink", &sink.name), ("state", state.name())], u8::from(sink.state == state));
        }
    }
    page.begin("sink_parked_changes", "Changes that the destination refused, and that are set aside.");
    for sink in sinks {
        page.sample(&[("sink", &sink.name)], sink.parked);
    }
}

fn write_sites(page: &mut Page, sites: &[SiteStanding]) {
    for (name, help, value_of) in SITE_METRICS {
        page.begin(name, help);
        for (standing, value) in sites.iter().filter_map(|standing| Some((standing, value_of(standing)?))) {
            page.sample(&[("site", standing.site.name())], value);
        }
    }
    let nodes = nodes(sites);
    for (name, help, value_of) in TREE_METRICS {
        page.begin(name, help);
        for (node, value) in nodes.iter().filter_map(|node| Some((node, value_of(node)?))) {
            page.sample(&[("tree", &node.tree_name()), ("site_id", &node.id.to_string())], value);
        }
    }
}

/// Writing to a string cannot fail, so those results are dropped.
#[derive(Default)]
struct Page {
    text: String,
    metric: &'static str,
}

impl Page {
    fn begin(&mut self, metric: &'static str, help: &str) {
        self.metric = metric;
        let kind = if metric.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.text, "# HELP rowcast_{metric} {help}\n# TYPE rowcast_{metric} {kind}");
    }

    fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        let escaped = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels: Vec<_> =
            labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escaped(text))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(self.text, "rowcast_{}{labels} {value}", self.metric);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_break_out_of_its_quotes() {
        let mut page = Page::default();
        page.begin("x_total", "Help.");
        page.sample(&[("stream", "a\\\"} 1\nb")], 2);
        let lines: Vec<_> = page.text.lines().skip(1).collect();
        assert_eq!(lines, ["# TYPE rowcast_x_total counter", r#"rowcast_x_total{stream="a\\\"} 1\nb"} 2"#]);
    }
}
