//! The Debian package, unpacked outside the checkout.

use std::fs;
use std::process::Command;

#[track_caller]
fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_debian_package_runs_quickstart_and_has_its_pages() {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path();
    let mut make = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/deb"));
    make.arg(env!("CARGO_BIN_EXE_rowcast")).arg(root).env("DPKG_DEB_COMPRESSOR_TYPE", "none");
    let package = printed(&mut make);
    let depends = printed(Command::new("dpkg-deb").args(["--field", package.trim(), "Depends"]));
    assert!(depends.contains("libc6 (>= "), "{depends}");
    printed(Command::new("dpkg-deb").args(["--extract", package.trim()]).arg(root));

    let rowcast = || Command::new(root.join("usr/bin/rowcast"));
    printed(rowcast().args(["quickstart", "--no-serve"]).current_dir(root));
    assert!(root.join("rowcast-quickstart/shop.db").exists());

    let unit = fs::read_to_string(root.join("usr/lib/systemd/system/rowcast.service")).unwrap();
    let arguments = unit.lines().find_map(|line| line.strip_prefix("ExecStart=/usr/bin/rowcast ")).unwrap();
    printed(rowcast().args(arguments.split(' ')).arg("--help"));
    let page = printed(Command::new("zcat").arg(root.join("usr/share/man/man1/rowcast-site-join.1.gz")));
    assert!(page.contains(r"\-\-parent"), "{page}");
    let completions = fs::read_to_string(root.join("usr/share/bash-completion/completions/rowcast")).unwrap();
    assert!(completions.contains("--until-caught-up"));
}
