use rowcast_testkit::NatsServer;

use super::{PREFIX, events};
use crate::sinks::messages::{Certificates, PipedShop, ids};

/// The bytes 0 to 31, and the public key that follows from them.
const SEED: &str = "SUAAAAICAMCAKBQHBAEQUCYMBUHA6EARCIJRIFIWC4MBSGQ3DQOR4H776Y";
const PUBLIC_KEY: &str = "UAB2CB576PHBBPQ5ODORRZ2LYCMWPZGWGCN2KDK7DXOIMZASKUY3RLKK";

#[test]
fn a_password_a_token_and_a_key_log_in_and_wrong_ones_stop_the_sink() {
    let mut server = NatsServer::start(&format!(
        r#"authorization {{ users: [
            {{ user: me, password: "hid@den" }}
            {{ user: reader, password: hidden, permissions: {{ publish: "$JS.API.>" }} }}
            {{ nkey: {PUBLIC_KEY} }}
        ] }}"#
    ));
    let (shop, url) = (PipedShop::open(), server.url());
    let run = |login: &str, options: &[&str]| {
        let output =
            shop.catch_up(&url.replace("://", &format!("://{login}")), &[PREFIX, options].concat(), &[]);
        assert!(!output.stderr.contains("hid") && !output.stderr.contains(SEED), "{}", output.stderr);
        output
    };
    let insert = |id: u8| shop.db.run(&format!("INSERT INTO notes VALUES ({id})"));
    run("me:hid%40den@", &[]).succeeded();
    insert(1);
    run("", &[]).failed_with("Authorization Violation", "login");
    run("me:hidden@", &[]).failed_with("Authorization Violation", "login");
    run("reader:hidden@", &[]).failed_with("Permissions Violation", "publish");

    let file = tempfile::NamedTempFile::new().unwrap();
    let option = format!("credentials_file={}", file.path().display());
    std::fs::write(&file, SEED.replace("SUA", "SUB")).unwrap();
    run("", &[&option]).failed_with("no sound seed", ".creds");
    std::fs::write(&file, format!("-----BEGIN USER NKEY SEED-----\r\n{SEED}\r\n")).unwrap();
    run("", &[&option]).succeeded();

    server.restart("authorization { token: hidden }");
    insert(2);
    run("hidden@", &[]).succeeded();
    server.restart("");
    assert_eq!(ids(&events(&server)), [1, 2]);
}

#[test]
fn tls_is_checked_both_ways_and_is_never_dropped() {
    let (shop, certificates, mut server) = (PipedShop::open(), Certificates::issue(), NatsServer::start(""));
    let ([ca, cert, key], url) = (certificates.options(), server.url());
    let run = |options: &[&str]| shop.catch_up(&url, &[PREFIX, options].concat(), &["--snapshot"]);
    shop.db.run("INSERT INTO items VALUES (1)");
    run(&["tls=true"]).failed_with("does not offer TLS", "set up TLS");

    let files = ["ca", "cert", "key"].map(|name| format!("{name}_file: {:?}", certificates.path(name)));
    server.restart(&format!("tls {{ {}, verify: true, timeout: 30 }}", files.join(", ")));
    run(&[]).failed_with("is not trusted", "ca_file");
    run(&[&ca]).failed_with("TLS with", "cert_file");
    run(&[&ca, &cert, &key]).succeeded();
    server.restart("");
    assert_eq!(ids(&events(&server)), [1]);
}
