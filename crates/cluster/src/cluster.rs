//! An instance's way to the catalog and the store.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::time::Duration;

use parking_lot::Mutex;
use rowcast_model::sql::{Argument, Sql, SqlServer};
use rowcast_model::{Error, Result, UnixMicros};
use serde::Deserialize;

use crate::pool::Pool;
use crate::{Lease, Member, Store};

const FORMAT: i64 = 1;
const CONNECTIONS: usize = 8;
/// "RCLUSTER", as the key of the lock under which the catalog is made.
const SET_UP_LOCK: i64 = 0x5243_4c55_5354_4552;
/// A move copies whole logs and filters, with nobody waiting for it.
const MOVE_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Role {
    Primary,
    Standby,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Primary => "PRIMARY",
            Self::Standby => "STANDBY",
        }
    }
}

pub struct ClusterSettings {
    pub instance: String,
    /// Where readers are sent.
    pub url: String,
    pub catalog: Arc<dyn SqlServer>,
    /// A standby's own, which it cannot write to.
    pub replica: Option<Arc<dyn SqlServer>>,
    pub store: Arc<dyn Store>,
    pub lease: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    /// Has every write so far.
    Latest,
    /// A standby's replica, which may be behind.
    Watched,
}

pub struct Cluster {
    pub(crate) settings: ClusterSettings,
    pub(crate) id: String,
    pub(crate) started: UnixMicros,
    pub(crate) pool: Pool,
    /// These two have a connection each, so that no other work holds them up.
    pub(crate) renewing: Pool,
    watching: Pool,
    /// Or why there is none.
    pub(crate) lease: Mutex<Result<Arc<Lease>>>,
    pub(crate) members: Mutex<Vec<Member>>,
    /// The most progress that the catalog has shown.
    pub(crate) furthest: AtomicI64,
    pub(crate) has_gone_back: AtomicBool,
    /// The lease that had each duty, when we last tried for it.
    pub(crate) duties: Mutex<HashMap<String, i64>>,
}

impl Cluster {
    /// Makes the catalog if this is the first instance. It takes no lease yet.
    pub fn open(settings: ClusterSettings) -> Result<Arc<Self>> {
        let pool = |server: &Arc<dyn SqlServer>, size| Pool::new(server.clone(), size, settings.lease);
        let main = pool(&settings.catalog, CONNECTIONS);
        let id = set_up(&main, &settings)?;
        let cluster = Self {
            id,
            started: UnixMicros::now(),
            pool: main,
            renewing: pool(&settings.catalog, 1),
            watching: pool(settings.replica.as_ref().unwrap_or(&settings.catalog), 1),
            lease: Mutex::new(Err(Error::failed("it has not joined yet"))),
            members: Mutex::default(),
            furthest: AtomicI64::new(0),
            has_gone_back: AtomicBool::new(false),
            duties: Mutex::default(),
            settings,
        };
        cluster.require_own_store()?;
        cluster.require_own_replica()?;
        Ok(Arc::new(cluster))
    }

    pub fn instance(&self) -> &str {
        &self.settings.instance
    }

    pub fn role(&self) -> Role {
        if self.settings.replica.is_some() { Role::Standby } else { Role::Primary }
    }

    pub fn store_name(&self) -> String {
        self.settings.store.locate(&self.id)
    }

    pub fn read<T>(&self, view: View, work: impl FnMut(&mut dyn Sql) -> Result<T>) -> Result<T> {
        self.pool_for(view)?.read(work)
    }

    /// All that `work` reads is as of one moment.
    pub fn read_together<T>(&self, view: View, work: impl FnOnce(&mut dyn Sql) -> Result<T>) -> Result<T> {
        self.pool_for(view)?.transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", work)
    }

    fn pool_for(&self, view: View) -> Result<&Pool> {
        match view {
            // Without a lease it would most likely wait in vain.
            View::Latest => self.lease().map(|_| &self.pool),
            View::Watched => Ok(&self.watching),
        }
    }

    /// Changes streams or users, with no other such change under way.
    pub fn write<T>(&self, work: impl FnOnce(&mut dyn Sql) -> Result<T>) -> Result<T> {
        let epoch = self.lease()?.epoch;
        self.pool.transaction(
            &format!("BEGIN; SELECT fence({epoch}); UPDATE cluster SET revision = revision + 1"),
            work,
        )
    }

    /// As `write`, for a program that is no instance.
    pub fn move_in<T>(&self, work: impl FnOnce(&mut dyn Sql) -> Result<T>) -> Result<T> {
        Pool::new(self.settings.catalog.clone(), 1, MOVE_PATIENCE).transaction(
            "BEGIN; UPDATE cluster SET revision = revision + 1, users_revision = users_revision + 1",
            work,
        )
    }

    /// Runs statements that give no rows, as one transaction, if the lease still holds.
    pub(crate) fn fenced(&self, lease: &Lease, statements: &str, arguments: &[Argument<'_>]) -> Result<()> {
        self.pool.run(|sql| sql.execute(&format!("SELECT fence({}); {statements}", lease.epoch), arguments))
    }

    /// Small files that go with a duty from one instance to the next.
    pub fn files(&self, folder: &str) -> Result<BTreeMap<String, Vec<u8>>> {
        let select = "SELECT name, content FROM files WHERE folder = ?1";
        let rows = self.pool.read(|sql| sql.query(select, &[folder.into()]))?;
        rows.iter().map(|row| Ok((row.get(0)?, row.bytes(1)?))).collect()
    }

    pub fn save_file(&self, lease: &Lease, folder: &str, name: &str, content: &[u8]) -> Result<()> {
        self.fenced(lease, SAVE_FILE, &[folder.into(), name.into(), Argument::Bytes(content)])
    }

    pub fn move_file_in(sql: &mut dyn Sql, folder: &str, name: &str, content: &[u8]) -> Result<()> {
        sql.execute(SAVE_FILE, &[folder.into(), name.into(), Argument::Bytes(content)])
    }

    fn marker(&self) -> String {
        format!("{}/cluster", self.id)
    }

    /// Also tells that the store can be reached, and that a shared directory is mounted.
    pub(crate) fn probe_store(&self) -> Result<()> {
        self.settings.store.get(&self.marker(), 0..1)?.map(drop).ok_or_else(|| {
            Error::failed(format!(
                "{} is missing, so this is not the cluster's store",
                self.settings.store.locate(&self.marker())
            ))
            .with_fix("give every instance the same store, and check that a shared directory is mounted")
        })
    }

    fn require_own_store(&self) -> Result<()> {
        let is_new =
            |sql: &mut dyn Sql| Ok(sql.one("SELECT has_store FROM cluster", &[])?.get::<i64>(0)? == 0);
        if self.pool.read(is_new)? {
            self.pool.transaction("BEGIN; SELECT FROM cluster FOR UPDATE", |sql| {
                if is_new(sql)? {
                    self.settings.store.put(&self.marker(), format!("{FORMAT}\n").into_bytes())?;
                }
                sql.execute("UPDATE cluster SET has_store = 1", &[])
            })?;
        }
        self.probe_store()
    }

    fn require_own_replica(&self) -> Result<()> {
        if self.watching.read(identity)?.as_ref() == Some(&self.id) {
            return Ok(());
        }
        Err(Error::failed(format!(
            "{} is no replica of the catalog in {}",
            self.watching.name(),
            self.pool.name()
        ))
        .with_fix("check catalog and primary_catalog, and that the replica has caught up"))
    }
}

const SAVE_FILE: &str = "INSERT INTO files VALUES (?1, ?2, ?3) ON CONFLICT (folder, name) DO UPDATE SET content = excluded.content";

fn set_up(pool: &Pool, settings: &ClusterSettings) -> Result<String> {
    let (name, is_standby) = (pool.name(), settings.replica.is_some());
    if pool.read(|sql| sql.one("SELECT pg_is_in_recovery()::int", &[])?.get::<i64>(0))? == 1 {
        return Err(Error::failed(format!("{name} is a read-only replica"))
            .with_fix("for a standby, keep it as catalog, and give the primary's URL as primary_catalog"));
    }
    pool.transaction(&format!("BEGIN; SELECT pg_advisory_xact_lock({SET_UP_LOCK})"), |sql| {
        if let Some(id) = identity(sql)? {
            return Ok(id);
        }
        if is_standby {
            return Err(Error::failed(format!("{name} holds no cluster's catalog"))
                .with_fix("start a primary instance first"));
        }
        let id = format!("{:016x}", fastrand::u64(..));
        sql.execute(include_str!("schema.sql"), &[]).map_err(|error| {
            error
                .during(format_args!("cannot make the catalog in {name}"))
                .with_fix("let the role own that database")
        })?;
        sql.execute("INSERT INTO cluster VALUES (?1, ?2)", &[(&id).into(), FORMAT.into()]).map(|()| id)
    })
}

fn identity(sql: &mut dyn Sql) -> Result<Option<String>> {
    let tables = "SELECT FROM pg_tables WHERE schemaname = 'rowcast_cluster' AND tablename = 'cluster'";
    if sql.first(tables, &[])?.is_none() {
        return Ok(None);
    }
    let row = sql.one("SELECT id, format FROM rowcast_cluster.cluster", &[])?;
    match row.get(1)? {
        FORMAT => row.get(0).map(Some),
        other => Err(Error::failed(format!(
            "the cluster's catalog has format version {other}, and this Rowcast reads version {FORMAT}"
        ))
        .with_fix("upgrade Rowcast")),
    }
}
