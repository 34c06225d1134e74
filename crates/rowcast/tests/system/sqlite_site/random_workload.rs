use super::harness::{Pair, shell};

const SCHEMA: &str = "
    CREATE TABLE a(k INTEGER PRIMARY KEY, u UNIQUE, v TEXT); CREATE UNIQUE INDEX a_v ON a(lower(v)) WHERE u <> 1;
    CREATE TABLE b(k COLLATE NOCASE, u, v TEXT UNIQUE, PRIMARY KEY (k, u)) WITHOUT ROWID;
    CREATE TABLE c(k TEXT NOT NULL PRIMARY KEY, u INT, v, twice AS (u * 2) UNIQUE);
    CREATE TABLE d(k, u UNIQUE, v);";
const TABLES: [&str; 4] = ["a", "b", "c", "d"];

fn statement(rng: &mut fastrand::Rng) -> String {
    let (table, clause) = (TABLES[rng.usize(..4)], ["REPLACE", "REPLACE", "IGNORE"][rng.usize(..3)]);
    let mut value = |is_integer: bool| match rng.u8(..8) {
        choice if is_integer || choice < 4 => rng.u8(..6).to_string(),
        choice => ["'x'", "'X'", "1.0", "x'00'"][usize::from(choice) - 4].into(),
    };
    let (k, u, v, other) = (value(table == "a"), value(false), value(false), value(false));
    match rng.u8(..8) {
        0..4 => format!("INSERT OR {clause} INTO {table}(k, u, v) VALUES ({k}, {u}, {v});\n"),
        4 => format!("UPDATE OR {clause} {table} SET k = {k} WHERE u = {other};\n"),
        5 | 6 => format!("UPDATE OR {clause} {table} SET u = {u}, v = {v} WHERE k = {other};\n"),
        _ => format!("DELETE FROM {table} WHERE v = {other};\n"),
    }
}

#[test]
fn sites_that_take_turns_at_random_writes_stay_the_same() {
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let mut rng = fastrand::Rng::with_seed(seed);
    let pair = Pair::with(SCHEMA, &["--all", "--surrogate"]);
    for round in 0..12 {
        let writes: String = (0..80).map(|_| statement(&mut rng)).collect();
        let site = if round % 2 == 0 { &pair.central } else { &pair.branch };
        let sql = format!("PRAGMA recursive_triggers = {}; BEGIN; {writes} COMMIT", rng.bool());
        if rng.bool() {
            shell(site, &sql)
        } else {
            site.run(&sql)
        }
        pair.sync(&TABLES);
    }
    assert_eq!(pair.central.conflicts().len() + pair.branch.conflicts().len(), 0);
}
