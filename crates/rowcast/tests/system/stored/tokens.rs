//! A token as it is printed, as a parent and its child keep it, and in the signatures of packages.

use std::fs;
use std::path::Path;

use crate::sites::harness::{ALL_ITEMS, ITEMS};
use crate::support::server::Served;
use crate::support::tree::{Engine, SiteDb};

fn token(hq: &SiteDb, id: &str, more: &[&str]) -> String {
    hq.command(&["site", "token"], &["--id", id]).args(more).run().succeeded().stdout().trim().into()
}

fn export(from: &SiteDb, to: &str, file: &Path) {
    from.command(&["package", "export"], &["--to", to, "-o"]).args([file]).run().succeeded();
}

fn joined(id: &str, sample: &Path) -> SiteDb {
    let (site, token) =
        (SiteDb::missing_sqlite(), fs::read_to_string(sample.join(format!("{id}.token"))).unwrap());
    let joining = site.command(&["site", "join"], &["--token", &token, "--parent"]);
    joining.args([sample.join(format!("first-{id}.package"))]).run().succeeded();
    site
}

/// Site 7 has joined, and site 8 has yet to.
pub fn store(sample: &Path) {
    let hq = SiteDb::sqlite();
    hq.run(&format!("{ITEMS} INSERT INTO items VALUES (1, 'old')"));
    hq.init(1);
    hq.add_tables(&["items"]);
    for (id, more) in [("7", &["--below", "70-79"][..]), ("8", &[])] {
        fs::write(sample.join(format!("{id}.token")), token(&hq, id, more)).unwrap();
        export(&hq, id, &sample.join(format!("first-{id}.package")));
    }
    let shop = joined("7", sample);
    shop.run("INSERT INTO items VALUES (7, 'чай')");
    export(&shop, "1", &sample.join("from-7.package"));
    hq.dump_to(&sample.join("hq.db"));
    shop.dump_to(&sample.join("shop.db"));
}

pub fn open(sample: &Path) {
    let [hq, shop] = ["hq.db", "shop.db"].map(|file| SiteDb::from_dump(Engine::Sqlite, &sample.join(file)));
    hq.command(&["package", "import"], &[]).args([sample.join("from-7.package")]).run().succeeded();
    assert_eq!(hq.lines(ALL_ITEMS), ["1|old", "7|чай"]);
    assert_eq!(token(&hq, "8", &[]), fs::read_to_string(sample.join("8.token")).unwrap());
    let newcomer = joined("8", sample);
    newcomer.run("INSERT INTO items VALUES (8, 'tea')");
    // Its own token lets it have this site below it.
    SiteDb::missing_sqlite().join(71, &shop);

    let served = Served::with_config(format!("[sites.own]\nurl = '{}'\n", hq.url()));
    for site in [&newcomer, &shop] {
        site.command(&["sync"], &[&served.http_url()]).run().succeeded();
        assert_eq!(site.lines(ALL_ITEMS), ["1|old", "7|чай", "8|tea"]);
    }
}
