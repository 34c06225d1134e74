//! Configs that would split a cluster, or cannot work in one.

use super::harness::{Cluster, PATIENT, SHORT, Store, assert_says, shop};

#[test]
fn a_config_that_cannot_work_is_refused_with_its_line_and_no_secret() {
    let cluster = Cluster::new(PATIENT);
    let member = cluster.unstarted("a", "sqlite:shop.db", "");
    let config = member.config_text();
    for (right, wrong, cause, fix) in [
        ("instance = ", "# ", "[cluster] has no instance", "another name on each"),
        ("\nstore = ", "\nstores = ", "unknown key \"stores\"", "did you mean store?"),
        ("\nstore = ", "\nstore = 'gs://hunter2@b' # ", "this is not a store", "s3://BUCKET"),
        (
            "\nstore = ",
            "\nstore = 's3://k:hunter2@b:9000' # ",
            "a port where its bucket belongs",
            "endpoint=",
        ),
        (
            "\nstore = ",
            "\nstore = 's3://k:hunter2@b?endpoint=there' # ",
            "the endpoint is not valid",
            "https://",
        ),
        ("\ncatalog = ", "\ncatalog = 'mysql://u:hunter2@h/d' # ", "is a PostgreSQL database", "postgres://"),
        ("lease = ", "lease = '1ms' # ", "lease", ""),
        ("admin_password", "# ", "a cluster needs admin_password", "the same on every instance"),
        ("http = \"127.0.0.1:", "http = \"0.0.0.0:", "[cluster] has no url", "where readers reach"),
        (
            "[cluster]",
            "[sinks.f]\nurl = 'file:out.jsonl'\n[cluster]",
            "a file cannot follow its sink",
            "stream read",
        ),
        ("[cluster]", "tier_after = '1h'\n[cluster]", "tier_to is not", "add tier_to"),
    ] {
        member.edit_config(|_| config.replace(right, wrong));
        let refusal = member.command(["serve"]).run();
        assert!(refusal.code == 2 && !refusal.stderr.contains("hunter2"), "{}", refusal.summary());
        assert_says(refusal.stderr, &["rowcast.toml, line", cause, fix]);
    }
}

#[test]
fn a_second_instance_of_a_name_another_store_and_a_later_format_are_refused() {
    let (source, cluster) = (shop(), Cluster::new(PATIENT));
    let _first = cluster.start(["a"], &source.url(), "");
    let twin = cluster.unstarted("a", &source.url(), "");
    twin.edit_config(|config| config.replace(&format!("'{PATIENT}'"), &format!("'{SHORT}'")));
    twin.command(["serve"])
        .run()
        .failed_with("another instance is online under the name \"a\"", "its own instance");

    let (other, elsewhere) = (cluster.unstarted("b", &source.url(), ""), Store::directory());
    let ((_link, url), config) = (elsewhere.link(), other.config_text());
    other.edit_config(|config| config.replace("\nstore = ", &format!("\nstore = '{url}' # ")));
    other.command(["serve"]).run().failed_with("this is not the cluster's store", "the same store");

    other.edit_config(|_| config);
    cluster.value("UPDATE cluster SET format = 2 RETURNING 1");
    other.command(["serve"]).run().failed_with("format version 2", "upgrade Rowcast");
}
