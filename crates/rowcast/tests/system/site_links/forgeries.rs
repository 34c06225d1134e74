//! What a branch can do with a good token and a database that it has tampered with.

use std::fs;

use ring::digest::{SHA256, digest};
use rowcast_sites::{Signing, Token};
use serde_json::{Value, json};

use super::{Stick, central, enrolled, importing, items, serve, syncing, token};
use crate::support::process::Launch;
use crate::support::tree::{Engine, SiteDb};

fn resolving(site: &SiteDb, conflict: &Value, keep: &str) -> Launch {
    site.command(&["conflicts", "resolve"], &[&conflict["id"].to_string(), "--keep", keep])
}

/// Edits the site's own state. The path is that of `json_set`, and the value is SQL.
fn tamper(site: &SiteDb, note: &str, path: &str, value: &str) {
    site.run(&format!(
        "UPDATE REPL$STATE SET VALUE = json_set(VALUE, '{path}', {value}) WHERE NAME = '{note}'"
    ));
}

#[test]
fn a_branch_cannot_write_a_down_table_or_claim_the_rows_of_another() {
    let hq = central(Engine::Sqlite);
    let served = serve(&hq, "");
    let (url, shop) = (served.http_url(), enrolled(&served.http_url(), &token(&hq, 7, &[])));
    tamper(&shop, "site/plan", "$.tables[0].direction", "'both'");
    shop.run(
        "UPDATE prices SET cents = 1; INSERT INTO prices VALUES (2, 1); INSERT INTO items VALUES (2, 'fair')",
    );
    assert!(syncing(&shop, &url).run().succeeded().stderr.contains("its token does not allow (2)"));
    assert_eq!((hq.lines("SELECT cents FROM prices"), items(&hq).len()), (vec!["250".into()], 2));
    assert_eq!(hq.lines("SELECT KIND, STATUS FROM REPL$CONFLICT"), ["refused|open"; 2]);

    resolving(&hq, &hq.conflicts()[0], "winner").run().succeeded();
    syncing(&shop, &url).run().succeeded();
    assert_eq!(shop.number("SELECT cents FROM prices WHERE id = 1"), 250);

    shop.run(
        "INSERT INTO REPL$STATE (NAME, VALUE) SELECT 'site/edge/8', VALUE FROM REPL$STATE WHERE NAME = 'site/edge/1'");
    tamper(&shop, "site/edge/8", "$.is_to_parent", "json('false')");
    tamper(&shop, "site/edge/8", "$.sites", "json('[8]')");
    syncing(&shop, &url).run().failed_with("has a site 8 below it", "--below");
    assert_eq!(shop.lines("SELECT note FROM visits"), ["ours"]);
}

/// Seals a package again, with its head and its rows edited. `unpacked` is the size that its label claims.
fn forge(
    package: &[u8],
    token: &str,
    unpacked: Option<u64>,
    edit: impl FnOnce(&mut Value, &mut Vec<u8>),
) -> Vec<u8> {
    let body = zstd::decode_all(&package[48..package.len() - 40]).unwrap();
    let (head, rows) = body[4..].split_at(u32::from_le_bytes(body[..4].try_into().unwrap()) as usize);
    let (mut head, mut rows): (Value, _) = (serde_json::from_slice(head).unwrap(), rows.to_vec());
    edit(&mut head["manifest"], &mut rows);
    let head = head.to_string();
    let body = [&(head.len() as u32).to_le_bytes(), head.as_bytes(), &rows].concat();
    let packed = zstd::encode_all(&body[..], 1).unwrap();
    let sizes = [packed.len() as u64, unpacked.unwrap_or(body.len() as u64)].map(u64::to_le_bytes);
    let mut label = [&package[..28], sizes.as_flattened()].concat();
    label.extend(crc32fast::hash(&label).to_le_bytes());
    let hash = digest(&SHA256, &packed);
    let signature = token.parse::<Token>().unwrap().sign(Signing::Package, &[&label, hash.as_ref()].concat());
    let check = digest(&SHA256, &[hash.as_ref(), &signature].concat());
    [&label, &packed, &signature, &check.as_ref()[..8]].concat()
}

#[test]
fn a_branch_cannot_pose_as_another_author_send_sql_or_unpack_past_the_limit() {
    let (hq, stick) = (central(Engine::Sqlite), Stick::new());
    let own = token(&hq, 7, &["--below", "9"]);
    let hub = stick.first_load(&hq, 7, &own);
    let shop = SiteDb::sqlite();
    shop.join(9, &hub);
    shop.run("INSERT INTO items VALUES (2, 'by 9')");
    shop.sync(&hub);
    let (file, others) = (stick.export(&hub, 1), token(&hq, 8, &[]));
    token(&hq, 7, &["--below", ""]);
    let honest = fs::read(&file).unwrap();
    let import = |token: &str, unpacked, edit: &dyn Fn(&mut Value, &mut Vec<u8>)| {
        let hiding_its_child = |manifest: &mut Value, rows: &mut Vec<u8>| {
            manifest["header"]["sites"] = json!([7]);
            edit(manifest, rows);
        };
        fs::write(&file, forge(&honest, token, unpacked, hiding_its_child)).unwrap();
        importing(&hq, &file).run()
    };

    let plan: Value =
        serde_json::from_str(&hq.lines("SELECT VALUE FROM REPL$STATE WHERE NAME = 'site/plan'")[0]).unwrap();
    import(&own, None, &|manifest, _| manifest["plan"] = json!([plan, []]))
        .failed_with("scripts upward", "revoke");
    for (field, value) in
        [("from", json!(8)), ("is_from_child", json!(false)), ("receivers_id_epoch", json!(u64::MAX))]
    {
        import(&own, None, &|manifest, _| manifest["header"][field] = value.clone())
            .failed_with("speaks as", "revoke");
    }
    import(&own, None, &|manifest, _| manifest["header"]["receivers_id_epoch"] = json!(1))
        .failed_with("restored", "if it has");
    import(&others, None, &|_, _| {}).failed_with("not signed", "forged");
    import(&own, Some(1 << 50), &|_, _| {}).failed_with("unpacks to", "max_package_size");
    import(&own, Some(100), &|_, _| {}).failed_with("more than its label says", "export another");
    import(&own, None, &|_, rows| rows[..4].fill(0xff)).failed_with("the limit is", "directly");
    import(&own, None, &|_, rows| rows.truncate(rows.len() - 1)).failed_with("malformed", "export another");
    assert!(hq.conflicts().is_empty());

    assert!(import(&own, None, &|_, _| {}).succeeded().stderr.contains("its token does not allow (1)"));
    assert_eq!((items(&hq), &hq.conflicts()[0]["kind"]), (vec!["1|tea".into()], &json!("refused")));
}
