//! `rowcast cluster move`.

use serde_json::json;

use super::harness::{Cluster, Member, PATIENT, Store, add, assert_says, call, ids, shop};
use crate::support::tree::SiteDb;
use crate::support::wait::wait_until;

/// Runs it without its `[cluster]`, and returns the config that has it.
fn start_alone(member: &Member) -> String {
    let config = member.config_text();
    member.edit_config(|_| {
        format!(
            "{}{}",
            &config[..config.find("[cluster]").unwrap()],
            &config[config.find("[listen]").unwrap()..]
        )
    });
    member.restart();
    config
}

#[test]
fn a_single_instance_moves_with_its_log_streams_users_and_sinks() {
    let (source, copy, cluster, tier) =
        (shop(), SiteDb::postgres(), Cluster::new(PATIENT), Store::directory());
    let (_link, tier_url) = tier.link();
    let more = format!(
        "retain = '4s'\ntier_to = '{tier_url}'\ntier_after = '0s'\n[sinks.copy]\nurl = '{}'\nsnapshot = true",
        copy.url()
    );
    let a = cluster.unstarted("a", &source.url(), &more);
    let clustered = start_alone(&a);
    a.sql("CREATE USER ann IDENTIFIED BY 'pw'; EXEC DBMS_YSTREAM_ADM.CREATE('s');");
    for part in 0..5 {
        let names = Vec::from_iter((0..450).map(|number| format!("t{part}_{number}"))).join(",");
        a.sql(&format!("EXEC DBMS_YSTREAM_ADM.ADD_TABLES('s', '{names}', NULL);"));
    }
    a.sql(&call("START", "s"));
    add(&source, 1);
    a.sql("EXEC DBMS_YSTREAM_ADM.ADD_TABLES('s', 'items', NULL);");
    (2..=3).for_each(|id| add(&source, id));
    let before = a.read_all("s");
    a.ack("s", &before.iter().find(|event| event["op"] == "commit").unwrap()["position"]);
    wait_until("the copy is made", || copy.try_run("SELECT 1 / count(*) FROM items WHERE id = 3").is_ok());
    wait_until("a segment is tiered", || !tier.pieces().is_empty());

    let alone = a.config_text();
    a.edit_config(|_| clustered.clone());
    a.command(["cluster", "move"])
        .run()
        .failed_with("in use by another rowcast process", "stop the server first");
    assert!(a.terminate().success());
    add(&source, 4);
    a.command(["serve"]).run().failed_with("of a single instance", "rowcast cluster move");
    let report = || {
        serde_json::from_str::<serde_json::Value>(
            &a.command(["cluster", "move", "--json"]).run().succeeded().stdout(),
        )
        .unwrap()
    };
    let moved = report();
    assert_eq!([&moved["sources"], &moved["streams"], &moved["users"]], [1, 2, 1]);
    assert_eq!(report()["was_done_before"], true);
    a.edit_config(|_| alone);
    a.command(["serve"]).run().failed_with("has been moved into a cluster", "put [cluster] back");

    a.edit_config(|_| clustered);
    std::fs::remove_dir_all(a.data_dir().join("sources")).unwrap();
    let [b] = cluster.start(["b"], &source.url(), &more);
    a.restart();
    a.wait_for("STATUS = 'CAPTURING' FROM V$SOURCE");
    let after = Vec::from_iter(a.open_as("ann", "pw", "s", "until=caught-up").unwrap());
    assert_eq!((ids(&before, "insert"), ids(&after, "insert")), (vec![2, 3], vec![3, 4]));
    assert!(before.contains(after.iter().find(|event| event["op"] == "insert").unwrap()));
    assert_eq!(
        b.sql("SELECT count(*) AS N FROM DBA_YSTREAM_TABLES WHERE SERVER_NAME = 's'"),
        [json!({ "N": 2251 })]
    );
    wait_until("the sink has gone on", || copy.number("SELECT count(*) FROM items") == 4);
    assert!(!b.log_text().contains("snapshot done"));
    assert_eq!(source.database().slots().len(), 1);
}

#[test]
fn a_move_that_is_refused_leaves_the_instance_as_it_was() {
    let (source, cluster) = (shop(), Cluster::new(PATIENT));
    let _running = cluster.start(["a"], &source.url(), "");
    let b = cluster.unstarted("b", &source.url(), "");
    b.command(["cluster", "move"])
        .run()
        .failed_with("no single instance's catalog", "only needs to be started");
    let clustered = start_alone(&b);
    b.start_stream("s");
    assert!(b.terminate().success());
    assert_says(b.command(["cluster", "move"]).run().stderr, &["has no [cluster]", "add that section"]);

    let alone = b.config_text();
    b.edit_config(|_| clustered);
    b.command(["cluster", "move"])
        .run()
        .failed_with("captures a source \"shop\" already", "before any instance starts");
    b.edit_config(|_| alone);
    b.restart();
    add(&source, 1);
    assert_eq!(ids(&b.read_all("s"), "insert"), [1]);
}
