//! Tests of the built binary against real databases. They are one program, so that they link once and
//! share their servers.

/// Makes a test of each story for each engine as a source.
macro_rules! on_each_engine {
    ($($story:ident),+ $(,)?) => {
        on_each_engine!(@engine postgres, Postgres, $($story),+);
        on_each_engine!(@engine sqlite, Sqlite, $($story),+);
        on_each_engine!(@engine mysql, Mysql, $($story),+);
        on_each_engine!(@engine firebird, Firebird, $($story),+);
    };
    (@engine $name:ident, $engine:ident, $($story:ident),+) => {
        mod $name {
            use crate::support::tree::{Engine, SiteDb};
            $(#[test]
            fn $story() {
                super::$story(&SiteDb::new(Engine::$engine));
            })+
        }
    };
}

mod cluster;
mod command_line;
mod conformance;
mod debezium;
mod documents;
mod exclusions;
mod failover;
mod firebird_sink;
mod firebird_site;
mod firebird_source;
mod http_port;
mod manager;
mod mysql_sink;
mod mysql_site;
mod mysql_source;
#[cfg(target_os = "linux")]
mod packaging;
mod postgres_site;
mod postgres_source;
mod served_sources;
mod server_commands;
mod sinks;
mod site_commands;
mod site_links;
mod sites;
#[cfg(all(target_os = "linux", feature = "kafka"))]
mod soak;
mod sql_port;
mod sqlite_site;
mod sqlite_source;
mod stored;
mod streams;
mod support;
