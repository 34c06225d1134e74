//! Makes, changes and ends sites.

mod fit;
mod membership;
mod tables;
mod upgrade;

pub(crate) use self::fit::{adopt, misfits, prepare};
pub use self::membership::{init, join, leave, retire, uninstall};
pub use self::tables::{TableOptions, add_tables};
pub use self::upgrade::{Script, upgrade};
pub(crate) use self::upgrade::{UPGRADE_TABLE, load_scripts};
