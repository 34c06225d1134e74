//! Every pair of state and procedure.

use super::harness::{Shop, exec};

/// The call, and the status after it in CREATED, STARTED, RUNNING and STOPPED. A dash is a refusal.
const OUTCOMES: [(&str, [&str; 4]); 9] = [
    ("CREATE('@')", ["-", "-", "-", "-"]),
    ("ADD_TABLES('@', 'more', '')", ["CREATED", "STARTED", "RUNNING", "STOPPED"]),
    ("DROP_TABLES('@', 'orders', '')", ["CREATED", "-", "-", "STOPPED"]),
    ("SET_PARAMETER('@', 'PARALLELISM', '2')", ["CREATED", "-", "-", "STOPPED"]),
    ("START('@')", ["STARTED", "-", "-", "STARTED"]),
    ("TEST('@', #)", ["-", "STARTED", "-", "-"]),
    ("STOP('@')", ["-", "STOPPED", "STOPPED", "-"]),
    ("DROP('@')", ["", "-", "-", ""]),
    ("SNAPSHOT('@')", ["CREATED", "STARTED", "RUNNING", "STOPPED"]),
];

fn try_every_procedure_in(column: usize, state: &str) {
    let shop = Shop::start();
    let mut admin = shop.admin();
    for (index, (call, outcomes)) in OUTCOMES.into_iter().enumerate() {
        let name = format!("s{index}");
        let steps = ["CREATE('@')", "ADD_TABLES('@', 'orders', '')", "START('@')", "STOP('@')"];
        steps.iter().take([2, 3, 3, 4][column]).for_each(|step| admin.call(&step.replace('@', &name)));
        let mut reader = (state == "RUNNING").then(|| shop.open(&name, ""));
        shop.write("INSERT INTO orders DEFAULT VALUES");
        let scn = admin.run("SELECT CURRENT_SCN FROM V$DATABASE").concat();
        let call = exec(&call.replace('@', &name).replace('#', &scn));
        let status = format!("SELECT STATUS FROM V$YSTREAM_SERVER WHERE SERVER_NAME = '{name}'");
        let everything =
            format!("{status}; SELECT * FROM DBA_YSTREAM_TABLES; SELECT * FROM DBA_YSTREAM_PARAMETERS");
        let before = admin.run(&everything);
        assert_eq!(before[0], state);

        if outcomes[column] == "-" {
            let (sqlstate, words) = if index == 0 { ("42710", name.as_str()) } else { ("55000", state) };
            admin.refuses(&call, sqlstate, words);
            assert_eq!(admin.run(&everything), before, "{call}");
            continue;
        }
        admin.run(&call);
        assert_eq!(admin.run(&status).concat(), outcomes[column], "{call}");
        let changes_nothing = call.contains("TEST") || call.contains("SNAPSHOT");
        assert_eq!(admin.run(&everything) == before, changes_nothing, "{call}");
        if let Some(reader) = reader.as_mut().filter(|_| call.contains("STOP")) {
            assert_eq!(reader.last().unwrap()["reason"], "stopped");
        }
    }
}

#[test]
fn a_created_stream() {
    try_every_procedure_in(0, "CREATED");
}

#[test]
fn a_started_stream() {
    try_every_procedure_in(1, "STARTED");
}

#[test]
fn a_running_stream() {
    try_every_procedure_in(2, "RUNNING");
}

#[test]
fn a_stopped_stream() {
    try_every_procedure_in(3, "STOPPED");
}

#[test]
fn a_stream_that_does_not_exist() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    for (call, _) in &OUTCOMES[1..] {
        admin.refuses(&exec(&call.replace('@', "missing").replace('#', "1")), "42704", "missing");
    }
}

#[test]
fn a_sound_source_is_not_reset() {
    let shop = Shop::start();
    shop.admin().refuses(&exec("RESET_SOURCE()"), "55000", "shop");
}
