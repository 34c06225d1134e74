//! The routes of the JSON API, and who may use each. Streams are changed in SQL, by way of `/v1/sql`.

mod conflicts;
mod history;
mod overview;
mod site_tables;
mod site_work;
mod streams;

use std::collections::BTreeMap;
use std::str::FromStr;

use rowcast_model::{Error, ErrorKind, Result};
use rowcast_streams::{Deed, User};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use self::Right::{Admin, Capture, Login};
use crate::{Manager, time_text};

const AUDIT_PAGE: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Get,
    /// With what the audit trail calls it.
    Post(&'static str),
}

#[derive(Clone, Copy)]
enum Right {
    Login,
    Capture,
    Admin,
}

type Handler = fn(&Manager, &Request) -> Result<Value>;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub parameters: &'static [&'static str],
    right: Right,
    handler: Handler,
}

const fn get(
    path: &'static str,
    parameters: &'static [&'static str],
    right: Right,
    handler: Handler,
) -> Route {
    Route { method: Method::Get, path, parameters, right, handler }
}

const fn post(path: &'static str, action: &'static str, handler: Handler) -> Route {
    Route { method: Method::Post(action), path, parameters: &[], right: Admin, handler }
}

pub static ROUTES: [Route; 19] = [
    get("/v1/overview", &[], Login, overview::overview),
    get("/v1/charts", &["after"], Login, overview::charts),
    get("/v1/sources/{name}/tables", &[], Capture, streams::source_tables),
    get("/v1/streams/{name}/filter", &[], Login, streams::filter),
    get("/v1/streams/{name}/peek", &["after"], Login, streams::peek),
    get("/v1/sites/{name}/tables", &[], Admin, site_tables::list),
    post("/v1/sites/{name}/add-tables", "add tables", site_tables::add),
    post("/v1/sites/{name}/token", "token", site_work::token),
    post("/v1/sites/{name}/sync", "sync", site_work::sync),
    post("/v1/sites/{name}/cleanup", "cleanup", site_work::clean_up),
    post("/v1/sites/{name}/verify", "verify", site_work::verify),
    post("/v1/sites/{name}/upgrade", "upgrade", site_work::upgrade),
    get("/v1/sites/{name}/changes", &[], Admin, history::recent),
    get("/v1/sites/{name}/history", &["table", "key"], Admin, history::of_row),
    get("/v1/sites/{name}/conflicts", &["status", "before"], Admin, conflicts::list),
    post("/v1/sites/{name}/resolve", "resolve", conflicts::resolve),
    post("/v1/sites/{name}/retry", "retry", conflicts::retry),
    get("/v1/jobs", &["site"], Admin, jobs),
    get("/v1/audit", &["search", "before"], Admin, audit),
];

pub struct Request {
    pub route: &'static Route,
    pub user: User,
    /// From the path.
    pub name: String,
    pub query: BTreeMap<&'static str, String>,
    pub body: Map<String, Value>,
}

impl Request {
    fn parameter<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let invalid = |text| {
            Error::usage(format!("{name} cannot be {text:?}")).with_fix("give a value from an earlier answer")
        };
        self.query.get(name).map(|text| text.parse().map_err(|_| invalid(text))).transpose()
    }

    fn required(&self, name: &str) -> Result<&str> {
        let missing =
            || Error::usage(format!("the parameter {name} is missing")).with_fix("add it to the query");
        self.query.get(name).map(String::as_str).ok_or_else(missing)
    }

    fn body<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.body).map_err(|error| {
            Error::usage(format!("the body is not valid: {error}")).with_fix("/v1/openapi.json describes it")
        })
    }

    fn deed(&self) -> Deed {
        // A script may hold a password.
        let shown = self.body.iter().filter(|(name, value)| *name != "sql" && !value.is_null());
        Deed {
            user: self.user.name().into(),
            action: if let Method::Post(action) = self.route.method { action.into() } else { String::new() },
            target: self.name.clone(),
            detail: Vec::from_iter(shown.map(|(name, value)| format!("{name} = {value}"))).join(", "),
        }
    }
}

impl Manager {
    pub fn answer(&self, request: &Request) -> Result<Value> {
        let outcome = self
            .require(&request.user, request.route.right)
            .and_then(|()| (request.route.handler)(self, request));
        if request.route.method != Method::Get {
            self.instance
                .audit
                .record(&request.deed(), outcome.as_ref().err().map(|error| error.cause.as_str()));
            self.monitor.look_again(&request.name);
        }
        outcome
    }

    fn require(&self, user: &User, right: Right) -> Result<()> {
        match right {
            Capture => self.instance.require_capture(user),
            Admin if !user.is_admin() => {
                let cause = "only admin manages sites, sees their rows, and reads the audit trail";
                Err(Error::new(ErrorKind::Denied, cause).with_fix("log in as admin"))
            }
            Login | Admin => Ok(()),
        }
    }
}

fn jobs(manager: &Manager, request: &Request) -> Result<Value> {
    let mut jobs = manager.jobs.list();
    jobs.retain(|job| request.query.get("site").is_none_or(|site| *site == job.site));
    Ok(json!({ "jobs": jobs }))
}

fn audit(manager: &Manager, request: &Request) -> Result<Value> {
    let (search, before) = (request.required("search").unwrap_or_default(), request.parameter("before")?);
    let entries = manager.instance.audit.entries(search, before.unwrap_or(i64::MAX), AUDIT_PAGE)?;
    let next = entries.get(AUDIT_PAGE as usize - 1).map(|last| last.id);
    let entries = entries.into_iter().map(|entry| {
        let Deed { user, action, target, detail } = entry.deed;
        json!({
            "id": entry.id, "time": time_text(entry.time), "user": user, "action": action, "target": target,
            "detail": detail, "error": entry.error,
        })
    });
    Ok(json!({ "entries": Vec::from_iter(entries), "next": next }))
}
