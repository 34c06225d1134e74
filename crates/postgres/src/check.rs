//! `rowcast check`: all that would stop capture or make it give less.

use rowcast_capture::{Finding, StopFlag};
use rowcast_model::{FilterLists, NameCase, Result};

use crate::catalog::describe_all;
use crate::config::Config;
use crate::install::{OUR_SLOTS, Publications, SCRIPT_FIX, publish_generated_columns};
use crate::server::{Server, first_problem, inserts_only_warning, unlogged_warnings};
use crate::standbys;
use crate::wire::Connection;

pub fn check(config: &Config, lists: &FilterLists) -> Result<Vec<Finding>> {
    let stop = StopFlag::default();
    let primary = &config.primary(&stop)?;
    let sql = &mut Connection::open(primary, &stop)?;
    let server = Server::read(sql)?;
    let mut findings = server.settings();
    if first_problem(findings.first().cloned()).is_err() {
        return Ok(findings);
    }
    findings.push(server.free_slot());
    findings.push(
        server
            .open_replication(primary, &stop)
            .map_or_else(Finding::from, |_| Finding::ok("the role may replicate")),
    );
    findings.push(if server.is_managed || server.may_manage {
        Finding::ok("DDL is captured, and new tables from their first row")
    } else {
        Finding::warning(
            "without event triggers there is no DDL text, new tables arrive by snapshot, and a table that loses its key \
             refuses updates until Rowcast has noticed",
        )
        .with_fix(SCRIPT_FIX)
    });

    let filter = lists.resolve(&sql.default_schema, NameCase::FoldsToLower);
    let tables = describe_all(sql)?;
    let wanted: Vec<_> = tables.iter().filter(|table| filter.passes(&table.name)).collect();
    let publications = Publications::for_server(&server);
    findings.push(Finding::ok(format!("tables to capture: {}", wanted.len())));
    findings.extend(server.publishing(sql, &tables, &filter)?);
    findings.extend(publications.outdated(sql)?.iter().map(|name| {
        Finding::warning(format!(
            "the publication {name} lacks generated columns, which can make updates fail"
        ))
        .with_fix(publish_generated_columns(name))
    }));
    findings.extend(Finding::unmatched(&filter, tables.iter().map(|table| &table.name)));
    findings.extend(wanted.iter().filter_map(|table| inserts_only_warning(table, &publications)));
    findings.extend(unlogged_warnings(sql, &filter)?);
    findings.extend(server.unreadable(sql, &wanted)?);
    findings.extend(risks_to_the_server(sql)?);
    findings.extend(standbys::check(config, primary, &server, sql)?);
    Ok(findings)
}

fn risks_to_the_server(sql: &mut Connection) -> Result<Vec<Finding>> {
    let idle_slots: Vec<(String, String)> = sql.all(&format!(
        "SELECT json_build_array(slot_name, pg_size_pretty(coalesce(pg_current_wal_lsn() - restart_lsn, 0)))
         FROM {OUR_SLOTS} AND NOT active"
    ))?;
    let idle = |(name, held)| {
        Finding::warning(format!("the slot {name} has no reader now, and holds {held} of WAL"))
            .with_fix(format!("run its reader again; or, if that is gone for good, SELECT pg_drop_replication_slot('{name}');"))
    };
    let mut findings: Vec<_> = idle_slots.into_iter().map(idle).collect();
    if sql.one::<String>("SELECT to_json(current_setting('synchronous_standby_names'))")?.contains('*') {
        findings.push(
            Finding::warning(
                "synchronous_standby_names has a *, so commits may wait for Rowcast as if it were a standby",
            )
            .with_fix("list the real standbys by name"),
        );
    }
    Ok(findings)
}
