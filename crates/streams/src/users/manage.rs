//! What admin does to users.

use parking_lot::MutexGuard;
use rowcast_capture::Finding;
use rowcast_cluster::Revisions;
use rowcast_model::{Error, ErrorKind, Result};

use super::{ADMIN, ADMIN_ID, Account, ScramSecret, User, no_user};
use crate::seat::Ending;
use crate::{Instance, Warnings};

const MAX_USERS: usize = 1000;
const MAX_NAME_CHARS: usize = 64;

/// Returns the name as it is stored.
fn managed_name(by: &User, name: &str) -> Result<String> {
    if by.id != ADMIN_ID {
        return Err(Error::new(ErrorKind::Denied, "only admin manages users and privileges")
            .with_fix("log in as admin"));
    }
    Ok(name.to_lowercase())
}

fn require_not_admin(name: &str) -> Result<()> {
    if name != ADMIN {
        return Ok(());
    }
    Err(Error::usage("admin is built in, always has the privilege, and cannot be changed by SQL")
        .with_fix("to change its password, set admin_password in the config and restart"))
}

impl Instance {
    pub fn create_user(&self, by: &User, name: &str, password: &str) -> Result<()> {
        let name = managed_name(by, name)?;
        // HTTP's Basic authentication ends a name at its first colon.
        if !(1..=MAX_NAME_CHARS).contains(&name.chars().count())
            || name.contains(|c: char| c.is_control() || c == ':')
        {
            return Err(Error::usage(format!(
                "a user's name has 1 to {MAX_NAME_CHARS} characters, and no colon or control character"
            ))
            .with_fix("choose another"));
        }
        let secret = ScramSecret::new(password)?;
        let _known = self.refresh_to_change_users()?;
        let mut accounts = self.users.accounts.write();
        if accounts.contains_key(&name) {
            return Err(Error::new(ErrorKind::Exists, format!("the user {name:?} exists already"))
                .with_fix("choose another name, or change its password with ALTER USER"));
        }
        if accounts.len() >= MAX_USERS {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("there are {MAX_USERS} users, which is the limit"),
            )
            .with_fix("drop one first"));
        }
        let id = self.catalog.insert_account(&name, &secret)?;
        tracing::info!(user = name, "user created");
        accounts.insert(name.clone(), Account::new(id, name, false, secret));
        Ok(())
    }

    pub fn alter_user(&self, by: &User, name: &str, password: &str) -> Result<()> {
        let (name, secret) = (managed_name(by, name)?, ScramSecret::new(password)?);
        self.change_account(&name, |account| (account.secret, account.accepted) = (secret, None))?;
        tracing::info!(user = name, "password changed");
        Ok(())
    }

    pub fn set_capture_privilege(&self, by: &User, name: &str, is_held: bool) -> Result<()> {
        let name = managed_name(by, name)?;
        if name == ADMIN && is_held {
            return Ok(());
        }
        self.change_account(&name, |account| account.has_capture = is_held)?;
        tracing::info!(user = name, is_held, "privilege YSTREAM_CAPTURE set");
        self.disconnect_readers_without_right();
        Ok(())
    }

    pub fn drop_user(&self, by: &User, name: &str) -> Result<Warnings> {
        let name = managed_name(by, name)?;
        require_not_admin(&name)?;
        let _known = self.refresh_to_change_users()?;
        let mut accounts = self.users.accounts.write();
        self.catalog.delete_account(accounts.get(&name).ok_or_else(|| no_user(&name))?.user.id)?;
        accounts.remove(&name);
        drop(accounts);
        tracing::info!(user = name, "user dropped");
        self.disconnect_readers_without_right();
        let orphans =
            self.every_stream().into_iter().filter(|stream| stream.connect_user.as_ref() == Some(&name));
        let warnings = orphans.map(|stream| {
            Finding::warning(format!(
                "no one can read the stream {:?} now, and it still holds its log",
                stream.name
            ))
            .with_fix("drop the stream, or create the user again")
        });
        Ok(warnings.collect())
    }

    fn change_account(&self, name: &str, change: impl FnOnce(&mut Account)) -> Result<()> {
        require_not_admin(name)?;
        let _known = self.refresh_to_change_users()?;
        let mut accounts = self.users.accounts.write();
        let account = accounts.get_mut(name).ok_or_else(|| no_user(name))?;
        let mut changed = account.clone();
        change(&mut changed);
        self.catalog.update_account(changed.user.id, name, changed.has_capture, &changed.secret)?;
        *account = changed;
        Ok(())
    }

    fn refresh_to_change_users(&self) -> Result<MutexGuard<'_, Revisions>> {
        self.require_primary("managing users").and_then(|()| self.refresh())
    }

    pub(crate) fn disconnect_readers_without_right(&self) {
        for stream in self.every_stream() {
            let mut state = stream.state.lock();
            let reader = state.seat.as_ref().and_then(|seat| seat.reader.as_ref());
            if reader.is_some_and(|reader| self.users.require_reader(reader, &stream).is_err()) {
                stream.unseat(&mut state, Ending::Revoked);
            }
        }
    }
}
