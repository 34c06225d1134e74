//! What runs. Each engine holds a source, the copy of another engine's source, and a site.
//!
//! ```text
//! PostgreSQL ─▶ MySQL, Kafka          PostgreSQL ─┬─ MySQL ── Firebird
//! MySQL      ─▶ Firebird, NATS                    └─ (HTTP) ─ SQLite, under a server of its own
//! Firebird   ─▶ SQLite, a webhook
//! SQLite     ─▶ PostgreSQL, files
//! ```

use std::sync::atomic::AtomicU32;
use std::time::{Duration, Instant};

use rowcast_testkit::{Database, FirebirdDatabase, MysqlDatabase, Proxy};

use super::bank::{self, Writer};
use super::disk::SmallDisk;
use super::outlets::Outlets;
use crate::support::process::rowcast;
use crate::support::server::Served;
use crate::support::tree::{Engine, SiteDb};

pub const ENGINES: [Engine; 4] = [Engine::Postgres, Engine::Mysql, Engine::Firebird, Engine::Sqlite];
const RECOVERY_PATIENCE: Duration = Duration::from_secs(300);
const SCHEDULE: &str = "sync_every = '1s'\ncleanup_every = '5s'";

pub struct Host {
    pub name: String,
    pub source: SiteDb,
    pub copy: SiteDb,
    pub site: SiteDb,
    /// Rowcast's way to the server, and that server's port. The application goes directly.
    pub network: Option<(Proxy, u16)>,
    pub crash_edges: AtomicU32,
}

impl Host {
    fn start(engine: Engine) -> Self {
        let source = match engine {
            Engine::Postgres => SiteDb::in_postgres(Database::dedicated(&["autovacuum = on"])),
            _ => SiteDb::dedicated(engine),
        };
        let beside = |()| match engine {
            Engine::Postgres => SiteDb::in_postgres(Database::create(&source.database().server, "")),
            Engine::Mysql => {
                SiteDb::in_mysql(MysqlDatabase::create(&source.mysql().server, "CHARACTER SET utf8mb4"))
            }
            Engine::Firebird => {
                SiteDb::in_firebird(FirebirdDatabase::create(&source.firebird().server, "UTF8", 3))
            }
            Engine::Sqlite => SiteDb::sqlite(),
        };
        let port = match engine {
            Engine::Postgres => Some(source.database().server.port()),
            Engine::Mysql => Some(source.mysql().server.port()),
            Engine::Firebird => Some(source.firebird().server.port()),
            Engine::Sqlite => None,
        };
        bank::make_tables(&source, 1);
        let ([copy, site], network) = ([(); 2].map(beside), port.map(|port| (Proxy::to(port), port)));
        Self {
            name: format!("{engine:?}").to_lowercase(),
            source,
            copy,
            site,
            network,
            crash_edges: 0.into(),
        }
    }

    fn url(&self, db: &SiteDb) -> String {
        let Some((proxy, port)) = &self.network else { return db.url() };
        db.url().replace(&format!(":{port}/"), &format!(":{}/", proxy.port())) + "?answer_timeout=10"
    }
}

pub struct Rig {
    pub server: Served,
    pub branch: Served,
    /// From the branch to the server.
    pub link: Proxy,
    pub hosts: [Host; 4],
    /// Holds the server's data directory, and the files of its sink.
    pub disk: SmallDisk,
}

impl Rig {
    pub fn start(disk: SmallDisk) -> (Self, Outlets) {
        let (hosts, outlets) = (ENGINES.map(Host::start), Outlets::start(disk.path()));
        let [central, distributor, below, shop] = &hosts;
        bank::make_tables(&central.site, 4);
        central.site.init(1);
        central.site.add_tables(&["--all"]);
        for (id, (child, parent)) in
            (2..).zip([(distributor, central), (below, distributor), (shop, central)])
        {
            child.site.join(id, &parent.site);
        }
        let token = central.site.command(&["site", "token"], &["--id", "4"]).run().succeeded().stdout();

        let server = Served::unstarted(config(&hosts, &outlets));
        server.edit_config(|text| text.replacen("\"data\"", &format!("{:?}", disk.path().join("data")), 1));
        server.restart();
        let link = Proxy::to(server.http_port());
        let branch = Served::with_config(format!(
            "[sites.shop]\nurl = '{}'\nparent = 'http://127.0.0.1:{}'\ntoken = '{token}'\n{SCHEDULE}",
            shop.site.url(),
            link.port()
        ));
        wait_for("every sink to begin", || {
            server.sql("SELECT 1 FROM V$SINK WHERE STATUS = 'DELIVERING'").len() == 2 * hosts.len()
        });
        (Self { server, branch, link, hosts, disk }, outlets)
    }

    pub fn writers(&self) -> impl Iterator<Item = Writer<'_>> {
        (0..).zip(&self.hosts).flat_map(|(number, Host { source, site, crash_edges, .. })| {
            [Writer { db: source, number: 0, crash_edges }, Writer { db: site, number, crash_edges }]
        })
    }

    fn copy_of(&self, source: usize) -> &SiteDb {
        &self.hosts[(source + 1) % self.hosts.len()].copy
    }

    /// Until all that is committed now has arrived everywhere, with nobody's help.
    pub fn wait_for_all_so_far(&self, outlets: &mut Outlets) {
        let latest =
            |(writer, host): (u32, &Host)| (bank::latest(&host.source, 0), bank::latest(&host.site, writer));
        let arrives = |db: &SiteDb, writer, id| {
            let mut session = db.session();
            let what = format!("transfer {id} of writer {writer} in {}", db.url());
            wait_for(&what, || bank::try_latest(&mut session, writer).is_ok_and(|found| found >= id));
        };
        for (at, (at_source, at_site)) in
            Vec::from_iter((0..).zip(&self.hosts).map(latest)).into_iter().enumerate()
        {
            arrives(self.copy_of(at), 0, at_source);
            self.hosts.iter().for_each(|host| arrives(&host.site, at as u32, at_site));
            wait_for(&format!("transfer {at_source} from {}_out", self.hosts[at].name), || {
                outlets.collect();
                outlets.tallies[at].lock().unwrap().has_all_up_to(at_source)
            });
        }
    }

    /// Once the writers have stopped.
    pub fn assert_exact(&self, outlets: &Outlets) {
        wait_for("the sites and the snapshots to rest", || {
            self.hosts.iter().all(|host| host.site.status()["pending"] == 0)
                && self.server.sql("SELECT 1 FROM V$YSTREAM_SERVER WHERE IS_SNAPSHOTTING = 'YES'").is_empty()
        });
        let verify = |a: &SiteDb, b: &SiteDb| drop(rowcast(["verify", &a.url(), &b.url()]).run().succeeded());
        for (at, host) in self.hosts.iter().enumerate() {
            let (made, made_at_site) = (bank::latest(&host.source, 0), bank::latest(&host.site, at as u32));
            outlets.tallies[at].lock().unwrap().assert_exactly(made);
            bank::assert_books(self.copy_of(at), 0, made);
            verify(&host.source, self.copy_of(at));
            self.hosts.iter().for_each(|other| bank::assert_books(&other.site, at as u32, made_at_site));
            verify(&host.site, &self.hosts[(at + 1) % self.hosts.len()].site);
            let strays =
                "SELECT count(*) FROM REPL$CONFLICT WHERE TABLENAME <> 'notice' OR STATUS <> 'settled'";
            assert_eq!(host.site.number(strays), 0, "conflicts at {}", host.name);
            println!("{}: its copy and its site verify; {made_at_site} transfers at the site", host.name);
        }
        assert!(self.server.terminate().success() && self.branch.terminate().success());
    }
}

fn config(hosts: &[Host; 4], outlets: &Outlets) -> String {
    let mut text = String::from("stream_pool_size = '256K'\n");
    for ((host, next), outlet) in hosts.iter().zip(hosts.iter().cycle().skip(1)).zip(outlets.configs()) {
        let (name, source, copy) = (&host.name, host.url(&host.source), next.url(&next.copy));
        text += &format!(
            "[sources.{name}]\nurl = '{source}'\nretain = '10s'
             [sinks.{name}_copy]\nsource = '{name}'\nurl = '{copy}'\nsnapshot = true
             [sinks.{name}_out]\nsource = '{name}'\n{outlet}\n"
        );
    }
    let mut parent = String::new();
    for host in &hosts[..3] {
        let url = host.url(&host.site);
        let schedule = if parent.is_empty() { SCHEDULE.lines().last().unwrap() } else { SCHEDULE };
        text += &format!("[sites.{}]\nurl = '{url}'\n{parent}\n{schedule}\n", host.name);
        parent = format!("parent = '{url}'");
    }
    text
}

#[track_caller]
fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < RECOVERY_PATIENCE, "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(250));
    }
}
