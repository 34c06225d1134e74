//! Logins, privileges, the guards against other sites' pages, and the audit trail.

use serde_json::{Value, json};

use super::harness::{self, JSON, each};
use super::openapi::{DOCUMENT, assert_described};
use crate::http_port::harness::Shop;
use crate::http_port::wire::{Answer, admin, get, login, post};
use crate::support::server::{ADMIN_PASSWORD, Served};

const SQL: &str = r#"{"sql": "CALL DBMS_YSTREAM_ADM.STOP('s')"}"#;

fn logging_in(served: &Served, user: &str, password: &str) -> Answer {
    post(served, "/v1/login", JSON, &json!({ "user": user, "password": password }).to_string())
}

/// The headers with its cookie and with its proof.
fn session(served: &Served, user: &str, password: &str) -> (String, String) {
    let answer = logging_in(served, user, password);
    assert_described("post", "/v1/login", &answer.json());
    let cookie = answer.header("set-cookie").unwrap().split(';').next().unwrap();
    (
        format!("Cookie: {cookie}\r\n"),
        format!("Rowcast-Proof: {}\r\n", answer.json()["proof"].as_str().unwrap()),
    )
}

#[test]
fn every_route_takes_the_privilege_that_it_documents_and_no_less() {
    let shop = Shop::open();
    shop.add_sales_stream();
    shop.sql("CREATE USER guest IDENTIFIED BY 'pw'");
    let ranks = ["login", "YSTREAM_CAPTURE", "admin"];
    let users = [("guest", "pw"), ("sales", "pw"), ("admin", ADMIN_PASSWORD)].map(|(user, password)| {
        let (cookie, proof) = session(&shop, user, password);
        [cookie + &proof, login(user, password)]
    });
    for route in &rowcast_manager::ROUTES {
        let (method, operation) = DOCUMENT["paths"][route.path].as_object().unwrap().iter().next().unwrap();
        let needed = ranks.iter().position(|rank| operation["x-privilege"] == *rank).expect(route.path);
        assert!(needed == 2 || !route.path.starts_with("/v1/sites"), "{}", route.path);
        let target = route.path.replace("sources/{name}", "sources/shop").replace("{name}", "s");
        let status = |headers: &str| match method.as_str() {
            "get" => get(&shop, &target, headers).status,
            _ => post(&shop, &target, &format!("{headers}{JSON}"), "{}").status,
        };
        assert_eq!(
            [status(""), status(&format!("Cookie: rowcast_{}=guess\r\n", shop.http_port()))],
            [401; 2]
        );
        for (rank, ways) in users.iter().enumerate() {
            for status in ways.iter().map(|headers| status(headers)) {
                let expected: &[u16] = if rank < needed { &[403] } else { &[200, 400, 404] };
                assert!(expected.contains(&status), "{target} answers {status} to {}", ranks[rank]);
            }
        }
    }

    let guest = login("guest", "pw");
    let overview = get(&shop, "/v1/overview", &guest).json();
    assert_eq!((&overview["sources"], &overview["streams"][0]["allowed"]), (&json!([]), &json!([])));
    assert_eq!(each(&overview["streams"], "name"), json!(["s"]));
    get(&shop, "/v1/streams/own/peek", &guest).assert_refused(403, "own");
    get(&shop, "/v1/streams/own/filter", &guest).assert_refused(404, "own");
    shop.sql("CREATE USER ops IDENTIFIED BY 'pw'; GRANT YSTREAM_CAPTURE TO ops");
    get(&shop, "/v1/streams/own/peek", &login("ops", "pw")).assert_refused(403, "own");
}

#[test]
fn a_session_is_kept_from_scripts_and_ends_with_a_logout_or_a_new_password() {
    let shop = Shop::open();
    shop.add_sales_stream();
    let answer = logging_in(&shop, "sales", "pw");
    assert!(answer.header("set-cookie").unwrap().ends_with("; HttpOnly; SameSite=Strict"), "{answer:?}");
    let wrong = logging_in(&shop, "sales", "no");
    assert_eq!(wrong.assert_refused(401, "password").header("set-cookie"), None);
    post(&shop, "/v1/login", JSON, r#"{"ticket": "guess"}"#).assert_refused(401, "this link");
    let malformed = post(&shop, "/v1/login", JSON, r#"{"user": 1, "password": "hunter2"}"#);
    assert!(!malformed.assert_refused(400, "user and password").body.contains("hunter2"));

    let [first, second] =
        [(); 2].map(|()| session(&shop, "sales", "pw")).map(|(cookie, proof)| cookie + &proof);
    assert_eq!(post(&shop, "/v1/logout", &first, "").status, 200);
    assert_eq!([&first, &second].map(|cookie| get(&shop, "/v1/session", cookie).status), [401, 200]);
    shop.sql("ALTER USER sales IDENTIFIED BY 'new'");
    assert_eq!(get(&shop, "/v1/session", &second).status, 401);
}

#[test]
fn over_tls_the_cookie_is_secure() {
    let served = Served::unstarted("[listen]\ntls_cert = 'cert.pem'\ntls_key = 'key.pem'");
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    std::fs::write(served.directory().join("cert.pem"), made.cert.pem()).unwrap();
    std::fs::write(served.directory().join("key.pem"), made.signing_key.serialize_pem()).unwrap();
    served.restart();
    let body = json!({ "user": "admin", "password": ADMIN_PASSWORD }).to_string();
    let mut curl = std::process::Command::new("curl");
    curl.args([
        "-qsik",
        "--noproxy",
        "*",
        "-H",
        JSON.trim(),
        "-d",
        &body,
        &(served.http_url() + "/v1/login"),
    ]);
    let answer = String::from_utf8(curl.output().unwrap().stdout).unwrap();
    assert!(answer.contains("; HttpOnly; SameSite=Strict; Secure\r\n"), "{answer}");
}

#[test]
fn a_forged_post_fails_even_with_the_cookie() {
    let shop = Shop::open();
    let ((cookie, proof), (_, other_proof)) =
        (session(&shop, "admin", ADMIN_PASSWORD), session(&shop, "admin", ADMIN_PASSWORD));
    let whole = format!("{cookie}{proof}{JSON}");
    for target in ["/v1/sql", "/v1/sites/hq/sync", "/v1/streams/s/ack", "/v1/logout"] {
        post(&shop, target, &format!("{cookie}{JSON}"), SQL).assert_refused(401, "password");
        post(&shop, target, &format!("{cookie}{other_proof}{JSON}"), SQL).assert_refused(401, "log in");
        for foreign in ["Origin: https://other.test\r\n", "Sec-Fetch-Site: cross-site\r\n"] {
            post(&shop, target, &(whole.clone() + foreign), SQL).assert_refused(403, "another site");
        }
    }
    let credentials = json!({ "user": "admin", "password": ADMIN_PASSWORD }).to_string();
    let foreign = format!("{JSON}Origin: https://other.test\r\n");
    post(&shop, "/v1/login", &foreign, &credentials).assert_refused(403, "another site");
    for target in ["/v1/login", "/v1/sites/hq/sync"] {
        post(&shop, target, &(admin() + "Content-Type: text/plain\r\n"), &credentials)
            .assert_refused(415, "JSON");
    }
    assert_eq!(shop.report("s", "STATUS"), "STARTED");
    assert_eq!(post(&shop, "/v1/sql", &whole, SQL).status, 200);
    assert_eq!(shop.report("s", "STATUS"), "STOPPED");
}

#[test]
fn the_cookie_alone_reads_nothing_as_other_ports_of_the_host_get_it_too() {
    let shop = Shop::open();
    let (cookie, proof) = session(&shop, "admin", ADMIN_PASSWORD);
    for target in ["/v1/session", "/v1/audit", "/v1/streams/s/peek", "/v1/streams/s/events"] {
        assert_eq!([&cookie, &proof].map(|half| get(&shop, target, half).status), [401; 2], "{target}");
    }
    assert_eq!(get(&shop, "/v1/session", &(cookie + &proof)).json()["user"], "admin");
}

#[test]
fn every_answer_has_a_strict_content_security_policy() {
    let served = Served::with_config("");
    for (target, status) in
        [("/", 200), ("/page/main.js", 200), ("/page/../Cargo.toml", 404), ("/v1/audit", 401)]
    {
        let answer = get(&served, target, "");
        let policy = answer.header("content-security-policy").unwrap();
        for wanted in
            ["default-src 'none'", "script-src 'self';", "frame-ancestors 'none'", "base-uri 'none'"]
        {
            assert!(policy.contains(wanted) && !policy.contains("unsafe"), "{policy}");
        }
        assert_eq!((answer.status, answer.header("x-content-type-options")), (status, Some("nosniff")));
    }
}

#[test]
fn ten_wrong_passwords_close_that_user_s_logins_and_leave_the_rest() {
    let served = Served::with_config("");
    served.sql("CREATE USER ann IDENTIFIED BY 'pw'");
    let (cookie, proof) = session(&served, "ann", "pw");
    for guess in ["a", "b", "c", "d", "e"] {
        logging_in(&served, "ann", guess).assert_refused(401, "password");
        get(&served, "/v1/overview", &login("ANN", &guess.repeat(2))).assert_refused(401, "password");
    }
    for right in [logging_in(&served, "ann", "pw"), get(&served, "/v1/overview", &login("ann", "pw"))] {
        assert_eq!(right.assert_refused(429, "wait a minute").header("retry-after"), Some("60"));
    }
    assert_eq!(
        [cookie + &proof, admin()].map(|headers| get(&served, "/v1/overview", &headers).status),
        [200; 2]
    );
}

#[test]
fn a_program_that_retries_with_an_old_password_shuts_nobody_out() {
    let served = Served::with_config("");
    for _ in 0..11 {
        get(&served, "/v1/overview", &login("admin", "old")).assert_refused(401, "password");
    }
    assert_eq!(each(&harness::get(&served, "/v1/audit")["entries"], "action"), json!(["log in"]));
}

#[test]
fn the_audit_trail_outlasts_a_crash_and_holds_no_password() {
    let shop = Shop::open();
    shop.sql("CREATE USER guest IDENTIFIED BY 'hunter2'");
    shop.sql_as("guest", "hunter2", None, "CALL DBMS_YSTREAM_ADM.STOP('s')");
    post(
        &shop,
        "/v1/sites/hq/upgrade",
        &(login("guest", "hunter2") + JSON),
        r#"{"name": "a", "sql": "hunter2"}"#,
    );
    logging_in(&shop, "hunter2", "guest");
    session(&shop, "guest", "hunter2");
    shop.kill();
    shop.restart();

    let trail = harness::get(&shop, "/v1/audit");
    let line = |entry: &Value| {
        let [user, action, target] = ["user", "action", "target"].map(|name| entry[name].as_str().unwrap());
        format!("{user}|{action}|{target}|{}", if entry["error"].is_null() { "done" } else { "refused" })
    };
    let expected = [
        "guest|log in||done",
        "(unknown)|log in||refused",
        "guest|upgrade|hq|refused",
        "guest|stop|s|refused",
        "admin|create user|guest|done",
        "admin|start|s|done",
    ];
    assert_eq!(Vec::from_iter(trail["entries"].as_array().unwrap().iter().take(6).map(line)), expected);
    assert!(!trail.to_string().contains("hunter2") && !shop.log_text().contains("hunter2"));
    let older = harness::get(&shop, &format!("/v1/audit?search=GUEST&before={}", trail["entries"][3]["id"]));
    assert_eq!(each(&older["entries"], "action"), json!(["create user"]));
    get(&shop, "/v1/audit?before=x", &admin()).assert_refused(400, "before");
}
