//! The `REPL$` tables of a site on each engine, and a package on its way.

use std::path::Path;

use crate::sites::harness::{ALL_ITEMS, ITEMS, assert_equal, clean_up, joined, resolving, tick};
use crate::support::tree::{Engine, SiteDb};

/// Central comes first.
const SITES: [(Engine, &str); 4] = [
    (Engine::Sqlite, "sqlite.db"),
    (Engine::Postgres, "postgres.sql"),
    (Engine::Mysql, "mariadb.sql"),
    (Engine::Firebird, "firebird.fbk"),
];
const PACKAGE: &str = "from-2.package";
const ARCHIVED: &str = "SELECT count(*) FROM REPL$CHANGELOG_OLD";

pub fn store(sample: &Path) {
    let hq = SiteDb::sqlite();
    hq.run(&format!("{ITEMS} INSERT INTO items VALUES (1, 'old'), (2, 'old'), (3, 'old')"));
    hq.init(1);
    hq.add_tables(&["items", "--conflict", "manual"]);
    let branches = [2, 3, 4].map(|id| joined(SITES[id as usize - 1].0, id, &hq));

    hq.run("UPDATE items SET name = 'loser' WHERE id = 1; DELETE FROM items WHERE id = 2");
    tick();
    branches[0].run("UPDATE items SET name = 'winner' WHERE id = 1");
    for branch in branches.iter().chain(&branches) {
        branch.sync(&hq);
    }
    let sites = || std::iter::once(&hq).chain(&branches);
    for (site, id) in sites().zip(1..) {
        clean_up(site, &[]);
        site.run(&format!("INSERT INTO items VALUES ({}, 'чай')", 10 + id));
    }
    branches[0]
        .command(&["package", "export"], &["--to", "1", "-o"])
        .args([sample.join(PACKAGE)])
        .run()
        .succeeded();
    sites().zip(SITES).for_each(|(site, (_, file))| site.dump_to(&sample.join(file)));
}

pub fn open(sample: &Path) {
    let sites = SITES.map(|(engine, file)| SiteDb::from_dump(engine, &sample.join(file)));
    let [hq, branches @ ..] = &sites;
    hq.command(&["package", "import"], &[]).args([sample.join(PACKAGE)]).run().succeeded();
    assert_eq!(hq.lines(ALL_ITEMS), ["1|winner", "3|old", "11|чай", "12|чай"]);

    for (site, id) in sites.iter().zip(1..) {
        assert!(site.number(ARCHIVED) > 0, "site {id}");
        // The triggers are still those of the release.
        site.run(&format!("UPDATE items SET name = 'tea' WHERE id = {}", 10 + id));
    }
    let (site, conflict) = sites.iter().find_map(|site| Some((site, site.conflicts().pop()?))).unwrap();
    resolving(site, &conflict, "loser").run().succeeded();
    for branch in branches.iter().chain(branches) {
        branch.sync(hq);
    }
    assert_eq!(hq.lines(ALL_ITEMS), ["1|loser", "3|old", "11|tea", "12|tea", "13|tea", "14|tea"]);
    branches.iter().for_each(|branch| _ = assert_equal(hq, branch));
}
