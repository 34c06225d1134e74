//! A file system that is small enough to fill, and that only the soak sees.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::{Gid, Uid};

const VARIABLE: &str = "ROWCAST_SOAK_DISK";
const BYTES: u64 = 256 << 20;

pub struct SmallDisk(PathBuf);

impl SmallDisk {
    pub fn mounted() -> Option<Self> {
        std::env::var_os(VARIABLE).map(|path| Self(path.into()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// May be repeated, as Rowcast makes room by dropping what it only retains.
    pub fn fill(&self) {
        let mut ballast = File::options().create(true).append(true).open(self.0.join("ballast")).unwrap();
        let error =
            io::copy(&mut io::repeat(0).take(BYTES + 1), &mut ballast).expect_err("the disk is small");
        assert_eq!(error.kind(), ErrorKind::StorageFull);
    }

    pub fn free(&self) {
        fs::remove_file(self.0.join("ballast")).unwrap();
    }
}

/// A process with threads cannot enter a namespace, so a new one does.
pub fn run_this_test_again_with_one() {
    let directory = tempfile::tempdir().unwrap();
    let mount = format!("mount -t tmpfs -o size={BYTES} soak \"${VARIABLE}\" && exec \"$@\"");
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", "unshare", "--mount"]).env(VARIABLE, directory.path());
    if Uid::effective().is_root() {
        command.args(["sh", "-c", &mount, "sh"]);
    } else {
        // Root for the mount, and then the same user again, as PostgreSQL refuses root.
        command.args(["--map-root-user", "sh", "-c", &mount, "sh", "unshare"]);
        command
            .args([format!("--map-user={}", Uid::effective()), format!("--map-group={}", Gid::effective())]);
    }
    command.arg(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    assert!(command.status().unwrap().success(), "the soak failed, or this account may make no namespace");
}
