use std::collections::HashMap;

use rowcast_model::TableName;

use super::*;
use crate::source::schema::{Definition, Entry};

const TABLE: &str = "CREATE TABLE t (id int unsigned PRIMARY KEY, a varchar(9) DEFAULT 'x', e enum('p','q'), \
                     d decimal(5,2) DEFAULT -1.5, CONSTRAINT k FOREIGN KEY (a) REFERENCES p (a) ON DELETE CASCADE)";

fn with_statement<T>(sql: &str, read: impl FnOnce(Statement<'_>) -> T) -> T {
    let widths = HashMap::from([("latin1".into(), 1), ("utf8mb4".into(), 4)]);
    let context = Context {
        is_mariadb: true,
        version: 101_100,
        sql_mode: STRICT,
        database: "d",
        folds_names: false,
        widths: &widths,
    };
    read(classify(Tokens::new(&Tokens::lex(sql, context), context)))
}

fn created(sql: &str) -> Option<Definition> {
    with_statement(sql, |statement| match statement {
        Statement::CreateTable { name, body, .. } => match create(body, &name, Some("latin1"))? {
            Created::Defined(definition, _) => Some(Entry::new(name, definition).definition),
            Created::Like(_) => None,
        },
        _ => None,
    })
}

fn altered(sql: &str) -> Option<Altered> {
    with_statement(sql, |statement| match statement {
        Statement::AlterTable { body, .. } => alter(body, &TableName::new("d", "t"), &created(TABLE)?),
        _ => None,
    })
}

#[test]
fn what_is_not_known_is_never_passed_over() {
    for clause in
        ["ADD n hyperint", "ADD n int SIDEWAYS", "SHUFFLE COLUMNS", "DROP nothing", "ADD e2 enum(0x41)"]
    {
        assert!(altered(&format!("ALTER TABLE t {clause}")).is_none(), "{clause}");
    }
    assert!(created("CREATE TABLE t (id int) SELECT 1 AS other").is_none());
    for sql in [
        "ANALYZE DELETE FROM t",
        "SET STATEMENT a = 1 FOR DELETE FROM t",
        "/*!50000 DELETE FROM t */",
        "DO f()",
        "DELETE FROM d.t WHERE id = 1",
        "INSERT INTO d.rds_t VALUES (1)",
    ] {
        assert!(
            with_statement(sql, |statement| matches!(statement, Statement::Other | Statement::DeleteAll(_))),
            "{sql}"
        );
    }
}

#[test]
fn a_versioned_comment_counts_only_where_the_server_runs_it() {
    for (opening, is_run) in [
        ("!", true),
        ("!50100", true),
        ("!50700", false),
        ("M!100000", true),
        ("M!110000", false),
        ("", false),
    ] {
        let altered = altered(&format!("ALTER TABLE t ADD x int /*{opening} , ADD y int */")).unwrap();
        assert_eq!(altered.definition.position("y").is_some(), is_run, "{opening}");
    }
}

#[test]
fn only_a_change_of_values_calls_for_a_snapshot() {
    let rewrites = |clause: &&str| altered(&format!("ALTER TABLE t {clause}")).unwrap().rewrite.is_some();
    let keeping =
        ["MODIFY id bigint", "MODIFY a text NOT NULL", "MODIFY e enum('q','r','p')", "ADD t timestamp NULL"];
    assert_eq!(keeping.into_iter().find(rewrites), None);
    let changing =
        ["MODIFY id int", "MODIFY a varchar(8)", "MODIFY e enum('p')", "ADD t timestamp", "DROP id"];
    assert_eq!(changing.into_iter().find(|clause| !rewrites(clause)), None);
}

#[test]
fn mangled_statements_cause_no_panic() {
    let alteration = "ALTER TABLE t /*!100000 CHANGE a `é` text(70000) CHARSET utf8mb4 AFTER d, */ ADD (x bit(3) DEFAULT b'1'), \
                      DROP FOREIGN KEY k, ALTER d SET DEFAULT 1e-2, RENAME TO u -- \\";
    assert!(created(TABLE).is_some() && altered(alteration).is_some());
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..3000 {
        let mut chars = Vec::from_iter(rng.choice([TABLE, alteration]).unwrap().chars());
        for _ in 0..rng.usize(1..4) {
            let (start, other) = (rng.usize(..chars.len()), chars[rng.usize(..chars.len())]);
            chars.splice(start..chars.len().min(start + rng.usize(..6)), [other]);
        }
        let sql = String::from_iter(chars);
        let _ = (created(&sql), altered(&sql));
    }
}
