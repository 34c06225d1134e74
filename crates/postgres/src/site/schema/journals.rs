//! A journal's tables, and its sequence.

use rowcast_model::{Error, ErrorKind, Result, quote_identifier};
use rowcast_sites::{Journal, SiteId};

use super::{LONGEST_NAME_BYTES, too_long};
use crate::site::books::{CHANGE_COLUMNS, JournalNames, LEDGER_COLUMNS};
use crate::site::relation::OWN_COMMENT;
use crate::site::{PostgresSite, with_own_prefix};
use crate::wire::literal;

impl PostgresSite {
    /// The tables are there, and IDs still come one at a time and above those that have been read.
    pub(super) fn is_sound(&mut self, journal: &Journal) -> Result<bool> {
        let JournalNames { changes, old_changes, old_ledger, sequence, .. } = self.link.journal(journal);
        let highest = self.link.highest_seen_id(journal)?;
        let [changes, old_changes, old_ledger, sequence] =
            [changes, old_changes, old_ledger, sequence].map(literal);
        let query = format!(
            "SELECT count(*) FROM pg_sequence
             WHERE seqrelid = to_regclass({sequence}) AND seqcache = 1 AND seqincrement > 0
               AND num_nulls(to_regclass({changes}), to_regclass({old_changes}), to_regclass({old_ledger})) = 0
               AND coalesce(pg_sequence_last_value(to_regclass({sequence})), 0) >= {highest}"
        );
        Ok(self.link.count(&query, &[])? > 0)
    }

    pub(super) fn make_journal(&mut self, journal: &Journal, site: SiteId, is_open: bool) -> Result<()> {
        let [_, _, longest @ ..] = journal.tables();
        if let Some(name) = longest.iter().find(|name| name.len() > LONGEST_NAME_BYTES) {
            return Err(too_long(name));
        }
        let JournalNames { changes, ledger, old_changes, old_ledger, sequence, .. } =
            self.link.journal(journal);
        // Streams know a freely named table by its key's name, which unlike a comment is there from the start.
        let key = |table: &str, ending: &str| {
            format!(
                "CONSTRAINT {} PRIMARY KEY",
                quote_identifier(&with_own_prefix(&format!("{table}{ending}_pkey")))
            )
        };
        for (kind, name, definition) in [
            ("SEQUENCE", &sequence, String::new()),
            ("TABLE", &changes, format!("({CHANGE_COLUMNS}, {} (id))", key(&journal.changes_table, ""))),
            (
                "TABLE",
                &old_changes,
                format!("({CHANGE_COLUMNS}, {} (id))", key(&journal.changes_table, "_old")),
            ),
            (
                "TABLE",
                &ledger,
                format!("({LEDGER_COLUMNS}, {} (id, replgrpid))", key(&journal.ledger_table, "")),
            ),
            (
                "TABLE",
                &old_ledger,
                format!("({LEDGER_COLUMNS}, {} (id, replgrpid))", key(&journal.ledger_table, "_old")),
            ),
        ] {
            let comment: Option<String> = self.link.one(&format!(
                "SELECT to_json((SELECT coalesce(obj_description(oid, 'pg_class'), '') FROM pg_class WHERE oid = to_regclass({})))",
                literal(name)
            ))?;
            match comment {
                None => self.link.define(&format!(
                    "CREATE {kind} {name} {definition}; COMMENT ON {kind} {name} IS '{OWN_COMMENT}'"
                ))?,
                Some(comment) if comment == OWN_COMMENT || name.contains("repl$") => {}
                Some(_) => {
                    let cause = format!("{name} exists, and is not Rowcast's");
                    return Err(Error::new(ErrorKind::Exists, cause)
                        .with_fix("give the journal's tables other names"));
                }
            }
        }
        let (sequence_text, columns) = (literal(&sequence), "(tablename, replid, replgrpid, op, togrpid)");
        let rights = match is_open {
            true => {
                format!("GRANT INSERT {columns} ON {changes} TO PUBLIC; GRANT USAGE ON {sequence} TO PUBLIC")
            }
            false => format!(
                "REVOKE INSERT {columns} ON {changes} FROM PUBLIC; REVOKE USAGE ON {sequence} FROM PUBLIC"
            ),
        };
        // The default of `id` has the transaction take its number first, which `Untaken` relies on.
        self.link.define(&format!(
            "ALTER TABLE {changes}
                 ALTER id SET DEFAULT CASE WHEN pg_current_xact_id() IS NOT NULL THEN nextval({sequence_text}) END,
                 ALTER replgrpid SET DEFAULT 0, ALTER modifydate SET DEFAULT clock_timestamp(),
                 ALTER owngrpid SET DEFAULT {site}, ALTER fromgrpid SET DEFAULT {site};
             ALTER SEQUENCE {sequence} CACHE 1 INCREMENT 1;
             SELECT setval({sequence_text}, highest) FROM (SELECT max(id) FROM {changes}) j (highest)
             WHERE highest > coalesce(pg_sequence_last_value({sequence_text}), 0);
             {rights}"
        ))?;
        let floor = self.link.highest_seen_id(journal)?;
        self.link.raise_change_ids(journal, floor)
    }
}
