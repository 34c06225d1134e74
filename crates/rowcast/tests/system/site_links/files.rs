//! Packages that people carry.

use std::fs;
use std::io::Cursor;

use rowcast_sites::{DEFAULT_MAX_PACKAGE_SIZE, Sealed};
use serde_json::{Value, json};

use super::{Stick, central, exporting, importing, items, joining, token};
use crate::support::process::{rowcast, shell};
use crate::support::tree::{Engine, SiteDb};

#[test]
fn packages_that_come_twice_late_or_never_do_no_harm() {
    let (hq, shop, stick) = (central(Engine::Postgres), SiteDb::sqlite(), Stick::new());
    shop.join(7, &hq);
    let changes = [
        "INSERT INTO items VALUES (2, 'a'), (3, 'b')",
        "DELETE FROM items WHERE id = 2",
        "UPDATE items SET name = 'c' WHERE id = 3",
    ];
    let [first, _lost, last] = changes.map(|sql| {
        hq.run(sql);
        stick.export(&hq, 7)
    });
    shop.run("INSERT INTO items VALUES (4, 'd')");
    for file in [&last, &first, &last] {
        importing(&shop, file).run().succeeded();
        assert_eq!(items(&shop), ["1|tea", "3|c", "4|d"]);
    }
    assert_eq!(hq.status()["pending"], 2);
    stick.carry(&shop, &hq);
    stick.carry(&hq, &shop);
    assert_eq!(items(&hq), items(&shop));
    assert_eq!([&hq, &shop].map(|site| site.status()["pending"].clone()), [0, 0]);
    assert_eq!(shop.sync(&hq)["down"]["received"], 0);
}

#[test]
fn a_branch_exports_to_its_parent_unasked_and_a_bad_package_holds_up_no_other() {
    let (hq, stick) = (central(Engine::Sqlite), Stick::new());
    let export = |site: &SiteDb, file| site.command(&["package", "export"], &["-o"]).args([file]).run();
    let [first, bad, last] = ["7", "bad", "8"].map(|name| stick.0.path().join(name));
    for (id, file) in [(7, &first), (8, &last)] {
        let shop = SiteDb::sqlite();
        shop.join(id, &hq);
        shop.run(&format!("INSERT INTO items VALUES ({id}, 'up')"));
        export(&shop, file.clone()).succeeded();
    }
    let refused = export(&hq, bad.clone());
    assert!(refused.code == 2 && refused.stderr.contains("--to ID"), "{}", refused.summary());
    importing(&SiteDb::missing_sqlite(), &first).run().failed_with("there is no file", "site join");

    let output = importing(&hq, &first).args([&bad, &last]).run().failed_with("bad is not a file", "export");
    assert_eq!(output.lines.len(), 2, "{}", output.summary());
    assert_eq!(items(&hq), ["1|tea", "7|up", "8|up"]);
    importing(&hq, &hq.path()).run().failed_with("a file of the site's database", "only packages");
}

#[test]
fn a_branch_is_first_loaded_from_a_file_upgraded_and_leaves() {
    let (hq, stick) = (central(Engine::Sqlite), Stick::new());
    exporting(&hq, 7, &stick.0.path().join("early")).run().failed_with("has no token", "site token");
    let token = token(&hq, 7, &[]);
    let first = stick.export(&hq, 7);
    let shown: Value = serde_json::from_str(
        &rowcast(["package", "inspect", "--json"]).args([&first]).run().succeeded().stdout(),
    )
    .unwrap();
    assert_eq!(
        json!([shown["from"], shown["to"], shown["rows"], shown["is_first_load"]]),
        json!([1, 7, 3, true])
    );
    let shop = stick.first_load(&hq, 7, &token);
    assert_eq!(shop.lines("SELECT note FROM visits"), ["ours"]);

    let script = stick.0.path().join("colour.sql");
    fs::write(&script, "ALTER TABLE items ADD colour text").unwrap();
    hq.command(&["site", "upgrade"], &[]).args([script]).run().succeeded();
    shop.run("INSERT INTO items VALUES (2, 'jam')");
    assert!(
        importing(&hq, &stick.export(&shop, 1))
            .run()
            .succeeded()
            .stderr
            .contains("different lists of tables")
    );
    stick.carry(&hq, &shop);
    stick.carry(&shop, &hq);
    assert_eq!(items(&hq), ["1|tea", "2|jam"]);
    assert_eq!(hq.status()["sites"][0]["schema_version"], 1);
    joining(&SiteDb::missing_sqlite(), stick.export(&hq, 7).to_str().unwrap(), &token)
        .run()
        .failed_with("no first load", "import");

    shop.run("INSERT INTO items (id, name) VALUES (3, 'last')");
    shop.command(&["site", "leave"], &[]).run().succeeded();
    hq.run("CREATE TABLE late (id int PRIMARY KEY)");
    hq.add_tables(&["late"]);
    importing(&hq, &stick.export(&shop, 1)).run().failed_with("has not left yet", "do not uninstall");
    stick.carry(&hq, &shop);
    assert!(importing(&hq, &stick.export(&shop, 1)).run().succeeded().stdout().contains("site 7 has left"));
    assert_eq!((items(&hq).len(), &hq.status()["edges"]), (3, &json!([])));
}

#[test]
fn a_package_that_is_changed_cut_short_or_misdirected_is_refused_and_says_which() {
    let (hq, other_tree, stick) = (central(Engine::Sqlite), central(Engine::Sqlite), Stick::new());
    let [shop, neighbour, stranger] = [(7, &hq), (8, &hq), (7, &other_tree)].map(|(id, parent)| {
        let site = SiteDb::sqlite();
        site.join(id, parent);
        site
    });
    hq.run("INSERT INTO items VALUES (2, 'jam')");
    let file = stick.export(&hq, 7);
    let whole = fs::read(&file).unwrap();
    let refusal =
        |bytes: &[u8]| Sealed::read(Cursor::new(bytes), DEFAULT_MAX_PACKAGE_SIZE).err().unwrap().cause;
    for place in 0..whole.len() {
        let mut changed = whole.clone();
        changed[place] ^= 1 << (place % 8);
        assert_eq!(refusal(&changed), "the package is damaged", "byte {place}");
        assert!(refusal(&whole[..place]).contains("cut short"), "{place} bytes");
    }

    importing(&neighbour, &file).run().failed_with("is for site 7, and this is site 8", "made for");
    importing(&stranger, &file).run().failed_with("from another tree", "made for");
    importing(&shop, &file)
        .args(["--max-package-size", "100"])
        .run()
        .failed_with("the limit is", "--max-package-size");
    importing(&shop, &hq.path()).run().failed_with("not a package", "package export");
    exporting(&hq, 7, &shop.path()).run().failed_with("is no package", "another file");
    for (bytes, cause) in
        [(&whole[..whole.len() - 1], "cut short"), (&[&whole[..], b"\n"].concat(), "damaged")]
    {
        fs::write(&file, bytes).unwrap();
        importing(&shop, &file).run().failed_with(cause, "copy it again");
    }
    assert!([&shop, &neighbour, &stranger].iter().all(|site| items(site) == ["1|tea"]));
}

#[test]
fn a_new_token_shuts_out_the_old_one_both_ways() {
    let (hq, stick) = (central(Engine::Sqlite), Stick::new());
    let old = token(&hq, 7, &[]);
    assert_eq!(token(&hq, 7, &[]), old);
    token(&hq, 5, &["--below", "100-199"]);
    hq.command(&["site", "token"], &["--id", "150"]).run().failed_with("allows one of these ids", "--below");
    let shop = stick.first_load(&hq, 7, &old);
    for misplaced in [
        shop.command(&["sync"], &[&old]),
        shop.command(&["sync"], &["a.db", &old]),
        importing(&shop, old.as_ref()),
    ] {
        let output = misplaced.run();
        assert!(output.code != 0 && !output.stderr.contains(&old[9..]), "{}", output.stderr);
    }
    shop.run("INSERT INTO items VALUES (2, 'jam')");
    let up = stick.export(&shop, 1);
    token(&hq, 7, &["--revoke"]);
    importing(&hq, &up).run().failed_with("has no token", "revoked");
    let new = token(&hq, 7, &[]);
    importing(&hq, &up).run().failed_with("not signed with the present token", "--token");
    let down = stick.export(&hq, 7);
    importing(&shop, &down).run().failed_with("not signed with the present token", "--token");
    importing(&shop, &down).env("ROWCAST_TOKEN", &new).run().succeeded();
    stick.carry(&shop, &hq);
    assert_eq!(items(&hq), ["1|tea", "2|jam"]);
    assert_eq!(hq.status()["sites"][0]["pending_up"], 0);
}

#[test]
fn a_default_of_many_digits_is_no_change_of_the_tables() {
    let (hq, shop, stick) = (central(Engine::Sqlite), SiteDb::sqlite(), Stick::new());
    hq.run("CREATE TABLE limits (id int PRIMARY KEY, low real DEFAULT 1.602176634e-19, high real DEFAULT 3.4028234663852886e38)");
    hq.add_tables(&["limits"]);
    shop.join(7, &hq);
    shop.run("INSERT INTO items VALUES (2, 'up')");
    stick.carry(&shop, &hq);
    assert_eq!(items(&hq), ["1|tea", "2|up"]);
}

#[test]
fn an_export_whose_directory_cannot_be_synced_is_not_called_done() {
    let (hq, stick) = (central(Engine::Sqlite), Stick::new());
    token(&hq, 7, &[]);
    // A directory must be read to be synced, and root must give up its right to read any.
    let script = format!(
        "mkdir -m 300 box; [ $EUID = 0 ] && bound='setpriv --bounding-set -dac_override,-dac_read_search'
         $bound rowcast package export '{}' --to 7 -o box/7.rcpkg; code=$?; chmod 700 box; exit $code",
        hq.url()
    );
    let output = shell(&script).in_directory(stick.0.path()).run();
    assert!(output.code == 1 && output.stderr.contains("sync the directory"), "{}", output.summary());
}
