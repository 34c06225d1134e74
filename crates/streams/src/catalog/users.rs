use rowcast_model::Result;
use rowcast_model::sql::{Argument, Sql, SqlRow};

use super::Catalog;
use crate::users::{Account, ScramSecret};

const COLUMNS: &str = "name, has_capture, salt, iterations, stored_key, server_key";

impl Catalog {
    /// Returns the id, which is never used again.
    pub fn insert_account(&self, name: &str, secret: &ScramSecret) -> Result<i64> {
        self.write_users(|sql| insert_account(sql, name, false, secret))
    }

    pub fn update_account(&self, id: i64, name: &str, has_capture: bool, secret: &ScramSecret) -> Result<()> {
        let update = format!("UPDATE users SET ({COLUMNS}) = (?1, ?2, ?3, ?4, ?5, ?6) WHERE id = {id}");
        self.write_users(|sql| sql.execute(&update, &values(name, has_capture, secret)))
    }

    pub fn delete_account(&self, id: i64) -> Result<()> {
        self.write_users(|sql| sql.execute("DELETE FROM users WHERE id = ?1", &[id.into()]))
    }

    fn write_users<T>(&self, mut work: impl FnMut(&mut dyn Sql) -> Result<T>) -> Result<T> {
        self.write(|sql| {
            if self.is_shared() {
                sql.execute("UPDATE cluster SET users_revision = users_revision + 1", &[])?;
            }
            work(sql)
        })
    }
}

pub(crate) fn read_accounts(sql: &mut dyn Sql) -> Result<Vec<Account>> {
    let account = |row: &SqlRow| {
        let secret = ScramSecret {
            salt: row.bytes(3)?,
            iterations: row.get(4)?,
            stored_key: row.bytes(5)?,
            server_key: row.bytes(6)?,
        };
        Ok(Account::new(row.get(0)?, row.get(1)?, row.get::<i64>(2)? != 0, secret))
    };
    sql.query(&format!("SELECT id, {COLUMNS} FROM users"), &[])?.iter().map(account).collect()
}

pub(crate) fn insert_account(
    sql: &mut dyn Sql,
    name: &str,
    has_capture: bool,
    secret: &ScramSecret,
) -> Result<i64> {
    let insert = format!("INSERT INTO users ({COLUMNS}) VALUES (?1, ?2, ?3, ?4, ?5, ?6) RETURNING id");
    sql.one(&insert, &values(name, has_capture, secret))?.get(0)
}

fn values<'a>(name: &'a str, has_capture: bool, secret: &'a ScramSecret) -> [Argument<'a>; 6] {
    let [salt, stored_key, server_key] =
        [&secret.salt[..], &secret.stored_key, &secret.server_key].map(Argument::Bytes);
    [
        name.into(),
        i64::from(has_capture).into(),
        salt,
        i64::from(secret.iterations).into(),
        stored_key,
        server_key,
    ]
}
