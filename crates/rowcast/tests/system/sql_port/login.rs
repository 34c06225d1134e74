//! Passwords, the choice of a source, and TLS.

use super::harness::{Shop, exec, feed, sqlstate};
use super::raw::{Raw, message, startup};
use crate::support::server::ADMIN_PASSWORD;

#[test]
fn an_unknown_user_is_refused_as_a_wrong_password_is() {
    let shop = Shop::start();
    for user in ["admin", "nobody"] {
        let error = shop.log_in(user, "wrong", "no_such_source").err().unwrap();
        let error = error.as_db_error().unwrap();
        let expected = format!("password authentication failed for user \"{user}\"");
        assert_eq!((error.code().code(), error.message()), ("28P01", expected.as_str()));
    }
}

#[test]
fn nothing_runs_before_the_login() {
    let shop = Shop::start();
    let mut raw = Raw::connect(&shop);
    raw.send(&[startup(0), message(b'Q', b"EXEC DBMS_YSTREAM_ADM.CREATE('s')\0")].concat());
    assert_eq!(raw.answers(), "R 08P01 closed");
    assert!(shop.sql("SELECT * FROM V$YSTREAM_SERVER").is_empty());
}

#[test]
fn a_newer_client_is_told_the_version_of_the_protocol() {
    let shop = Shop::start();
    let mut raw = Raw::connect(&shop);
    raw.send(&startup(2));
    assert_eq!(raw.receive(), Some(('v', vec![0, 3, 0, 0, 0, 0, 0, 0])));
    assert_eq!(raw.receive().unwrap().0, 'R');
}

#[test]
fn the_database_name_picks_the_source() {
    let shop = Shop::with(&["shop", "depot"], "");
    let databases = "SELECT NAME FROM V$DATABASE ORDER BY 1";
    for source in ["shop", "depot"] {
        let mut session = shop.log_in("admin", ADMIN_PASSWORD, source).unwrap();
        session.call(&format!("CREATE('of_{source}')"));
        assert_eq!(session.run(databases), [source]);
    }
    for none in ["admin", "postgres", "rowcast"] {
        let mut session = shop.log_in("admin", ADMIN_PASSWORD, none).unwrap();
        assert_eq!(session.run(databases), ["depot", "shop"]);
        session.refuses(&exec("CREATE('s')"), "22023", "depot");
    }
    let streams = shop.admin().run("SELECT SERVER_NAME, SOURCE_NAME FROM V$YSTREAM_SERVER ORDER BY 1");
    assert_eq!(streams, ["of_depot|depot", "of_shop|shop"]);
    assert_eq!(sqlstate(shop.log_in("admin", ADMIN_PASSWORD, "shpo")), "3D000");
}

#[test]
fn tls_is_required_once_it_is_configured() {
    let files = tempfile::tempdir().unwrap();
    let (certificate, key) = (files.path().join("cert.pem"), files.path().join("key.pem"));
    let made = rcgen::generate_simple_self_signed(["localhost".to_string()]).unwrap();
    std::fs::write(&certificate, made.cert.pem()).unwrap();
    std::fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    let shop = Shop::with(&["shop"], &format!("[listen]\ntls_cert = {certificate:?}\ntls_key = {key:?}"));

    let mut psql = shop.psql();
    psql.env("PGHOST", "localhost").env("PGHOSTADDR", "127.0.0.1").env("PGSSLROOTCERT", &certificate);
    // Both the request and the answer are longer than a TLS record.
    let script = format!(
        "SELECT /* {} */ 7;\nWITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 50000) SELECT i FROM n;",
        "x".repeat(40_000)
    );
    let (stdout, stderr) = feed(psql.env("PGSSLMODE", "verify-full").arg("--tuples-only"), &script);
    assert_eq!(stderr, "");
    assert!(stdout.lines().map(|line| line.parse::<u32>().unwrap()).eq([7].into_iter().chain(1..=50_000)));

    let (_, stderr) = feed(psql.env("PGSSLMODE", "disable"), "SELECT 1;");
    assert!(stderr.contains("this server requires TLS"), "{stderr}");
}
