use rowcast_testkit::KafkaFault::{
    self, RD_KAFKA_RESP_ERR_INVALID_RECORD as INVALID_RECORD,
    RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE as TOO_LARGE, RD_KAFKA_RESP_ERR_NO_ERROR as FINE,
    RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS as TOO_FEW_REPLICAS,
    RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED as DENIED,
};
use rowcast_testkit::{KafkaCluster, KafkaRequest};

use super::{Rig, gate};
use crate::sinks::messages::{Certificates, ids, json};

/// Lets the messages of a flush that can share a request do so.
const LINGER: &[&str] = &["linger.ms=200"];

/// The next requests to store messages get these answers.
fn answer(rig: &Rig, answers: &[KafkaFault]) {
    rig.cluster.mock.as_ref().unwrap().request_errors(KafkaRequest::Produce, answers);
}

#[test]
fn a_batch_that_the_broker_finds_too_large_is_narrowed_to_its_change() {
    let rig = Rig::started(KafkaCluster::mock(1));
    rig.shop.db.run("INSERT INTO notes SELECT generate_series(1, 9)");
    // The first row, the other eight, and then the second alone.
    answer(&rig, &[FINE, TOO_LARGE, TOO_LARGE]);
    rig.shop.catch_up_parking(&rig.cluster.url(), &rig.options(LINGER));
    assert_eq!((ids(&rig.events("notes")), rig.shop.parked()), (vec![1, 3, 4, 5, 6, 7, 8, 9], vec![2]));

    rig.shop.db.run("INSERT INTO notes VALUES (10), (11)");
    answer(&rig, &[TOO_LARGE]);
    let output = rig.catch_up(LINGER, &[]).failed_with("is too large for", "max.message.bytes");
    assert!(output.stderr.contains(r#""id":10"#), "{}", output.stderr);
    assert_eq!(ids(&rig.events("notes")).last(), Some(&9));
}

#[test]
fn a_topic_that_demands_keys_gets_the_position_as_one() {
    let rig = Rig::started(KafkaCluster::mock(1));
    rig.shop.db.run("INSERT INTO notes VALUES (1), (2)");
    answer(&rig, &[TOO_FEW_REPLICAS, INVALID_RECORD]);
    rig.catch_up(&[], &[]).succeeded();
    assert_eq!(ids(&rig.events("notes")), [1, 2]);
    for record in rig.records("notes") {
        assert_eq!(json(&record.key.unwrap()), json(&record.value.unwrap())["position"]);
    }
}

#[test]
fn a_lack_of_rights_stops_the_sink_and_parks_nothing() {
    let rig = Rig::started(KafkaCluster::mock(1));
    rig.shop.db.run("INSERT INTO notes VALUES (1)");
    answer(&rig, &[DENIED]);
    rig.catch_up(&[], &["--on-error", "park"]).failed_with("cannot write to the topic", "rights");
    let topic = format!("{}.public.notes", rig.prefix);
    rig.cluster.mock.as_ref().unwrap().topic_error(&topic, DENIED).unwrap();
    rig.catch_up(&[], &["--on-error", "park"]).failed_with("cannot find the topic", "rights");
    assert!(rig.shop.parked().is_empty());
}

#[test]
fn a_cluster_that_is_down_is_reported_and_waited_for() {
    let mut rig = Rig::on(KafkaCluster::mock(1));
    let mock = rig.cluster.mock.as_ref().unwrap();
    let mut pipe = rig.shop.pipe(&rig.cluster.url(), &rig.options(&["timeout=2s"])).capturing();
    rig.shop.db.run("INSERT INTO notes VALUES (1)");
    mock.create_topic(&format!("{}.public.notes", rig.prefix), 1, 1).ok();
    pipe.wait_for("the first row", |_| !rig.events("notes").is_empty());
    rig.cluster.freeze(1);
    rig.shop.db.run("INSERT INTO notes VALUES (2)");
    pipe.wait_for_stderr("cannot reach kafka://");
    rig.cluster.revive(1);
    pipe.wait_for("the second row", |_| ids(&rig.events("notes")).contains(&2));
    rig.cluster.mock = None;
    rig.shop.db.run("INSERT INTO notes VALUES (3)");
    pipe.stop().succeeded();
}

#[test]
fn tls_and_a_password_log_in_and_wrong_ones_stop_the_sink() {
    let (rig, certificates) = (Rig::on(KafkaCluster::mock(1)), Certificates::issue());
    let url =
        format!("kafka://127.0.0.1:{}", gate::open(&rig.cluster.brokers, certificates.server_config(false)));
    rig.shop.db.run("INSERT INTO items VALUES (1)");
    let run = |options: &[&str]| {
        let login = ["security.protocol=sasl_ssl", "sasl.mechanism=PLAIN", "sasl.username=me"];
        let output = rig.shop.catch_up(&url, &rig.options(&[&login, options].concat()), &["--snapshot"]);
        assert!(!output.stderr.contains("hidden"), "{}", output.stderr);
        output
    };
    let authority = format!("ssl.ca.location={}", certificates.path("ca"));
    run(&["sasl.password=hidden"]).failed_with("certificate verify failed", "ssl.ca.location");
    run(&[&authority, "sasl.password=hidden2"]).failed_with("wrong password", "sasl.password");
    run(&[&authority, "sasl.password=hidden", "debug=conf,security"]).succeeded();
    assert_eq!(ids(&rig.events("items")), [1]);
}
