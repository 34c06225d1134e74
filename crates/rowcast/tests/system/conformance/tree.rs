//! One tree of all the engines.

use rowcast_testkit::{FirebirdDatabase, FirebirdServer};

use crate::sites::load::converge_under_load;
use crate::support::tree::{Engine, SiteDb};

fn win1251() -> SiteDb {
    SiteDb::in_firebird(FirebirdDatabase::create(&FirebirdServer::shared(), "WIN1251", 3))
}

#[test]
fn all_engines_converge_under_writes_and_killed_syncs() {
    let [mysql, firebird, sqlite] = [Engine::Mysql, Engine::Firebird, Engine::Sqlite].map(SiteDb::new);
    converge_under_load(vec![(mysql, 0), (firebird, 0), (win1251(), 1), (sqlite, 2)], 4);
}

const BLOB_BYTES: usize = 10 << 20;
const COLUMNS: &str = "id, whole, wide, note, moment";
/// Each row as every engine's own client gives it.
const ROWS: [&str; 9] = [
    "1|-9223372036854775808|NULL|NULL|NULL",
    "2|9223372036854775807|NULL|NULL|NULL",
    "3|NULL|-9999999999999999999999999999.9999999999|NULL|NULL",
    "4|NULL|1234567890123456789012345678.0000000001|NULL|NULL",
    "5|NULL|NULL||NULL",
    "6|NULL|NULL|Ёлка № 1|NULL",
    "7|NULL|NULL|😀|NULL",
    "8|NULL|NULL|NULL|2026-03-01 10:00:00.123456",
    "9|NULL|NULL|NULL|9999-12-31 23:59:59.9999",
];

#[test]
fn edge_values_go_down_and_up_again_unchanged_or_are_parked_with_a_reason() {
    let [hq, mysql, sqlite, firebird] =
        [Engine::Postgres, Engine::Mysql, Engine::Sqlite, Engine::Firebird].map(SiteDb::new);
    let legacy = win1251();
    let chain = [&hq, &mysql, &sqlite, &firebird, &legacy];
    hq.run(
        "CREATE TABLE edges (id int PRIMARY KEY, whole bigint, wide numeric(38,10), note varchar(20), moment timestamp(6),
                             data bytea, hops int DEFAULT 0)",
    );
    hq.init(1);
    hq.add_tables(&["--all"]);
    (2..).zip(chain.windows(2)).for_each(|(id, edge)| drop(edge[1].join(id, edge[0])));

    for row in ROWS {
        let values = Vec::from_iter(
            row.split('|').map(|value| if value == "NULL" { value.into() } else { format!("'{value}'") }),
        );
        hq.run(&format!("INSERT INTO edges ({COLUMNS}) VALUES ({})", values.join(", ")));
    }
    hq.run(&format!(
        "UPDATE edges SET data = '' WHERE id = 5;
         UPDATE edges SET data = (SELECT string_agg(decode(md5(n::text), 'hex'), '') FROM generate_series(1, {BLOB_BYTES} / 16) n)
         WHERE id = 6"
    ));
    let blobs = |site: &SiteDb| site.lines("SELECT data FROM edges WHERE id IN (4, 5, 6) ORDER BY id");
    let sent_blobs = blobs(&hq);
    assert_eq!(Vec::from_iter(sent_blobs.iter().map(String::len)), ["NULL".len(), 2, 2 + 2 * BLOB_BYTES]);
    let assert_holds = |site: &SiteDb, lacking: &[usize]| {
        let mut lines = site.lines(&format!("SELECT {COLUMNS} FROM edges ORDER BY id"));
        lines.iter_mut().for_each(|line| *line = line.replace(".999900", ".9999"));
        let expected =
            Vec::from_iter((1..).zip(ROWS).filter(|(id, _)| !lacking.contains(id)).map(|(_, row)| row));
        assert_eq!(lines, expected, "{:?}", site.engine());
        assert!(blobs(site) == sent_blobs, "a blob differs on {:?}", site.engine());
    };

    mysql.sync(&hq);
    sqlite.sync(&mysql);
    firebird.sync_with_parked(&sqlite);
    legacy.sync_with_parked(&firebird);
    for (site, column) in [(&firebird, "moment"), (&legacy, "note")] {
        let parked = site.conflicts();
        let reason = parked[0]["reason"].as_str().unwrap();
        assert!(parked.len() == 1 && reason.contains(column) && reason.contains("cannot hold"), "{parked:?}");
    }

    // Each row goes back whole from the furthest site that has it.
    for (site, rows) in [(&legacy, "id > 0"), (&firebird, "id = 7"), (&sqlite, "id = 8")] {
        site.run(&format!("UPDATE edges SET hops = 1 WHERE {rows}"));
    }
    legacy.sync_with_parked(&firebird);
    firebird.sync_with_parked(&sqlite);
    for edge in [[&sqlite, &mysql], [&mysql, &hq]] {
        edge[0].sync(edge[1]);
    }
    assert_eq!(hq.number("SELECT count(*) FROM edges WHERE hops = 1"), ROWS.len() as i64);
    chain
        .into_iter()
        .zip([&[][..], &[], &[], &[8], &[7, 8]])
        .for_each(|(site, lacking)| assert_holds(site, lacking));
}
