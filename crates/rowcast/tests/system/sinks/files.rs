//! The file sink.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::shop::{Shop, events_in, story, wait_for_story};
use crate::support::events::{text, with_op};
use crate::support::files::files_in;
use crate::support::process::{rowcast, rowcast_with_file_limit};
use crate::support::tree::Engine;
use crate::support::wait::wait_until;

const TO: &str = "file:out/changes.jsonl";

#[test]
fn every_change_is_written_once_however_often_rowcast_is_killed() {
    const OPTIONS: [&str; 2] = ["--option", "rotate_size=200K"];
    for engine in Engine::ALL {
        let (shop, is_done) = (Shop::new(engine), AtomicBool::new(false));
        shop.catch_up(TO, &OPTIONS);
        let written = std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                let (mut session, mut count) = (shop.db.session(), 0);
                while !is_done.load(Ordering::Relaxed) {
                    let rows: Vec<_> = (count..count + 40).map(|id| format!("({id}, 'n')")).collect();
                    session.run(&format!("INSERT INTO orders VALUES {}", rows.join(",")));
                    count += 40;
                    std::thread::sleep(Duration::from_millis(10));
                }
                count
            });
            let mut rng = fastrand::Rng::with_seed(5);
            for _ in 0..8 {
                let running = shop.pipe(TO, &OPTIONS).capturing();
                std::thread::sleep(Duration::from_millis(rng.u64(..400)));
                running.kill();
            }
            is_done.store(true, Ordering::Relaxed);
            writer.join().unwrap()
        });
        shop.catch_up(TO, &OPTIONS);

        let files: Vec<_> = files_in(&shop.path("out")).iter().map(|file| events_in(file)).collect();
        assert!(files.len() > 2, "{} files", files.len());
        for events in files.iter().filter(|events| !events.is_empty()) {
            let ops = [&events[0], &events[1], &events[events.len() - 1]].map(|event| text(event, "op"));
            assert_eq!(ops, ["begin", "schema", "commit"]);
        }
        let events = files.concat();
        let expected: Vec<_> = (0..written).map(|id| format!("insert orders {id}")).collect();
        assert!(story(&events) == expected, "{engine:?}: the rows are not those that were written");
        assert_eq!(with_op(&events, "begin").len(), with_op(&events, "commit").len());
    }
}

#[test]
fn a_write_that_a_full_disk_tears_is_made_again() {
    let shop = Shop::new(Engine::Sqlite);
    let before = "{\"op\":\"mine\"}\n".repeat(70_000);
    fs::write(shop.path("changes.jsonl"), &before).unwrap();
    shop.catch_up("file:changes.jsonl", &[]);
    shop.db.run("WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000) INSERT INTO items SELECT i FROM n");
    let arguments = ["pipe", &shop.db.url(), "file:changes.jsonl", "--state", "state"];
    let mut running = rowcast_with_file_limit(1 << 20, arguments).in_directory(shop.directory.path()).start();
    running.wait_for_stderr("trying again");
    running.kill();

    shop.catch_up("file:changes.jsonl", &[]);
    let events = events_in(&shop.path("changes.jsonl"));
    assert_eq!(with_op(&events, "mine").len(), 70_000);
    assert_eq!(story(&events), (1..=1000).map(|id| format!("insert items {id}")).collect::<Vec<_>>());
}

#[test]
fn files_can_be_taken_away_and_their_numbers_go_on() {
    let shop = Shop::new(Engine::Sqlite);
    let running = shop.pipe(TO, &["--option", "rotate_every=1s"]).capturing();
    shop.order(1);
    wait_for_story(&shop.path("out/changes.00000001.jsonl"), &["insert orders 1"]);
    running.stop().succeeded();

    fs::remove_dir_all(shop.path("out")).unwrap();
    shop.order(2);
    shop.catch_up(TO, &["--option", "rotate_size=1"]);
    assert_eq!(story(&events_in(&shop.path("out/changes.00000002.jsonl"))), ["insert orders 2"]);
    assert_eq!(files_in(&shop.path("out")).len(), 2);
}

#[test]
fn what_others_add_between_runs_stays() {
    let (shop, file) = (Shop::new(Engine::Sqlite), "changes.jsonl");
    shop.catch_up("file:changes.jsonl", &[]);
    fs::write(shop.path(file), "{\"op\":\"mine\"}\n").unwrap();
    shop.order(1);
    shop.catch_up("file:changes.jsonl", &[]);
    let events = events_in(&shop.path(file));
    assert_eq!((text(&events[0], "op"), story(&events)), ("mine", vec!["insert orders 1".into()]));
}

#[test]
fn a_file_that_is_emptied_under_the_sink_loses_nothing_later() {
    let (shop, file) = (Shop::new(Engine::Sqlite), "changes.jsonl");
    let running = shop.pipe("file:changes.jsonl", &[]).capturing();
    shop.order(1);
    wait_until("the commit is written", || !with_op(&events_in(&shop.path(file)), "commit").is_empty());
    fs::write(shop.path(file), "").unwrap();
    shop.order(2);
    wait_for_story(&shop.path(file), &["insert orders 2"]);
    running.kill();
    shop.order(3);
    shop.catch_up("file:changes.jsonl", &[]);
    assert_eq!(story(&events_in(&shop.path(file))), ["insert orders 2", "insert orders 3"]);
}

#[test]
fn two_sinks_cannot_share_a_file() {
    let shop = Shop::new(Engine::Sqlite);
    let _first = shop.pipe(TO, &[]).capturing();
    let second = rowcast(["pipe", &shop.db.url(), TO]).in_directory(shop.directory.path());
    second.run().failed_with("another sink is writing", "a file of its own");
}

#[test]
fn a_file_that_is_removed_or_moved_under_the_sink_is_made_again() {
    let shop = Shop::new(Engine::Sqlite);
    let (file, running) = (shop.path("changes.jsonl"), shop.pipe("file:changes.jsonl", &[]).capturing());
    for id in 1..=3 {
        shop.order(id);
        wait_until("the commit is written", || !with_op(&events_in(&file), "commit").is_empty());
        assert_eq!(story(&events_in(&file)), [format!("insert orders {id}")]);
        if id == 1 { fs::remove_file(&file) } else { fs::rename(&file, shop.path("old")) }.unwrap();
    }
    assert!(running.stop().succeeded().stderr.contains("moved or removed"));
}

#[test]
fn a_database_is_not_appended_to_and_a_torn_line_is_not_glued_to() {
    let shop = Shop::new(Engine::Sqlite);
    shop.pipe(&format!("file:{}", shop.db.path().display()), &[])
        .run()
        .failed_with("is not a text file", "sqlite:");
    fs::write(shop.path("changes.jsonl"), "{\"op\":\"mine\"}\n{\"op\":\"ins").unwrap();
    shop.order(1);
    shop.catch_up("file:changes.jsonl", &["--snapshot"]);
    assert_eq!(story(&events_in(&shop.path("changes.jsonl"))), ["read orders 1"]);
}
