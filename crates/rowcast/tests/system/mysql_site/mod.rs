//! What is MySQL's and MariaDB's alone about a site.

mod connections;
mod recovery;
mod triggers;
mod values;

use crate::sites::harness::joined;
use crate::support::tree::{Engine, SiteDb};

/// A central site with all of the tables that `sql` makes, and a branch.
fn pair(sql: &str, branch: Engine) -> (SiteDb, SiteDb) {
    let hq = SiteDb::new(Engine::Mysql);
    hq.mysql().run(sql);
    hq.init(1);
    hq.add_tables(&["--all"]);
    let shop = joined(branch, 2, &hq);
    (hq, shop)
}
