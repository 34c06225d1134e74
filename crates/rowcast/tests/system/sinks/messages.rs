//! What the tests of Kafka, NATS and webhooks share.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rowcast_testkit::Database;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::process::{Launch, Output, rowcast};

/// How many rows take the load.
const KEYS: i64 = 20;

/// A database whose changes go through `pipe --state`.
pub struct PipedShop {
    pub db: Database,
    state: TempDir,
}

impl PipedShop {
    /// It has `items`, with a key, and `notes`, with none. Changes count from here on.
    pub fn open() -> Self {
        let shop = Self { db: Database::shared(), state: tempfile::tempdir().unwrap() };
        shop.db.run("CREATE TABLE items (id int PRIMARY KEY, n int, body text); CREATE TABLE notes (id int, body text)");
        shop
    }

    /// Each of `options` is `KEY=VALUE`.
    pub fn pipe(&self, to: &str, options: &[&str]) -> Launch {
        let options = options.iter().flat_map(|option| ["--option", option]);
        rowcast(["pipe", &self.db.url(), to, "--state"]).args([self.state.path()]).args(options)
    }

    #[track_caller]
    pub fn catch_up(&self, to: &str, options: &[&str], arguments: &[&str]) -> Output {
        self.pipe(to, options).args(["--until-caught-up"]).args(arguments).run()
    }

    #[track_caller]
    pub fn catch_up_parking(&self, to: &str, options: &[&str]) {
        let output = self.catch_up(to, options, &["--on-error", "park"]);
        assert!(
            output.stderr.contains(" parked in ") && !output.stderr.contains("error:"),
            "{}",
            output.stderr
        );
    }

    /// The `id` of each row that is parked.
    pub fn parked(&self) -> Vec<i64> {
        let text = std::fs::read_to_string(self.state.path().join("parked.jsonl")).unwrap_or_default();
        text.lines().map(|line| json(line)["event"]["after"]["id"].as_i64().unwrap()).collect()
    }

    /// Counts up `n` in rows of `items`, while Rowcast is killed and `disturb` strikes the destination.
    pub fn run_under_fire(&self, to: &str, options: &[&str], mut disturb: impl FnMut(&mut Rng)) {
        let seed = std::env::var("ROWCAST_SEED").map_or(1, |seed| seed.parse().unwrap());
        println!("ROWCAST_SEED={seed}");
        let (mut rng, is_over) = (Rng::with_seed(seed), Arc::new(AtomicBool::new(false)));
        let mut pipe = self.pipe(to, options).capturing();
        self.db.run(&format!("INSERT INTO items SELECT i, 0 FROM generate_series(1, {KEYS}) i"));
        let (mut session, mut own_rng, writers_end) = (self.db.session(), rng.fork(), is_over.clone());
        let writer = std::thread::spawn(move || {
            // The limit keeps a slow machine within what the mock cluster holds.
            for _ in (0..1500).take_while(|_| !writers_end.load(Ordering::SeqCst)) {
                let update = format!("UPDATE items SET n = n + 1 WHERE id % {} = 0;", own_rng.u8(1..10));
                session.batch_execute(&update.repeat(own_rng.usize(1..3))).unwrap();
                std::thread::sleep(Duration::from_millis(4));
            }
        });
        for round in 0..8 {
            std::thread::sleep(Duration::from_millis(rng.u64(20..300)));
            if round % 2 == 0 {
                disturb(&mut rng);
            } else {
                let killed = pipe.kill();
                assert_eq!(killed.code, -9, "{}", killed.summary());
                pipe = self.pipe(to, options).capturing();
            }
        }
        is_over.store(true, Ordering::SeqCst);
        writer.join().unwrap();
        pipe.kill();
        self.catch_up(to, options, &[]).succeeded();
    }

    /// After `run_under_fire`: each row went through every `n` in order, and what came again came unchanged.
    pub fn assert_every_count_in_order(&self, events: &[Value]) {
        let (mut seen, mut latest) = (HashMap::new(), HashMap::new());
        for event in events.iter().filter(|event| event["after"].is_object()) {
            if let Some(earlier) = seen.insert(event["position"].as_str().unwrap(), event) {
                assert_eq!(earlier, event);
                continue;
            }
            let [id, n] = ["id", "n"].map(|column| event["after"][column].as_i64().unwrap());
            assert_eq!(latest.insert(id, n).unwrap_or(-1) + 1, n, "{event}");
        }
        let latest: Vec<_> = (1..=KEYS).map(|id| latest[&id].to_string()).collect();
        assert_eq!(latest, self.db.column("SELECT n FROM items ORDER BY id"));
        assert!(seen.len() > 200, "the load was only {} changes", seen.len());
    }
}

pub fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// The `id` of each row that is inserted or read.
pub fn ids(events: &[Value]) -> Vec<i64> {
    events.iter().filter_map(|event| event["after"]["id"].as_i64()).collect()
}

/// A private authority in `ca.pem`, and in `cert.pem` and `key.pem` what it has issued for 127.0.0.1.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn issue() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, "authority");
        let authority = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let issued =
            CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
        let files = tempfile::tempdir().unwrap();
        for (name, pem) in [("ca", authority.pem()), ("cert", issued.pem()), ("key", key.serialize_pem())] {
            std::fs::write(files.path().join(format!("{name}.pem")), pem).unwrap();
        }
        Self(files)
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}.pem", self.0.path().display())
    }

    /// The options `ca_file`, `cert_file` and `key_file`.
    pub fn options(&self) -> [String; 3] {
        ["ca", "cert", "key"].map(|name| format!("{name}_file={}", self.path(name)))
    }

    pub fn server_config(&self, demands_certificate: bool) -> Arc<ServerConfig> {
        #[allow(deprecated, reason = "it is the provider that the product uses")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let certificate = |name| CertificateDer::from_pem_file(Path::new(&self.path(name))).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(certificate("ca")).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone());
        let clients = if demands_certificate { clients } else { clients.allow_unauthenticated() };
        let builder =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let key = PrivateKeyDer::from_pem_file(self.path("key")).unwrap();
        let builder = builder.with_client_cert_verifier(clients.build().unwrap());
        Arc::new(builder.with_single_cert(vec![certificate("cert")], key).unwrap())
    }
}
