//! Logins, TLS and large packets.

use rowcast_testkit::{MysqlDatabase, PASSWORD};

use crate::sites::harness::assert_equal;
use crate::support::process::{Launch, rowcast};
use crate::support::tree::{Engine, SiteDb};

fn verifying(url: &str) -> Launch {
    rowcast(["verify", url, url])
}

#[test]
fn every_way_of_connecting_works_or_says_why_not() {
    let directory = tempfile::tempdir().unwrap();
    let [(certificate, key), (stranger, _)] = ["server", "stranger"].map(|name| {
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let write = |ending: &str, pem: String| {
            let path = directory.path().join(format!("{name}.{ending}"));
            std::fs::write(&path, pem).unwrap();
            path.display().to_string()
        };
        (write("crt", made.cert.pem()), write("key", made.signing_key.serialize_pem()))
    });
    let settings =
        [&*format!("--ssl-cert={certificate}"), &format!("--ssl-key={key}"), "--max-allowed-packet=64M"];
    let site = SiteDb::in_mysql(MysqlDatabase::dedicated(&settings));
    let database = site.mysql();
    database.run("CREATE TABLE t (id int PRIMARY KEY, body longblob)");
    let user = database.create_user("reader", &[&format!("SELECT ON {}.t", database.name)]);
    let url = database.url_for(&user, database.server.port());
    let socket = format!("socket={}", database.server.socket().display());

    // After a flush, caching_sha2_password wants the password itself, and the next time only a proof.
    for way in ["sslmode=disable", "sslmode=require", &socket] {
        database.run("FLUSH PRIVILEGES");
        verifying(&format!("{url}?{way}")).run().succeeded();
        let refused = verifying(&format!("{}?{way}", url.replace(PASSWORD, "mistaken"))).run();
        assert!(!refused.failed_with("Access denied", "MYSQL_PWD").stderr.contains("mistaken"));
    }
    verifying(&url.replace(&format!(":{PASSWORD}"), "")).env("MYSQL_PWD", PASSWORD).run().succeeded();
    verifying(&format!("{url}_missing")).run().failed_with("_missing", "");

    database.run(&format!("ALTER USER {user} REQUIRE SSL"));
    verifying(&url).run().succeeded();
    verifying(&format!("{url}?sslmode=disable")).run().failed_with("Access denied", "TLS");
    let checking =
        |url: &str, mode, root| verifying(&format!("{url}?sslmode={mode}&sslrootcert={root}")).run();
    checking(&url.replace("127.0.0.1", "localhost"), "verify-full", &certificate).succeeded();
    checking(&url, "verify-ca", &certificate).succeeded();
    checking(&url, "verify-full", &certificate).failed_with("TLS with", "subject alternative names");
    checking(&url, "verify-ca", &stranger).failed_with("TLS with", "sslrootcert");

    // The first row fills one packet to the byte, so an empty one follows it.
    database.run("INSERT INTO t VALUES (1, repeat('a', 16777215 - 6)), (2, repeat('b', 17000000))");
    site.init(1);
    site.add_tables(&["--all"]);
    let shop = SiteDb::in_mysql(MysqlDatabase::create(&database.server, ""));
    shop.mysql().run("CREATE TABLE t (id int PRIMARY KEY, body longblob)");
    shop.join(2, &site);
    let query = "SELECT concat(length(body), ' ', crc32(body)) FROM t ORDER BY id";
    assert_eq!(shop.mysql().column(query), database.column(query));
}

#[test]
fn a_site_needs_no_right_beyond_its_database_and_the_application_none_on_the_journal() {
    let (hq, shop) = (SiteDb::new(Engine::Sqlite), SiteDb::new(Engine::Mysql));
    hq.run("CREATE TABLE items (id int PRIMARY KEY, name text)");
    hq.init(1);
    hq.add_tables(&["--all"]);
    let database = shop.mysql();
    database.run("SET GLOBAL log_bin_trust_function_creators = 1");
    let rights = "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, INDEX, REFERENCES, TRIGGER";
    let user = database.create_user("site", &[&format!("{rights} ON {}.*", database.name)]);
    let url = database.url_for(&user, database.server.port());
    rowcast(["site", "join", &url, "--id", "2", "--parent", &hq.url()]).run().succeeded();
    let application = database.create_user("app", &[&format!("INSERT ON {}.items", database.name)]);
    database.session_as(&application).run("INSERT INTO items VALUES (1, 'tea')");
    rowcast(["sync", &url, &hq.url()]).run().succeeded();
    assert_eq!(assert_equal(&hq, &shop)["tables"][0]["rows_compared"], 1);
    rowcast(["uninstall", &url]).run().succeeded();
    assert_eq!(database.column("SHOW TABLES; SHOW TRIGGERS"), ["items"]);
}
