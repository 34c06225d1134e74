//! A database on a primary and on its replica.

use rowcast_testkit::{Database, MYSQL_ADMIN, MysqlDatabase, MysqlServer, PASSWORD, Proxy, SUPERUSER};

use crate::support::consumer::Tailed;
use crate::support::process::{Output, rowcast};
use crate::support::replay::Replay;
use crate::support::tree::{Engine, SiteDb};
use crate::support::wait::wait_until;

/// The physical slot of a PostgreSQL standby.
pub const STANDBY_SLOT: &str = "standby";
/// `entries` has no key, so that a change that comes twice shows.
const TABLES: [(&str, &[&str]); 2] = [("accounts", &["id", "balance"]), ("entries", &["account", "amount"])];

pub struct Cluster {
    pub primary: SiteDb,
    pub replica: SiteDb,
    /// Rowcast's way to the primary.
    pub link: Proxy,
}

impl Tailed for Cluster {
    fn tail_url(&self) -> String {
        self.url()
    }
}

impl Cluster {
    pub fn start(engine: Engine) -> Self {
        let cluster = if engine == Engine::Postgres { Self::of_postgres() } else { Self::of_mysql() };
        cluster.primary.run(
            "CREATE TABLE accounts (id int PRIMARY KEY, balance int); CREATE TABLE entries (account int, amount int);
             CREATE TABLE marks (n int)",
        );
        ["entries", "marks"].iter().for_each(|table| cluster.primary.log_whole_rows(table));
        cluster.wait_for_replica();
        cluster
    }

    fn of_postgres() -> Self {
        let primary = Database::dedicated(&[]);
        let server = primary.server.start_standby(STANDBY_SLOT);
        let standby = Database { server, name: primary.name.clone(), role: primary.role.clone() };
        let link = Proxy::to(primary.server.port());
        Self { primary: SiteDb::in_postgres(primary), replica: SiteDb::in_postgres(standby), link }
    }

    fn of_mysql() -> Self {
        let (primary, server) = std::thread::scope(|scope| {
            let replica = scope.spawn(|| MysqlServer::start(&["--server-id=2", "--log-slave-updates"]));
            (MysqlDatabase::dedicated(&["--log-slave-updates"]), replica.join().unwrap())
        });
        server.root_session().run("SET GLOBAL read_only = 1");
        server.replicate_from(&primary.server);
        let (replica, link) =
            (MysqlDatabase { server, name: primary.name.clone() }, Proxy::to(primary.server.port()));
        Self { primary: SiteDb::in_mysql(primary), replica: SiteDb::in_mysql(replica), link }
    }

    pub fn is_postgres(&self) -> bool {
        self.primary.engine() == Engine::Postgres
    }

    /// Otherwise it is a PostgreSQL that has no failover slots.
    pub fn can_go_on(&self) -> bool {
        !self.is_postgres() || self.replica.database().major_version() >= 17
    }

    pub fn url(&self) -> String {
        if self.is_postgres() {
            self.url_for(SUPERUSER)
        } else {
            self.url_for(MYSQL_ADMIN) + "?replicas=wait"
        }
    }

    /// With the primary first.
    pub fn url_for(&self, user: &str) -> String {
        let (scheme, port, name) = match self.is_postgres() {
            true => ("postgres", self.replica.database().server.port(), &self.replica.database().name),
            false => ("mysql", self.replica.mysql().server.port(), &self.replica.mysql().name),
        };
        format!("{scheme}://{user}:{PASSWORD}@127.0.0.1:{},127.0.0.1:{port}/{name}", self.link.port())
    }

    pub fn check(&self) -> Output {
        rowcast(["check", &self.url()]).run()
    }

    /// Until it has all that is committed now.
    pub fn wait_for_replica(&self) {
        self.primary.run("INSERT INTO marks VALUES (1)");
        let count = "SELECT count(*) FROM marks";
        let marks = self.primary.rows(count);
        wait_until("the replica has caught up", || {
            self.replica
                .try_session()
                .is_some_and(|mut session| session.try_rows(count).as_ref() == Ok(&marks))
        });
    }

    /// Has a PostgreSQL standby that can do so keep the slots of readers, which must be running.
    pub fn copy_slots(&self, readers: usize) {
        if !self.is_postgres() || !self.can_go_on() {
            return;
        }
        let standby = self.replica.database();
        set(standby, "hot_standby_feedback = on");
        set(standby, "sync_replication_slots = on");
        wait_until("the standby has the slots", || {
            // A copy lasts only once the slot has moved past where the standby was, which takes such a record,
            // made outside a write.
            self.primary.run("INSERT INTO marks VALUES (1)");
            self.primary.run("SELECT pg_log_standby_snapshot()");
            standby.is_true(&format!(
                "count(*) = {readers} FROM pg_replication_slots WHERE synced AND NOT temporary"
            ))
        });
    }

    /// From now on, the replica has all that Rowcast gets. On MySQL the URL sees to that.
    pub fn keep_replica_ahead(&self) {
        if !self.can_go_on() {
            self.link.stall();
        } else if self.is_postgres() {
            set(self.primary.database(), &format!("synchronized_standby_slots = {STANDBY_SLOT}"));
        }
        self.wait_for_replica();
    }

    pub fn kill_primary(&self) {
        match self.is_postgres() {
            true => self.primary.database().server.crash(),
            false => self.primary.mysql().server.crash(),
        }
        self.link.cut();
    }

    /// As a primary that knows nothing of its successor.
    pub fn revive_primary(&self) {
        match self.is_postgres() {
            true => self.primary.database().server.start_again(),
            false => self.primary.mysql().server.start_again(),
        }
    }

    pub fn stop_replicating(&self) {
        if self.is_postgres() {
            let standby = self.replica.database();
            set(standby, "primary_conninfo = ''");
            wait_until("the standby has hung up", || {
                standby.is_true("count(*) = 0 FROM pg_stat_wal_receiver")
            });
        } else {
            self.replica.mysql().run("STOP REPLICA");
        }
    }

    pub fn promote(&self) {
        match self.is_postgres() {
            true => assert!(self.replica.database().is_true("pg_promote()")),
            false => self.replica.mysql().run("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = 0"),
        }
    }

    /// Asserts that the copy equals what was the replica.
    #[track_caller]
    pub fn assert_copied_by(&self, replay: &Replay) {
        for (table, columns) in TABLES {
            replay.assert_table(self.replica.schema(), table, &self.replica.numbers_as_json(table, columns));
        }
    }
}

pub fn set(db: &Database, setting: &str) {
    db.run(&format!("ALTER SYSTEM SET {setting}"));
    db.run("SELECT pg_reload_conf()");
}
