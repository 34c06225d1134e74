//! The views, and where their rows come from.

use jiff::Timestamp;
use rowcast_capture::Finding;
use rowcast_model::UnixMicros;
use rowcast_streams::{FilterSummary, InstanceReport, SinkReport, SourceReport, StreamReport, Warnings};

use super::Context;
use crate::sql::error::{Result, shortened_to};
use crate::sql::value::Type::{Float, Integer, Text, Time};
use crate::sql::value::{Type, Value};

/// Keeps a row within the size that a query may handle.
const MAX_ERROR_CHARACTERS: usize = 4000;

type Rows = Vec<Vec<Value>>;

pub struct View {
    pub name: &'static str,
    pub columns: &'static [(&'static str, Type)],
    /// `None` for the view that is too large to copy; see `filter_view`.
    pub rows: Option<fn(&mut Filling) -> Result<Rows>>,
}

/// What the views of one query are filled from.
pub struct Filling<'a> {
    pub context: &'a Context<'a>,
    pub streams: Vec<StreamReport>,
    pub needs_current_scn: bool,
    pub warnings: Warnings,
}

pub const FILTER_VIEW: &str = "DBA_YSTREAM_TABLES";

pub static VIEWS: [View; 10] = [
    View {
        name: "V$YSTREAM_SERVER",
        columns: &[
            ("SERVER_ID", Integer),
            ("SERVER_NAME", Text),
            ("STATUS", Text),
            ("CONNECT_USER", Text),
            ("INSTANCE_NAME", Text),
            ("CREATE_TIME", Time),
            ("START_SCN", Integer),
            ("CAPTURE_SCN", Integer),
            ("APPLIED_SCN", Integer),
            ("APPLIED_POSITION", Text),
            ("RETAINED_BYTES", Integer),
            ("ERROR", Text),
            ("SOURCE_NAME", Text),
            ("HAS_FILTER", Text),
            ("IS_SNAPSHOTTING", Text),
        ],
        rows: Some(|filling| Ok(filling.streams.iter().map(server_row).collect())),
    },
    View {
        name: "V$YSTREAM_STAT",
        columns: &[
            ("SERVER_NAME", Text),
            ("SENT_LCRS", Integer),
            ("SENT_TXNS", Integer),
            ("SENT_BYTES", Integer),
            ("LAG_SECONDS", Float),
            ("SPILLED_TXNS", Integer),
            ("SPILLED_BYTES", Integer),
        ],
        rows: Some(|filling| Ok(filling.streams.iter().map(statistics_row).collect())),
    },
    View {
        name: FILTER_VIEW,
        columns: &[("SERVER_NAME", Text), ("SCHEMA_NAME", Text), ("TABLE_NAME", Text)],
        rows: None,
    },
    View {
        name: "DBA_YSTREAM_PARAMETERS",
        columns: &[("SERVER_NAME", Text), ("PARAMETER", Text), ("VALUE", Text), ("IS_DEFAULT", Text)],
        rows: Some(|filling| Ok(filling.streams.iter().flat_map(parameter_rows).collect())),
    },
    View {
        name: "V$DATABASE",
        columns: &[
            ("NAME", Text),
            ("ENGINE", Text),
            ("CURRENT_SCN", Integer),
            ("OLDEST_SCN", Integer),
            ("DATABASE_ROLE", Text),
            ("LOG_MODE", Text),
            ("SUPPLEMENTAL_LOG_DATA_MIN", Text),
            ("SUPPLEMENTAL_LOG_DATA_PK", Text),
            ("SUPPLEMENTAL_LOG_DATA_ALL", Text),
        ],
        rows: Some(database_rows),
    },
    View {
        name: "V$SOURCE",
        columns: &[
            ("SOURCE_NAME", Text),
            ("ENGINE", Text),
            ("STATUS", Text),
            ("CAPTURE_SCN", Integer),
            ("OLDEST_SCN", Integer),
            ("LOG_BYTES", Integer),
            ("LOCATION", Text),
            ("ERROR", Text),
            ("INSTANCE_NAME", Text),
        ],
        rows: Some(source_rows),
    },
    View {
        name: "V$SINK",
        columns: &[
            ("SINK_NAME", Text),
            ("SERVER_NAME", Text),
            ("SOURCE_NAME", Text),
            ("STATUS", Text),
            ("DESTINATION", Text),
            ("PARKED", Integer),
            ("PARKED_FILE", Text),
            ("ERROR", Text),
            ("INSTANCE_NAME", Text),
        ],
        rows: Some(sink_rows),
    },
    View {
        name: "V$INSTANCE",
        columns: &[
            ("INSTANCE_NAME", Text),
            ("STATUS", Text),
            ("DATABASE_ROLE", Text),
            ("IS_CURRENT", Text),
            ("URL", Text),
            ("EPOCH", Integer),
            ("VERSION", Text),
            ("STARTUP_TIME", Time),
        ],
        rows: Some(|filling| {
            Ok(filling.context.instance.instances().into_iter().map(instance_row).collect())
        }),
    },
    View {
        name: "DBA_USERS",
        columns: &[("USERNAME", Text), ("YSTREAM_CAPTURE", Text)],
        rows: Some(user_rows),
    },
    View { name: "DUAL", columns: &[("DUMMY", Text)], rows: Some(|_| Ok(vec![vec!["X".into()]])) },
];

pub fn view_named(name: &str) -> Option<&'static View> {
    VIEWS.iter().find(|view| view.name.eq_ignore_ascii_case(name))
}

/// A name has the same type in every view that has it.
pub fn column_type(name: &str) -> Option<Type> {
    let mut columns = VIEWS.iter().flat_map(|view| view.columns);
    columns.find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, kind)| *kind)
}

fn yes_or_no(is_so: bool) -> Value {
    if is_so { "YES" } else { "NO" }.into()
}

fn time(time: UnixMicros) -> Value {
    Timestamp::from_microsecond(time.0).map_or(Value::Null, Value::Time)
}

fn error_text(error: Option<&rowcast_model::Error>) -> Value {
    error.map_or(Value::Null, |error| {
        Value::Text(shortened_to(&error.to_string().replace('\n', "; "), MAX_ERROR_CHARACTERS))
    })
}

fn server_row(stream: &StreamReport) -> Vec<Value> {
    vec![
        stream.id.into(),
        stream.name.as_str().into(),
        stream.state.name().into(),
        stream.connect_user.as_deref().into(),
        stream.instance.as_deref().into(),
        time(stream.created),
        stream.start_scn.0.into(),
        stream.capture_scn.map(|scn| scn.0).into(),
        stream.applied.map(|position| position.unit.scn.0).into(),
        stream.applied.map(|position| position.to_string()).as_deref().into(),
        stream.retained_bytes.into(),
        error_text(stream.error.as_ref()),
        stream.source.as_str().into(),
        yes_or_no(!matches!(stream.filter, FilterSummary::All)),
        yes_or_no(stream.is_snapshotting),
    ]
}

fn statistics_row(stream: &StreamReport) -> Vec<Value> {
    vec![
        stream.name.as_str().into(),
        stream.sent_events.into(),
        stream.sent_transactions.into(),
        stream.sent_bytes.into(),
        Value::Float(stream.lag_seconds),
        stream.spilled_transactions.into(),
        stream.spilled_bytes.into(),
    ]
}

fn parameter_rows(stream: &StreamReport) -> impl Iterator<Item = Vec<Value>> {
    stream.parameters.iter().map(|parameter| {
        let name = stream.name.as_str().into();
        vec![name, parameter.name.into(), parameter.value.as_str().into(), yes_or_no(parameter.is_default)]
    })
}

fn database_rows(filling: &mut Filling) -> Result<Rows> {
    let Context { instance, caller, .. } = filling.context;
    let mut sources = instance.sources();
    sources.retain(|source| caller.source.as_ref().is_none_or(|picked| *picked == source.name));
    let mut rows = Vec::new();
    for source in sources {
        let asked = filling.needs_current_scn.then(|| instance.current_scn(&source.name)).transpose();
        let current_scn = asked.unwrap_or_else(|error| {
            let message = format!("CURRENT_SCN of source {:?} is NULL: {}", source.name, error.cause);
            filling.warnings.push(Finding { fix: error.fix, ..Finding::warning(message) });
            None
        });
        rows.push(vec![
            source.name.as_str().into(),
            source.engine.into(),
            current_scn.map(|scn| scn.0).into(),
            source.oldest_scn.map(|scn| scn.0).into(),
            instance.role().name().into(),
            // Capture has begun only if the source keeps a usable log.
            if source.captured_scn.is_some() { "ARCHIVELOG" } else { "NOARCHIVELOG" }.into(),
            yes_or_no(source.supplemental.minimal),
            yes_or_no(source.supplemental.primary_key),
            yes_or_no(source.supplemental.all),
        ]);
    }
    Ok(rows)
}

fn source_rows(filling: &mut Filling) -> Result<Rows> {
    let Context { instance, caller, .. } = filling.context;
    // Where a database is, and what ails it, is not for mere readers.
    let is_privileged = instance.require_capture(&caller.user).is_ok();
    let row = |source: SourceReport| {
        vec![
            source.name.as_str().into(),
            source.engine.into(),
            source.state.name().into(),
            source.captured_scn.map(|scn| scn.0).into(),
            source.oldest_scn.map(|scn| scn.0).into(),
            source.log_bytes.into(),
            is_privileged.then_some(source.location.as_str()).into(),
            error_text(source.error.as_ref().filter(|_| is_privileged)),
            source.instance.as_deref().into(),
        ]
    };
    Ok(instance.sources().into_iter().map(row).collect())
}

/// None for a mere reader, as an error may show a row.
fn sink_rows(filling: &mut Filling) -> Result<Rows> {
    let Context { instance, caller, .. } = filling.context;
    let row = |sink: SinkReport| {
        vec![
            Value::Text(sink.name),
            Value::Text(sink.stream),
            Value::Text(sink.source),
            sink.state.name().into(),
            Value::Text(sink.destination),
            sink.parked.into(),
            sink.parked_file.map(|path| path.display().to_string()).as_deref().into(),
            error_text(sink.error.as_ref()),
            sink.instance.as_deref().into(),
        ]
    };
    let sinks = instance.require_capture(&caller.user).map(|()| instance.sinks());
    Ok(sinks.into_iter().flatten().map(row).collect())
}

fn instance_row(instance: InstanceReport) -> Vec<Value> {
    vec![
        Value::Text(instance.name),
        if instance.is_online { "ONLINE" } else { "OFFLINE" }.into(),
        instance.role.name().into(),
        yes_or_no(instance.is_this),
        instance.url.as_deref().into(),
        instance.epoch.map_or(Value::Null, Value::Integer),
        Value::Text(instance.version),
        time(instance.started),
    ]
}

fn user_rows(filling: &mut Filling) -> Result<Rows> {
    let users = filling.context.instance.users(&filling.context.caller.user)?;
    Ok(users.into_iter().map(|user| vec![Value::Text(user.name), yes_or_no(user.has_capture)]).collect())
}
