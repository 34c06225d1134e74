//! Several readers at once, and a source of a server.

use rowcast_testkit::MysqlDatabase;
use serde_json::json;

use crate::support::events::{changes, pluck};
use crate::support::process::rowcast;
use crate::support::server::Served;

#[test]
fn readers_of_one_server_do_not_throw_each_other_off() {
    let db = MysqlDatabase::shared();
    db.run("CREATE TABLE t (id int PRIMARY KEY)");
    let readers = [(); 2].map(|()| rowcast(["tail", &db.url()]).capturing());
    let url = db.url() + "?server_id=4242";
    let (thrown_off, _second) = (rowcast(["tail", &url]).capturing(), rowcast(["tail", &url]).capturing());
    db.run("INSERT INTO t VALUES (1)");
    for mut reader in readers {
        reader.wait_for_op(1, "insert", "t");
        assert!(!reader.stop().succeeded().stderr.contains("trying again"));
    }
    thrown_off.finish().failed_with("has taken this one's server_id", "leave server_id out");
    rowcast(["uninstall", &db.url()]).run().succeeded();
    assert_eq!(db.column("SHOW TABLES"), ["t"]);
}

#[test]
fn a_stream_starts_at_its_scn_and_has_whole_old_rows() {
    let db = MysqlDatabase::shared();
    db.run("CREATE TABLE Orders (id int PRIMARY KEY, n int); CREATE TABLE other (id int)");
    let served = Served::with_sources(&[("shop", &db.url())]);
    served.sql("EXEC DBMS_YSTREAM_ADM.CREATE('first')");
    db.run("INSERT INTO Orders VALUES (1, 1)");
    served.sql("EXEC DBMS_YSTREAM_ADM.CREATE('s')");
    served.sql("EXEC DBMS_YSTREAM_ADM.ADD_TABLES('s', 'orders', NULL)");
    served.sql("EXEC DBMS_YSTREAM_ADM.START('s')");
    served.sql("ALTER DATABASE ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS");
    served.sql("ALTER TABLE orders DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS");
    db.run("INSERT INTO other VALUES (1); UPDATE Orders SET n = 2");
    served.sql("EXEC DBMS_YSTREAM_ADM.SNAPSHOT('s', NULL)");
    let events = Vec::from_iter(served.open("s", "until=caught-up"));
    assert_eq!(pluck(&changes(&events), "before"), json!([{ "id": 1, "n": 1 }]));
    assert_eq!(events.iter().filter(|event| event["op"] == "read").count(), 1);
}
