//! The command line of `pipe`.

use super::shop::{Shop, story};
use crate::support::process::rowcast;
use crate::support::tree::Engine;

#[test]
fn a_pipe_to_stdout_is_a_tail() {
    let shop = Shop::new(Engine::Sqlite);
    shop.order(1);
    assert_eq!(story(&shop.catch_up("-", &["--snapshot"]).events), ["read orders 1"]);
    shop.order(2);
    assert_eq!(story(&shop.catch_up("-", &["--snapshot"]).events), ["insert orders 2"]);
}

#[test]
fn a_mistake_is_named_before_the_source_is_touched() {
    let shop = Shop::new(Engine::Sqlite);
    for (arguments, words) in [
        (&["ftp://u:hunter2@h/x"][..], "not supported"),
        (&["file:"], "the path is empty"),
        (&["file:out/"], "the file has no name"),
        (&["file:."], "the file has no name"),
        (&["file:a", "--option", "rotate_sise=hunter2"], "did you mean rotate_size?"),
        (&["file:a", "--option", "rotate_every=hunter2"], "not a duration"),
        (&["file:a", "--option", "hunter2"], "KEY=VALUE"),
        (&["file:a", "--option", "rotate_size=${NOT_SET}"], "NOT_SET is not set"),
        (&["file:a", "--ops", "upsert"], "insert, update, delete"),
        (&["file:a", "--rename", "orders"], "OLD=NEW"),
        (&["file:a", "--rename", "a,b=c"], "one old name"),
        (&["file:a", "--on-error", "park"], "--state"),
        (&["file:a", "https://h/hunter2"], "unexpected argument"),
        (&["-", "--option", "a=b"], "has no option"),
    ] {
        let output =
            rowcast(["pipe", &shop.db.url()]).args(arguments).in_directory(shop.directory.path()).run();
        let is_right =
            output.code == 2 && output.stderr.contains(words) && !output.stderr.contains("hunter2");
        assert!(is_right, "{arguments:?}\n{}", output.summary());
    }
    std::fs::write(shop.path("taken"), "").unwrap();
    assert_eq!(shop.pipe("file:taken/a", &[]).run().code, 1);
    assert_eq!(shop.db.number("SELECT count(*) FROM sqlite_schema"), 2);
}
