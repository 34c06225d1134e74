//! What the destination cannot hold stops the sink, or is parked.

use serde_json::Value;

use super::harness::{Pair, series};
use crate::support::tree::Engine;

on_each_pair!(a_refused_change_stops_the_sink_or_is_parked_alone);

fn a_refused_change_stops_the_sink_or_is_parked_alone(mut pair: Pair) {
    pair.from.run("CREATE TABLE t (id int PRIMARY KEY, code text, n int)");
    // Either would store '007' as something else.
    let narrow = if pair.to.engine() == Engine::Sqlite { "NUMERIC" } else { "varchar(2)" };
    pair.to.run(&format!("CREATE TABLE t (id int PRIMARY KEY, code {narrow}, n int UNIQUE CHECK (n > 0))"));
    pair.follow(&format!("INSERT INTO t {}", series(50, "i, 'ok', i")));
    pair.from.run(
        "BEGIN; UPDATE t SET code = 'so'; INSERT INTO t VALUES (51, 'ok', 51); UPDATE t SET code = '007' WHERE id = 51;
         UPDATE t SET id = 60, n = -1 WHERE id = 2; INSERT INTO t VALUES (52, 'ok', 3), (53, 'ok', 53); COMMIT",
    );
    let stopped = pair.try_catch_up().failed_with("cannot hold", "park");
    for advice in [r#""code":"007""#, "a type that holds the value"] {
        assert!(stopped.stderr.contains(advice), "{}", stopped.stderr);
    }
    assert_eq!(pair.to.number("SELECT count(*) FROM t WHERE code = 'ok'"), 50);

    pair.flags = vec!["--on-error", "park"];
    assert!(pair.try_catch_up().stderr.contains("3 changes are parked"));
    assert_eq!(pair.to.number("SELECT count(*) FROM t WHERE code = 'so'"), 50);
    assert_eq!(
        pair.to.lines("SELECT * FROM t WHERE id = 2 OR id > 50 ORDER BY 1"),
        ["2|so|2", "51|ok|51", "53|ok|53"]
    );
    let files = std::fs::read_dir(pair.state()).unwrap().map(|entry| entry.unwrap().path());
    let file = files.into_iter().find(|path| path.to_string_lossy().contains("parked")).unwrap();
    let id = |line: &str| serde_json::from_str::<Value>(line).unwrap()["event"]["after"]["id"].clone();
    assert_eq!(Vec::from_iter(std::fs::read_to_string(file).unwrap().lines().map(id)), [51, 60, 52]);
}

#[test]
fn an_unfit_row_late_in_a_copy_is_parked_alone() {
    let mut pair = Pair::new(Engine::Sqlite, Engine::Postgres);
    pair.from.run("CREATE TABLE t (id int PRIMARY KEY, n numeric)");
    pair.to.run("CREATE TABLE t (id int PRIMARY KEY, n int)");
    pair.catch_up();
    pair.from.run(&format!("INSERT INTO t {}", series(5000, "i, CASE i WHEN 4500 THEN 1.5 ELSE i END")));
    pair.flags = vec!["--on-error", "park"];
    assert!(pair.try_catch_up().stderr.contains("1 change is parked"));
    assert_eq!(pair.to.lines("SELECT count(*), max(id) FROM t"), ["4999|5000"]);
}
