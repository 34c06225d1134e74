//! Mistakes in a tree's shape and schema get a clear error, and lose nothing.

use super::{branch, central, items, pair};
use crate::support::process::rowcast;
use crate::support::tree::{Engine, SiteDb};

#[test]
fn a_duplicate_site_id_is_refused() {
    let (central, distributor) = pair(Engine::Sqlite);
    let branch = branch(3, &distributor);
    distributor.sync(&central);
    branch.sync(&distributor);

    let new = SiteDb::sqlite();
    for (id, parent) in [(1, &central), (2, &central), (3, &central), (1, &branch), (2, &branch)] {
        new.joining(id, parent).run().failed_with(&id.to_string(), "id");
    }
    new.join(4, &central);
    assert_eq!(items(&new), ["1|tea"]);
}

#[test]
fn one_id_taken_under_two_parents_stops_the_sync_that_would_mix_them() {
    let (central, distributor) = pair(Engine::Sqlite);
    let (near, far) = (branch(3, &central), branch(3, &distributor));
    far.run("INSERT INTO items VALUES (2, 'coffee')");
    far.sync(&distributor);

    distributor.syncing(&central).run().failed_with("3", "leave");
    near.sync(&central);
    assert_eq!((items(&central).len(), items(&distributor).len()), (1, 2));
}

#[test]
fn a_cycle_is_refused() {
    let (central, distributor) = pair(Engine::Sqlite);
    let branch = branch(3, &distributor);
    for (site, id, parent) in
        [(&central, 1, &branch), (&central, 4, &branch), (&distributor, 2, &branch), (&branch, 3, &central)]
    {
        site.joining(id, parent).run().failed_with("site", "");
    }
    branch.syncing(&central).run().failed_with("site 3", "");
    for site in [&central, &branch] {
        site.syncing(site).run().failed_with("both databases", "parent");
        site.joining(5, site).run().failed_with("", "");
    }

    branch.run("INSERT INTO items VALUES (2, 'coffee')");
    branch.sync(&distributor);
    distributor.sync(&central);
    assert_eq!(items(&central), ["1|tea", "2|coffee"]);
}

#[test]
fn a_site_of_another_tree_is_refused_though_its_ids_fit() {
    let ((ours, branch), (theirs, _their_branch)) = (pair(Engine::Sqlite), pair(Engine::Sqlite));
    branch.run("INSERT INTO items VALUES (2, 'coffee')");

    branch.syncing(&theirs).run().failed_with("tree", "");
    branch.joining(2, &theirs).run().failed_with("", "");
    branch.sync(&ours);
    assert_eq!((items(&ours).len(), items(&theirs).len()), (2, 1));
}

#[test]
fn a_missing_table_or_column_stops_the_sync_until_it_is_back() {
    for engine in Engine::ALL {
        let (central, branch) = (central(Engine::Sqlite), SiteDb::new(engine));
        central.command(&["site", "add-tables"], &["itemz"]).run().failed_with("itemz", "");
        branch.join(2, &central);
        central.run("INSERT INTO items VALUES (2, 'coffee')");
        branch.run("INSERT INTO items VALUES (3, 'cocoa')");

        for (damage, missing, repair) in [
            ("ALTER TABLE items RENAME TO things", "items", "ALTER TABLE things RENAME TO items"),
            ("ALTER TABLE items RENAME name TO title", "name", "ALTER TABLE items RENAME title TO name"),
        ] {
            branch.run(damage);
            branch.syncing(&central).run().failed_with(missing, "");
            assert_eq!(branch.command(&["check"], &[]).run().code, 1);
            branch.run(repair);
        }
        branch.sync(&central);
        assert_eq!([items(&central), items(&branch)], [["1|tea", "2|coffee", "3|cocoa"]; 2]);
    }
}

#[test]
fn a_table_that_lacks_a_column_is_refused_at_the_join() {
    let (central, branch) = (central(Engine::Sqlite), SiteDb::sqlite());
    branch.run("CREATE TABLE items (id INTEGER PRIMARY KEY); INSERT INTO items VALUES (2)");
    branch.joining(2, &central).run().failed_with("name", "");

    branch.run("ALTER TABLE items ADD name TEXT");
    branch.join(2, &central);
    assert_eq!([items(&central), items(&branch)], [["1|tea", "2|NULL"]; 2]);
}

#[test]
fn wrong_usage_exits_2_and_shows_no_password() {
    let (site, url) = (central(Engine::Sqlite), "postgres://u:hunter2@h/db");
    let file = &site.url();
    for arguments in [
        &["site", "init", file][..],
        &["site", "init", file, "--id", "2147483648"],
        &["site", "init", file, "--id", url],
        &["site", "add-tables", file],
        &["site", "add-tables", file, "items", "--all"],
        &["site", "add-tables", file, ""],
        &["site", "add-tables", file, "a.b.c"],
        &["site", "add-tables", file, "items", "--route-by", "a,b"],
        &["site", "join", file, "--id", "2", "--parent", "https://u:hunter2@hq"],
        &["site", "upgrade", file, url],
        &["sync", file, "postgres://u:hunter2/x@h/db"],
        &["sync", file, file, url],
        &["sync", file, file, "--every", "1s"],
        &["journal", "cleanup", file, "--purge-before", "last year"],
        &["conflicts", "resolve", file, "1"],
    ] {
        let output = rowcast(arguments).run();
        assert!(
            output.code == 2 && !output.stderr.contains("hunter2"),
            "{arguments:?}\n{}",
            output.summary()
        );
    }
}
