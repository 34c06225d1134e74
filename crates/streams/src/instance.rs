//! One running server: its catalog, sources and streams, and the threads behind them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use rowcast_capture::StopFlag;
use rowcast_cluster::{Cluster, Revisions};
use rowcast_log::{Directory, Pool};
use rowcast_model::{Error, ErrorKind, Identifier, Result, UnixMicros, nearest};

use crate::catalog::{Catalog, read_accounts, read_streams};
use crate::seat::Ending;
use crate::sinks::{self, ServedSink};
use crate::source::{ServedSource, Worker};
use crate::stream::Stream;
use crate::users::{User, Users};
use crate::{Audit, InstanceSettings, cluster, housekeeping, upkeep};

pub struct Instance {
    pub audit: Audit,
    pub(crate) name: String,
    pub(crate) started: UnixMicros,
    pub(crate) pool_bytes: u64,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) cluster: Option<Arc<Cluster>>,
    /// How far the streams and users here have followed a cluster's catalog.
    pub(crate) known: Mutex<Revisions>,
    pub(crate) users: Users,
    pub(crate) sources: Vec<Arc<ServedSource>>,
    pub(crate) sinks: Vec<Arc<ServedSink>>,
    pub(crate) streams: RwLock<BTreeMap<String, Arc<Stream>>>,
    pub(crate) stop: StopFlag,
    /// Raised last, as the lease is needed for the last checkpoints.
    has_left: StopFlag,
    reader_timeout: Duration,
    threads: Mutex<Vec<JoinHandle<()>>>,
    _data_dir: Directory,
}

/// Who calls a procedure, and what its unqualified names mean.
#[derive(Clone, Debug)]
pub struct Caller {
    pub user: User,
    pub source: Option<String>,
    pub current_schema: Option<Identifier>,
}

impl Instance {
    /// Opens the catalog and the change logs. Each source then connects on a thread of its own.
    pub fn open(settings: InstanceSettings) -> Result<Arc<Self>> {
        let InstanceSettings {
            data_dir,
            name,
            pool_bytes,
            admin_password,
            reader_timeout,
            sources,
            sinks,
            cluster,
        } = settings;
        let lock = Directory::lock(&data_dir)?;
        let cluster = cluster.map(Cluster::open).transpose()?;
        let catalog = Arc::new(cluster::choose_catalog(&data_dir, cluster.as_ref())?);
        let instance = Arc::new(Self {
            audit: Audit::new(&data_dir),
            name,
            started: UnixMicros::now(),
            pool_bytes,
            users: Users::new(&data_dir, admin_password)?,
            sources: sources
                .into_iter()
                .map(|source| ServedSource::new(source, cluster.as_ref()).map(Arc::new))
                .collect::<Result<_>>()?,
            sinks: sinks
                .into_iter()
                .map(|sink| ServedSink::new(sink, &data_dir).map(Arc::new))
                .collect::<Result<_>>()?,
            streams: RwLock::default(),
            catalog,
            cluster,
            known: Mutex::default(),
            stop: StopFlag::default(),
            has_left: StopFlag::default(),
            reader_timeout,
            threads: Mutex::default(),
            _data_dir: lock,
        });
        instance.start_work(&data_dir).inspect_err(|_| instance.shut_down())?;
        Ok(instance)
    }

    fn start_work(self: &Arc<Self>, data_dir: &Path) -> Result<()> {
        let spawn = |name: &str, work: fn(&Self)| {
            let instance = self.clone();
            self.spawn(name.into(), move || work(&instance))
        };
        if let Some(cluster) = &self.cluster {
            self.join(cluster, &self.has_left)?;
            spawn("cluster", cluster::follow)?;
        } else {
            self.users.replace(self.catalog.read(read_accounts)?);
            let streams = self.catalog.read(read_streams)?.into_iter();
            self.streams.write().extend(streams.map(|record| (record.name.clone(), Stream::new(record))));
        }
        self.warn_of_removed_sources()?;
        let pool = Pool::default();
        for source in &self.sources {
            let worker = Worker::new(self.clone(), source.clone(), data_dir, pool.clone());
            self.spawn(format!("capture {}", source.name()), move || worker.run())?;
        }
        self.sinks.iter().try_for_each(|sink| self.start_sink(sink))?;
        if self.cluster.is_some() || self.sources.iter().any(|source| source.settings.tier.is_some()) {
            spawn("store upkeep", upkeep::run)?;
        }
        spawn("housekeeping", housekeeping::run)
    }

    fn start_sink(self: &Arc<Self>, sink: &Arc<ServedSink>) -> Result<()> {
        let worker = sinks::Worker::new(self.clone(), sink.clone())?;
        self.spawn(format!("sink {}", sink.settings.name), move || worker.run())
    }

    fn spawn(&self, name: String, work: impl FnOnce() + Send + 'static) -> Result<()> {
        let thread = std::thread::Builder::new().name(name).spawn(work);
        self.threads.lock().push(thread.map_err(|error| Error::io("start a thread", &error))?);
        Ok(())
    }

    fn warn_of_removed_sources(&self) -> Result<()> {
        for name in self.catalog.source_names()?.iter().filter(|name| self.source(name).is_err()) {
            tracing::warn!(
                source = name,
                fix =
                    "put it back; or run `rowcast uninstall URL`, unless another Rowcast reads that database",
                "a source is gone from the config, and its database may still be keeping changes for it"
            );
        }
        Ok(())
    }

    /// Ends the readers, makes their acknowledgements durable, and closes the sources.
    pub fn shut_down(&self) {
        self.stop.raise();
        self.lease().into_iter().flatten().for_each(|lease| lease.stop.raise());
        for stream in self.every_stream() {
            stream.unseat(&mut stream.state.lock(), Ending::Shutdown);
            self.checkpoint_or_warn(&stream);
        }
        self.sources.iter().for_each(|source| source.wake());
        for thread in self.threads.lock().drain(..) {
            thread.thread().unpark();
            // A panic has been reported already.
            let _ = thread.join();
        }
        // Sinks acknowledge as they end.
        self.every_stream().iter().for_each(|stream| self.checkpoint_or_warn(stream));
        self.has_left.raise();
        self.cluster.iter().for_each(|cluster| cluster.leave());
    }

    /// Tries a small write to the data directory again, with the catalog's reserve, if the disk was full.
    pub fn with_reserve<T>(&self, mut write: impl FnMut() -> Result<T>) -> Result<T> {
        match write() {
            Err(error) if error.kind == ErrorKind::DiskFull && self.catalog.give_up_reserve() => write(),
            outcome => outcome,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn reader_timeout(&self) -> Duration {
        self.reader_timeout
    }

    /// With no source named, the only one is taken, if there is just one.
    pub fn caller(&self, user: User, source: Option<&str>) -> Result<Caller> {
        let source = match (source, self.sources.as_slice()) {
            (Some(name), _) => Some(self.source(name)?),
            (None, [only]) => Some(only),
            (None, _) => None,
        };
        Ok(Caller { user, source: source.map(|source| source.name().to_owned()), current_schema: None })
    }

    pub(crate) fn source(&self, name: &str) -> Result<&Arc<ServedSource>> {
        self.sources.iter().find(|source| source.name() == name).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("the config has no source {name:?}"))
                .with_fix(self.source_choices())
        })
    }

    pub(crate) fn source_of(&self, caller: &Caller) -> Result<&Arc<ServedSource>> {
        let name = caller.source.as_deref();
        self.source(name.ok_or_else(|| Error::usage("no source is chosen").with_fix(self.source_choices()))?)
    }

    fn source_choices(&self) -> String {
        let names: Vec<_> = self.sources.iter().map(|source| source.name()).collect();
        if names.is_empty() {
            return "add a [sources.NAME] section to the config".into();
        }
        format!("give one of these as the database name, or as --source: {}", names.join(", "))
    }

    /// `may_know` says which other streams the error may name.
    pub(crate) fn stream(&self, name: &str, may_know: impl Fn(&Stream) -> bool) -> Result<Arc<Stream>> {
        if self.stop.is_raised() {
            return Err(shutting_down());
        }
        let streams = self.streams.read();
        streams.get(name).cloned().ok_or_else(|| {
            let known = streams.values().filter(|stream| may_know(stream)).map(|stream| stream.name.as_str());
            match nearest(name, known) {
                Some(meant) => no_stream(name).with_fix(format!("did you mean {meant:?}?")),
                None => no_stream(name),
            }
        })
    }

    pub(crate) fn every_stream(&self) -> Vec<Arc<Stream>> {
        self.streams.read().values().cloned().collect()
    }

    pub(crate) fn streams_of(&self, source: &ServedSource) -> Vec<Arc<Stream>> {
        self.streams.read().values().filter(|stream| stream.source == source.name()).cloned().collect()
    }
}

pub(crate) fn no_stream(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no stream {name:?}"))
        .with_fix("list the streams with SELECT SERVER_NAME FROM V$YSTREAM_SERVER")
}

pub(crate) fn shutting_down() -> Error {
    Error::new(ErrorKind::Busy, "the server is shutting down").with_fix("try again once it is back")
}
