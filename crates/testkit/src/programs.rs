//! Finds and runs PostgreSQL's programs.

use std::path::PathBuf;
use std::process::Command;

const BIN_VARIABLE: &str = "ROWCAST_TEST_POSTGRES_BIN";

/// The path of a program such as `psql`: in `ROWCAST_TEST_POSTGRES_BIN`, or else in Debian's newest version.
pub fn program(name: &str) -> PathBuf {
    let directory = std::env::var_os(BIN_VARIABLE).map(PathBuf::from).or_else(newest_debian_directory);
    match directory.map(|directory| directory.join(name)) {
        Some(path) if path.exists() => path,
        _ => {
            panic!("PostgreSQL's {name} is missing: run scripts/test, or set {BIN_VARIABLE} to its directory")
        }
    }
}

fn newest_debian_directory() -> Option<PathBuf> {
    let versions = std::fs::read_dir("/usr/lib/postgresql").ok()?.flatten();
    let servers = versions.filter(|version| version.path().join("bin/initdb").exists());
    let newest = servers.max_by_key(|version| version.file_name().to_string_lossy().parse::<u32>().ok())?;
    Some(newest.path().join("bin"))
}

/// A command that the developer's own `PG*` variables cannot steer to another server.
pub(crate) fn command(name: &str) -> Command {
    let mut command = Command::new(program(name));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command
}

#[track_caller]
pub(crate) fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
}
