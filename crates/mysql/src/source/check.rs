//! Whether a server is ready for capture.

use rowcast_capture::{Finding, Level, StopFlag};
use rowcast_model::{Error, ErrorKind, FilterLists, Result, TableName};
use rowcast_net::{HostList, ask_each};

use super::charset;
use super::schema::{Definition, Oddity};
use super::scope::Scope;
use super::server::Server;
use super::session::Feed;
use crate::config::Config;

const DAY_SECONDS: u64 = 86_400;

pub fn check(all_hosts: &Config, lists: &FilterLists) -> Result<Vec<Finding>> {
    let stop = StopFlag::default();
    let config = &all_hosts.primary(None, &stop)?;
    let mut server = Server::connect(config, &stop)?;
    let scope = server.scope(lists);
    let [major, minor, patch] = server.sql.server.version;
    let product = server.sql.server.product();
    let mut findings =
        vec![Finding::ok(format!("connected to {product} {major}.{minor}.{patch} as {}", server.user))];
    let problems = settings(&mut server, &scope)?;
    if problems.is_empty() {
        findings.push(Finding::ok("the binlog has whole rows"));
    }
    findings.extend(problems.into_iter().map(Finding::from));
    if server.variable("log_bin") == "ON" {
        findings.push(match Feed::try_out(config, &mut server, &stop) {
            Ok(()) => Finding::ok("the account may read the binlog"),
            Err(error) if error.kind == ErrorKind::Failed => error.into(),
            Err(error) => return Err(error),
        });
    }
    findings.extend(advice(&server));
    if all_hosts.has_several_hosts() {
        findings.extend(failover(all_hosts, config, lists));
    }
    let tables = server.tables(&scope)?;
    findings.extend(Finding::unmatched(&scope.filter, tables.iter()));
    let mut captured = 0;
    for name in tables.iter().filter(|name| scope.covers(name)) {
        match server.describe(name, None) {
            Ok(Some((definition, storage))) if !definition.is_ignored() => {
                captured += 1;
                findings.extend(of_table(&server, &scope, name, &definition));
                findings.extend(server.why_unreadable(name)?.map(Finding::from));
                if !["innodb", ""].contains(&storage.engine.as_str()) {
                    let message = format!(
                        "{name} has no transactions, so its writers wait for each piece of a snapshot"
                    );
                    findings.push(Finding::warning(message).with_fix("use ENGINE = InnoDB"));
                }
            }
            Ok(_) => {}
            Err(error) if error.error.kind == ErrorKind::Failed => {
                findings.push(server.explain(name, error).into())
            }
            Err(error) => return Err(error.error),
        }
    }
    findings.push(Finding::ok(format!(
        "{captured} table{} would be captured",
        if captured == 1 { "" } else { "s" }
    )));
    findings.dedup();
    Ok(findings)
}

fn failover(all_hosts: &Config, primary: &Config, lists: &FilterLists) -> Vec<Finding> {
    let mut findings = vec![Finding::ok(format!("{} is the primary", primary.address()))];
    let others = all_hosts.each_host_but(primary);
    for (other, lacks) in others.iter().zip(ask_each(&others, |other| as_successor(other, lists))) {
        let (host, lacks) = (other.address(), lacks.unwrap_or_else(|error| vec![error.into()]));
        if lacks.is_empty() {
            findings.push(Finding::ok(format!("capture can go on at the replica {host}")));
        }
        let warning = |lack: Finding| Finding {
            fix: lack.fix,
            ..Finding::warning(format!("at {host}: {}", lack.message))
        };
        findings.extend(lacks.into_iter().map(warning));
    }
    if !primary.waits_for_replicas {
        let message = "capture may be ahead of a replica when the primary dies, and must then start afresh";
        findings.push(Finding::warning(message).with_fix("put replicas=wait in the URL"));
    }
    findings
}

/// What would keep capture from going on at a replica, once it is promoted.
fn as_successor(config: &Config, lists: &FilterLists) -> Result<Vec<Finding>> {
    let stop = StopFlag::default();
    let mut server = Server::connect(config, &stop)?;
    let scope = server.scope(lists);
    if !server.logs_what_it_replicates() {
        let fix =
            format!("put log_slave_updates in its options, then restart {}", server.sql.server.product());
        return Ok(vec![Finding::warning("the binlog lacks what the server replicates").with_fix(fix)]);
    }
    let mut problems = settings(&mut server, &scope)?;
    if problems.is_empty() {
        problems.extend(Feed::try_out(config, &mut server, &stop).err());
    }
    Ok(problems.into_iter().map(Finding::from).chain(advice(&server)).collect())
}

/// What keeps the binlog from having every change.
pub fn settings(server: &mut Server, scope: &Scope) -> Result<Vec<Error>> {
    let (product, is_mariadb) = (server.sql.server.product(), server.is_mariadb());
    let mut problems = Vec::new();

    if server.variable("log_bin") != "ON" {
        let fix = format!(
            "put log_bin = binlog and binlog_format = ROW under [mysqld] in the server's options, then restart {product}"
        );
        problems.push(Error::failed("log_bin is OFF").with_fix(fix));
        return Ok(problems);
    }
    if let Some(problem) = unusable_binlog(|name| server.variable(name)) {
        return Ok(vec![problem]);
    }
    for (name, wanted) in [("binlog_format", "ROW"), ("binlog_row_image", "FULL")] {
        let found = server.variable(name);
        if !found.is_empty() && found != wanted {
            let statement = match is_mariadb {
                true => format!("SET GLOBAL {name} = '{wanted}'; put it in the server's options too"),
                false => format!("SET PERSIST {name} = '{wanted}'"),
            };
            let fix = format!("{statement}; then have the application connect again");
            problems.push(Error::failed(format!("{name} is {found}, not {wanted}")).with_fix(fix));
        }
    }
    let status = match server.status() {
        Err(error) if error.kind == ErrorKind::Failed => return Ok([problems, vec![error]].concat()),
        status => status?,
    };
    for (database, _) in server.databases(scope)? {
        let is_in = |list: &str| list.split(',').any(|name| name == database);
        if is_in(&status.ignored) || !(status.only.is_empty() || is_in(&status.only)) {
            let fix = format!(
                "take binlog_do_db and binlog_ignore_db out of the server's options, then restart {product}"
            );
            problems.push(
                Error::failed(format!("the binlog leaves out the database {database:?}")).with_fix(fix),
            );
        }
    }
    if !server.logs_what_it_replicates() && server.is_replica()? {
        let fix = format!(
            "connect to the primary; or put log_slave_updates in this server's options, then restart {product}"
        );
        problems.push(Error::failed("this is a replica whose binlog lacks what it replicates").with_fix(fix));
    }
    Ok(problems)
}

/// Of MariaDB's other ways to log and to replicate.
fn unusable_binlog<'a>(variable: impl Fn(&str) -> &'a str) -> Option<Error> {
    let is_in_cluster = variable("wsrep_on") == "ON" && variable("wsrep_provider") != "none";
    let (cause, change) = if variable("binlog_storage_engine").eq_ignore_ascii_case("innodb") {
        (
            "the binlog is kept in InnoDB, and Rowcast reads only plain files",
            "take binlog_storage_engine out of",
        )
    } else if is_in_cluster && variable("log_slave_updates") == "OFF" {
        ("this is a Galera node whose binlog lacks what the other nodes write", "put log_slave_updates in")
    } else {
        return None;
    };
    Some(Error::failed(cause).with_fix(format!("{change} the server's options, then restart it")))
}

fn advice(server: &Server) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !server.has_gtids() {
        let message = "gtid_mode is not ON, so capture cannot follow a failover";
        findings.push(Finding::warning(message).with_fix("turn on enforce_gtid_consistency and gtid_mode"));
    }
    if let Ok(seconds @ 1..DAY_SECONDS) = server.variable("binlog_expire_logs_seconds").parse() {
        let message = format!(
            "the server keeps its binlog for only {seconds} s, and a longer break in capture is a gap"
        );
        findings.push(Finding::warning(message).with_fix("raise binlog_expire_logs_seconds"));
    }
    findings
}

pub fn system_versioned(name: &TableName) -> Error {
    Error::failed(format!("{name} is system-versioned, and Rowcast cannot capture such a table"))
        .with_fix("exclude the table, and nothing else is lost")
}

pub fn of_table(server: &Server, scope: &Scope, name: &TableName, definition: &Definition) -> Vec<Finding> {
    if definition.oddity == Some(Oddity::SystemVersioned) {
        return vec![system_versioned(name).into()];
    }
    let mut findings = Vec::new();
    for column in definition.captured_columns() {
        if let Some(charset) = column.charset.as_ref().filter(|charset| !server.charsets.is_readable(charset))
        {
            findings.push(
                charset::unknown(charset).during(format_args!("{name}: the column {:?}", column.name)).into(),
            );
        }
    }
    for key in definition.cascades.iter().filter(|key| key.acts() && !server.ignores_cascades) {
        let (parent, fix) = (
            &key.parent,
            "have the application or a trigger change the child rows, and make the key RESTRICT",
        );
        let lacks = format!("the binlog lacks what the foreign key {:?} does to {name}", key.name);
        if !scope.covers(parent) {
            let message = format!("{lacks}, and with {parent} not captured, those changes are missed");
            findings.push(Finding::warning(message).with_fix(format!("capture {parent} too; or {fix}")));
        } else if key.deletes || key.sets_on_delete {
            let message = format!("{lacks}, so each delete from {parent} calls for a snapshot of it");
            findings.push(
                Finding::warning(message).with_fix(format!("{fix}; or put cascades=ignore in the URL")),
            );
        }
    }
    findings
}

/// The first problem is the error, and warnings are returned.
pub fn require(findings: Vec<Finding>) -> Result<Vec<Finding>> {
    match findings.iter().find(|finding| finding.level == Level::Problem) {
        Some(problem) => Err(problem.clone().into()),
        None => Ok(findings),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binlog_in_innodb_or_without_the_other_nodes_writes_is_refused() {
        let fix = |set: &[(&str, &'static str)]| {
            unusable_binlog(|name| set.iter().find(|(own, _)| *own == name).map_or("", |(_, value)| *value))?
                .fix
        };
        let node = |provider, logs| {
            fix(&[("wsrep_on", "ON"), ("wsrep_provider", provider), ("log_slave_updates", logs)])
        };
        assert!(fix(&[("binlog_storage_engine", "innodb")]).unwrap().contains("binlog_storage_engine"));
        assert!(node("libgalera_smm.so", "OFF").unwrap().contains("log_slave_updates"));
        assert_eq!([node("libgalera_smm.so", "ON"), node("none", "OFF"), fix(&[])], [None, None, None]);
    }
}
