//! What the config file may hold, and how its mistakes are reported.

use std::fs;

use rowcast_testkit::Database;
use serde_json::json;

use super::harness::{SHOP_CONFIG, Shop};
use crate::support::events::{changes, pluck};
use crate::support::process::rowcast;
use crate::support::server::{ADMIN_PASSWORD, Served};

/// Each is the end of a config, the line of its mistake within that end, and words of the message.
const MISTAKES: &[(&str, usize, &str)] = &[
    ("stream_pool_sise = '1M'", 1, "did you mean stream_pool_size?"),
    ("\nzzz = 1", 2, "use only these: data_dir"),
    ("url = 'postgres://u:hunter2@h/d'", 1, "move it under [sources.NAME]"),
    ("'postgres://u:hunter2@h/d' = 1", 1, "unknown key"),
    ("[source.a]\nurl = 'a.db'", 1, "did you mean sources?"),
    ("[sources.a]\nurl = 'a.db'\nexclude_table = 'x'", 3, "did you mean exclude_tables?"),
    ("[sources.a]\nurl = 'a.db'\nreader_timeout = '1s'", 3, "move it above the first section"),
    ("\n[sources.a]\nretain = '1h'", 2, "[sources.a] has no url"),
    ("[sources]\nurl = 'postgres://u:hunter2@h/d'", 2, "write [sources.NAME]"),
    ("[[sources]]\nurl = 'a.db'", 1, "sources is not a section"),
    ("[sources.'../a']\nurl = 'a.db'", 1, "name is not valid"),
    ("[sources.a]\nurl = 'a.db'\n[sources.A]\nurl = 'b.db'", 3, "differ only in case"),
    ("[sinks.a]\nurl = '-'", 1, "add a [sources.NAME]"),
    ("[sources.a]\nurl = 'a.db'\n[sinks.b]\n", 3, "[sinks.b] has no url"),
    ("[sources.a]\nurl = 'a.db'\n[sinks.b]\nsource = 'aa'", 4, "did you mean a?"),
    ("[sources.a]\nurl = 'a.db'\n[sinks.b]\nurl = 'ftp://u:hunter2@h'", 4, "not supported"),
    (
        "[sources.a]\nurl = 'a.db'\n[sinks.b]\nurl = 'file:b'\nsnapshot = 'hunter2'",
        5,
        "\"true\" or \"false\"",
    ),
    (
        "[sources.a]\nurl = 'a.db'\n[sinks.b]\nurl = 'file:b'\nops = ['insert', 'hunter2']",
        5,
        "list some of insert",
    ),
    ("[sources.a]\nurl = 'a.db'\n[sinks.b]\nurl = 'file:b'\nformat = 'hunter2'", 5, "no such format"),
    ("[sources.a]\nurl = 'a.db'\n[sinks.b]\nurl = 'file:b'\non_eror = 'park'", 5, "did you mean on_error?"),
    ("[sources.a]\nurl = 'a.db'\n[sinks.b]\nurl = 'file:b'\nrename = 'a=b'", 5, "[sinks.b.rename]"),
    ("[sources.a]\nurl = 'a.db'\n[sinks.b]\nurl = 'file:b'\nrename.a = ''", 5, "one old name"),
    (
        "[sources.a]\nurl = 'a.db'\n[sinks.b]\nurl = 'file:b'\noptions.rotate_every = 'hunter2'",
        4,
        "the option rotate_every",
    ),
    (
        "[sources.a]\nurl = 'a.db'\n[sinks.b]\nurl = 'file:b'\n[sinks.c]\nurl = 'file:c'\nstream = 'b'",
        7,
        "have the same stream",
    ),
    ("\n[sites.a]", 2, "[sites.a] has no url"),
    ("[sites.a]\nurl = 'a.db'\nparent = 'https://u:hunter2@hq'", 3, "give the token apart"),
    ("[sites.a]\nurl = 'a.db'\ntoken = 'hunter2'", 3, "mistyped or cut short"),
    ("[sites.a]\nurl = 'a.db'\nparent = 'http://hq'", 3, "use https://"),
    ("[sites.a]\nurl = 'a.db'\nmax_rate = '1M'", 3, "reached over HTTPS"),
    ("[sites.a]\nurl = 'a.db'\n[sites.a.folders.hq]\ninbox = 'in'", 3, "not a site id"),
    ("[sites.a]\nurl = 'a.db'\n[sites.a.folders.1]\ninbox = 'in'", 3, "no outbox"),
    ("[sites.a]\nurl = 'a.db'\nparent = 'postgres://u:hunter2/x@h/d'", 3, "%2F"),
    ("[sites.a]\nurl = 'a.db'\nparent = 'sqlite:a.db'", 3, "the same as url"),
    ("[sites.a]\nurl = 'a.db'\nsync_every = '1s'", 3, "but no parent"),
    ("[sites.a]\nurl = 'a.db'\ncleanup_evry = '1s'", 3, "did you mean cleanup_every?"),
    ("[sites.a]\nurl = 'a.db'\ncleanup_every = 0", 3, "from 10ms"),
    ("[sites.a]\nurl = 'a.db'\n[sites.b]\nurl = 'a.db'", 4, "have the same url"),
    ("[sites.a]\nurl = 'a.db'\nparent = 'b.db'\njournals.x = '1h'", 4, "[sites.NAME.journals.JOURNAL]"),
    ("[cluster]\ninstance = 'a'", 1, "[cluster] has no catalog"),
    ("data_dir\u{a0}= 'x'", 1, "no-break space"),
    ("data_dir = 'x'\rinstance_name = 'y'", 1, "not CR alone"),
    ("admin_password = hunter2", 1, "not valid TOML"),
    ("admin_password = \"hunter2\\q\"", 1, "single quotes"),
    ("admin_password = 'hunter2'\nadmin_password = 'hunter2'", 2, "only one of the two"),
    ("admin_password = ''", 1, "the password is empty"),
    ("admin_password = ['hunter2']", 1, "a TOML array is not allowed"),
    ("admin_password = 'hunter2${'", 1, "$${ for a literal"),
    ("[sources.a]\nurl = 'postgres://u:hunter2@${NOT_SET}/d'", 2, "NOT_SET is not set"),
    ("[sources.a]\nurl = 'postgres://u:hunter2/x@h/d'", 2, "%2F"),
    ("[sources.a]\nurl = 'oracle://u:hunter2@h/d'", 2, "not supported"),
    ("stream_pool_size = '${SECRET}'", 1, "not a size"),
    ("stream_pool_size = -1", 1, "not a size"),
    ("reader_timeout = 60", 1, "ms, s, m, h or d"),
    ("reader_timeout = '99ms'", 1, "from 100ms to 24h"),
    ("reader_timeout = '24h1s'", 1, "from 100ms to 24h"),
    ("data_dir = '~/data'", 1, "${HOME}"),
    ("[sources.a]\nurl = 'a.db'\non_full = 'drop'", 3, "\"pause\" or \"fail-stream\""),
    ("[sources.a]\nurl = 'a.db'\nmax_log_size = 100", 3, "too small"),
    ("[sources.a]\nurl = 'a.db'\nsnapshot_rows = 0", 3, "from 1 to"),
    ("[sources.a]\nurl = 'a.db'\ntables = [\n'a',\n'b hunter2',\n]", 5, "a comma is missing at character 3"),
    ("[sources.a]\nurl = 'a.db'\nschemas = 'a.b'", 3, "holds a dot"),
    ("[sources.a]\nurl = 'a.db'\nexclude_columns = ['pay']", 3, "TABLE.COLUMN"),
    ("listen.sql = 0", 1, "HOST:PORT"),
    ("listen.max_connections = 0", 1, "from 1 to 100000"),
    ("listen.tls_cert = 'rowcast.toml'", 1, "tls_key is not"),
    ("listen.tls_key = 'missing.pem'", 1, "missing.pem"),
    ("listen.tls_key = '-----BEGIN PRIVATE KEY-----hunter2'", 1, "not its path"),
];

#[test]
fn a_mistake_names_its_line_and_its_fix_but_no_secret() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("rowcast.toml");
    for (end, line, words) in MISTAKES {
        // Were the mistake let through, the server must still keep off the default ports.
        let sql = if end.starts_with("listen.sql") { "" } else { "listen.sql = '127.0.0.1:0'" };
        fs::write(&path, format!("{sql}\nlisten.http = '127.0.0.1:0'\n{end}\n")).unwrap();
        let output = rowcast(["serve", "-c"]).args([&path]).env("SECRET", "hunter2").run();

        let (error, place) = (&output.stderr, format!("{}, line {}: ", path.display(), line + 2));
        assert!(error.contains(&place) && error.contains(words) && error.contains("fix: "), "{end}\n{error}");
        assert!(output.code == 2 && !error.contains("hunter2"), "{end}\n{error}");
    }
    assert!(!directory.path().join("data").exists());
}

#[test]
fn an_empty_config_is_a_mistake() {
    let served = Served::unstarted("");
    served.edit_config(|_| "# nothing\n".into());
    let output = served.command(["source", "list"]).run();
    assert!(output.code == 2 && output.stderr.contains("the config is empty"), "{}", output.summary());
}

#[test]
fn a_config_that_cannot_be_read_says_why() {
    let directory = tempfile::tempdir().unwrap();
    let serve = || rowcast(["serve"]).in_directory(directory.path()).run();
    serve().failed_with("cannot read the config rowcast.toml", "-c FILE");

    let utf16 = "data_dir = 'x'".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, words) in [
        (utf16, "line 1: the text is not UTF-8"),
        (b"\n# caf\xe9".to_vec(), "line 2: the text is not UTF-8"),
        (vec![b'x'; (4 << 20) + 1], "larger than 4M"),
    ] {
        fs::write(directory.path().join("rowcast.toml"), bytes).unwrap();
        let error = serve().stderr;
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn lists_are_arrays_or_strings_in_a_file_saved_on_windows() {
    let lists =
        "tables = 'Orders, staff,spare'\nexclude_tables = ['spare']\nexclude_columns = ['staff.pay']\n";
    let shop = Shop::unstarted(&format!("{SHOP_CONFIG}{lists}retain = '7d'\nmax_log_size = '1 GB'"));
    shop.app.execute_batch("CREATE TABLE spare (id INTEGER PRIMARY KEY); CREATE TABLE other (id)").unwrap();
    shop.served.edit_config(|text| format!("\u{feff}{}", text.replace('\n', "\r\n")));
    shop.served.restart();
    shop.start_stream("s");
    let writes = "INSERT INTO spare VALUES (1); INSERT INTO other VALUES (2);
                  INSERT INTO orders VALUES (3, 'x'); INSERT INTO staff VALUES (4, 900)";
    shop.app.execute_batch(writes).unwrap();

    let events = shop.served.read_all("s");
    assert_eq!(pluck(&changes(&events), "after"), json!([{"id": 3, "note": "x"}, {"id": 4}]));
}

#[test]
fn a_password_from_a_variable_needs_no_encoding_in_a_url() {
    let database = Database::shared();
    let (role, password) = (database.create_role("odd", "SUPERUSER"), "a/b?c%41@d#e:f &${X}");
    database.run(&format!("ALTER ROLE {role} PASSWORD '{password}'"));
    let url = format!("postgres://{role}:${{PW}}@127.0.0.1:{}/{}", database.server.port(), database.name);
    let served = Served::unstarted(format!("[sources.shop]\nurl = '{url}'"));
    served.edit_config(|text| text.replace(ADMIN_PASSWORD, "$${literal}-${ADMIN_PW}"));
    let mut running = served.command(["serve"]).env("PW", password).env("ADMIN_PW", "x/y").start();
    running.wait_for_stderr("listening");

    // A command does not need the variables of the sources.
    served.command(["stream", "create", "s"]).env("ADMIN_PW", "x/y").run().succeeded();
    assert!(served.sql_as("admin", "${literal}-x/y", None, "SELECT 1")["error"].is_null());
    let log = running.stop().succeeded().stderr;
    assert!(!log.contains("c%41") && !log.contains("c%2541") && !log.contains("x/y"), "{log}");
}
