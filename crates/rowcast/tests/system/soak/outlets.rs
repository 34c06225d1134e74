//! The destinations that are no database, each with a consumer that judges what arrives.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rowcast_testkit::{KafkaCluster, NatsServer};
use serde_json::{Value, json};

use super::bank::transfer;
use crate::sinks::webhook::receiver::{Answer, OK, Receiver};

const TOPIC: &str = "transfers";

/// The transfers that one destination has had.
pub struct Tally {
    name: &'static str,
    may_repeat: bool,
    is_ordered: bool,
    positions: BTreeMap<i64, Value>,
    repeats: u64,
    /// Kept, as a consumer's thread cannot fail the test.
    first_fault: Option<String>,
}

type SharedTally = Arc<Mutex<Tally>>;

impl Tally {
    fn shared(name: &'static str, may_repeat: bool, is_ordered: bool) -> SharedTally {
        let positions = BTreeMap::new();
        Arc::new(Mutex::new(Self { name, may_repeat, is_ordered, positions, repeats: 0, first_fault: None }))
    }

    fn take(&mut self, event: &Value) {
        let Some(id) = event["after"]["id"].as_i64().filter(|_| event["table"] == "transfers") else {
            return;
        };
        let fault = match self.positions.insert(id, event["position"].clone()) {
            _ if event["op"] != "insert" || event["after"] != transfer(0, id) => "is altered",
            Some(earlier) if earlier != event["position"] => "came under two positions",
            Some(_) if !self.may_repeat => "came twice",
            None if self.is_ordered && id != self.positions.len() as i64 => "came out of turn",
            earlier => return self.repeats += u64::from(earlier.is_some()),
        };
        self.first_fault.get_or_insert(format!("in {}, a transfer {fault}: {event}", self.name));
    }

    #[track_caller]
    pub fn has_all_up_to(&self, id: i64) -> bool {
        assert_eq!(self.first_fault, None);
        self.positions.range(1..id + 1).count() as i64 == id
    }

    #[track_caller]
    pub fn assert_exactly(&self, made: i64) {
        assert!(self.has_all_up_to(made) && self.positions.len() as i64 == made, "in {}", self.name);
        println!("{}: {made} transfers, and {} repeats", self.name, self.repeats);
    }
}

pub struct Outlets {
    pub kafka: KafkaCluster,
    pub nats: NatsServer,
    pub webhook: Receiver,
    /// Of Kafka, NATS, the webhook and the files. Each has another source.
    pub tallies: [SharedTally; 4],
    kafka_consumer: Child,
    nats_messages_read: u64,
    files: PathBuf,
}

impl Outlets {
    pub fn start(disk: &Path) -> Self {
        let tallies = [
            Tally::shared("Kafka", true, false),
            Tally::shared("NATS", true, true),
            Tally::shared("the webhook", true, true),
            Tally::shared("the files", false, true),
        ];
        let (kafka, posted) = (KafkaCluster::mock(3), tallies[2].clone());
        let webhook = Receiver::start(move |number, request| {
            request.events().iter().for_each(|event| posted.lock().unwrap().take(event));
            if number % 100 == 99 { Answer::HangUp } else { OK }
        });
        let kafka_consumer = consume(&kafka, tallies[0].clone());
        let (nats, files) = (NatsServer::start(""), disk.join("out"));
        Self { kafka, nats, webhook, tallies, kafka_consumer, nats_messages_read: 0, files }
    }

    /// The keys of each sink, in the order of the tallies.
    pub fn configs(&self) -> [String; 4] {
        let only = format!("tables = 'transfers'\nrename.'kafka.public.transfers' = '{TOPIC}'");
        [
            format!("url = '{}'\noptions.prefix = 'kafka'\n{only}", self.kafka.url()),
            format!("url = '{}'\noptions.prefix = 'bank'\ntables = 'transfers'", self.nats.url()),
            format!("url = '{}'", self.webhook.url()),
            format!("url = 'file:{}/changes.jsonl'\noptions.rotate_every = '1s'", self.files.display()),
        ]
    }

    /// Reads what has come to NATS and the files. The other two are pushed to.
    pub fn collect(&mut self) {
        self.read_nats();
        self.take_full_files();
    }

    fn read_nats(&mut self) {
        let mut client = self.nats.client();
        loop {
            let next = json!({ "seq": self.nats_messages_read + 1 }).to_string();
            let answer = parse(client.request("$JS.API.STREAM.MSG.GET.bank", &next));
            let Some(data) = answer["message"]["data"].as_str() else { return };
            self.tallies[1].lock().unwrap().take(&parse(BASE64_STANDARD.decode(data).unwrap()));
            self.nats_messages_read += 1;
        }
    }

    fn take_full_files(&self) {
        let all = fs::read_dir(&self.files).into_iter().flatten().map(|entry| entry.unwrap().path());
        let mut full = Vec::from_iter(all.filter(|path| !path.ends_with("changes.jsonl")));
        full.sort();
        for path in full {
            let mut tally = self.tallies[3].lock().unwrap();
            fs::read_to_string(&path).unwrap().lines().for_each(|line| tally.take(&parse(line)));
            fs::remove_file(path).unwrap();
        }
    }
}

impl Drop for Outlets {
    fn drop(&mut self) {
        let _ = (self.kafka_consumer.kill(), self.kafka_consumer.wait());
    }
}

/// It reads all along, as the mock cluster keeps only a few megabytes.
fn consume(kafka: &KafkaCluster, tally: SharedTally) -> Child {
    kafka.mock.as_ref().unwrap().create_topic(TOPIC, 4, 3).unwrap();
    let mut kcat = Command::new("setpriv");
    kcat.args(["--pdeathsig", "KILL", "kcat", "-C", "-u", "-q", "-E", "-o", "beginning"]);
    let mut child = kcat.args(["-b", &kafka.brokers, "-t", TOPIC]).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
    // A tombstone is an empty line.
    let events = lines.filter(|line| !line.is_empty()).map(parse);
    std::thread::spawn(move || events.for_each(|event| tally.lock().unwrap().take(&event)));
    child
}

fn parse(text: impl AsRef<[u8]>) -> Value {
    serde_json::from_slice(text.as_ref()).unwrap()
}
