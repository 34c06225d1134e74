//! The catalog and a change log, on one disk, under failed writes, kills and power cuts.

mod vfs;

use std::sync::Arc;

use rowcast_log::faulty::{Faulty, at_every_step, units};
use rowcast_log::{Log, Options, Storage, Writer};
use rowcast_model::{Audience, Error, ErrorKind, Result, UnixMicros};

use super::{Catalog, CatalogFile, FilterChange, SourceRecord, read_streams};
use crate::stream::{Stream, StreamRecord};
use crate::{FilterEntry, FilterSummary, ScramSecret, StreamState};

/// Each is one write to the catalog.
const STEPS: [fn(&Catalog, &Log) -> Result<()>; 14] = [
    |catalog, log| catalog.save_source("shop", SourceRecord { generation: 1, log: Some(log.id()) }),
    |catalog, _| catalog.insert_account("sales", &secret(1)).map(drop),
    |catalog, log| create(catalog, log, "billing"),
    |catalog, log| filter(catalog, log, FilterChange::Add(&tables(60))),
    |catalog, log| checkpoint(catalog, log, "billing"),
    |catalog, log| create(catalog, log, "search"),
    |catalog, _| catalog.update_account(1, "sales", true, &secret(2)),
    |catalog, log| checkpoint(catalog, log, "billing"),
    |catalog, log| filter(catalog, log, FilterChange::Remove(&tables(20))),
    |catalog, log| checkpoint(catalog, log, "search"),
    |catalog, _| catalog.delete_stream(&record(catalog, "billing")?),
    |catalog, log| checkpoint(catalog, log, "search"),
    |catalog, _| catalog.delete_account(1),
    |catalog, log| checkpoint(catalog, log, "search"),
];

fn secret(byte: u8) -> ScramSecret {
    ScramSecret { salt: vec![byte; 16], iterations: 1, stored_key: [byte; 32], server_key: [byte; 32] }
}

/// Long names, so that a change takes several pages.
fn tables(count: usize) -> Vec<FilterEntry> {
    (0..count)
        .map(|number| FilterEntry { schema: "main".into(), table: Some(format!("{number:0100}")) })
        .collect()
}

fn record(catalog: &Catalog, name: &str) -> Result<StreamRecord> {
    Ok(catalog.read(read_streams)?.into_iter().find(|record| record.name == name).expect(name))
}

fn create(catalog: &Catalog, log: &Log, name: &str) -> Result<()> {
    let record = StreamRecord {
        id: 0,
        name: name.into(),
        source: "shop".into(),
        audience: Audience(1),
        connect_user: None,
        created: UnixMicros(0),
        state: StreamState::Started,
        start: units::end_of(log, log.head().scn.0),
        applied: None,
        parameters: Default::default(),
        filter: FilterSummary::All,
        failure: None,
        instance: None,
        revision: 0,
    };
    catalog.insert_stream(&record, &|_| Ok(())).map(drop)
}

fn filter(catalog: &Catalog, log: &Log, change: FilterChange<'_>) -> Result<()> {
    catalog.change_filter(&record(catalog, "billing")?, change, log.head()).map(drop)
}

fn checkpoint(catalog: &Catalog, log: &Log, name: &str) -> Result<()> {
    let (stream, position) = (Stream::new(record(catalog, name)?), units::end_of(log, log.head().scn.0));
    let mut state = stream.state.lock();
    let before = state.hold(log);
    state.acknowledged = position;
    let outcome = state.update(catalog, |record| record.applied = Some(position));
    assert_eq!(state.hold(log), if outcome.is_ok() { Some(position) } else { before });
    outcome
}

/// Every row, with the log's random id left out.
fn contents(catalog: &Catalog, log: &Log) -> Result<String> {
    let mut text = String::new();
    for select in [
        "SELECT * FROM users",
        "SELECT * FROM streams",
        "SELECT * FROM filter_spans",
        "SELECT * FROM sqlite_sequence",
        &format!("SELECT name, generation, log_id = {} FROM sources", log.id().0),
        "PRAGMA integrity_check",
    ] {
        text.extend(catalog.read(|sql| sql.query(select, &[]))?.iter().map(|row| format!("{:?}\n", row.0)));
    }
    Ok(text.replace(&log.id().to_string(), "LOG"))
}

#[derive(Default)]
struct Promised {
    steps: usize,
    units: u64,
}

struct Server {
    catalog: Catalog,
    writer: Writer,
}

impl Server {
    fn open(disk: &Arc<Faulty>, settings: &str) -> Result<Self> {
        let connection = vfs::connect(disk).map_err(|error| Error::failed(error.to_string()))?;
        // No reserve can be made there.
        let file = CatalogFile::on(connection, "/dev/null/catalog.db".into(), || disk.sync_names())?;
        file.read(|sql| sql.query(settings, &[]))?;
        Ok(Self {
            catalog: Catalog::File(file),
            writer: Writer::open(disk.sibling("log"), Options::default())?,
        })
    }

    fn contents(&self) -> Result<String> {
        contents(&self.catalog, &self.writer.log())
    }

    /// The unit after which some stream needs all.
    fn needed(&self) -> Result<u64> {
        let log = self.writer.log();
        let holds = self.catalog.read(read_streams)?.into_iter().map(|record| {
            let hold = Stream::new(record).state.lock().hold(&log).expect("the log is the stream's own");
            assert!(hold.unit <= log.head(), "a checkpoint is past the log's end");
            hold.unit.scn.0
        });
        Ok(holds.min().unwrap_or(log.head().scn.0))
    }

    /// Each step comes after a release of all that the catalog allows, and a new segment.
    fn take_step(&mut self, promised: &mut Promised) -> Result<()> {
        let log = self.writer.log();
        log.release(units::end_of(&log, self.needed()?))?;
        self.writer.recover()?;
        if log.head().scn.0 == promised.steps as u64 {
            units::append(&mut self.writer, 10)?;
        }
        self.writer.roll()?;
        promised.units = log.head().scn.0;
        STEPS[promised.steps](&self.catalog, &log).map(|()| promised.steps += 1)
    }
}

fn lose_power_at_every_step(settings: &str) -> u64 {
    let (mut server, mut promised) = (Server::open(&Faulty::new(), settings).unwrap(), Promised::default());
    let mut after_step = vec![server.contents().unwrap()];
    for _ in STEPS {
        server.take_step(&mut promised).unwrap();
        after_step.push(server.contents().unwrap());
    }
    drop(server);

    at_every_step(6, |disk, promised: &mut Promised| {
        let mut server = Server::open(disk, settings)?;
        // A write that reported a failure may have lasted, but only whole.
        let found = server.contents()?;
        let steps = after_step.iter().position(|expected| *expected == found).expect(&found);
        assert!(steps >= promised.steps, "{steps} writes are left of {}", promised.steps);
        promised.steps = steps;
        units::assert_kept(&server.writer, server.needed()?, promised.units);
        while promised.steps < STEPS.len() {
            server.take_step(promised).or_else(|error| {
                assert_ne!(error.kind, ErrorKind::Gap, "{error}");
                server.take_step(promised)
            })?;
        }
        Ok(())
    })
}

#[test]
fn no_fault_at_any_step_loses_a_write_or_what_a_checkpoint_needs() {
    // SQLite then moves the write-ahead file into the database every few writes, and starts it again.
    assert!(lose_power_at_every_step("PRAGMA wal_autocheckpoint = 12") > 300);
}

#[test]
#[should_panic(expected = "trial")]
fn commits_that_are_not_synced_would_be_noticed() {
    lose_power_at_every_step("PRAGMA synchronous = NORMAL");
}
