//! `REPLID` and `REPLGRPID`, the key of a table that has none.
//!
//! `ADD COLUMN` allows only a constant default, so a trigger fills them. Their index is not unique, as that
//! could fail the application's write; a row that is copied with its surrogate gets a new one.

use rowcast_model::quote_identifier;
use rowcast_sites::SiteId;

use super::catalog::LocalTable;
use super::{objects, refuse};
use crate::database::Database;
use crate::failure::{Outcome, message_of};
use crate::schema::{Definition, KeyPart};
use crate::triggers::ROW;
use crate::writing::mirror::Mirrors;
use crate::writing::with_triggers;

pub const COLUMNS: [&str; 2] = ["REPLID", "REPLGRPID"];
/// Microseconds since 1970. Numbers that follow the clock are not given out again after a restore.
const CLOCK: &str = "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER) * 1000";

/// Makes the two columns the key of a table that has them and no other, and says whether it did.
pub fn adopt_as_key(table: &mut Definition) -> bool {
    let part = |name: &&str| {
        let column = table.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))?;
        // Our triggers would overwrite whatever else the application keeps under that name.
        table.columns[column].type_name.to_ascii_uppercase().find("INT")?;
        Some(KeyPart { column, collation: "BINARY".into(), is_descending: false, is_nullable: false })
    };
    let key = COLUMNS.iter().map(part).collect::<Option<Vec<_>>>().filter(|_| table.is_keyless());
    key.map(|key| table.key = key).is_some()
}

pub fn index_name(table: &str) -> String {
    format!("REPL${table}$KEY")
}

pub fn create_index(database: &Database, table: &str) -> Outcome<()> {
    let (index, table) = (quote_identifier(&index_name(table)), quote_identifier(table));
    Ok(database
        .execute_batch(&format!("CREATE INDEX IF NOT EXISTS main.{index} ON {table}(REPLGRPID, REPLID)"))?)
}

pub fn add(database: &Database, table: &LocalTable, site: SiteId) -> Outcome<()> {
    if !table.has_surrogate {
        if let Some(taken) = COLUMNS.iter().find(|name| table.column(name).is_some()) {
            let cause = format!("the table {:?} has a column {taken} of its own", table.name());
            return refuse(cause, "rename that column, or give the table a primary key");
        }
        for column in COLUMNS {
            database.execute_batch(&format!(
                "ALTER TABLE {} ADD COLUMN {column} INTEGER",
                table.qualified_name()
            ))?;
        }
    }
    fill_stored_rows(database, &table.definition, site)?;
    create_index(database, table.name())
}

/// Gives a surrogate to each row that lacks one. No trigger of the application's fires.
pub fn fill_stored_rows(database: &Database, table: &Definition, site: SiteId) -> Outcome<()> {
    let (name, rowid) = (table.quoted_name(), rowid(table));
    let sql = format!(
        "UPDATE main.{name} AS {ROW} SET REPLID = rowcast_number, REPLGRPID = {site}
         FROM (SELECT {rowid} AS rowcast_rowid, {} - 1 + row_number() OVER () AS rowcast_number
               FROM main.{name} WHERE REPLID ISNULL OR REPLGRPID ISNULL)
         WHERE {ROW}.{rowid} = rowcast_rowid",
        next_number(table, site)
    );
    with_triggers(database, false, || {
        let mut mirrors = Mirrors::default();
        mirrors.prepare(database, &table.name)?;
        database.execute(&sql, [])?;
        mirrors.remove(database)
    })
}

/// For the body of an insert trigger.
pub fn fill_new_row(table: &Definition, site: SiteId) -> String {
    fill(table, site, "1")
}

/// For the body of an update trigger.
pub fn fill_changed_row(table: &Definition, site: SiteId) -> String {
    fill(table, site, "(new.REPLID IS NOT old.REPLID OR new.REPLGRPID IS NOT old.REPLGRPID)")
}

fn fill(table: &Definition, site: SiteId, condition: &str) -> String {
    let (name, rowid) = (table.quoted_name(), rowid(table));
    format!(
        "UPDATE {name} SET REPLID = {}, REPLGRPID = {site} WHERE {condition} AND {rowid} = new.{rowid} AND \
         (typeof(REPLID) <> 'integer' OR typeof(REPLGRPID) <> 'integer' OR EXISTS (SELECT 1 FROM {name} AS {ROW} \
         WHERE {ROW}.REPLGRPID = new.REPLGRPID AND {ROW}.REPLID = new.REPLID AND {ROW}.{rowid} <> new.{rowid}));\n",
        next_number(table, site)
    )
}

fn next_number(table: &Definition, site: SiteId) -> String {
    // Text sorts after every number.
    let last =
        format!("SELECT max(REPLID) FROM {} WHERE REPLGRPID = {site} AND REPLID < 9e18", table.quoted_name());
    format!("max({CLOCK}, CAST(coalesce(({last}), 0) AS INTEGER) + 1)")
}

/// A table with neither a key nor a rowid is never offered.
fn rowid(table: &Definition) -> &str {
    table.rowid.as_deref().unwrap_or("rowid")
}

pub fn remove(database: &Database, table: &LocalTable) -> Outcome<()> {
    // A table that was renamed has an index for each of its names.
    let indexes = "SELECT name FROM pragma_index_list(?1, 'main')";
    let indexes: Vec<String> = database.list(indexes, [table.name()], |row| row.get(0))?;
    for index in indexes.iter().filter(|index| objects::is_own_name(index)) {
        database.execute_batch(&format!("DROP INDEX main.{}", quote_identifier(index)))?;
    }
    for column in COLUMNS.iter().rev() {
        let sql = format!("ALTER TABLE {} DROP COLUMN {column}", table.qualified_name());
        if let Err(error) = database.execute_batch(&sql) {
            let cause =
                format!("cannot drop {column} from the table {:?}: {}", table.name(), message_of(&error));
            return refuse(cause, "drop the trigger, view or index that names the column, and try again");
        }
    }
    Ok(())
}
