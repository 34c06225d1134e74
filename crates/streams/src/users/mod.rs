//! Users, their logins and their rights.

mod manage;
mod password;

use std::collections::BTreeMap;
use std::path::Path;

use parking_lot::RwLock;
use rowcast_model::sql::Sql;
use rowcast_model::{Error, ErrorKind, Result};

pub(crate) use self::password::random;
pub use self::password::{ScramSecret, admin_password_path};
use crate::Instance;
use crate::catalog::insert_account;
use crate::stream::Stream;

pub const ADMIN: &str = "admin";
const ADMIN_ID: i64 = 0;

/// Someone who has logged in. Rights are looked up at each call, so a change to them holds at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    /// Tells a user from an earlier one of the same name.
    id: i64,
    name: String,
}

impl User {
    pub(crate) fn admin() -> Self {
        Self { id: ADMIN_ID, name: ADMIN.into() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_admin(&self) -> bool {
        self.id == ADMIN_ID
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UserReport {
    pub name: String,
    pub has_capture: bool,
}

#[derive(Clone)]
pub(crate) struct Account {
    user: User,
    has_capture: bool,
    secret: ScramSecret,
    /// A quick hash of the password, once it has been given, as each HTTP request is a login.
    accepted: Option<[u8; 32]>,
}

impl Account {
    pub fn new(id: i64, name: String, has_capture: bool, secret: ScramSecret) -> Self {
        Self { user: User { id, name }, has_capture, secret, accepted: None }
    }

    pub fn name(&self) -> &str {
        &self.user.name
    }

    pub fn copy_to(&self, sql: &mut dyn Sql) -> Result<()> {
        insert_account(sql, &self.user.name, self.has_capture, &self.secret).map(drop)
    }
}

pub(crate) struct Users {
    /// By name, in lower case.
    accounts: RwLock<BTreeMap<String, Account>>,
    key: [u8; 32],
}

impl Users {
    pub fn new(data_dir: &Path, admin_password: Option<String>) -> Result<Self> {
        let password = admin_password.map_or_else(|| password::read_or_make_admin_password(data_dir), Ok)?;
        let secret = ScramSecret::new(&password).map_err(|error| error.during("admin_password"))?;
        let accounts = BTreeMap::from([(ADMIN.into(), Account::new(ADMIN_ID, ADMIN.into(), true, secret))]);
        Ok(Self { accounts: RwLock::new(accounts), key: random()? })
    }

    /// Takes the catalog's users in place of all but admin.
    pub fn replace(&self, stored: Vec<Account>) {
        let mut accounts = self.accounts.write();
        accounts.retain(|_, account| account.user.is_admin());
        accounts.extend(stored.into_iter().map(|account| (account.user.name.clone(), account)));
    }

    /// An error if the user has been dropped.
    pub fn has_capture(&self, user: &User) -> Result<bool> {
        let accounts = self.accounts.read();
        let account = accounts.get(&user.name).filter(|account| account.user == *user);
        account.map(|account| account.has_capture).ok_or_else(|| {
            Error::new(ErrorKind::Denied, format!("the user {:?} has been dropped", user.name))
                .with_fix("log in as another")
        })
    }

    pub fn require_reader(&self, user: &User, stream: &Stream) -> Result<()> {
        let has_capture = self.has_capture(user)?;
        match &stream.connect_user {
            Some(only) if *only != user.name => {
                let cause = format!("the user {:?} may not read the stream {:?}", user.name, stream.name);
                Err(Error::new(ErrorKind::Denied, cause).with_fix("log in as the stream's connect_user"))
            }
            Some(_) if !has_capture => Err(lacks_capture(&user.name)),
            _ => Ok(()),
        }
    }

    pub fn may_see(&self, user: &User, stream: &Stream) -> bool {
        self.has_capture(user).is_ok_and(|has_capture| has_capture || stream.connect_user.is_none())
    }

    /// Returns the name as it is stored.
    pub fn require_connect_user(&self, name: &str) -> Result<String> {
        let name = name.to_lowercase();
        match self.accounts.read().get(&name) {
            None => Err(no_user(&name)),
            Some(account) if !account.has_capture => Err(lacks_capture(&name)),
            Some(_) => Ok(name),
        }
    }
}

fn in_sql(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.to_owned() } else { rowcast_model::quote_identifier(name) }
}

fn lacks_capture(name: &str) -> Error {
    Error::new(ErrorKind::Denied, format!("the user {name:?} lacks the privilege YSTREAM_CAPTURE"))
        .with_fix(format!("as admin: GRANT YSTREAM_CAPTURE TO {};", in_sql(name)))
}

fn no_user(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no user {name:?}"))
        .with_fix(format!("check the name; or, as admin: CREATE USER {} IDENTIFIED BY '...';", in_sql(name)))
}

impl Instance {
    pub fn log_in(&self, name: &str, password: &str) -> Result<User> {
        let (name, key) = (name.to_lowercase(), &self.users.key);
        let quick = Some(password::sign(key, password.as_bytes()));
        if let Some(account) =
            self.users.accounts.read().get(&name).filter(|account| account.accepted == quick)
        {
            return Ok(account.user.clone());
        }
        // An unknown name takes as long as a wrong password.
        let (user, secret) = self.scram_secret(&name);
        let is_right = secret.accepts(password, key);
        let user = user.filter(|_| is_right).ok_or_else(|| {
            Error::new(ErrorKind::Denied, "the user name or the password is wrong")
                .with_fix("check both; admin's password is in the config or in the data directory")
        })?;
        if let Some(account) =
            self.users.accounts.write().get_mut(&name).filter(|account| account.secret == secret)
        {
            account.accepted = quick;
        }
        Ok(user)
    }

    /// An unknown name gets a steady fake, so that a login does not tell which names exist.
    pub fn scram_secret(&self, name: &str) -> (Option<User>, ScramSecret) {
        let name = name.to_lowercase();
        match self.users.accounts.read().get(&name) {
            Some(account) => (Some(account.user.clone()), account.secret.clone()),
            None => (None, ScramSecret::fake(&self.users.key, &name)),
        }
    }

    pub fn require_capture(&self, user: &User) -> Result<()> {
        if self.users.has_capture(user)? { Ok(()) } else { Err(lacks_capture(&user.name)) }
    }

    /// Admin sees all users, and others see themselves.
    pub fn users(&self, by: &User) -> Result<Vec<UserReport>> {
        self.users.has_capture(by)?;
        let accounts = self.users.accounts.read();
        let seen = accounts.values().filter(|account| by.id == ADMIN_ID || account.user == *by);
        Ok(seen
            .map(|account| UserReport { name: account.user.name.clone(), has_capture: account.has_capture })
            .collect())
    }
}
