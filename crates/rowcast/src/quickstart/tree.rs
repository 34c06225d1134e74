//! A head office, a region and two stores, as sites that share a price list.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rowcast_capture::StopFlag;
use rowcast_model::Result;
use rowcast_sites::{SiteId, TableOptions};
use rusqlite::{Connection, OptionalExtension};

use super::shop::{self, shop_error};
use crate::console;
use crate::sources::Location;

pub const CENTRAL: &str = "hq";
pub const STORES: [&str; 2] = ["store1", "store2"];
/// Each with its parent, in the order of their ids.
const SITES: [(&str, Option<&str>); 4] =
    [(CENTRAL, None), ("region", Some(CENTRAL)), (STORES[0], Some("region")), (STORES[1], Some("region"))];

const PRICES: &str = "
    CREATE TABLE prices (product TEXT PRIMARY KEY NOT NULL, cents INTEGER NOT NULL);
    INSERT INTO prices VALUES ('tea', 300), ('coffee', 450);";
const RAISE: &str =
    "INSERT INTO prices VALUES ('tea', 300) ON CONFLICT DO UPDATE SET cents = cents + 10 RETURNING cents";
const PATIENCE: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub fn path(dir: &Path, site: &str) -> PathBuf {
    dir.join(format!("{site}.db"))
}

pub fn config_text() -> String {
    let section = |&(site, parent): &(&str, Option<&str>)| {
        let sync = parent.map(|parent| format!("parent = \"sqlite:{parent}.db\"\nsync_every = \"500ms\"\n"));
        format!("\n[sites.{site}]\nurl = \"sqlite:{site}.db\"\n{}", sync.unwrap_or_default())
    };
    SITES.iter().map(section).collect()
}

/// Refuses a directory in which one of the names is taken, before anything is made there.
pub fn check_room(dir: &Path) -> Result<()> {
    let paths = SITES.iter().map(|(site, _)| path(dir, site));
    paths.filter(|path| shop::is_made(path)).try_for_each(|path| shop::open_ours(&path, "").map(drop))
}

/// Makes what an earlier run has not.
pub fn make(dir: &Path) -> Result<()> {
    let connect = |site| Location::Sqlite(path(dir, site)).connect(&StopFlag::default());
    for (id, (name, parent)) in (1..).map(SiteId).zip(SITES) {
        shop::open_ours(&path(dir, name), if parent.is_none() { PRICES } else { "" })?;
        let site = &mut *connect(name)?;
        if rowcast_sites::is_site(site)? && rowcast_sites::status(site)?.tables > 0 {
            continue;
        }
        match parent {
            Some(parent) => {
                let hint = Location::Sqlite(path(dir, parent)).lasting_url();
                rowcast_sites::join(site, id, &mut *connect(parent)?, hint)?;
            }
            None => {
                rowcast_sites::init(site, id)?;
                rowcast_sites::add_tables(site, None, &TableOptions::default())?;
            }
        }
    }
    Ok(())
}

/// Writes at one store, and reads the other databases until the server has brought the change to each.
pub fn tell_story(dir: &Path, stop: &StopFlag) -> Result<()> {
    let [author, neighbour] = STORES;
    console::write(&format!(
        "\nFour more databases are sites, which the server syncs both ways: {CENTRAL}, region below it, and \
         {author} and {neighbour} below that.\n"
    ));
    let cents = price_of_tea(&path(dir, author), RAISE)?.unwrap_or_default();
    console::write(&format!("\n# {author} sets the price of tea to {cents}\n"));
    let deadline = Instant::now() + PATIENCE;
    for site in ["region", CENTRAL, neighbour] {
        while price_of_tea(&path(dir, site), "SELECT cents FROM prices WHERE product = 'tea'")? != Some(cents)
        {
            if Instant::now() > deadline {
                let fix = "see the warnings above, and the [sites] of the config";
                console::say("warning: ", &format!("the price has not reached {site}"), Some(fix));
                return Ok(());
            }
            stop.sleep(LOOK_EVERY);
            stop.check()?;
        }
        console::write(&format!("{site} has tea at {cents}\n"));
    }
    Ok(())
}

fn price_of_tea(path: &Path, sql: &str) -> Result<Option<i64>> {
    let price = Connection::open(path).and_then(|site| site.query_one(sql, [], |row| row.get(0)).optional());
    price.map_err(|error| shop_error(path, &error))
}
