//! The envelope's `source`, and what follows it. An engine whose connector has other fields starts here.

use std::time::{SystemTime, UNIX_EPOCH};

use rowcast_model::{Event, Position, TableName, UnitKind};

use super::mysql;
use crate::{Origin, json};

pub struct SourceEncoder {
    /// From the field's name to the value of `ts_ms`.
    opening: Vec<u8>,
    database: Vec<u8>,
    table: Vec<u8>,
    is_mysql: bool,
}

impl SourceEncoder {
    pub fn new(origin: &Origin, name: &TableName) -> Self {
        let fields = |fields: &[(&str, &str)], end: &str| {
            let mut out = Vec::new();
            for (before, text) in fields {
                out.extend_from_slice(before.as_bytes());
                json::string(&mut out, text.as_bytes());
            }
            out.extend_from_slice(end.as_bytes());
            out
        };
        let opening = [
            (r#","source":{"version":"#, env!("CARGO_PKG_VERSION")),
            (r#","connector":"#, origin.engine),
            (r#","name":"#, &origin.name),
        ];
        let (opening, is_mysql) = (fields(&opening, r#","ts_ms":"#), origin.engine == "mysql");
        if is_mysql {
            let database = fields(&[(r#"","db":"#, &name.schema)], r#","sequence":null"#);
            return Self {
                opening,
                database,
                table: fields(&[(r#"000,"table":"#, &name.table)], ""),
                is_mysql,
            };
        }
        Self {
            opening,
            is_mysql,
            database: fields(&[(r#"","db":"#, &origin.database)], r#","sequence":"[\""#),
            table: fields(
                &[(r#"000,"schema":"#, &name.schema), (r#","table":"#, &name.table)],
                r#","txId":"#,
            ),
        }
    }

    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, event: &Event<'_>, op: u8, is_first_half: bool) {
        let Event { position, unit, .. } = event;
        let mut digits = itoa::Buffer::new();
        let scn = digits.format(position.unit.scn.0).as_bytes();
        // Not 0, which could not be made nanoseconds by writing zeros after it.
        let micros = unit.time.0.max(1);
        out.extend_from_slice(&self.opening);
        json::number(out, micros / 1000);
        let is_snapshot = unit.kind == UnitKind::Interlude;
        out.extend_from_slice(if is_snapshot { br#","snapshot":"true"# } else { br#","snapshot":"false"# });
        out.extend_from_slice(&self.database);
        if !self.is_mysql {
            write_sequence(out, scn, position);
        }
        out.extend_from_slice(br#","ts_us":"#);
        let start = out.len();
        json::number(out, micros);
        let micros = start..out.len();
        out.extend_from_slice(br#","ts_ns":"#);
        out.extend_from_within(micros);
        out.extend_from_slice(&self.table);
        if self.is_mysql {
            mysql::write_source_fields(out, event);
        } else {
            write_postgres_fields(out, scn, unit.xid);
        }
        out.extend_from_slice(br#","position":""#);
        if is_first_half {
            out.extend_from_slice(&position.preceding().text());
            out.extend_from_slice(Position::HALFWAY.as_bytes());
        } else {
            out.extend_from_slice(&position.text());
        }
        // The client finds the position and the op by this text.
        out.extend_from_slice(br#""},"transaction":null,"op":""#);
        out.extend_from_slice(&[op, b'"']);
        write_now(out);
    }
}

#[inline]
fn write_sequence(out: &mut Vec<u8>, scn: &[u8], position: &Position) {
    out.extend_from_slice(scn);
    out.extend_from_slice(br#"\",\""#);
    let before = u128::from(position.unit.step) * u128::from(Position::LAST_INDEX + 1);
    json::number(out, before + u128::from(position.index));
    out.extend_from_slice(br#"\"]""#);
}

#[inline]
fn write_postgres_fields(out: &mut Vec<u8>, scn: &[u8], xid: u64) {
    match xid {
        0 => out.extend_from_slice(b"null"),
        xid => json::number(out, xid),
    }
    out.extend_from_slice(br#","lsn":"#);
    out.extend_from_slice(scn);
    out.extend_from_slice(br#","xmin":null,"origin":null,"origin_lsn":null"#);
}

fn write_now(out: &mut Vec<u8>) {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64);
    let mut digits = itoa::Buffer::new();
    let nanos = digits.format(now.max(1_000_000)).as_bytes();
    for (name, finer_digits) in [(br#","ts_ms":"#, 6), (br#","ts_us":"#, 3), (br#","ts_ns":"#, 0)] {
        out.extend_from_slice(name);
        out.extend_from_slice(&nanos[..nanos.len() - finer_digits]);
    }
}

/// The schemas of the fields that `SourceEncoder` writes, with commas between them.
pub fn schemas(engine: &str) -> String {
    let plain = |fields: &[(&str, &str, bool)]| {
        let one = |(name, kind, optional): &(&str, &str, bool)| {
            format!(r#"{{"type":"{kind}","optional":{optional},"field":"{name}"}}"#)
        };
        fields.iter().map(one).collect::<Vec<_>>().join(",")
    };
    let (text, number) = ("string", "int64");
    let first = plain(&[
        ("version", text, false),
        ("connector", text, false),
        ("name", text, false),
        ("ts_ms", number, false),
    ]);
    let snapshot = concat!(
        r#"{"type":"string","optional":true,"name":"io.debezium.data.Enum","version":1,"parameters":{"allowed":"#,
        r#""true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"},"#,
        r#""default":"false","field":"snapshot"}"#
    );
    let shared =
        [("db", text, false), ("sequence", text, true), ("ts_us", number, true), ("ts_ns", number, true)];
    let of_postgres = vec![
        ("schema", text, false),
        ("table", text, false),
        ("txId", number, true),
        ("lsn", number, true),
        ("xmin", number, true),
        ("origin", text, true),
        ("origin_lsn", number, true),
    ];
    let own = if engine == "mysql" {
        [&[("table", text, true)][..], &mysql::SOURCE_FIELDS].concat()
    } else {
        of_postgres
    };
    let rest = plain(&[&shared[..], &own, &[("position", text, true)]].concat());
    let block = plain(&[
        ("id", text, false),
        ("total_order", number, false),
        ("data_collection_order", number, false),
    ]);
    let last = plain(&[
        ("op", text, false),
        ("ts_ms", number, true),
        ("ts_us", number, true),
        ("ts_ns", number, true),
    ]);
    let source = format!(
        r#""optional":false,"name":"io.debezium.connector.{engine}.Source","version":1,"field":"source""#
    );
    let transaction = r#""optional":true,"name":"event.block","version":1,"field":"transaction""#;
    format!(
        r#"{{"type":"struct","fields":[{first},{snapshot},{rest}],{source}}},{{"type":"struct","fields":[{block}],{transaction}}},{last}"#
    )
}
