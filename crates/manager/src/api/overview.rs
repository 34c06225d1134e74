//! All that a user may see of how things stand. No database is asked.

use rowcast_model::{Error, Result, UnixMicros};
use rowcast_streams::{FilterSummary, SinkReport, SourceReport, StreamReport};
use serde_json::{Value, json};

use super::Request;
use crate::charts::Kind;
use crate::problems::Problems;
use crate::tree::tree_name;
use crate::{Link, Manager, Node, SiteStanding, nodes, time_text};

pub fn overview(manager: &Manager, request: &Request) -> Result<Value> {
    let Manager { instance, monitor, .. } = manager;
    let (streams, now) = (instance.streams(&request.user)?, UnixMicros::now());
    let has_capture = instance.require_capture(&request.user).is_ok();
    let (sources, sinks, sites) = match has_capture {
        true => (instance.sources(), instance.sinks(), monitor.sites()),
        false => Default::default(),
    };
    monitor.note_watcher();
    let nodes = nodes(&sites);
    let sink_of = |stream: &StreamReport| sinks.iter().find(|sink| sink.stream == stream.name);

    let mut problems = Problems::default();
    sources.iter().for_each(|source| problems.of_source(source));
    for stream in &streams {
        problems.of_stream(
            stream,
            sources.iter().find(|source| source.name == stream.source),
            sink_of(stream),
        );
    }
    sinks
        .iter()
        .for_each(|sink| problems.of_sink(sink, streams.iter().find(|stream| stream.name == sink.stream)));
    sites.iter().for_each(|site| problems.of_site(site));
    nodes.iter().for_each(|node| problems.of_node(node, now));

    Ok(json!({
        "time": time_text(now),
        "problems": problems.into_list(),
        "sources": Vec::from_iter(sources.iter().map(|it| source(it, monitor.held_bytes(&it.name)))),
        "streams": Vec::from_iter(streams.iter().map(|it| stream(it, sink_of(it), has_capture))),
        "sinks": Vec::from_iter(sinks.iter().map(sink)),
        "sites": Vec::from_iter(sites.iter().map(site)),
        "tree": Vec::from_iter(nodes.iter().map(|it| node(it, now))),
    }))
}

pub fn charts(manager: &Manager, request: &Request) -> Result<Value> {
    let after = request.parameter("after")?.unwrap_or(i64::MIN);
    let streams = manager.instance.streams(&request.user)?;
    let has_capture = manager.instance.require_capture(&request.user).is_ok();
    let charts = manager.monitor.charts.lock();
    let seen = charts.series().filter(|(kind, name, _)| {
        has_capture || (*kind == Kind::Stream && streams.iter().any(|stream| stream.name == *name))
    });
    let series = seen.map(|(kind, name, points)| {
        json!({ "kind": kind, "name": name, "points": Vec::from_iter(points.iter().filter(|point| point.0 > after)) })
    });
    Ok(json!({ "series": Vec::from_iter(series) }))
}

fn message(error: Option<&Error>) -> Value {
    error.map_or(Value::Null, |error| json!({ "message": error.cause, "fix": error.fix }))
}

fn source(report: &SourceReport, held_bytes: Option<u64>) -> Value {
    json!({
        "name": report.name, "engine": report.engine, "location": report.location, "state": report.state.name(),
        "log_bytes": report.log_bytes, "held_bytes": held_bytes, "error": message(report.error.as_ref()),
    })
}

fn stream(report: &StreamReport, sink: Option<&SinkReport>, has_capture: bool) -> Value {
    let mut allowed = if has_capture { report.state.allowed_procedures() } else { Vec::new() };
    allowed.retain(|procedure| !report.has_lost_changes || !["START", "TEST"].contains(procedure));
    let parameters = report.parameters.iter().map(|parameter| {
        json!({
            "name": parameter.name, "value": parameter.value, "range": parameter.range,
            "is_default": parameter.is_default,
        })
    });
    let filter = match report.filter {
        FilterSummary::All => Value::Null,
        FilterSummary::Listed { tables, schemas } => json!({ "tables": tables, "schemas": schemas }),
    };
    json!({
        "name": report.name, "source": report.source, "state": report.state.name(), "allowed": allowed,
        "connect_user": report.connect_user, "sink": sink.map(|sink| &sink.name), "created": time_text(report.created),
        "checkpoint": report.applied.map(|position| position.to_string()), "lag_seconds": report.lag_seconds,
        "retained_bytes": report.retained_bytes, "sent_events": report.sent_events, "filter": filter,
        "is_snapshotting": report.is_snapshotting, "parameters": Vec::from_iter(parameters),
        "error": message(report.error.as_ref()),
    })
}

fn sink(report: &SinkReport) -> Value {
    json!({
        "name": report.name, "stream": report.stream, "state": report.state.name(), "destination": report.destination,
        "parked": report.parked, "error": message(report.error.as_ref()),
    })
}

fn site(standing: &SiteStanding) -> Value {
    let SiteStanding { site, survey, error, activity } = standing;
    let facts = survey.as_deref().map(|(survey, engine, location)| {
        json!({
            "id": survey.id, "tree": tree_name(survey.tree), "is_central": survey.upward.is_none(),
            "membership": survey.state, "tables": survey.tables, "engine": engine, "location": location,
        })
    });
    json!({
        "name": site.name(), "facts": facts, "can_sync": site.can_sync(), "can_open_parent": site.has(Link::Parent),
        "error": message(error.as_ref().or(activity.failures.first())),
    })
}

fn node(node: &Node, now: UnixMicros) -> Value {
    json!({
        "tree": node.tree_name(), "id": node.id, "parent": node.parent, "name": node.name,
        "pending": node.pending, "last_contact": node.last_contact.map(time_text), "is_silent": node.is_silent(now),
        "parked": node.parked, "open_conflicts": node.open_conflicts, "schema_version": node.schema_version,
    })
}
