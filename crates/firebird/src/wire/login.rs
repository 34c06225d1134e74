//! From an open socket to an attached database.

use rowcast_model::{Error, ErrorKind, Result};

use super::channel::Channel;
use super::error::unexpected;
use super::op;
use super::srp::Srp;
use crate::config::{Config, WireCrypt};

const PLUGINS: [&str; 2] = ["Srp256", "Srp"];
/// That of Firebird 3, which later versions still speak.
const PROTOCOL: u32 = 0xffff_800d;
const GENERIC_ARCHITECTURE: u32 = 1;
/// The mode in which a request may name the object that the one before it made.
const LAZY_SEND: u32 = 5;
const MAX_ROUNDS: usize = 8;
/// With `DataTypeCompatibility`, the server would round these or drop their zones. Firebird 3 ignores this.
const NATIVE_TYPES: &str = "INT128 TO NATIVE;DECFLOAT TO NATIVE;TIME ZONE TO NATIVE;BOOLEAN TO NATIVE";

struct Login<'a> {
    config: &'a Config,
    srp: Srp,
    plugin: String,
    session_key: Option<Vec<u8>>,
}

/// Returns the database's handle.
pub fn attach(channel: &mut Channel, config: &Config) -> Result<u32> {
    let mut login = Login { config, srp: Srp::new()?, plugin: PLUGINS[0].into(), session_key: None };
    channel.put(&[op::CONNECT, op::ATTACH, 3, GENERIC_ARCHITECTURE]).put_string(config.database.as_bytes());
    channel.put(&[1]).put_string(&login.identification());
    channel.put(&[PROTOCOL, GENERIC_ARCHITECTURE, 0, LAZY_SEND, 2]);
    let acceptance = channel.operation()?;
    match acceptance {
        op::ACCEPT_DATA | op::CONDITIONAL_ACCEPT => {}
        op::RESPONSE => {
            return Err(channel.response_body()?.err().map_or(unexpected("a greeting"), Into::into));
        }
        op::REJECT => {
            return Err(Error::failed(format!("the server at {} refuses the protocol", config.address))
                .with_fix("use Firebird 3 or later, with Srp or Srp256 in AuthServer of firebird.conf"));
        }
        _ => {
            let cause = format!("what answers at {} is not Firebird 3 or later", config.address);
            return Err(Error::new(ErrorKind::Unreachable, cause).with_fix("check the host and port"));
        }
    }
    let (_version, _architecture, mode) = (channel.word()?, channel.word()?, channel.word()?);
    let (challenge, plugin) = (channel.string()?, channel.string()?);
    let (_is_authenticated, _keys) = (channel.word()?, channel.string()?);
    if mode & 0xff != LAZY_SEND {
        return Err(unexpected("a mode of the protocol"));
    }
    let token = login.answer(&plugin, &challenge)?;

    // A server that will encrypt finishes the login first. Any other does so while it attaches.
    let mut parameters = login.parameters();
    if acceptance == op::CONDITIONAL_ACCEPT {
        login.send(channel, &token);
        login.finish(channel)?;
        let key = login.session_key.take().ok_or_else(|| unexpected("a login with no key"))?;
        channel.put(&[op::CRYPT]).put_string(b"Arc4").put_string(b"Symmetric").encrypt(&key)?;
        channel.response()??;
    } else if config.wire_crypt == WireCrypt::Required {
        return Err(Error::failed(format!("the server at {} does not encrypt", config.address)).with_fix(
            "set WireCrypt = Enabled in firebird.conf, or take wirecrypt=required out of the URL",
        ));
    } else {
        parameter(&mut parameters, 84, token.as_bytes());
        parameter(&mut parameters, 85, PLUGINS.join(",").as_bytes());
        parameter(&mut parameters, 86, login.plugin.as_bytes());
    }
    channel.put(&[op::ATTACH, 0]).put_string(config.database.as_bytes()).put_string(&parameters);
    login.finish(channel)
}

impl Login<'_> {
    fn identification(&self) -> Vec<u8> {
        let mut items = Vec::new();
        let mut item = |tag: u8, value: &[u8]| items.extend([&[tag, value.len() as u8], value].concat());
        item(9, self.config.user.as_bytes());
        item(8, self.plugin.as_bytes());
        item(10, PLUGINS.join(",").as_bytes());
        for (number, piece) in self.srp.public_key().as_bytes().chunks(254).enumerate() {
            item(7, &[&[number as u8], piece].concat());
        }
        item(11, &(self.config.wire_crypt as u32).to_le_bytes());
        items
    }

    fn parameters(&self) -> Vec<u8> {
        const WIDE_LENGTHS: u8 = 2;
        let mut block = vec![WIDE_LENGTHS];
        // The first says that the others are in UTF-8.
        parameter(&mut block, 77, b"");
        parameter(&mut block, 48, b"UTF8");
        parameter(&mut block, 28, self.config.user.as_bytes());
        parameter(&mut block, 63, &3u32.to_le_bytes());
        parameter(&mut block, 71, &std::process::id().to_le_bytes());
        parameter(&mut block, 74, b"rowcast");
        parameter(&mut block, 93, NATIVE_TYPES.as_bytes());
        if let Some(role) = &self.config.role {
            parameter(&mut block, 60, role.as_bytes());
        }
        block
    }

    /// With no challenge, the server has turned to another plugin, which starts from our public key.
    fn answer(&mut self, plugin: &[u8], challenge: &[u8]) -> Result<String> {
        if !plugin.is_empty() {
            self.plugin = String::from_utf8_lossy(plugin).into_owned();
        }
        if !PLUGINS.contains(&self.plugin.as_str()) {
            return Err(Error::failed("Firebird accepts this user by neither Srp nor Srp256")
                .with_fix("check the password, and make the user with CREATE USER ... USING PLUGIN Srp"));
        }
        if challenge.is_empty() {
            return Ok(self.srp.public_key());
        }
        let password = self.config.password.as_deref().ok_or_else(|| {
            Error::failed("Firebird asks for a password, and none was given")
                .with_fix("give it in the URL (percent-encoded), or in ISC_PASSWORD")
        })?;
        let proof = self.srp.prove(&self.plugin, &account(&self.config.user), password, challenge)?;
        self.session_key = Some(proof.session_key);
        Ok(proof.text)
    }

    fn send(&self, channel: &mut Channel, token: &str) {
        channel.put(&[op::CONTINUE_LOGIN]).put_string(token.as_bytes()).put_string(self.plugin.as_bytes());
        channel.put_string(PLUGINS.join(",").as_bytes()).put_string(b"");
    }

    /// Answers challenges until the server gives its verdict.
    fn finish(&mut self, channel: &mut Channel) -> Result<u32> {
        for _ in 0..MAX_ROUNDS {
            match channel.operation()? {
                op::RESPONSE => return Ok(channel.response_body()??.handle),
                op::CONTINUE_LOGIN => {
                    let (challenge, plugin) = (channel.string()?, channel.string()?);
                    let (_plugins, _keys) = (channel.string()?, channel.string()?);
                    let token = self.answer(&plugin, &challenge)?;
                    self.send(channel, &token);
                }
                _ => break,
            }
        }
        Err(unexpected("a step of the login"))
    }
}

fn parameter(block: &mut Vec<u8>, tag: u8, value: &[u8]) {
    block.push(tag);
    block.extend((value.len() as u32).to_le_bytes());
    block.extend(value);
}

/// A user's name as the server stores it: it is folded as an identifier is.
fn account(user: &str) -> String {
    match user.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None if user.chars().all(|c| c.is_ascii_alphanumeric() || "_$".contains(c)) => user.to_uppercase(),
        None => user.into(),
    }
}
