//! The functions and triggers that a plan calls for, in a form that can be compared with the catalog's.

use ring::digest::{SHA256, digest};
use rowcast_model::quote_identifier;
use rowcast_sites::{Journal, SiteId};

use crate::site::books::JournalNames;
use crate::site::link::Link;
use crate::wire::literal;

/// Triggers fire in the order of their names, and capitals come before the application's usual names.
pub const ROW_TRIGGER: &str = "REPL$CHANGE";
pub const TRUNCATE_TRIGGER: &str = "REPL$TRUNCATE";
pub const ARCHIVE_TRIGGER: &str = "REPL$ARCHIVE";

pub struct Function {
    /// Unquoted, in the site's schema.
    pub name: String,
    /// Its first line is a hash of the whole definition, triggers aside.
    pub body: String,
    pub settings: &'static str,
    /// The owner of a partitioned table needs the right to run it, to add partitions.
    pub grantee: Option<String>,
    pub triggers: Vec<Trigger>,
}

pub struct Trigger {
    pub name: &'static str,
    /// With its schema, and quoted.
    pub table: String,
    /// What comes before and after `ON table`.
    pub events: &'static str,
    pub manner: String,
    pub argument: &'static str,
    pub fires_always: bool,
}

impl Trigger {
    pub fn definition(&self, function: &str) -> String {
        let Self { table, events, manner, argument, .. } = self;
        let name = quote_identifier(self.name);
        let create = format!(
            "CREATE TRIGGER {name} {events} ON {table} {manner} EXECUTE FUNCTION {function}({argument});"
        );
        if self.fires_always {
            format!("{create} ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name};")
        } else {
            create
        }
    }

    pub fn new(name: &'static str, table: &str, events: &'static str, manner: &str) -> Self {
        Self { name, table: table.into(), events, manner: manner.into(), argument: "", fires_always: false }
    }
}

impl Function {
    pub fn new(
        name: String,
        body: &str,
        settings: &'static str,
        grantee: Option<String>,
        more: &str,
    ) -> Self {
        let hash = digest(&SHA256, format!("{body}{settings}{grantee:?}{more}").as_bytes());
        let hash = hash.as_ref().iter().take(16).fold(0, |number, &byte| number << 8 | u128::from(byte));
        let header = format!("-- Made by Rowcast: {hash:032x}");
        Self { name, body: format!("{header}\n{body}"), settings, grantee, triggers: Vec::new() }
    }

    pub fn header(&self) -> &str {
        self.body.lines().next().unwrap_or_default()
    }
}

/// Fills in each `{name}` of the template, and none that a value happens to hold.
pub fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut pieces = template.split('{');
    let mut filled = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let (name, rest) = piece.split_once('}').unwrap_or_default();
        match values.iter().find(|(known, _)| *known == name) {
            Some((_, value)) => filled.extend([*value, rest]),
            None => filled.extend(["{", piece]),
        }
    }
    filled
}

/// `is_open`: any role may insert, as the user's own triggers must.
pub fn journal_function(link: &Link, journal: &Journal, site: SiteId, is_open: bool) -> Function {
    let JournalNames { changes, ledger, old_changes, old_ledger, cuts, label, .. } = link.journal(journal);
    let columns = "id, tablename, replid, replgrpid, op, modifydate, owngrpid, fromgrpid, togrpid";
    let names = [
        ("changes", &changes[..]),
        ("ledger", &ledger),
        ("old_changes", &old_changes),
        ("old_ledger", &old_ledger),
        ("cuts", &cuts),
        ("label", &label),
        ("columns", columns),
    ];
    let body = fill(include_str!("archive_trigger.sql"), &names);
    let name = format!("repl$archive_{}", journal.name.to_ascii_lowercase());
    let mut function = Function::new(
        name,
        &body,
        "SET enable_seqscan = off SET jit = off",
        None,
        &format!("{site} {is_open}"),
    );
    for (table, argument) in [(&changes, ""), (&ledger, "'ledger'")] {
        let archive = Trigger::new(ARCHIVE_TRIGGER, table, "AFTER DELETE", "REFERENCING OLD TABLE AS gone");
        let truncate = Trigger::new(TRUNCATE_TRIGGER, table, "BEFORE TRUNCATE", "");
        function.triggers.extend([archive, truncate].map(|trigger| Trigger {
            argument,
            fires_always: true,
            ..trigger
        }));
    }
    if is_open {
        let may_update = format!("pg_catalog.has_table_privilege({}::regclass, 'UPDATE')", literal(&changes));
        let when = format!("WHEN (pg_catalog.pg_trigger_depth() = 0 AND NOT {may_update})");
        function.triggers.push(Trigger::new("REPL$GUARD", &changes, "BEFORE INSERT", &when));
    }
    function
}
