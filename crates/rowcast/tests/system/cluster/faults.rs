//! Instances that die, freeze or are cut off.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use nix::sys::signal::Signal;
use rowcast_client::{Client, ErrorKind, ReadOptions};
use serde_json::Value;

use super::harness::{Cluster, ITEMS, Member, PATIENT, SHORT, Store, add, assert_says, call, ids, shop};
use crate::support::process::rowcast;
use crate::support::server::ADMIN_PASSWORD;
use crate::support::tree::{Engine, SiteDb};
use crate::support::wait::{RaiseOnDrop, wait_until};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Freeze,
    CutOff,
}

impl Fault {
    /// The three that are cut off lose the catalog, the store, and both.
    fn set(self, victim: &Member, turn: usize, is_on: bool) {
        match self {
            Self::Kill if is_on => victim.kill(),
            Self::Kill => victim.restart(),
            Self::Freeze => victim.signal(if is_on { Signal::SIGSTOP } else { Signal::SIGCONT }),
            Self::CutOff => {
                (turn != 1).then(|| victim.to_catalog.set_down(is_on));
                (turn != 0).then(|| victim.to_store.set_down(is_on));
            }
        }
    }
}

/// Reads a stream wherever it is, and acknowledges as it goes.
#[derive(Default)]
struct Follower {
    events: Mutex<Vec<Value>>,
    last_id: AtomicI64,
}

impl Follower {
    fn run(&self, client: &Client, stream: &str, is_over: &AtomicBool) {
        let mut options = ReadOptions::new();
        while !is_over.load(SeqCst) {
            let outcome = client.read(stream, options.clone()).and_then(|reader| {
                for event in reader.take_while(|_| !is_over.load(SeqCst)) {
                    let event: Value = event?.parse()?;
                    if !is_change(&event) {
                        continue;
                    }
                    options.after = event["position"].as_str().map(String::from);
                    let id = ids(std::slice::from_ref(&event), "insert").pop();
                    self.events.lock().unwrap().push(event);
                    if id.inspect(|id| self.last_id.store(*id, SeqCst)).is_some_and(|id| id % 20 == 0) {
                        client.acknowledge(stream, options.after.as_deref().unwrap())?;
                    }
                }
                Ok(())
            });
            // A stream is stopped for a moment as it moves.
            let may_pass =
                |kind| matches!(kind, ErrorKind::Stopped | ErrorKind::InUse | ErrorKind::Unreachable);
            assert!(outcome.as_ref().err().is_none_or(|error| may_pass(error.kind())), "{outcome:?}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

fn is_change(event: &Value) -> bool {
    !["schema", "heartbeat", "end"].contains(&event["op"].as_str().unwrap())
}

#[test]
fn readers_and_a_sink_miss_nothing_while_each_instance_fails_in_turn() {
    each_fails_in_turn(Store::directory());
}

pub fn each_fails_in_turn(store: Store) {
    let (source, copy, cluster) = (shop(), SiteDb::postgres(), Cluster::on(store, SHORT));
    // With no key, a row that is applied twice is there twice.
    source.run("CREATE TABLE visits (item int); ALTER TABLE visits REPLICA IDENTITY FULL");
    let members = cluster.start(
        ["a", "b", "c"],
        &source.url(),
        &format!("[sinks.copy]\nurl = '{}'\nsnapshot = true", copy.url()),
    );
    members[0].start_stream("whole");
    members.iter().for_each(|member| member.start_stream(member.name));
    let client = Client::new(&members[0].http_url(), "admin", ADMIN_PASSWORD).unwrap();
    let client = members[1..]
        .iter()
        .fold(client, |client, other| client.with_other_instance(&other.http_url()).unwrap());
    let client =
        client.with_silence_timeout(Duration::from_secs(3)).with_retry_timeout(Duration::from_secs(5));
    let (followers, written) = (<[Follower; 3]>::default(), AtomicI64::new(0));
    let (is_written, is_over) = (AtomicBool::new(false), AtomicBool::new(false));
    let wait_for_all = |id: i64| {
        wait_until("every reader has gone on", || {
            followers.iter().all(|follower| follower.last_id.load(SeqCst) >= id)
        });
        wait_until("the sink has gone on", || {
            copy.try_run(&format!("SELECT 1 / count(*) FROM items WHERE id = {id}")).is_ok()
        });
    };

    std::thread::scope(|scope| {
        let _endings = (RaiseOnDrop(&is_over), RaiseOnDrop(&is_written));
        let writer = scope.spawn(|| {
            let mut session = source.database().session();
            for id in (1..).take_while(|_| !is_written.load(SeqCst)) {
                let work = format!(
                    "INSERT INTO items VALUES ({id}, 'new'); INSERT INTO visits VALUES ({id});
                     UPDATE items SET name = 'seen by {id}' WHERE id = {id} / 2"
                );
                session.batch_execute(&work).unwrap();
                written.store(id, SeqCst);
                std::thread::sleep(Duration::from_millis(10));
            }
        });
        for (follower, member) in followers.iter().zip(&members) {
            scope.spawn(|| follower.run(&client, member.name, &is_over));
        }
        for fault in [Fault::Kill, Fault::Freeze, Fault::CutOff] {
            let mut waiting = Vec::from_iter(&members);
            for turn in 0..members.len() {
                wait_for_all(written.load(SeqCst) + 1);
                let capturing = cluster.holder_of("source shop");
                let victim =
                    waiting.remove(waiting.iter().position(|member| member.name == capturing).unwrap_or(0));
                eprintln!("{fault:?} {}, while {capturing} captures", victim.name);
                fault.set(victim, turn, true);
                wait_until("its lease has ended", || !cluster.is_online(victim));
                let heir = members.iter().find(|member| member.name != victim.name).unwrap();
                heir.start_stream(victim.name);
                wait_for_all(written.load(SeqCst) + 1);
                fault.set(victim, turn, false);
                wait_until("it is back", || cluster.is_online(victim));
                wait_until("its stream is stopped", || {
                    heir.try_sql(&call("STOP", victim.name))["error"].is_null()
                });
                victim.start_stream(victim.name);
            }
        }
        is_written.store(true, SeqCst);
        writer.join().unwrap();
        let last = written.load(SeqCst);
        wait_for_all(last);
        let has_ended = |follower: &Follower| {
            follower.events.lock().unwrap().last().is_some_and(|event| event["op"] == "commit")
        };
        wait_until("the last transaction is whole", || followers.iter().all(has_ended));
    });

    let mut whole = Vec::new();
    wait_until("a read has not been interrupted", || {
        whole = members[0]
            .open_as("admin", ADMIN_PASSWORD, "whole", "until=caught-up")
            .into_iter()
            .flatten()
            .collect();
        whole.last().is_some_and(|end| end["reason"] == "caught-up")
    });
    whole.retain(is_change);
    assert_eq!(ids(&whole, "insert"), Vec::from_iter(1..=written.load(SeqCst)));
    for follower in &followers {
        assert!(
            *follower.events.lock().unwrap() == whole,
            "a reader's events differ from one uninterrupted read"
        );
    }
    for table in ["items", "visits"] {
        let all = format!("SELECT * FROM {table} ORDER BY 1");
        assert!(copy.lines(&all) == source.lines(&all), "the copy of {table} differs");
    }
}

#[test]
fn a_frozen_instance_that_wakes_delivers_checkpoints_and_appends_nothing() {
    let (source, cluster) = (shop(), Cluster::new(SHORT));
    let [a] = cluster.start(["a"], &source.url(), "");
    let b = cluster.unstarted("b", &source.url(), "");
    b.edit_config(|config| config.replace(&format!("'{SHORT}'"), &format!("'{PATIENT}'")));
    b.restart();
    b.sql("EXEC DBMS_YSTREAM_ADM.CREATE('s'); EXEC DBMS_YSTREAM_ADM.SET_PARAMETER('s', 'CHECKPOINT_INTERVAL', '3600');");
    a.start_stream("s");
    (1..=2).for_each(|id| add(&source, id));
    let mut stale = a.open("s", "");
    // The first is stored at once, and the second only held.
    stale
        .by_ref()
        .filter(|event| event["op"] == "commit")
        .take(2)
        .for_each(|commit| a.ack("s", &commit["position"]));

    a.signal(Signal::SIGSTOP);
    cluster.catalog.run("DELETE FROM rowcast_cluster.leases WHERE instance = 'a'");
    b.start_stream("s");
    b.wait_for("STATUS = 'CAPTURING' AND INSTANCE_NAME = 'b' FROM V$SOURCE");
    add(&source, 3);
    let on_b = ids(&b.read_all("s"), "insert");
    assert_eq!(on_b.last(), Some(&3));
    b.sql(&call("STOP", "s"));
    let stored = || cluster.value("SELECT (applied_position, (SELECT term FROM logs)) FROM streams");
    let before = stored();
    // The test has ended the lease early, and the instance goes by its own clock.
    std::thread::sleep(Duration::from_secs(3));
    a.signal(Signal::SIGCONT);

    let rest = Vec::from_iter(stale.filter(|event| event["op"] != "heartbeat"));
    assert!(rest.len() == 1 && rest[0]["op"] == "end", "{rest:?}");
    wait_until("it is back", || cluster.is_online(&a));
    a.wait_for("STATUS = 'STOPPED' FROM V$YSTREAM_SERVER");
    assert!(a.terminate().success());
    assert_eq!(stored(), before);
}

#[test]
fn the_catalog_refuses_an_instance_that_does_not_know_that_its_lease_has_gone() {
    let (source, cluster) = (shop(), Cluster::new(PATIENT));
    let [a] = cluster.start(["a"], &source.url(), "");
    a.start_stream("s");
    add(&source, 1);
    let events = a.read_all("s");
    cluster.revoke(&a);
    let stored = || cluster.value("SELECT (tip, (SELECT (state, applied_position) FROM streams)) FROM logs");
    let before = stored();

    add(&source, 2);
    wait_until("capture has failed", || a.log_text().contains("the lease of this instance has ended"));
    assert_says(a.try_ack("s", &events.last().unwrap()["position"]).unwrap_err().body, &["lease"]);
    assert_says(a.sql_error(&call("STOP", "s")), &["lease"]);
    assert_eq!(stored(), before);
    // So the source has kept the row.
    let [b] = cluster.start(["b"], &source.url(), "");
    b.start_stream("s");
    assert_eq!(ids(&b.read_all("s"), "insert"), [1, 2]);
}

#[test]
fn a_sink_moves_from_an_instance_that_froze_inside_its_transaction() {
    for engine in [Engine::Postgres, Engine::Mysql] {
        let (source, copy, cluster) = (shop(), SiteDb::new(engine), Cluster::new(PATIENT));
        copy.run(ITEMS);
        add(&source, 1);
        let sink = format!("[sinks.copy]\nurl = '{}'\nsnapshot = true", copy.url());
        let [a] = cluster.start(["a"], &source.url(), &sink);
        wait_until("the snapshot is there", || copy.number("SELECT count(*) FROM items") == 1);
        let [b] = cluster.start(["b"], &source.url(), &sink);
        b.wait_for("STATUS = 'DELIVERING' AND INSTANCE_NAME = 'a' FROM V$SINK");

        let mut blocker = copy.session();
        blocker.run("BEGIN");
        blocker.run("UPDATE items SET name = 'held'");
        source.run("UPDATE items SET name = 'changed'");
        let waits = match engine {
            Engine::Postgres => {
                "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
            }
            _ => {
                "SELECT count(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO LIKE '%items%' AND ID <> CONNECTION_ID()"
            }
        };
        wait_until("the sink waits", || copy.number(waits) > 0);
        a.signal(Signal::SIGSTOP);
        blocker.run("ROLLBACK");
        cluster.catalog.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND state LIKE 'idle in%'");
        cluster.revoke(&a);
        add(&source, 2);
        let all = "SELECT * FROM items ORDER BY id";
        wait_until("the copy is exact", || copy.lines(all) == source.lines(all));
        assert!(!b.log_text().contains("snapshot done"), "the sink's set-up has not come with it");
    }
}

#[test]
fn the_schedule_of_a_site_runs_on_one_instance_and_moves() {
    let (central, branch, cluster) = (shop(), SiteDb::missing_sqlite(), Cluster::new(PATIENT));
    central.init(1);
    central.add_tables(&["items"]);
    branch.join(2, &central);
    let site =
        format!("[sites.store]\nurl = '{}'\nparent = '{}'\nsync_every = '50ms'", branch.url(), central.url());
    let source = shop();
    let [a] = cluster.start(["a"], &source.url(), &site);
    wait_until("it syncs", || a.log_text().contains("the sync works"));
    let [b] = cluster.start(["b"], &source.url(), &site);
    add(&central, 1);
    wait_until("the row is there", || branch.number("SELECT count(*) FROM items") == 1);
    assert!(!b.log_text().contains("the sync works"));

    assert!(a.terminate().success());
    add(&central, 2);
    wait_until("the other has taken it on", || branch.number("SELECT count(*) FROM items") == 2);
    let listed = rowcast(["cluster", "list", "-c"]).args([b.config_path()]).run().succeeded().stdout();
    let status = |name| {
        listed.lines().find(|line| line.starts_with(name)).and_then(|line| line.split_whitespace().nth(1))
    };
    assert_eq!([status("a "), status("b ")], [Some("OFFLINE"), Some("ONLINE")], "{listed}");
}
