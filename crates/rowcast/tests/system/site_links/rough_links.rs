//! Links that break, stall and delay.

use std::time::Duration;

use rowcast_testkit::Proxy;

use super::{central, enrolled, items, serve, syncing, token};
use crate::support::server::Served;
use crate::support::tree::{Engine, SiteDb};
use crate::support::wait::wait_until;

fn through(proxy: &Proxy) -> String {
    format!("https://127.0.0.1:{}", proxy.port())
}

#[test]
fn three_levels_converge_through_cuts_stalls_delays_and_kills() {
    let seed = std::env::var("ROWCAST_SEED").map_or(5, |seed| seed.parse().unwrap());
    let hq = central(Engine::Postgres);
    hq.run("CREATE TABLE stock (id int PRIMARY KEY, n int); INSERT INTO stock VALUES (1, 0)");
    hq.add_tables(&["stock", "--counter", "stock.n"]);
    let top = serve(&hq, "");
    let upper = Proxy::to(top.http_port());
    let hub = enrolled(&through(&upper), &token(&hq, 2, &["--below", "7"]));
    let middle = serve(&hub, &format!("parent = '{}'", through(&upper)));
    let lower = Proxy::to(middle.http_port());
    let shop = enrolled(&through(&lower), &token(&hub, 7, &[]));
    let bottom =
        Served::with_config(format!("[sites.a]\nurl = '{}'\nparent = '{}'", shop.url(), through(&lower)));

    let (sites, mut rng, writes) = ([&hq, &hub, &shop], fastrand::Rng::with_seed(seed), 90);
    for write in 0..writes {
        let (id, shared) = (100 + write, rng.u32(2..5));
        sites[rng.usize(..3)].run(&format!(
            "BEGIN; INSERT INTO items VALUES ({id}, 'own'); UPDATE stock SET n = n + 1; DELETE FROM items WHERE id = {shared};
             INSERT INTO items VALUES ({shared}, 'by {id}') ON CONFLICT DO NOTHING; COMMIT"
        ));
        let proxy = [&upper, &lower][rng.usize(..2)];
        match rng.u8(..12) {
            0..3 => proxy.cut(),
            3 => proxy.stall(),
            4 | 5 => proxy.delay(Duration::from_millis(rng.u64(..20))),
            6 => {
                let victim = [&top, &middle, &bottom][rng.usize(..3)];
                victim.kill();
                victim.restart();
            }
            _ => {}
        }
        std::thread::sleep(Duration::from_millis(rng.u64(..100)));
    }
    // A wait that has stalled is given up only after minutes.
    [&upper, &lower].iter().for_each(|proxy| proxy.cut());
    let counted = |site: &&SiteDb| site.number("SELECT n FROM stock") == writes;
    wait_until("all have converged", || {
        sites.iter().all(counted) && sites.iter().all(|site| items(site) == items(&hq))
    });
    assert_eq!(shop.number("SELECT count(*) FROM items WHERE name = 'own'"), writes);
}

#[test]
fn a_transfer_goes_on_where_it_broke_off_both_ways() {
    let hq = central(Engine::Sqlite);
    let noise = |first| {
        format!(
            "WITH RECURSIVE s(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM s WHERE i < {first} + 999)
                 INSERT INTO items SELECT i, hex(randomblob(1000)) FROM s"
        )
    };
    hq.run(&noise(1000));
    let served = serve(&hq, "");
    let proxy = Proxy::to(served.http_port());
    // Each package has more than 1 MB.
    proxy.cut_each_after(200_000);
    let shop = enrolled(&through(&proxy), &token(&hq, 7, &[]));
    shop.run(&noise(5000));
    syncing(&shop, &through(&proxy)).run().succeeded();
    assert!(items(&shop) == items(&hq) && items(&hq).len() == 2001);
    assert!((2_000_000..6_000_000).contains(&proxy.bytes()), "{} bytes", proxy.bytes());
}

#[test]
fn the_requests_of_a_sync_share_a_connection() {
    let hq = central(Engine::Sqlite);
    let served = serve(&hq, "");
    let proxy = Proxy::to(served.http_port());
    let shop = enrolled(&through(&proxy), &token(&hq, 7, &[]));
    hq.run("INSERT INTO items VALUES (2, 'down')");
    shop.run("INSERT INTO items VALUES (3, 'up')");
    proxy.cut();
    syncing(&shop, &through(&proxy)).run().succeeded();
    assert!(items(&shop) == items(&hq) && items(&hq).len() == 3);
    // One meets a certificate that no authority knows, and one fetches the token's word for it.
    assert_eq!(proxy.connections(), 3);
}
