//! Databases as sinks. Each story is written once, and runs on each pair of engines.

/// Makes a test of each story for each pair.
macro_rules! on_each_pair {
    ($($story:ident),+ $(,)?) => {
        on_each_pair!(@pair postgres_to_mysql, Postgres, Mysql, $($story),+);
        on_each_pair!(@pair sqlite_to_mysql, Sqlite, Mysql, $($story),+);
        on_each_pair!(@pair postgres_to_postgres, Postgres, Postgres, $($story),+);
        on_each_pair!(@pair postgres_to_sqlite, Postgres, Sqlite, $($story),+);
        on_each_pair!(@pair sqlite_to_postgres, Sqlite, Postgres, $($story),+);
        on_each_pair!(@pair mysql_to_sqlite, Mysql, Sqlite, $($story),+);
        on_each_pair!(@pair sqlite_to_sqlite, Sqlite, Sqlite, $($story),+);
        on_each_pair!(@pair firebird_to_sqlite, Firebird, Sqlite, $($story),+);
        on_each_pair!(@pair sqlite_to_firebird, Sqlite, Firebird, $($story),+);
    };
    (@pair $name:ident, $from:ident, $to:ident, $($story:ident),+) => {
        mod $name {
            use crate::support::tree::Engine;
            $(#[test]
            fn $story() {
                super::$story(super::Pair::new(Engine::$from, Engine::$to));
            })+
        }
    };
}

mod crashes;
pub mod harness;
mod mishaps;
mod postgres;
mod refusals;
mod rows;
mod samples;
mod settings;
mod shapes;
mod snapshots;
mod sqlite;
