//! A change log whose old segments are stubs, and their pieces in a directory.

use std::fs;
use std::path::{Path, PathBuf};

use super::server::{copy_contents, write};
use crate::cluster::harness::{call, ids};
use crate::support::files::files_in;
use crate::support::server::Served;
use crate::support::wait::wait_until;

const CONFIG: &str =
    "[sources.shop]\nurl = 'sqlite:shop.db'\nretain = '0s'\ntier_to = 'store'\ntier_after = '0s'\n";

fn in_log(served: &Served, extension: &str) -> Vec<PathBuf> {
    let files = files_in(&served.data_dir()).into_iter();
    files.filter(|file| file.extension().is_some_and(|it| it == extension)).collect()
}

pub fn store(sample: &Path) {
    let served = Served::unstarted(CONFIG);
    let directory = served.directory();
    fs::create_dir(directory.join("store")).unwrap();
    write(directory, "CREATE TABLE items (id int PRIMARY KEY, name text)");
    served.restart();
    served.sql(&(call("CREATE", "s") + &call("START", "s")));
    for id in 1..=2 {
        write(directory, &format!("INSERT INTO items VALUES ({id}, 'чай')"));
        wait_until("the row is in the store alone", || {
            in_log(&served, "tiered").len() == id && in_log(&served, "segment").len() == 1
        });
    }
    assert!(served.terminate().success());
    fs::remove_file(served.config_path()).unwrap();
    copy_contents(directory, sample);
}

pub fn open(sample: &Path) {
    let served = Served::unstarted(CONFIG);
    let directory = served.directory();
    copy_contents(sample, directory);
    let (stubs, mut pieces) = (in_log(&served, "tiered"), files_in(&directory.join("store")));
    pieces.retain(|file| !file.ends_with("shop/tiered"));
    assert_eq!([stubs.len(), pieces.len()], [2, 2]);
    served.restart();
    write(directory, "INSERT INTO items VALUES (3, 'чай')");

    let events = served.read_all("s");
    assert_eq!(ids(&events, "insert"), [1, 2, 3]);
    served.ack("s", &events.last().unwrap()["position"]);
    wait_until("the stubs and pieces have gone", || stubs.iter().chain(&pieces).all(|file| !file.exists()));
}
