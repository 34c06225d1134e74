use rowcast_model::Result;

use super::Catalog;
use crate::users::{Account, ScramSecret};

impl Catalog {
    pub fn accounts(&self) -> Result<Vec<Account>> {
        self.read(|connection| {
            let mut query = connection.prepare(
                "SELECT id, name, has_capture, salt, iterations, stored_key, server_key FROM users",
            )?;
            let accounts = query.query_map([], |row| {
                let secret = ScramSecret {
                    salt: row.get(3)?,
                    iterations: row.get(4)?,
                    stored_key: row.get(5)?,
                    server_key: row.get(6)?,
                };
                Ok(Account::new(row.get(0)?, row.get(1)?, row.get(2)?, secret))
            })?;
            Ok(accounts.collect::<Result<_, _>>()?)
        })
    }

    /// With no id it adds a user. Returns the id, which is never used again.
    pub fn save_account(
        &self,
        id: Option<i64>,
        name: &str,
        has_capture: bool,
        secret: &ScramSecret,
    ) -> Result<i64> {
        self.write(|connection| {
            let ScramSecret { salt, iterations, stored_key, server_key } = secret;
            connection.execute(
                "INSERT OR REPLACE INTO users VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
                (id, name, has_capture, salt, iterations, stored_key, server_key),
            )?;
            Ok(connection.last_insert_rowid())
        })
    }

    pub fn delete_account(&self, id: i64) -> Result<()> {
        self.write(|connection| Ok(connection.execute("DELETE FROM users WHERE id = ?1", [id]).map(drop)?))
    }
}
