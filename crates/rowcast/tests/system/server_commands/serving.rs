//! Starting, logging and stopping.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::harness::{SHOP_CONFIG, Shop};
use crate::support::process::rowcast;
use crate::support::server::{ADMIN_PASSWORD, Served};
use crate::support::wait::wait_until;

#[test]
fn either_signal_ends_readers_and_exits_0() {
    let shop = Shop::with_stream();
    assert!(shop.served.terminate().success());
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let mut running = shop.command(&["serve"]).start();
        running.wait_for_stderr("listening");
        let events = shop.served.open("s", "");

        let output = running.stop_with(signal).succeeded();
        assert_eq!(events.last().unwrap()["reason"], "shutdown");
        assert!(output.lines.is_empty() && output.stderr.ends_with("stopped\n"), "{}", output.summary());
        assert!(!shop.served.data_dir().join("addresses.json").exists());
    }
}

#[test]
fn commands_find_a_server_with_a_port_and_a_password_of_its_own_choice() {
    let shop = Shop::unstarted("");
    let config = format!("[listen]\nsql = '127.0.0.1:0'\nhttp = '127.0.0.1:0'\n{SHOP_CONFIG}");
    shop.served.edit_config(|_| config);
    let here = |arguments: &[&str]| rowcast(arguments).in_directory(shop.served.directory());
    here(&["stream", "list"]).run().failed_with("is not running", "rowcast serve -c rowcast.toml");
    let mut running = here(&["serve"]).start();
    running.wait_for_stderr("listening");

    here(&["stream", "create", "s"]).run().succeeded();
    assert_eq!(shop.run(&["stream", "list", "--json"]).events[0][0]["SERVER_NAME"], "s");
    let addresses: Value =
        serde_json::from_slice(&fs::read(shop.served.data_dir().join("addresses.json")).unwrap()).unwrap();
    let log = running.stop().succeeded().stderr;
    let [sql, http] = ["sql", "http"].map(|port| addresses[port].as_str().unwrap());
    assert!(log.contains(&format!("listening sql={sql} http={http}")), "{log}");
    let file = shop.served.directory().join(log.split("file=").nth(1).unwrap().lines().next().unwrap());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!log.contains(fs::read_to_string(file).unwrap().trim()));
}

#[test]
fn no_password_goes_to_the_port_that_a_killed_server_had() {
    let shop = Shop::start();
    shop.served.kill();
    let newcomer = TcpListener::bind(("127.0.0.1", shop.served.http_port())).unwrap();
    newcomer.set_nonblocking(true).unwrap();

    for command in [&["sql", "SELECT 1"][..], &["stream", "read", "s"], &["source", "list"]] {
        shop.command(command).run().failed_with("is not running", "rowcast serve -c");
    }
    assert!(newcomer.accept().is_err());
    shop.command(&["serve"]).run().failed_with(&format!("127.0.0.1:{}", shop.served.http_port()), "");
}

#[test]
fn a_config_away_from_the_data_directory_reaches_the_server_by_its_address() {
    let shop = Shop::start();
    let elsewhere = tempfile::tempdir().unwrap();
    let list = |config: String| {
        fs::write(elsewhere.path().join("rowcast.toml"), config).unwrap();
        rowcast(["source", "list"]).in_directory(elsewhere.path()).run()
    };
    assert!(list(shop.served.config_text()).succeeded().stdout().contains("shop"));
    list(shop.served.config_text().replace(ADMIN_PASSWORD, "wrong"))
        .failed_with("password", "admin_password");
    shop.served.kill();
    list(shop.served.config_text()).failed_with(&shop.served.http_url(), "rowcast serve");
}

#[test]
fn a_second_server_on_one_data_directory_leaves_the_first_alone() {
    let shop = Shop::with_stream();
    shop.command(&["serve"]).run().failed_with("in use", "stop that process");
    let addresses = fs::read(shop.served.data_dir().join("addresses.json")).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&addresses).unwrap()["pid"], shop.served.pid());
    shop.add_orders(1, 2);
    assert_eq!(shop.read("s", &[]), [1, 2]);
}

#[test]
fn commands_trust_the_certificate_of_the_config() {
    let shop =
        Shop::unstarted(&format!("[listen]\ntls_cert = 'cert.pem'\ntls_key = 'key.pem'\n{SHOP_CONFIG}"));
    let make_certificate = || {
        let made = rcgen::generate_simple_self_signed(["rowcast.example".to_owned()]).unwrap();
        fs::write(shop.served.directory().join("cert.pem"), made.cert.pem()).unwrap();
        fs::write(shop.served.directory().join("key.pem"), made.signing_key.serialize_pem()).unwrap();
    };
    make_certificate();
    shop.served.restart();
    shop.start_stream("s");
    shop.add_orders(1, 1);
    assert_eq!(shop.read("s", &[]), [1]);

    make_certificate();
    shop.command(&["stream", "list"]).run().failed_with("not trusted", "restart");
}

#[test]
fn a_port_beyond_loopback_without_tls_draws_a_warning() {
    let shop = Shop::start();
    assert!(!shop.served.log_text().contains("without TLS"));
    shop.served.edit_config(|text| text.replace("http = \"127.0.0.1", "http = \"0.0.0.0"));
    shop.served.restart();
    assert_eq!(shop.served.log_text().matches("without TLS").count(), 1);
    shop.run(&["source", "list"]);
}

#[test]
fn a_name_cannot_forge_a_line_of_the_log() {
    let served = Served::unstarted(SHOP_CONFIG);
    let data_dir = served.directory().join("a\u{2028}b");
    fs::create_dir(&data_dir).unwrap();
    let app = rusqlite::Connection::open(served.directory().join("shop.db")).unwrap();
    app.execute_batch("CREATE VIRTUAL TABLE \"x\nERROR forged\u{1b}[2J\r\" USING fts5(a)").unwrap();
    served.edit_config(|text| text.replace("\"data\"", "\"a\u{2028}b\""));
    served.restart();
    wait_until("the table is warned of", || served.log_text().contains("forged"));

    for line in served.log_text().split_terminator('\n') {
        assert!(
            line.starts_with("20") && !line.contains(|c: char| c.is_control() || c == '\u{2028}'),
            "{line:?}"
        );
    }
}

#[test]
fn a_json_log_is_json_to_its_last_line() {
    let shop = Shop::unstarted(SHOP_CONFIG);
    let serve = || shop.command(&["serve", "--log-format", "json"]);
    let parse =
        |log: String| log.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    let mut running = serve().start();
    running.wait_for_stderr("listening");
    let lines = parse(running.stop().succeeded().stderr);
    let listening = lines.iter().find(|line| line["message"] == "listening").unwrap();
    assert_eq!(listening["sql"], format!("127.0.0.1:{}", shop.served.sql_port()));
    assert!(lines.iter().all(|line| line["timestamp"].is_string() && line["level"].is_string()));

    shop.served.edit_config(|text| format!("datadir = 'x'\n{text}"));
    let error = parse(serve().run().stderr).remove(0);
    assert_eq!([&error["level"], &error["fix"]], [&json!("ERROR"), &json!("did you mean data_dir?")]);
}

#[test]
fn the_log_level_hides_what_is_below_it() {
    let served = Served::unstarted("");
    let mut running = served.command(["serve", "--log-level", "warn"]).start();
    wait_until("it answers", || served.command(["source", "list"]).run().code == 0);
    running.wait_for_stderr("names no source");
    let log = running.stop().succeeded().stderr;
    assert_eq!(log.lines().count(), 1, "{log}");
}
