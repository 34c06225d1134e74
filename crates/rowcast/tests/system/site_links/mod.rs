//! Sites that meet over HTTPS or by file.

mod files;
mod folders;
mod forgeries;
mod https;
mod rough_links;

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::support::process::Launch;
use crate::support::server::Served;
use crate::support::tree::{Engine, SiteDb};
use crate::support::wait::wait_until;

const TABLES: &str = "CREATE TABLE items (id int PRIMARY KEY, name text); INSERT INTO items VALUES (1, 'tea');
    CREATE TABLE prices (id int PRIMARY KEY, cents int); INSERT INTO prices VALUES (1, 250);
    CREATE TABLE visits (id int PRIMARY KEY, store int, note text); INSERT INTO visits VALUES (1, 7, 'ours'), (2, 8, 'theirs')";

/// Site 1. `prices` go only down, and `visits` are routed.
fn central(engine: Engine) -> SiteDb {
    let hq = SiteDb::new(engine);
    hq.run(TABLES);
    hq.init(1);
    hq.add_tables(&["prices", "--direction", "down"]);
    hq.add_tables(&["visits", "--route-by", "store"]);
    hq.add_tables(&["--all"]);
    hq
}

#[track_caller]
fn token(parent: &SiteDb, id: u32, more: &[&str]) -> String {
    parent
        .command(&["site", "token"], &["--id", &id.to_string()])
        .args(more)
        .run()
        .succeeded()
        .stdout()
        .trim()
        .into()
}

fn items(site: &SiteDb) -> Vec<String> {
    site.lines("SELECT id, name FROM items ORDER BY id")
}

#[track_caller]
fn wait_for_item(site: &SiteDb, item: &str) {
    wait_until(&format!("{item} has arrived"), || items(site).iter().any(|line| line == item));
}

fn exporting(from: &SiteDb, to: u32, file: &Path) -> Launch {
    from.command(&["package", "export"], &["--to", &to.to_string(), "-o"]).args([file])
}

fn importing(site: &SiteDb, file: &Path) -> Launch {
    site.command(&["package", "import"], &[]).args([file])
}

/// Where packages are put.
struct Stick(TempDir);

impl Stick {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    #[track_caller]
    fn export(&self, from: &SiteDb, to: u32) -> PathBuf {
        let file = self.0.path().join(format!("{}.rcpkg", self.0.path().read_dir().unwrap().count()));
        exporting(from, to, &file).run().succeeded();
        file
    }

    #[track_caller]
    fn carry(&self, from: &SiteDb, to: &SiteDb) {
        importing(to, &self.export(from, to.status()["id"].as_u64().unwrap() as u32)).run().succeeded();
    }

    /// A new SQLite site, made from a file.
    #[track_caller]
    fn first_load(&self, parent: &SiteDb, id: u32, token: &str) -> SiteDb {
        let site = SiteDb::missing_sqlite();
        joining(&site, self.export(parent, id).to_str().unwrap(), token).run().succeeded();
        site
    }
}

fn joining(site: &SiteDb, parent: &str, token: &str) -> Launch {
    site.command(&["site", "join"], &["--parent", parent, "--token", token])
}

#[track_caller]
fn enrolled(parent: &str, token: &str) -> SiteDb {
    let site = SiteDb::missing_sqlite();
    joining(&site, parent, token).run().succeeded();
    site
}

fn syncing(site: &SiteDb, parent: &str) -> Launch {
    site.command(&["sync"], &[parent])
}

/// Serves the site with a self-signed certificate. `keys` go under its section.
fn serve(site: &SiteDb, keys: &str) -> Served {
    let listen = "[listen]\ntls_cert = 'cert.pem'\ntls_key = 'key.pem'";
    let served = Served::unstarted(format!("{listen}\n[sites.own]\nurl = '{}'\n{keys}", site.url()));
    renew_certificate(&served);
    served.restart();
    served
}

fn renew_certificate(served: &Served) {
    let made = rcgen::generate_simple_self_signed(["hq.test".to_owned()]).unwrap();
    std::fs::write(served.directory().join("cert.pem"), made.cert.pem()).unwrap();
    std::fs::write(served.directory().join("key.pem"), made.signing_key.serialize_pem()).unwrap();
}
