//! What each release stored must open in every later one. `tests/stored` has samples from each, which are never
//! made again; see `docs/development.md`.

mod cluster;
mod server;
mod sinks;
mod sites;
mod sources;
mod tiered;
mod tokens;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Each part fills a directory of its name, and later finds there all that it left.
type Part = (&'static str, fn(&Path), fn(&Path));

/// The file `VERSION.tar.gz`, or `VERSION_NAME.tar.gz`.
struct Sample {
    name: &'static str,
    parts: &'static [Part],
}

macro_rules! samples {
    ($($test:ident: $name:literal = [$($part:ident),+]),+ $(,)?) => {
        mod the_sample_of_each_release_opens {
            $(#[test]
            fn $test() {
                samples!(@sample $name, $($part),+).open_each_release();
            })+
        }

        mod a_new_sample_opens {
            $(#[test]
            fn $test() {
                samples!(@sample $name, $($part),+).make_and_open();
            })+
        }
    };
    (@sample $name:literal, $($part:ident),+) => {
        super::Sample { name: $name, parts: &[$((stringify!($part), super::$part::store, super::$part::open)),+] }
    };
}

samples! {
    of_a_server_and_sites: "" = [server, sites],
    of_sources: "sources" = [sources],
    of_sinks: "sinks" = [sinks],
    of_tokens: "tokens" = [tokens],
    of_a_tiered_log: "tiered" = [tiered],
    of_a_cluster: "cluster" = [cluster],
}

fn directory_of_samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored")
}

impl Sample {
    fn of_this_version(&self) -> PathBuf {
        let stem = format!("{}_{}", env!("CARGO_PKG_VERSION"), self.name);
        directory_of_samples().join(format!("{}.tar.gz", stem.trim_end_matches('_')))
    }

    fn tar(&self, action: &str, archive: &Path, directory: &Path) {
        let mut tar = Command::new("tar");
        tar.arg(action).arg(archive).arg("-C").arg(directory).args(self.parts.iter().map(|(name, ..)| name));
        assert!(tar.status().unwrap().success());
    }

    fn open(&self, archive: &Path) {
        let directory = tempfile::tempdir().unwrap();
        self.tar("-xzof", archive, directory.path());
        self.parts.iter().for_each(|(name, _, open)| open(&directory.path().join(name)));
    }

    fn open_each_release(&self) {
        assert!(self.of_this_version().exists(), "make this version's sample with ROWCAST_KEEP_SAMPLE=1");
        for entry in fs::read_dir(directory_of_samples()).unwrap().map(Result::unwrap) {
            let file = entry.file_name().into_string().unwrap();
            if file.trim_end_matches(".tar.gz").split_once('_').map_or("", |(_, name)| name) == self.name {
                println!("{file}");
                self.open(&entry.path());
            }
        }
    }

    fn make_and_open(&self) {
        let directory = tempfile::tempdir().unwrap();
        for (name, store, _) in self.parts {
            fs::create_dir(directory.path().join(name)).unwrap();
            store(&directory.path().join(name));
        }
        let archive = directory.path().join("sample.tar.gz");
        self.tar("-czf", &archive, directory.path());
        self.open(&archive);
        // One that is there already stays.
        if std::env::var_os("ROWCAST_KEEP_SAMPLE").is_some() && !self.of_this_version().exists() {
            fs::copy(archive, self.of_this_version()).unwrap();
        }
    }
}
