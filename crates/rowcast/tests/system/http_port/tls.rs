use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rowcast_client::{Client, ErrorKind, ReadOptions};
use tempfile::TempDir;

use super::harness::Shop;
use super::wire::{Wire, get};
use crate::support::server::ADMIN_PASSWORD;

struct Identity {
    certificate: String,
    key: String,
}

fn self_signed() -> Identity {
    let made = rcgen::generate_simple_self_signed(["elsewhere.test".to_owned()]).unwrap();
    Identity { certificate: made.cert.pem(), key: made.signing_key.serialize_pem() }
}

/// Stops the server, and sets up TLS for its next start.
fn secure(shop: &Shop, identity: &Identity) -> TempDir {
    shop.kill();
    let files = tempfile::tempdir().unwrap();
    let (certificate, key) = (files.path().join("cert.pem"), files.path().join("key.pem"));
    fs::write(&certificate, &identity.certificate).unwrap();
    fs::write(&key, &identity.key).unwrap();
    let listen = format!("[listen]\nrequest_timeout = \"2s\"\ntls_cert = {certificate:?}\ntls_key = {key:?}");
    shop.edit_config(|config| config.replace("[listen]", &listen));
    files
}

fn count_inserts(client: Client) -> Result<usize, ErrorKind> {
    let reader = client.read("s", ReadOptions::new().until_caught_up(true)).map_err(|error| error.kind())?;
    Ok(reader.filter(|event| event.as_ref().unwrap().op() == "insert").count())
}

#[test]
fn a_pinned_certificate_is_trusted_under_any_name_and_no_other_is() {
    let (shop, identity) = (Shop::open(), self_signed());
    let as_tls = Client::new(&shop.http_url().replace("http:", "https:"), "admin", ADMIN_PASSWORD).unwrap();
    assert_eq!(count_inserts(as_tls), Err(ErrorKind::Tls));
    let _files = secure(&shop, &identity);
    shop.restart();
    let (silent, half_begun) = (Wire::sending(&shop, ""), Wire::sending(&shop, "\x16\x03\x01"));
    shop.insert(1..=20_000);
    let trusting =
        |identity: &Identity| shop.client().with_trusted_certificate(identity.certificate.as_bytes());
    assert_eq!(count_inserts(trusting(&identity).unwrap()), Ok(20_000));
    assert_eq!(count_inserts(trusting(&self_signed()).unwrap()), Err(ErrorKind::Tls));
    assert_eq!(count_inserts(shop.client()), Err(ErrorKind::Tls));
    get(&shop, "/healthz", "").assert_refused(400, "https://");
    silent.assert_closes();
    half_begun.assert_closes();
}

#[test]
fn a_certificate_from_a_trusted_authority_must_have_the_servers_name() {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
    for (name, expected) in [("127.0.0.1", Ok(0)), ("elsewhere.test", Err(ErrorKind::Tls))] {
        let (shop, key) = (Shop::open(), KeyPair::generate().unwrap());
        let certificate =
            CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
        let _files = secure(&shop, &Identity { certificate: certificate.pem(), key: key.serialize_pem() });
        shop.restart();
        let client = shop.client().with_trusted_certificate(authority.pem().as_bytes()).unwrap();
        assert_eq!(count_inserts(client), expected, "{name}");
    }
}

#[test]
fn a_bad_certificate_or_key_stops_the_start_and_names_the_file() {
    let (shop, identity) = (Shop::open(), self_signed());
    let files = secure(&shop, &identity);
    let write = |name: &str, text: &str| fs::write(files.path().join(name), text).unwrap();
    let assert_fails = |cause, fix| {
        let output = shop.command(["serve"]).run().failed_with(cause, fix);
        assert!(!output.stderr.contains(identity.key.lines().nth(1).unwrap()));
    };
    write("key.pem", &self_signed().key);
    assert_fails("key.pem is not the key of", "matching key");
    write("key.pem", &identity.certificate);
    assert_fails("key.pem holds no unencrypted private key", "passphrase");
    write("cert.pem", &identity.key);
    assert_fails("cert.pem holds no certificate", "BEGIN CERTIFICATE");
}
