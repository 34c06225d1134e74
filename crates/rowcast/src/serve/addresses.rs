//! `addresses.json` in the data directory, which tells commands where the server listens.
//!
//! The server holds a lock on it. So what a killed server left is never taken for an address to send a
//! password to.

use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use rowcast_model::{Error, Result};
use serde::{Deserialize, Serialize};

const FILE_NAME: &str = "addresses.json";
/// More than any addresses take.
const WIDTH: usize = 255;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Addresses {
    pub sql: SocketAddr,
    pub http: SocketAddr,
    pub tls: bool,
    pub pid: u32,
}

impl Addresses {
    pub fn manager_url(&self) -> String {
        format!("{}://{}/", if self.tls { "https" } else { "http" }, reachable(self.http))
    }
}

pub enum Presence {
    Listening(Addresses),
    Starting,
    Stopped,
    /// The data directory cannot be seen from here.
    Unknown,
}

pub fn look_up(data_dir: &Path) -> Presence {
    match File::open(data_dir.join(FILE_NAME)) {
        Ok(file) if matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) => {
            serde_json::from_reader(io::BufReader::new(file)).map_or(Presence::Starting, Presence::Listening)
        }
        Ok(_) => Presence::Stopped,
        Err(error) if error.kind() == io::ErrorKind::NotFound && data_dir.exists() => Presence::Stopped,
        Err(_) => Presence::Unknown,
    }
}

/// Where a program on this machine reaches a listener.
pub fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(ip) if ip.is_unspecified() => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}

pub struct AddressFile {
    file: File,
    path: PathBuf,
}

impl AddressFile {
    /// Only for the holder of the data directory.
    pub fn claim(data_dir: &Path) -> Result<Self> {
        let path = data_dir.join(FILE_NAME);
        // Blanked and not truncated: on a full disk, capture would take the block that is freed.
        let file = File::options().write(true).create(true).truncate(false).open(&path);
        let file =
            file.and_then(|mut file| overwrite(&mut file, "").and_then(|()| file.lock()).map(|()| file));
        Ok(Self { file: file.map_err(|error| write_error(&path, &error))?, path })
    }

    pub fn publish(&mut self, addresses: Addresses) -> Result<()> {
        let text = serde_json::to_string(&addresses).map_err(io::Error::from);
        text.and_then(|text| overwrite(&mut self.file, &text))
            .map_err(|error| write_error(&self.path, &error))
    }
}

impl Drop for AddressFile {
    fn drop(&mut self) {
        // One that stays is unlocked, which says the same.
        let _ = fs::remove_file(&self.path);
    }
}

fn overwrite(file: &mut File, text: &str) -> io::Result<()> {
    file.rewind()?;
    file.write_all(format!("{text:WIDTH$}\n").as_bytes())
}

fn write_error(path: &Path, error: &io::Error) -> Error {
    Error::io(format_args!("write {}", path.display()), error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_hides_what_a_killed_server_left_and_holds_the_room_to_publish() {
        let directory = tempfile::tempdir().unwrap();
        let (data_dir, path) = (directory.path(), directory.path().join(FILE_NAME));
        let address = "[1111:2222:3333:4444:5555:6666:7777:8888%4294967295]:65535".parse().unwrap();
        let addresses = Addresses { sql: address, http: address, tls: false, pid: u32::MAX };
        fs::write(&path, serde_json::to_string(&addresses).unwrap()).unwrap();

        let mut file = AddressFile::claim(data_dir).unwrap();
        let claimed_bytes = path.metadata().unwrap().len();
        assert!(matches!(look_up(data_dir), Presence::Starting));
        file.publish(addresses).unwrap();
        assert!(matches!(look_up(data_dir), Presence::Listening(_)));
        assert_eq!(path.metadata().unwrap().len(), claimed_bytes);
    }
}
