//! `rowcast.toml`. No message quotes a value, as any value may hold a secret; the line says which it is.

mod cluster;
mod document;
mod section;
mod sink;
mod site;
mod source;
pub mod values;
pub mod variables;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rowcast_model::Result;
use rowcast_server::{Limits, ServerSettings, TlsFiles};
use rowcast_streams::InstanceSettings;

use self::document::Document;
use self::section::Section;
use crate::sites::SiteSettings;

pub const DEFAULT_SQL_ADDRESS: &str = "127.0.0.1:7432";
pub const DEFAULT_HTTP_ADDRESS: &str = "127.0.0.1:7480";

const TOP_KEYS: &[&str] = &[
    "data_dir",
    "stream_pool_size",
    "admin_password",
    "instance_name",
    "reader_timeout",
    "listen",
    "sources",
    "sinks",
    "sites",
    "cluster",
];
const LISTEN_KEYS: &[&str] = &["sql", "http", "tls_cert", "tls_key", "max_connections", "request_timeout"];
const TIMEOUTS: std::ops::RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(86_400);

/// All that a server needs.
pub struct Config {
    pub instance: InstanceSettings,
    pub server: ServerSettings,
    pub sites: Vec<SiteSettings>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let document = Document::read(path)?;
        let root = document.parse()?;
        let (top, listen) = open_sections(&document, &root)?;
        let source_sections = top.section("sources")?;
        let mut instance = InstanceSettings {
            data_dir: data_dir(&top)?,
            name: top.value("instance_name", values::name)?.unwrap_or_else(|| "rowcast".into()),
            pool_bytes: top.value("stream_pool_size", values::size)?.unwrap_or(256 << 20),
            admin_password: top.value("admin_password", values::password)?,
            reader_timeout: timeout(&top, "reader_timeout")?.unwrap_or(Duration::from_secs(60)),
            sources: source::all(&source_sections)?,
            sinks: sink::all(&top.section("sinks")?, &source_sections)?,
            cluster: None,
        };
        let server = server_settings(&listen)?;
        if let Some(cluster) = cluster::read(&top, &server)? {
            (instance.name, instance.cluster) = (cluster.instance.clone(), Some(cluster));
        }
        Ok(Self { instance, server, sites: site::all(&top.section("sites")?)? })
    }
}

/// What a command needs to reach the server. Sources are not read, so their variables need not be set.
pub struct Access {
    pub data_dir: PathBuf,
    pub admin_password: Result<Option<String>>,
    pub http: Result<String>,
    pub certificate: Option<PathBuf>,
    pub is_in_cluster: bool,
}

impl Access {
    pub fn load(path: &Path) -> Result<Self> {
        let document = Document::read(path)?;
        let root = document.parse()?;
        let (top, listen) = open_sections(&document, &root)?;
        Ok(Self {
            data_dir: data_dir(&top)?,
            admin_password: top.value("admin_password", values::password),
            http: address(&listen, "http", DEFAULT_HTTP_ADDRESS),
            certificate: listen.readable_file("tls_cert")?,
            is_in_cluster: top.has("cluster"),
        })
    }
}

fn open_sections<'a>(
    document: &'a Document,
    root: &'a toml::de::DeTable<'a>,
) -> Result<(Section<'a>, Section<'a>)> {
    if root.is_empty() {
        return Err(document
            .error(0, "the config is empty")
            .with_fix("add [sources.NAME], and its url below it"));
    }
    let top = Section::top(document, root);
    top.allow_only(TOP_KEYS)?;
    let listen = top.section("listen")?;
    listen.allow_only(LISTEN_KEYS)?;
    Ok((top, listen))
}

/// Where a key belongs, for one that is right but misplaced.
fn home_of(key: &str) -> Option<&'static str> {
    [
        (TOP_KEYS, "above the first section"),
        (LISTEN_KEYS, "under [listen]"),
        (source::KEYS, "under [sources.NAME]"),
        (sink::KEYS, "under [sinks.NAME]"),
        (site::KEYS, "under [sites.NAME]"),
        (cluster::KEYS, "under [cluster]"),
    ]
    .into_iter()
    .find_map(|(keys, home)| keys.contains(&key).then_some(home))
}

fn data_dir(top: &Section) -> Result<PathBuf> {
    Ok(top.path("data_dir")?.unwrap_or_else(|| top.directory().join("data")))
}

fn timeout(section: &Section, key: &str) -> Result<Option<Duration>> {
    section.value(key, |text| values::duration(text, TIMEOUTS))
}

fn address(listen: &Section, key: &str, default: &str) -> Result<String> {
    Ok(listen.value(key, |text| values::address(text, default))?.unwrap_or_else(|| default.into()))
}

fn server_settings(listen: &Section) -> Result<ServerSettings> {
    let sql = address(listen, "sql", DEFAULT_SQL_ADDRESS)?;
    let http = address(listen, "http", DEFAULT_HTTP_ADDRESS)?;
    if sql == http && !sql.ends_with(":0") {
        let key = if listen.has("http") { "http" } else { "sql" };
        return Err(listen
            .error(key, "sql and http have the same address")
            .with_fix("give each its own port"));
    }
    let alone = |key, other| {
        let error = listen.error(key, format!("{key} is set, but {other} is not"));
        error.with_fix("set both for TLS, or neither")
    };
    let tls = match (listen.readable_file("tls_cert")?, listen.readable_file("tls_key")?) {
        (Some(certificate), Some(key)) => Some(TlsFiles { certificate, key }),
        (Some(_), None) => return Err(alone("tls_cert", "tls_key")),
        (None, Some(_)) => return Err(alone("tls_key", "tls_cert")),
        (None, None) => None,
    };
    let defaults = Limits::default();
    let max_connections = listen.value("max_connections", |text| values::number(text, 1..=100_000))?;
    let limits = Limits {
        max_connections: max_connections.map_or(defaults.max_connections, |count| count as usize),
        request_timeout: timeout(listen, "request_timeout")?.unwrap_or(defaults.request_timeout),
    };
    Ok(ServerSettings { sql, http, tls, limits })
}
