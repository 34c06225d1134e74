//! What goes with a source or a sink from one instance to the next.

use rowcast_testkit::Proxy;

use super::harness::{Cluster, PATIENT, add, assert_says, call, ids, shop};
use crate::sinks::webhook::receiver::{OK, Receiver};
use crate::support::events::with_op;
use crate::support::tree::SiteDb;
use crate::support::wait::wait_until;

#[test]
fn an_instance_that_cannot_reach_a_source_lets_another_try() {
    let (source, cluster) = (shop(), Cluster::new(PATIENT));
    let proxy = Proxy::to(source.database().server.port());
    let [_a] = cluster.start(["a"], &source.database().url_for(&source.database().role, proxy.port()), "");
    let [b] = cluster.start(["b"], &source.url(), "");
    b.start_stream("s");
    proxy.cut_each_after(1);
    proxy.cut();
    add(&source, 1);
    b.wait_for("STATUS = 'CAPTURING' AND INSTANCE_NAME = 'b' FROM V$SOURCE");
    assert_eq!(ids(&b.read_all("s"), "insert"), [1]);
}

#[test]
fn parked_changes_follow_their_sink_and_a_stream_made_anew_repeats_nothing() {
    let (source, copy, cluster) = (shop(), SiteDb::postgres(), Cluster::new(PATIENT));
    copy.run("CREATE TABLE items (id int PRIMARY KEY CHECK (id <> 2), name varchar(200))");
    let sink = format!("[sinks.copy]\nurl = '{}'\non_error = 'park'", copy.url());
    let [a] = cluster.start(["a"], &source.url(), &sink);
    a.wait_for("STATUS = 'DELIVERING' FROM V$SINK");
    let [b] = cluster.start(["b"], &source.url(), &sink);
    (1..=3).for_each(|id| add(&source, id));
    wait_until("the others are there", || copy.number("SELECT count(*) FROM items") == 2);
    a.sql(&(call("STOP", "copy") + &call("DROP", "copy")));
    copy.run("DELETE FROM items");
    b.sql("SELECT CURRENT_SCN FROM V$DATABASE");

    assert!(a.terminate().success());
    b.wait_for("STATUS = 'DELIVERING' AND INSTANCE_NAME = 'b' AND PARKED = 1 FROM V$SINK");
    assert_says(std::fs::read_to_string(b.data_dir().join("sinks/copy/parked.jsonl")).unwrap(), &["item 2"]);
    add(&source, 4);
    wait_until("a new row is there", || copy.number("SELECT count(*) FROM items WHERE id = 4") == 1);
    assert_eq!(copy.number("SELECT count(*) FROM items"), 1);
}

#[test]
fn the_names_that_a_sink_has_sent_are_in_the_catalog_before_its_checkpoint() {
    let (source, receiver, cluster) = (shop(), Receiver::start(|_, _| OK), Cluster::new(PATIENT));
    let [a] = cluster.start(["a"], &source.url(), &format!("[sinks.hook]\nurl = '{}'", receiver.url()));
    a.wait_for("STATUS = 'DELIVERING' FROM V$SINK");
    add(&source, 1);
    wait_until("the row is sent", || !with_op(&receiver.events(), "commit").is_empty());
    let scn = with_op(&receiver.events(), "commit")[0]["scn"].clone();
    a.wait_for(&format!("APPLIED_SCN >= {scn} FROM V$YSTREAM_SERVER"));
    a.kill();
    let names = cluster.value("SELECT convert_from(content, 'UTF8') FROM files WHERE name = 'names.jsonl'");
    assert_says(names, &["items"]);
}

#[test]
fn a_catalog_that_has_lost_commits_takes_its_instances_offline() {
    let (source, cluster) = (shop(), Cluster::new(PATIENT));
    let [a] = cluster.start(["a"], &source.url(), "");
    (0..10).for_each(|number| a.start_stream(&format!("s{number}")));
    let reader = a.open("s0", "");
    cluster.value("UPDATE cluster SET revision = 1 RETURNING 1");
    assert_eq!(reader.last().unwrap()["reason"], "unavailable");
    assert_says(
        a.sql_error(&call("STOP", "s0")),
        &["is offline", "gone back in time", "fix: stop every instance"],
    );
}
