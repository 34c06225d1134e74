use std::borrow::Cow;

use data_encoding::HEXLOWER;

use super::inflate;
use crate::wire::Input;

/// A statement, with the settings of the session that ran it.
pub struct Query<'a> {
    pub session: u32,
    pub has_failed: bool,
    pub database: &'a [u8],
    pub sql: Cow<'a, [u8]>,
    settings: &'a [u8],
}

pub struct Settings {
    pub sql_mode: u64,
    pub client_collation: u16,
    pub server_collation: u16,
}

impl<'a> Query<'a> {
    #[inline]
    pub fn parse(mut body: &'a [u8], is_compressed: bool) -> Option<Self> {
        let (session, _seconds_taken) = (body.take_u32()?, body.take_u32()?);
        let (database_bytes, error, settings_bytes) = (body.take_u8()?, body.take_u16()?, body.take_u16()?);
        let (settings, database) =
            (body.take_bytes(settings_bytes.into())?, body.take_bytes(database_bytes.into())?);
        let sql = body.get(1..)?;
        let sql = if is_compressed { Cow::Owned(inflate(sql)?) } else { Cow::Borrowed(sql) };
        Some(Self { session, has_failed: error != 0, database, sql, settings })
    }

    /// Servers write these before any setting of their own.
    pub fn settings(&self) -> Settings {
        let mut settings = Settings { sql_mode: 0, client_collation: 0, server_collation: 0 };
        let mut rest = self.settings;
        let mut take_one = || {
            match rest.take_u8()? {
                0 | 3 => drop(rest.take_u32()?),
                1 => settings.sql_mode = rest.take_uint(8)?,
                6 => drop(rest.take_counted()?),
                4 => {
                    settings.client_collation = rest.take_u16()?;
                    settings.server_collation = rest.take_u16().and(rest.take_u16())?;
                }
                _ => return None,
            }
            Some(())
        };
        while take_one().is_some() {}
        settings
    }
}

/// Of the event that prepares an XA transaction: whether it commits it as well, and the transaction's name as
/// `Statement::EndPrepared` has it.
pub fn prepared_name(mut body: &[u8]) -> Option<(bool, String)> {
    let (commits, format) = (body.take_u8()? != 0, body.take_u32()? as i32);
    let mut name = String::new();
    for length in [body.take_u32()?, body.take_u32()?] {
        HEXLOWER.encode_append(body.take_bytes(length as usize)?, &mut name);
        name.push(',');
    }
    Some((commits, format!("{name}{format}")))
}
