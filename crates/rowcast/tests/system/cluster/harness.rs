//! A catalog, a store, and instances whose ways to both can be cut.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rowcast_testkit::{Database, Proxy, S3Server};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::files::files_in;
use crate::support::server::{ADMIN_PASSWORD, Served};
use crate::support::tree::SiteDb;
use crate::support::wait::wait_until;

/// A lease that never runs out in a test, however busy the machine is.
pub const PATIENT: &str = "600s";
/// One that may run out at any time, so a test that has it tries its calls until they work.
pub const SHORT: &str = "3s";
pub const ITEMS: &str = "CREATE TABLE items (id int NOT NULL PRIMARY KEY, name varchar(200))";

pub enum Store {
    Directory(TempDir),
    S3(S3Server),
}

/// One user's way to a store.
pub enum StoreLink {
    Mount { _home: TempDir, point: PathBuf, target: PathBuf },
    Network(Proxy),
}

impl Store {
    pub fn directory() -> Self {
        Self::Directory(tempfile::tempdir().unwrap())
    }

    pub fn s3() -> Self {
        Self::S3(S3Server::start())
    }

    /// With its URL.
    pub fn link(&self) -> (StoreLink, String) {
        match self {
            Self::Directory(directory) => {
                let home = tempfile::tempdir().unwrap();
                let point = home.path().join("mount");
                let link =
                    StoreLink::Mount { _home: home, point: point.clone(), target: directory.path().into() };
                fs::create_dir(&point).unwrap();
                link.set_down(false);
                (link, point.display().to_string())
            }
            Self::S3(server) => {
                let proxy = Proxy::to(server.port());
                let url = server.url_for(proxy.port());
                (StoreLink::Network(proxy), url)
            }
        }
    }

    /// The pieces of segments, each with its folders.
    pub fn pieces(&self) -> Vec<String> {
        let mut names = match self {
            Self::Directory(directory) => {
                Vec::from_iter(files_in(directory.path()).iter().map(|path| path.display().to_string()))
            }
            Self::S3(server) => server.objects(),
        };
        names.retain(|name| !name.ends_with("/cluster") && !name.ends_with("/tiered"));
        names.sort();
        names
    }
}

impl StoreLink {
    pub fn set_down(&self, is_down: bool) {
        match self {
            // With nothing mounted, the point is an empty directory.
            Self::Mount { point, .. } if is_down => {
                fs::remove_file(point).and_then(|()| fs::create_dir(point)).unwrap()
            }
            Self::Mount { point, target, .. } => {
                fs::remove_dir(point).expect("nothing was written to the bare mount point");
                std::os::unix::fs::symlink(target, point).unwrap();
            }
            Self::Network(proxy) => proxy.set_down(is_down),
        }
    }
}

pub struct Cluster {
    pub catalog: Database,
    pub store: Store,
    pub lease: &'static str,
}

pub struct Member {
    served: Served,
    pub name: &'static str,
    pub to_catalog: Proxy,
    pub to_store: StoreLink,
}

impl Cluster {
    pub fn new(lease: &'static str) -> Self {
        Self::on(Store::directory(), lease)
    }

    pub fn on(store: Store, lease: &'static str) -> Self {
        Self { catalog: Database::shared().with_owner_role(), store, lease }
    }

    /// `more` follows the URL of the source `shop` in the config.
    pub fn unstarted(&self, name: &'static str, source: &str, more: &str) -> Member {
        let (to_catalog, (to_store, store)) = (Proxy::to(self.catalog.server.port()), self.store.link());
        let (catalog, lease) = (self.catalog.url_for(&self.catalog.role, to_catalog.port()), self.lease);
        let served = Served::unstarted(format!(
            "[sources.shop]\nurl = '{source}'\n{more}\n[cluster]\ninstance = '{name}'\nlease = '{lease}'\nstore = '{store}'\ncatalog = '{catalog}'\n"
        ));
        Member { served, name, to_catalog, to_store }
    }

    /// The first has every duty.
    pub fn start<const N: usize>(&self, names: [&'static str; N], source: &str, more: &str) -> [Member; N] {
        names.map(|name| {
            let member = self.unstarted(name, source, more);
            member.restart();
            member.wait_for("STATUS = 'CAPTURING' FROM V$SOURCE");
            member
        })
    }

    pub fn value(&self, sql: &str) -> String {
        self.catalog.value(&format!("SET search_path = rowcast_cluster; {sql}"))
    }

    pub fn is_online(&self, member: &Member) -> bool {
        self.value(&format!("SELECT count(*) FROM leases WHERE instance = '{}'", member.name)) == "1"
    }

    /// Empty if none has it.
    pub fn holder_of(&self, duty: &str) -> String {
        self.value(&format!(
            "SELECT max(instance) FROM duties JOIN leases USING (epoch) WHERE name = '{duty}'"
        ))
    }

    /// As if its time had run out.
    pub fn revoke(&self, member: &Member) {
        self.value(&format!("DELETE FROM leases WHERE instance = '{}' RETURNING 1", member.name));
    }
}

impl Deref for Member {
    type Target = Served;

    fn deref(&self) -> &Served {
        &self.served
    }
}

impl Member {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn try_sql(&self, text: &str) -> Value {
        self.sql_as("admin", ADMIN_PASSWORD, None, text)
    }

    /// Until the first value of `SELECT query` is true.
    #[track_caller]
    pub fn wait_for(&self, query: &str) {
        wait_until(query, || {
            let first = self.try_sql(&format!("SELECT {query}"))["results"][0]["rows"][0][0].clone();
            first == true || first == 1
        });
    }

    /// Until the stream is started here, from whatever state.
    #[track_caller]
    pub fn start_stream(&self, stream: &str) {
        wait_until("the stream is started here", || {
            self.try_sql(&call("CREATE", stream));
            self.try_sql(&call("STOP", stream));
            self.try_sql(&call("START", stream))["error"].is_null()
        });
    }
}

pub fn call(procedure: &str, stream: &str) -> String {
    format!("EXEC DBMS_YSTREAM_ADM.{procedure}('{stream}');")
}

pub fn shop() -> SiteDb {
    let source = SiteDb::postgres();
    source.run(ITEMS);
    source
}

pub fn add(source: &SiteDb, id: i64) {
    source.run(&format!("INSERT INTO items VALUES ({id}, 'item {id}')"));
}

/// The keys of the events with that `op`.
pub fn ids(events: &[Value], op: &str) -> Vec<i64> {
    let key = |event: &Value| event["key"].as_object()?.values().next()?.as_i64();
    events.iter().filter(|event| event["op"] == op).filter_map(key).collect()
}

#[track_caller]
pub fn assert_says(text: String, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text}\nlacks one of {parts:?}");
}
