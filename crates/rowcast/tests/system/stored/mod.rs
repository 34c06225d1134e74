//! What each release stored must open in every later one. `tests/stored` has a sample from each, which is never
//! made again; see `docs/development.md`.

mod server;
mod sites;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Each part fills a directory of its name, and later finds there all that it left.
type Part = (&'static str, fn(&Path), fn(&Path));

const PARTS: [Part; 2] = [("server", server::store, server::open), ("sites", sites::store, sites::open)];

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored")
}

fn sample_of_this_version() -> PathBuf {
    samples().join(format!("{}.tar.gz", env!("CARGO_PKG_VERSION")))
}

fn tar(action: &str, archive: &Path, directory: &Path) {
    let mut tar = Command::new("tar");
    tar.arg(action).arg(archive).arg("-C").arg(directory).args(PARTS.map(|(name, ..)| name));
    assert!(tar.status().unwrap().success());
}

fn open(sample: &Path) {
    let directory = tempfile::tempdir().unwrap();
    tar("-xzof", sample, directory.path());
    PARTS.iter().for_each(|(name, _, open)| open(&directory.path().join(name)));
}

#[test]
fn the_sample_of_each_release_opens_whole() {
    assert!(sample_of_this_version().exists(), "make this version's sample with ROWCAST_KEEP_SAMPLE=1");
    for sample in fs::read_dir(samples()).unwrap().map(|entry| entry.unwrap().path()) {
        println!("{}", sample.display());
        open(&sample);
    }
}

#[test]
fn a_new_sample_opens_whole() {
    let directory = tempfile::tempdir().unwrap();
    for (name, store, _) in PARTS {
        fs::create_dir(directory.path().join(name)).unwrap();
        store(&directory.path().join(name));
    }
    let sample = directory.path().join("sample.tar.gz");
    tar("-czf", &sample, directory.path());
    open(&sample);
    if std::env::var_os("ROWCAST_KEEP_SAMPLE").is_some() {
        assert!(!sample_of_this_version().exists(), "a released sample stays; raise the version first");
        fs::copy(sample, sample_of_this_version()).unwrap();
    }
}
