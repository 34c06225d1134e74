//! The bodies of this crate's targets in `fuzz/`.

use std::collections::HashMap;

use super::binlog::{Event, Gtids, HEADER_BYTES, Kind, Opening, Payload, Query, TableMap, prepared_name};
use super::ddl::{self, Context, Created, Statement, Tokens};
pub use super::decode::fuzzing::binlog_values;
use super::schema::{Definition, Entry};

/// Each part is an event's type and body, and is also read as a set of GTIDs.
pub fn binlog_events(parts: &[Vec<u8>]) {
    for (&code, body) in parts.iter().filter_map(|part| part.split_first()) {
        let bytes = (HEADER_BYTES + body.len() + 4) as u32;
        let mut whole = [&[0; 4][..], &[code], &[0; 4], &bytes.to_le_bytes(), &[0; 6], body].concat();
        whole.extend(crc32fast::hash(&whole).to_le_bytes());
        let event = Event::parse(&whole, true).expect("its length and checksum hold");
        read_event(&event);
        if let Some(mut payload) = Payload::parse(body).filter(|_| event.kind == Kind::Payload) {
            while let Some(inner) = payload.next_event().and_then(|inner| Event::parse(inner, false)) {
                read_event(&inner);
            }
        }
        if let Some(gtids) = Gtids::parse(&String::from_utf8_lossy(body)) {
            assert!(gtids.includes(&gtids));
            gtids.encoded();
        }
    }
}

fn read_event(event: &Event<'_>) -> Option<()> {
    match event.kind {
        Kind::Rotate => drop(event.end_after(event.destination()?.1.offset)),
        Kind::FormatDescription => drop(event.announces_checksums()),
        Kind::MysqlGtid { .. } | Kind::AnonymousGtid | Kind::MariadbGtid => {
            Gtids::default().add(Opening::parse(event)?.gtid);
        }
        Kind::Query { is_compressed } => drop(Query::parse(event.body, is_compressed)?.settings()),
        Kind::TableMap => drop(TableMap::parse(event.body)?.columns()),
        Kind::Prepare => drop(prepared_name(event.body)),
        _ => {}
    }
    Some(())
}

/// The first byte picks the server and its modes. Each line is a statement, and alters the last table made.
pub fn mysql_ddl(input: &[u8]) {
    let Some((&settings, statements)) = input.split_first() else { return };
    let widths = HashMap::from([("latin1".into(), 1), ("utf8mb3".into(), 3), ("utf8mb4".into(), 4)]);
    let (is_mariadb, modes) = (settings & 1 == 1, u64::from(settings >> 1));
    let context = Context {
        is_mariadb,
        version: if is_mariadb { 101_100 } else { 80_402 },
        sql_mode: modes & 0b111 | modes >> 3 << 20,
        database: "d",
        folds_names: settings & 4 != 0,
        widths: &widths,
    };
    let mut definition = Definition::default();
    for sql in String::from_utf8_lossy(statements).lines() {
        let tokens = Tokens::lex(sql, context);
        ddl::may_hold_password(&Tokens::new(&tokens, context));
        if let Some(entry) = define(ddl::classify(Tokens::new(&tokens, context)), &definition) {
            let table = entry.definition.to_table(1, &entry.name);
            assert!(table.key.iter().all(|&place| place < table.columns.len()));
            definition = entry.definition;
        }
    }
}

fn define(statement: Statement<'_>, old: &Definition) -> Option<Entry> {
    match statement {
        Statement::CreateTable { name, body, .. } => match ddl::create(body, &name, Some("latin1"))? {
            Created::Defined(definition, _) => Some(Entry::new(name, definition)),
            Created::Like(_) => None,
        },
        Statement::AlterTable { name, body, .. } => {
            ddl::alter(body, &name, old).map(|altered| Entry::new(name, altered.definition))
        }
        Statement::Database { options, .. } => ddl::database_charset(options).and(None),
        _ => None,
    }
}
