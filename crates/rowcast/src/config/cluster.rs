//! `[cluster]`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rowcast_client::transport::Endpoint;
use rowcast_cluster::{ClusterSettings, open_store};
use rowcast_model::sql::SqlServer;
use rowcast_model::{Error, Result};
use rowcast_postgres::PostgresServer;
use rowcast_server::ServerSettings;

use super::section::Section;
use super::values;
use crate::sources::{self, Location};

pub const KEYS: &[&str] = &["instance", "catalog", "primary_catalog", "store", "url", "lease"];
/// With a renewal each second, another instance captures within ten seconds of a failure.
const DEFAULT_LEASE: Duration = Duration::from_secs(6);
const LEASES: std::ops::RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(600);

pub fn read(top: &Section, listen: &ServerSettings) -> Result<Option<ClusterSettings>> {
    if !top.has("cluster") {
        return Ok(None);
    }
    let section = top.section("cluster")?;
    section.allow_only(KEYS)?;
    let missing = |key, example| {
        section.error(key, format!("[cluster] has no {key}")).with_fix(format!("add {key} = {example}"))
    };
    let catalog = |key| section.value(key, |url| catalog(url, &section));
    let instance = section.value("instance", values::name)?.or(top.value("instance_name", values::name)?);
    let instance = instance.ok_or_else(|| missing("instance", "\"a\", with another name on each"))?;
    let own =
        catalog("catalog")?.ok_or_else(|| missing("catalog", "\"postgres://USER:PASSWORD@HOST/NAME\""))?;
    let store = section.value("store", |url| open_store(url, section.directory()))?;
    let store =
        store.ok_or_else(|| missing("store", "\"s3://BUCKET/PREFIX\", or the path of a shared directory"))?;
    let url = section.value("url", public_url)?.or_else(|| url_of(listen));
    let url = url.ok_or_else(|| missing("url", "\"http://HOST:PORT\", where readers reach this instance"))?;
    let lease = section.value("lease", |text| values::duration(text, LEASES))?.unwrap_or(DEFAULT_LEASE);
    require_shared_password(top)?;
    require_movable_sinks(&top.section("sinks")?)?;
    let (catalog, replica) = match catalog("primary_catalog")? {
        Some(primary) => (primary, Some(own)),
        None => (own, None),
    };
    Ok(Some(ClusterSettings { instance, url, catalog, replica, store, lease }))
}

fn catalog(url: &str, section: &Section) -> Result<Arc<dyn SqlServer>> {
    match sources::locate(url, section.directory()) {
        Ok(Location::Postgres(url)) => Ok(Arc::new(PostgresServer::new(&url)?)),
        _ => Err(Error::usage("a cluster's catalog is a PostgreSQL database")
            .with_fix("write postgres://USER:PASSWORD@HOST/NAME")),
    }
}

fn public_url(text: &str) -> Result<String> {
    let endpoint = Endpoint::parse(text.trim());
    endpoint
        .map(|endpoint| endpoint.url)
        .map_err(|error| Error::usage(error.message()).with_fix("write it like https://HOST:7480"))
}

/// `None` if the address is not one that can be called.
fn url_of(listen: &ServerSettings) -> Option<String> {
    let is_open = listen.http.ends_with(":0")
        || listen.http.parse().is_ok_and(|it: SocketAddr| it.ip().is_unspecified());
    (!is_open).then(|| format!("{}://{}", if listen.tls.is_some() { "https" } else { "http" }, listen.http))
}

fn require_shared_password(top: &Section) -> Result<()> {
    if top.has("admin_password") {
        return Ok(());
    }
    Err(top
        .error("cluster", "a cluster needs admin_password")
        .with_fix("set the same on every instance, above the first section"))
}

fn require_movable_sinks(sinks: &Section) -> Result<()> {
    let refuse_local = |url: &str| match url.trim().to_ascii_lowercase() {
        url if url == "-" || url.starts_with("file:") => {
            Err(Error::usage("a file cannot follow its sink from one instance of a cluster to the next")
                .with_fix("read a stream into it with `rowcast stream read`"))
        }
        _ => Ok(()),
    };
    sinks.keys().into_iter().try_for_each(|name| sinks.section(name)?.value("url", refuse_local).map(drop))
}
