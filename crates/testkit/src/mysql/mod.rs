//! MariaDB and MySQL.

mod database;
mod server;

pub use database::{MysqlDatabase, MysqlSession};
pub use server::{MYSQL_ADMIN, MysqlServer, mysql_program};
