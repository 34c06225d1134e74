//! Failover slots, and the standbys that copy them.

use super::cluster::{Cluster, STANDBY_SLOT, set};
use super::stories::{LEFT_BEHIND, open_account};
use crate::postgres_source::harness::wait_for_idle_slots;
use crate::support::consumer::Consumer;
use crate::support::process::rowcast;
use crate::support::tree::Engine;
use crate::support::wait::wait_until;

on_a_cluster_of!(Postgres);

#[test]
fn a_standby_with_no_copy_of_the_slot_is_a_gap_even_behind_one_address() {
    let cluster = Cluster::start(Engine::Postgres);
    let mut consumer = Consumer::start(&cluster);
    let stateless = rowcast(["tail", &cluster.url()]).capturing();
    cluster.wait_for_replica();
    cluster.kill_primary();
    stateless.finish().failed_with("with no state", "--snapshot");

    consumer.url = cluster.replica.url();
    consumer.try_to_catch_up().failed_with("is a standby", "primary");
    cluster.promote();
    consumer.try_to_catch_up().failed_with(LEFT_BEHIND, "--snapshot");
}

#[test]
fn check_leads_to_a_standby_that_capture_can_go_on_at_and_waits_for() {
    let cluster = Cluster::start(Engine::Postgres);
    let (primary, standby) = (cluster.primary.database(), cluster.replica.database());
    let mut consumer = Consumer::start(&cluster);
    let report = cluster.check().succeeded().stdout();
    if !cluster.can_go_on() {
        return assert!(report.contains("so a failover stops capture"), "{report}");
    }
    let awaiting = format!("synchronized_standby_slots = {STANDBY_SLOT}");
    for advice in [
        "SET sync_replication_slots = on",
        "SET hot_standby_feedback = on",
        &awaiting,
        "no copy of the slot rowcast_",
    ] {
        assert!(report.contains(advice), "{advice} is not in:\n{report}");
    }

    // The slot as it is after an earlier release: a copy does not keep `failover`.
    wait_for_idle_slots(primary);
    let slot = primary.slots().remove(0);
    primary.run(&format!(
        "SELECT pg_copy_logical_replication_slot('{slot}', 'aside'); SELECT pg_drop_replication_slot('{slot}');
         SELECT pg_copy_logical_replication_slot('aside', '{slot}'); SELECT pg_drop_replication_slot('aside')"
    ));
    assert!(primary.is_true("NOT bool_or(failover) FROM pg_replication_slots"));
    let mut tail = consumer.tail().capturing();
    cluster.copy_slots(1);
    cluster.keep_replica_ahead();
    let report = cluster.check().succeeded().stdout();
    assert!(report.contains("capture can go on at the standby") && !report.contains("warning"), "{report}");

    standby.server.shut_down();
    primary.run("INSERT INTO accounts VALUES (1, 0)");
    tail.wait_for_stderr("PostgreSQL holds changes back for the slot standby");
    let report = cluster.check();
    assert!(report.code == 1 && report.stdout().contains("cannot be checked"), "{}", report.summary());
    standby.server.start_again();
    open_account(&cluster.primary, 2, &mut tail);

    // As on a promoted server that has inherited the setting.
    set(primary, "synchronized_standby_slots = gone");
    wait_until("capture says what it waits for", || {
        primary.run("INSERT INTO marks VALUES (1)");
        tail.stderr().contains("for the slot gone")
    });
    cluster.keep_replica_ahead();
    open_account(&cluster.primary, 3, &mut tail);
    cluster.wait_for_replica();
    cluster.assert_copied_by(consumer.replay.feed(&tail.stop().succeeded()));
}
