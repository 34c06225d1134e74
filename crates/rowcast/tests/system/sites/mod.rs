//! Trees of sites, through the binary. Each story is written once, and runs on each mix of engines.

/// Makes a test of each story for each mix.
macro_rules! on_each_mix {
    ($($story:ident),+ $(,)?) => {
        on_each_mix!(@engine Mysql, mysql_above_sqlite, sqlite_above_mysql, $($story),+);
        on_each_mix!(@engine Postgres, postgres_above_sqlite, sqlite_above_postgres, $($story),+);
        on_each_mix!(@engine Firebird, firebird_above_sqlite, sqlite_above_firebird, $($story),+);
    };
    (@engine $engine:ident, $above:ident, $below:ident, $($story:ident),+) => {
        on_each_mix!(@mix $above, $engine, Sqlite, $($story),+);
        on_each_mix!(@mix $below, Sqlite, $engine, $($story),+);
    };
    (@mix $name:ident, $upper:ident, $lower:ident, $($story:ident),+) => {
        mod $name {
            use crate::support::tree::Engine;
            $(#[test]
            fn $story() {
                super::$story(super::Mix { upper: Engine::$upper, lower: Engine::$lower });
            })+
        }
    };
}

mod cleanup;
mod conflicts;
pub mod harness;
mod journal;
pub mod load;
mod membership;
mod merging;
mod parking;
mod restore;
mod routing;
mod samples;
mod scripts;
pub mod upgrades;
mod verify;
