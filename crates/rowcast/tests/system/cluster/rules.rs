//! Who may do what with a stream, and where.

use rowcast_client::{Client, ReadOptions};
use serde_json::json;

use super::harness::{Cluster, PATIENT, SHORT, add, assert_says, call, ids, shop};
use crate::support::server::ADMIN_PASSWORD;
use crate::support::wait::wait_until;

#[test]
fn a_started_stream_is_its_instances_until_that_is_offline() {
    let (source, cluster) = (shop(), Cluster::new(PATIENT));
    let [a, b] = cluster.start(["a", "b"], &source.url(), "");
    a.sql(&call("CREATE", "s"));
    b.sql(&call("START", "s"));
    let shown = "SELECT STATUS, INSTANCE_NAME FROM V$YSTREAM_SERVER";
    assert_eq!(a.sql(shown), [json!({ "STATUS": "STARTED", "INSTANCE_NAME": "b" })]);
    let listed = |noun| {
        let table = a.command([noun, "list"]).run().succeeded().stdout();
        Vec::from_iter(table.split_whitespace()).join(" ")
    };
    assert_says(listed("stream"), &["STATUS INSTANCE_NAME", "s shop STARTED b "]);
    assert_says(listed("source"), &["STATUS INSTANCE_NAME", "CAPTURING a "]);
    for text in [
        call("STOP", "s"),
        call("START", "s"),
        call("DROP", "s"),
        call("SNAPSHOT", "s"),
        "EXEC DBMS_YSTREAM_ADM.STOP('s', TRUE);".into(),
        "EXEC DBMS_YSTREAM_ADM.ADD_TABLES('s', 'items', NULL);".into(),
        "EXEC DBMS_YSTREAM_ADM.TEST('s', 1);".into(),
    ] {
        assert_says(
            a.sql_error(&text),
            &["not allowed here", "STARTED on the instance \"b\"", &b.http_url()],
        );
    }

    (1..=2).for_each(|id| add(&source, id));
    let mut reader = b.open("s", "");
    b.ack("s", &reader.find(|event| event["op"] == "commit").unwrap()["position"]);
    a.wait_for("STATUS = 'RUNNING' AND APPLIED_SCN > 0 FROM V$YSTREAM_SERVER");
    b.kill();
    cluster.revoke(&b);
    let refusal = a.open_as("admin", ADMIN_PASSWORD, "s", "").err().unwrap();
    assert_eq!(refusal.status, 503);
    assert_says(refusal.body, &["which is offline", "STOP('s')"]);
    assert_says(a.sql("SELECT ERROR FROM V$YSTREAM_SERVER")[0].to_string(), &["which is offline"]);
    a.sql(&(call("STOP", "s") + &call("START", "s")));
    assert_eq!(ids(&a.read_all("s"), "insert"), [2]);

    b.restart();
    assert_eq!(b.sql(shown), [json!({ "STATUS": "STARTED", "INSTANCE_NAME": "a" })]);
}

#[test]
fn a_reader_at_the_wrong_instance_is_told_where_to_go_and_the_client_follows() {
    let (source, cluster) = (shop(), Cluster::new(PATIENT));
    let [a, b] = cluster.start(["a", "b"], &source.url(), "");
    b.start_stream("s");
    add(&source, 1);
    let url = format!("{}/v1/streams/s/events?until=caught-up", a.http_url());
    let mut curl = std::process::Command::new("curl");
    let answer = curl
        .args(["--silent", "--include", "--noproxy", "*", "--user", &format!("admin:{ADMIN_PASSWORD}"), &url])
        .output();
    let location = format!("location: {}/v1/streams/s/events?until=caught-up", b.http_url());
    assert_says(
        String::from_utf8(answer.unwrap().stdout).unwrap(),
        &["HTTP/1.1 307", &location, "STARTED on the instance"],
    );

    let client = || Client::new(&a.http_url(), "admin", ADMIN_PASSWORD).unwrap();
    let reader = client().read("s", ReadOptions::new().until_caught_up(true)).unwrap();
    let events = Vec::from_iter(reader.map(|event| event.unwrap().parse().unwrap()));
    assert_eq!(ids(&events, "insert"), [1]);
    client().acknowledge_durably("s", events.last().unwrap()["position"].as_str().unwrap()).unwrap();
    add(&source, 2);
    let printed = a.command(["stream", "read", "s", "--until-caught-up"]).run().succeeded();
    assert_eq!(ids(&printed.events, "insert"), [2]);
}

#[test]
fn names_and_the_limit_of_streams_hold_across_instances_that_race() {
    let (source, cluster) = (shop(), Cluster::new(PATIENT));
    let members = cluster.start(["a", "b"], &source.url(), "");
    let made = std::sync::atomic::AtomicUsize::new(0);
    std::thread::scope(|scope| {
        // Each name is tried on both.
        for (member, first) in members.iter().flat_map(|member| (0..4).map(move |first| (member, first))) {
            let made = &made;
            scope.spawn(move || {
                for number in (first..36).step_by(4) {
                    match &member.try_sql(&call("CREATE", &format!("s{number}")))["error"]["message"].as_str()
                    {
                        None => drop(made.fetch_add(1, std::sync::atomic::Ordering::SeqCst)),
                        Some(why) => assert!(
                            why.contains("exists already") || why.contains("which is the limit"),
                            "{why}"
                        ),
                    }
                }
            });
        }
    });
    assert_eq!(made.into_inner(), 32);
    for member in &members {
        assert_eq!(
            member.sql("SELECT count(DISTINCT SERVER_NAME) AS N FROM V$YSTREAM_SERVER"),
            [json!({ "N": 32 })]
        );
    }
}

#[test]
fn users_filters_and_parameters_are_the_same_on_every_instance() {
    let (source, cluster) = (shop(), Cluster::new(PATIENT));
    source.run(r#"CREATE TABLE "it's ?1" (id int PRIMARY KEY)"#);
    let [a, b] = cluster.start(["a", "b"], &source.url(), "");
    a.sql("CREATE USER ann IDENTIFIED BY 'pw'; GRANT YSTREAM_CAPTURE TO ann;");
    b.sql(r#"EXEC DBMS_YSTREAM_ADM.CREATE('s', 'ann'); EXEC DBMS_YSTREAM_ADM.ADD_TABLES('s', '"it''s ?1", gone', NULL);"#);
    a.sql("EXEC DBMS_YSTREAM_ADM.DROP_TABLES('s', 'gone', NULL); EXEC DBMS_YSTREAM_ADM.SET_PARAMETER('s', 'PARALLELISM', '2');");
    assert_eq!(b.sql("SELECT TABLE_NAME FROM DBA_YSTREAM_TABLES"), [json!({ "TABLE_NAME": "it's ?1" })]);
    assert_eq!(
        b.sql("SELECT VALUE FROM DBA_YSTREAM_PARAMETERS WHERE IS_DEFAULT = 'NO'"),
        [json!({ "VALUE": "2" })]
    );
    b.sql(&call("START", "s"));
    add(&source, 1);
    source.run(r#"INSERT INTO "it's ?1" VALUES (2)"#);
    b.sql("EXEC DBMS_YSTREAM_ADM.ADD_TABLES('s', 'items', NULL);");
    add(&source, 3);
    assert_eq!(
        ids(&Vec::from_iter(b.open_as("ann", "pw", "s", "until=caught-up").unwrap()), "insert"),
        [2, 3]
    );

    let reader = b.open_as("ann", "pw", "s", "").unwrap();
    a.sql("REVOKE YSTREAM_CAPTURE FROM ann");
    assert_eq!(reader.last().unwrap()["reason"], "revoked");
    b.sql(&(call("STOP", "s") + "DROP USER ann;"));
    a.sql(&call("DROP", "s"));
    assert_says(b.sql_error(&call("START", "s")), &["there is no stream"]);
    assert_eq!(a.sql("SELECT USERNAME FROM DBA_USERS"), [json!({ "USERNAME": "admin" })]);
}

#[test]
fn with_force_an_instance_that_is_cut_off_stops_a_stream_and_leaves_the_catalog_as_it_was() {
    let (source, cluster) = (shop(), Cluster::new(SHORT));
    let [a] = cluster.start(["a"], &source.url(), "");
    a.start_stream("s");
    let reader = a.open("s", "");
    a.to_catalog.set_down(true);
    assert_eq!(reader.last().unwrap()["reason"], "unavailable");
    assert_says(a.sql_error(&call("STOP", "s")), &["is offline"]);
    a.wait_for("STATUS = 'OFFLINE' FROM V$INSTANCE");

    let forced = a.try_sql("EXEC DBMS_YSTREAM_ADM.STOP('s', force => TRUE);");
    assert_says(forced["results"][0]["warnings"].to_string(), &["the catalog still has it as STARTED"]);
    a.to_catalog.set_down(false);
    a.wait_for("STATUS = 'CAPTURING' FROM V$SOURCE");
    wait_until("it is refused as stopped", || {
        a.open_as("admin", ADMIN_PASSWORD, "s", "").err().unwrap().status == 409
    });
    assert_eq!(cluster.value("SELECT state FROM streams"), "STARTED");
    a.start_stream("s");
}
