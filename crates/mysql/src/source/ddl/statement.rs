//! Tells what kind of statement the binlog holds, and what it names.

use rowcast_model::TableName;

use super::Tokens;
use super::lexer::Token;

/// They change no row and no definition. Those of accounts may hold a password's hash.
const IDLE_OPENINGS: [&str; 9] =
    ["GRANT", "REVOKE", "SET", "FLUSH", "ANALYZE", "OPTIMIZE", "REPAIR", "INSTALL", "UNINSTALL"];
const OBJECTS: [&str; 7] = ["VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "PACKAGE", "SEQUENCE"];
/// No other word comes between the verb and the kind of object, but for `DEFINER` and its value.
const MODIFIERS: [&str; 13] = [
    "OR REPLACE",
    "ONLINE",
    "OFFLINE",
    "UNIQUE",
    "FULLTEXT",
    "SPATIAL INDEX",
    "VECTOR",
    "AGGREGATE",
    "SQL SECURITY DEFINER",
    "SQL SECURITY INVOKER",
    "UNDEFINED",
    "MERGE",
    "TEMPTABLE",
];

pub enum Statement<'a> {
    Begin,
    Commit,
    RollBack,
    Savepoint(String),
    RollBackTo(String),
    /// With the XA transaction's name.
    EndPrepared {
        name: String,
        commits: bool,
    },
    CreateTable {
        name: TableName,
        may_exist: bool,
        body: Tokens<'a>,
    },
    AlterTable {
        name: TableName,
        body: Tokens<'a>,
        new_name: Option<TableName>,
        /// The table that takes or gives a partition's rows.
        partner: Option<TableName>,
        /// `IGNORE` deletes the rows that break a new key.
        drops_rows: bool,
    },
    Index {
        command: &'static str,
        table: TableName,
        drops_key: bool,
    },
    DropTables(Vec<TableName>),
    RenameTables(Vec<(TableName, TableName)>),
    Truncate(TableName),
    /// `DELETE` with no condition.
    DeleteAll(TableName),
    /// `verb` is `CREATE`, `ALTER` or `DROP`.
    Database {
        verb: &'static str,
        name: String,
        may_exist: bool,
        replaces: bool,
        options: Tokens<'a>,
    },
    /// A view, a routine or the like.
    Object {
        command: String,
        name: TableName,
    },
    /// It concerns no table. It must go nowhere, as it may hold a secret.
    Idle,
    /// It may change rows.
    Other,
}

impl Statement<'_> {
    /// Whether it reads the same for a temporary table as for a real one.
    pub fn alters_tables(&self) -> bool {
        matches!(
            self,
            Self::AlterTable { .. } | Self::Index { .. } | Self::RenameTables(_) | Self::Truncate(_)
        )
    }
}

pub fn classify(tokens: Tokens<'_>) -> Statement<'_> {
    read(tokens).unwrap_or(Statement::Other)
}

fn read(mut tokens: Tokens<'_>) -> Option<Statement<'_>> {
    while tokens.eat("SET STATEMENT") {
        tokens.skip_past("FOR");
    }
    // MariaDB runs the statement that it is asked to analyze.
    let is_run = tokens.sees("ANALYZE") && !tokens.has("TABLE") && !tokens.has("TABLES");
    if tokens.is_at_end() || (tokens.sees_any(&IDLE_OPENINGS) && !is_run) {
        return Some(Statement::Idle);
    }
    if tokens.eat("INSERT INTO") {
        return is_of_rds(&tokens.table_name()?).then_some(Statement::Idle);
    }
    Some(match tokens.keyword()?.as_str() {
        "delete" if tokens.eat("FROM") => match tokens.table_name()? {
            table if is_of_rds(&table) => Statement::Idle,
            table => tokens.is_at_end().then_some(Statement::DeleteAll(table))?,
        },
        "begin" if tokens.is_at_end() => Statement::Begin,
        "commit" => Statement::Commit,
        "rollback" if tokens.eat_any(&["TO SAVEPOINT", "TO"]) => Statement::RollBackTo(tokens.name()?),
        "rollback" => Statement::RollBack,
        "savepoint" => Statement::Savepoint(tokens.name()?),
        "release" => Statement::Idle,
        "xa" => match tokens.keyword()?.as_str() {
            "start" | "begin" => Statement::Begin,
            verb @ ("commit" | "rollback") => {
                Statement::EndPrepared { name: xa_name(&tokens), commits: verb == "commit" }
            }
            _ => Statement::Idle,
        },
        "truncate" => {
            tokens.eat("TABLE");
            Statement::Truncate(tokens.table_name()?)
        }
        "rename" if tokens.eat_any(&["TABLE", "TABLES"]) => {
            tokens.eat("IF EXISTS");
            Statement::RenameTables(tokens.split().into_iter().map(renaming).collect::<Option<_>>()?)
        }
        "rename" => Statement::Idle,
        "create" => definition(tokens, "CREATE")?,
        "alter" => definition(tokens, "ALTER")?,
        "drop" => definition(tokens, "DROP")?,
        _ => Statement::Other,
    })
}

/// Amazon RDS logs its own housekeeping as statements, whatever `binlog_format` is.
fn is_of_rds(name: &TableName) -> bool {
    name.schema == "mysql" && name.table.starts_with("rds_")
}

/// From `X'67',X'',1` to `67,,1`.
fn xa_name(tokens: &Tokens<'_>) -> String {
    let part = |token: &Token| match token {
        Token::Word(_) if token.is("X") => String::new(),
        Token::Word(text) | Token::Quoted(text) | Token::Text(text) => text.to_ascii_lowercase(),
        Token::Symbol(symbol) => symbol.to_string(),
    };
    tokens.all().iter().map(part).collect()
}

fn renaming(mut pair: Tokens<'_>) -> Option<(TableName, TableName)> {
    let from = pair.table_name()?;
    pair.skip_past("TO").then_some(())?;
    Some((from, pair.table_name()?))
}

fn definition<'a>(mut tokens: Tokens<'a>, verb: &'static str) -> Option<Statement<'a>> {
    let (replaces, mut drops_rows) = (tokens.sees("OR REPLACE"), false);
    let is_spatial_index = tokens.sees_any(&["SPATIAL INDEX", "OR REPLACE SPATIAL INDEX"]);
    loop {
        if tokens.eat("IGNORE") {
            drops_rows = true;
        } else if tokens.eat("ALGORITHM") {
            tokens.eat_symbol('=');
        } else if tokens.eat("DEFINER") {
            tokens.setting()?;
            tokens.group();
            while tokens.eat_symbol('@') || tokens.eat_symbol('.') {
                tokens.take();
            }
        } else if !tokens.eat_any(&MODIFIERS) {
            break;
        }
    }
    if is_spatial_index || tokens.eat("INDEX") {
        tokens.eat_any(&["IF EXISTS", "IF NOT EXISTS"]);
        let drops_key = verb == "DROP" && tokens.name()?.eq_ignore_ascii_case("PRIMARY");
        tokens.skip_past("ON").then_some(())?;
        let command = if verb == "DROP" { "DROP INDEX" } else { "CREATE INDEX" };
        return Some(Statement::Index { command, table: tokens.table_name()?, drops_key });
    }
    let kind = tokens.keyword()?.to_ascii_uppercase();
    if kind == "PACKAGE" {
        tokens.eat("BODY");
    }
    let may_exist = tokens.eat_any(&["IF NOT EXISTS", "IF EXISTS"]);
    Some(match (verb, kind.as_str()) {
        ("CREATE", "TABLE") => Statement::CreateTable { name: tokens.table_name()?, may_exist, body: tokens },
        ("ALTER", "TABLE") => alteration(tokens, drops_rows)?,
        (_, "TABLE" | "TABLES") => {
            Statement::DropTables(tokens.split().iter_mut().map(Tokens::table_name).collect::<Option<_>>()?)
        }
        (_, "DATABASE" | "SCHEMA") => {
            let options =
                ["DEFAULT", "CHARACTER", "CHARSET", "CHAR", "COLLATE", "COMMENT", "ENCRYPTION", "READ"];
            let is_current = verb == "ALTER" && tokens.sees_any(&options);
            let name = if is_current { tokens.context.database.into() } else { tokens.stored_name()? };
            Statement::Database { verb, name, may_exist, replaces, options: tokens }
        }
        _ if OBJECTS.contains(&kind.as_str()) => {
            Statement::Object { command: format!("{verb} {kind}"), name: tokens.table_name()? }
        }
        // Users, roles, servers, tablespaces and temporary tables.
        _ => Statement::Idle,
    })
}

fn alteration(mut tokens: Tokens<'_>, drops_rows: bool) -> Option<Statement<'_>> {
    let name = tokens.table_name()?;
    tokens.skip_wait();
    let (mut new_name, mut partner) = (None, None);
    for mut clause in tokens.clone().split() {
        if clause.eat("RENAME") && !clause.sees_any(&["COLUMN", "INDEX", "KEY"]) {
            let _ = clause.eat_any(&["TO", "AS"]) || clause.eat_symbol('=');
            new_name = Some(clause.table_name()?);
        } else if clause.sees_any(&["EXCHANGE", "CONVERT"]) && clause.skip_past("TABLE") {
            partner = Some(clause.table_name()?);
        }
    }
    Some(Statement::AlterTable { name, body: tokens, new_name, partner, drops_rows })
}

/// A routine's body may make an account, and a table of a remote engine has a login among its options.
pub fn may_hold_password(tokens: &Tokens<'_>) -> bool {
    let has = |text: &str, word: &str| text.to_ascii_lowercase().contains(word);
    let all = tokens.all();
    all.iter().enumerate().any(|(place, token)| match (token, all.get(place + 1)) {
        (Token::Text(text), _) => {
            has(text, "identified ") || has(text, "password \"") || has(text, "password=")
        }
        (_, Some(Token::Symbol('=' | '(') | Token::Text(_))) => {
            matches!(token, Token::Word(word) if word.to_ascii_lowercase().ends_with("password"))
                || token.is("CONNECTION")
        }
        (_, Some(next)) => token.is("IDENTIFIED") || (token.is("PASSWORD") && next.is("FOR")),
        (_, None) => false,
    })
}
