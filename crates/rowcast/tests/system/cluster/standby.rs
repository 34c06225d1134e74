//! An instance on a read-only replica of the catalog.

use rowcast_testkit::Database;
use serde_json::json;

use super::harness::{Cluster, PATIENT, Store, add, assert_says, call, ids, shop};
use crate::support::wait::wait_until;

#[test]
fn a_standby_serves_streams_and_changes_nothing_else() {
    let source = shop();
    let cluster = Cluster { catalog: Database::dedicated(&[]), store: Store::directory(), lease: PATIENT };
    let [primary] = cluster.start(["primary"], &source.url(), "");
    let server = cluster.catalog.server.start_standby("standby");
    let replica = Database { server, name: cluster.catalog.name.clone(), role: cluster.catalog.role.clone() };
    // It needs no way to the source.
    let standby =
        cluster.unstarted("standby", &source.database().url_for("nobody", replica.server.port()), "");
    let config = standby.config_text();
    standby.edit_config(|_| config.replace("\ncatalog = ", &format!("\ncatalog = '{}'\n# ", replica.url())));
    standby.command(["serve"]).run().failed_with("is a read-only replica", "primary_catalog");
    standby.edit_config(|_| {
        config.replace("\ncatalog = ", &format!("\ncatalog = '{}'\nprimary_catalog = ", replica.url()))
    });
    standby.restart();
    standby.wait_for("STATUS = 'CAPTURING' FROM V$SOURCE");
    assert_eq!(standby.sql("SELECT DATABASE_ROLE FROM V$DATABASE"), [json!({ "DATABASE_ROLE": "STANDBY" })]);

    primary.sql(&(call("CREATE", "s") + &call("CREATE", "theirs") + &call("START", "theirs")));
    for text in [
        call("CREATE", "new"),
        call("DROP", "s"),
        call("SNAPSHOT", "s"),
        "EXEC DBMS_YSTREAM_ADM.ADD_TABLES('s', 'items', NULL);".into(),
        "EXEC DBMS_YSTREAM_ADM.DROP_TABLES('s', 'items', NULL);".into(),
        "EXEC DBMS_YSTREAM_ADM.SET_PARAMETER('s', 'PARALLELISM', '2');".into(),
        "CREATE USER ann IDENTIFIED BY 'pw'".into(),
    ] {
        assert_says(standby.sql_error(&text), &["which is a standby", "call it on a primary"]);
    }
    standby.sql(&call("START", "s"));
    add(&source, 1);
    let events = standby.read_all("s");
    assert_eq!(ids(&events, "insert"), [1]);

    // A replica that is behind does not undo what the standby has done.
    replica.run("SELECT pg_wal_replay_pause()");
    let position = &events.last().unwrap()["position"];
    standby.ack("s", position);
    standby.sql(&call("STOP", "s"));
    let shown = "SELECT STATUS, APPLIED_POSITION FROM V$YSTREAM_SERVER WHERE SERVER_NAME = 's'";
    for member in [&primary, &standby] {
        assert_eq!(member.sql(shown), [json!({ "STATUS": "STOPPED", "APPLIED_POSITION": position })]);
    }
    standby.sql(&call("START", "s"));
    add(&source, 2);
    assert_eq!(ids(&standby.read_all("s"), "insert"), [2]);
    assert!(standby.log_text().contains("replica is down or behind"));
    replica.server.crash();
    add(&source, 3);
    assert_eq!(ids(&standby.read_all("s"), "insert"), [2, 3]);

    assert!(primary.terminate().success());
    assert_says(
        standby.sql_error(&call("STOP", "theirs")),
        &["which the primary instance \"primary\" started", "standby"],
    );
    standby.wait_for("STATUS = 'CONNECTING' FROM V$SOURCE");
    assert_eq!(cluster.holder_of("source shop"), "");
    primary.restart();
    assert!(standby.terminate().success());
    wait_until("it has left", || !cluster.is_online(&standby));
    primary.sql(&call("STOP", "s"));
}
