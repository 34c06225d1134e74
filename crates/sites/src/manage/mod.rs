//! Makes, changes and ends sites.

mod adopt;
mod fit;
mod joining;
mod membership;
mod tables;
mod upgrade;

pub(crate) use self::adopt::adopt;
pub(crate) use self::fit::{misfits, prepare};
pub use self::joining::{join, join_from_file, join_remote};
pub use self::membership::{init, leave, retire, uninstall};
pub use self::tables::{TableOptions, add_tables};
pub use self::upgrade::{Script, upgrade};
pub(crate) use self::upgrade::{UPGRADE_TABLE, load_scripts};
