//! `addresses.json` in the data directory, which tells commands where the server listens.
//!
//! The server holds a lock on it. So what a killed server left is never taken for an address to send a
//! password to.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use rowcast_model::{Error, Result};
use serde::{Deserialize, Serialize};

const FILE_NAME: &str = "addresses.json";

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
        let file = File::create(&path).and_then(|file| file.lock().map(|()| file));
        Ok(Self { file: file.map_err(|error| write_error(&path, &error))?, path })
    }

    pub fn publish(&mut self, addresses: Addresses) -> Result<()> {
        let text = serde_json::to_string(&addresses).map_err(io::Error::from);
        text.and_then(|text| self.file.write_all((text + "\n").as_bytes()))
            .map_err(|error| write_error(&self.path, &error))
    }
}

impl Drop for AddressFile {
    fn drop(&mut self) {
        // One that stays is unlocked, which says the same.
        let _ = fs::remove_file(&self.path);
    }
}

fn write_error(path: &Path, error: &io::Error) -> Error {
    Error::io(format_args!("write {}", path.display()), error)
}
