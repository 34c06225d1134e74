use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::harness::{Shop, inserted_ids};
use crate::support::events::text;
use crate::support::server::ADMIN_PASSWORD;
use crate::support::wait::wait_until;

/// Killed when dropped, as it would try to reconnect for ever.
struct Example(Child);

impl Example {
    fn start(shop: &Shop, password: &str) -> Self {
        let mut python = Command::new("python3");
        python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/read_stream.py"));
        python.args([&shop.http_url(), "s"]).env("no_proxy", "*");
        python.env("ROWCAST_USER", "admin").env("ROWCAST_PASSWORD", password);
        Self(python.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("python3 is installed"))
    }

    fn failure(mut self) -> String {
        wait_until("the example ends", || self.0.try_wait().unwrap().is_some());
        assert_eq!(self.0.wait().unwrap().code(), Some(1));
        std::io::read_to_string(self.0.stderr.take().unwrap()).unwrap()
    }
}

impl Drop for Example {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn it_reads_acknowledges_and_reconnects() {
    let shop = Shop::open();
    assert!(Example::start(&shop, "wrong").failure().contains("401"));
    let mut example = Example::start(&shop, ADMIN_PASSWORD);
    let lines = BufReader::new(example.0.stdout.take().unwrap()).lines();
    let mut events = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());

    shop.insert_wide(1..=3000, 4000);
    assert!(events.any(|event| event["after"]["id"] == 10));
    shop.kill();
    shop.restart();
    let rest: Vec<_> = events.by_ref().take_while(|event| event["op"] != "commit").collect();
    assert_eq!(inserted_ids(&rest), Vec::from_iter(11..=3000));
    let last = text(rest.last().unwrap(), "position");
    wait_until("it has acknowledged", || shop.report("s", "APPLIED_POSITION").as_str() > Some(last));
    shop.sql("CALL DBMS_YSTREAM_ADM.STOP('s')");
    assert!(example.failure().contains("the stream ended"));
}
