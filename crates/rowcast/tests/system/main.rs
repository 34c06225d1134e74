//! Tests of the built binary against real databases. They are one program, so that they link once and
//! share their servers.

mod command_line;
mod conformance;
mod debezium;
mod exclusions;
mod http_port;
mod mysql_sink;
mod mysql_site;
mod postgres_site;
mod postgres_source;
mod served_sources;
mod server_commands;
mod sinks;
mod site_commands;
mod sites;
mod sql_port;
mod sqlite_site;
mod sqlite_source;
mod streams;
mod support;
