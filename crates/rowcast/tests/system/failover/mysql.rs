//! The primary is the one server that is not `read_only`.

use rowcast_testkit::MYSQL_ADMIN;

use super::cluster::Cluster;
use super::stories::open_account;
use crate::support::consumer::Consumer;
use crate::support::process::rowcast;
use crate::support::replay::Replay;
use crate::support::tree::Engine;

on_a_cluster_of!(Mysql);

#[test]
fn capture_stays_behind_a_replica_while_that_answers() {
    let cluster = Cluster::start(Engine::Mysql);
    let (primary, replica) = (&cluster.primary, cluster.replica.mysql());
    let mut consumer = Consumer::new(&cluster, Replay::strict(), &[]);
    let mut tail = consumer.tail().capturing();
    replica.server.shut_down();
    open_account(primary, 1, &mut tail);
    tail.wait_for_stderr("capture does not wait for");

    replica.server.configure(&["--read-only", "--skip-slave-start"]);
    replica.server.start_again();
    tail.wait_for("the replica to be awaited again", |output| {
        primary.run("INSERT INTO marks VALUES (1)");
        output.stderr.contains("which is behind")
    });
    replica.run("START REPLICA");
    open_account(primary, 2, &mut tail);
    cluster.assert_copied_by(consumer.replay.feed(&tail.stop().succeeded()));
}

#[test]
fn check_looks_at_each_host_and_refuses_to_guess_between_two_that_are_writable() {
    let cluster = Cluster::start(Engine::Mysql);
    let report = cluster.check().succeeded().stdout();
    assert!(report.contains(&format!("{} is the primary", cluster.link.port())), "{report}");
    assert!(report.contains("capture can go on at the replica"), "{report}");
    let report = rowcast(["check", &cluster.url_for(MYSQL_ADMIN)]).run().succeeded().stdout();
    assert!(report.contains("put replicas=wait"), "{report}");

    let replica = cluster.replica.mysql();
    replica.run("SET GLOBAL read_only = 0");
    cluster.check().failed_with("are writable", "SET GLOBAL read_only = 1");

    replica.server.configure(&["--read-only", "--log-slave-updates=0"]);
    replica.server.restart();
    let report = cluster.check().succeeded().stdout();
    assert!(report.contains("put log_slave_updates") && !report.contains("capture can go on"), "{report}");
}
