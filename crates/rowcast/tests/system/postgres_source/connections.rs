//! The ways to reach a server, and what happens when the way fails.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rowcast_testkit::{Database, PASSWORD, Proxy, SUPERUSER};

use super::harness::{Consumer, tail};
use crate::support::process::{Launch, rowcast};
use crate::support::replay::Replay;
use crate::support::wait::wait_until;

const ITEMS: &str = "CREATE TABLE items (id serial PRIMARY KEY)";
const ADD_ONE: &str = "INSERT INTO items DEFAULT VALUES";

#[track_caller]
fn assert_captures(db: &Database, launch: Launch) {
    let mut running = launch.capturing();
    db.run(ADD_ONE);
    running.wait_for_op(1, "insert", "items");
    running.stop().succeeded();
}

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn write_root(&self, db: &Database, name: &str) -> PathBuf {
        db.server.write_file(name, &self.0.pem())
    }

    /// Restarts the server with a certificate for `host`, and has it refuse TCP without TLS.
    fn secure(&self, db: &Database, host: &str) {
        let key = KeyPair::generate().unwrap();
        let certificate =
            CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &self.0).unwrap();
        db.server.write_file("data/server.crt", &certificate.pem());
        db.server.write_file("data/server.key", &key.serialize_pem());
        db.server.write_file(
            "data/pg_hba.conf",
            "local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n",
        );
        db.server.configure(&["ssl = on"]);
        db.server.restart();
    }
}

#[test]
fn each_tls_mode_checks_what_it_promises() {
    let db = Database::dedicated(&[]);
    db.run(ITEMS);
    let with = |parameters: &str| rowcast(["tail", &format!("{}?{parameters}", db.url())]);
    let verifying = |mode: &str, root: &Path| with(&format!("sslmode={mode}&sslrootcert={}", root.display()));
    with("sslmode=require").run().failed_with("TLS", "");

    let authority = Authority::new("ours");
    let (ours, theirs) =
        (authority.write_root(&db, "ours.crt"), Authority::new("theirs").write_root(&db, "theirs.crt"));
    authority.secure(&db, "127.0.0.1");
    assert_captures(&db, tail(&db));
    assert_captures(&db, with("sslmode=allow"));
    assert_captures(&db, with("sslmode=require&channel_binding=require"));
    assert_captures(&db, verifying("verify-full", &ours));
    assert_captures(&db, tail(&db).env("PGSSLMODE", "verify-full").env("PGSSLROOTCERT", &ours));
    with("sslmode=disable").run().failed_with("pg_hba.conf", "");
    verifying("verify-ca", &theirs).run().failed_with("certificate", "");
    verifying("verify-full", &theirs).run().failed_with("certificate", "");

    authority.secure(&db, "another.invalid");
    assert_captures(&db, verifying("verify-ca", &ours));
    verifying("verify-full", &ours).run().failed_with("certificate", "");
}

#[test]
fn older_password_methods_work() {
    let db = Database::dedicated(&["password_encryption = md5"]).with_owner_role();
    db.run(ITEMS);
    for method in ["md5", "password", "trust"] {
        db.server.write_file(
            "data/pg_hba.conf",
            &format!("local all all trust\nhost all all 127.0.0.1/32 {method}\n"),
        );
        db.server.restart();
        assert_captures(&db, tail(&db));
    }
}

#[test]
fn a_password_may_be_percent_encoded_or_come_from_a_password_file() {
    let db = Database::shared().with_owner_role();
    db.run(ITEMS);
    db.run_as(SUPERUSER, &format!(r"ALTER ROLE {} PASSWORD 'p@ss:/\é'", db.role));
    let (role, port, name) = (&db.role, db.server.port(), &db.name);
    let encoded = format!("postgresql://{role}:p%40ss%3A%2F%5C%C3%A9@127.0.0.1:{port}/{name}");
    assert_captures(&db, rowcast(["tail", &encoded]));

    let home = tempfile::tempdir().unwrap();
    let file = home.path().join(".pgpass");
    fs::write(&file, format!("# ours\n*:*:*:other:wrong\n127.0.0.1:{port}:*:{role}:p@ss\\:/\\\\é\n"))
        .unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
    let bare = format!("postgres://{role}@127.0.0.1:{port}/{name}");
    assert_captures(&db, rowcast(["tail", &bare]).env("PGPASSFILE", &file));
    assert_captures(&db, rowcast(["tail", &bare]).env("HOME", home.path()));
}

#[test]
fn variables_give_what_the_url_leaves_out() {
    let db = Database::shared();
    db.run(ITEMS);
    let port = db.server.port().to_string();
    let at_server =
        |launch: Launch| launch.env("PGHOST", "127.0.0.1").env("PGPORT", &port).env("PGUSER", &db.role);
    // The port is in the URL too, so that no defect can send this test to a server that is not its own.
    let bare = rowcast(["tail", &format!("postgres://?port={port}")]);
    assert_captures(&db, at_server(bare).env("PGPASSWORD", PASSWORD).env("PGDATABASE", &db.name));
    assert_captures(&db, at_server(tail(&db)).env("PGPASSWORD", "wrong").env("PGDATABASE", "wrong"));
}

#[test]
fn a_unix_socket_is_named_by_its_directory() {
    let db = Database::shared();
    db.run(ITEMS);
    let (role, port, name) = (&db.role, db.server.port(), &db.name);
    let directory = db.server.directory().display().to_string();
    for url in [
        format!("postgres:///{name}?host={directory}&port={port}&user={role}"),
        format!("postgres://{role}@{}:{port}/{name}", directory.replace('/', "%2F")),
    ] {
        // A URL that is misread falls back on this server's TCP port, which wants a password.
        assert_captures(
            &db,
            rowcast(["tail", &url]).env("PGHOST", "127.0.0.1").env("PGPORT", port.to_string()),
        );
    }
}

#[test]
fn with_a_state_a_cut_connection_is_made_again() {
    let db = Database::shared();
    db.run(ITEMS);
    let proxy = Proxy::to(db.server.port());
    let mut consumer = Consumer::new(&db, Replay::strict(), &[]);
    consumer.url = db.url_for(&db.role, proxy.port());
    let mut running = consumer.tail().capturing();
    for count in 1..=3 {
        db.run(ADD_ONE);
        proxy.cut();
        db.run(ADD_ONE);
        running.wait_for_op(2 * count, "insert", "items");
    }
    consumer.replay.feed(&running.stop().succeeded());
    consumer.assert_has(&["items"]);
}

#[test]
fn a_connection_that_died_silently_is_noticed_and_made_again() {
    // The server's end stays open, and would hold the slot for ever.
    let db = Database::dedicated(&["wal_sender_timeout = 0"]);
    db.run(ITEMS);
    let proxy = Proxy::to(db.server.port());
    let mut consumer = Consumer::new(&db, Replay::strict(), &[]);
    consumer.url = format!("{}?answer_timeout=3", db.url_for(&db.role, proxy.port()));
    let mut running = consumer.tail().capturing();
    proxy.stall();
    db.run(ADD_ONE);
    running.wait_for_stderr("rowcast: warning: ");
    running.wait_for_op(1, "insert", "items");
    consumer.replay.feed(&running.stop().succeeded());
    consumer.assert_has(&["items"]);
}

#[test]
fn without_a_state_a_lost_connection_is_an_error() {
    let db = Database::shared();
    db.run(ITEMS);
    let proxy = Proxy::to(db.server.port());
    let running = rowcast(["tail", &db.url_for(&db.role, proxy.port())]).capturing();
    proxy.cut();
    running.finish().failed_with("", "--state");
}

#[test]
fn a_server_that_never_answers_is_an_error() {
    let silent = TcpListener::bind(("127.0.0.1", 0)).unwrap();
    let address = silent.local_addr().unwrap().to_string();
    rowcast(["tail", &format!("postgres://user:word@{address}/db?answer_timeout=1")])
        .run()
        .failed_with(&address, "");
}

#[test]
fn a_quiet_database_is_not_a_dead_one_and_no_session_idles_in_a_transaction() {
    let db = Database::dedicated(&[]).with_owner_role();
    db.run(&format!("{ITEMS}; {ADD_ONE}"));
    let mut running = rowcast(["tail", &format!("{}?answer_timeout=3", db.url()), "--snapshot"]).capturing();
    running.wait_for_op(1, "snapshot_end", "items");
    let quiet_since = db.value("SELECT now()");
    wait_until("the timeout has passed", || {
        let idlers = "count(*) = 0 FROM pg_stat_activity
                      WHERE state LIKE 'idle in transaction%' AND xact_start < now() - interval '3s'";
        assert!(db.is_true(idlers), "a session idles in a transaction");
        db.is_true(&format!("now() > '{quiet_since}'::timestamptz + '4s' FROM pg_sleep(0.2)"))
    });
    db.run(ADD_ONE);
    running.wait_for_op(1, "insert", "items");
}
