//! Where the pieces of segments are kept. Each is written once, under a name that is never used again.

mod directory;
mod s3;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rowcast_model::{Error, Result};

/// A name is a relative path, with slashes. The first object in a top folder must be directly in it: a folder
/// that is missing after that means that the store is away.
pub trait Store: Send + Sync {
    /// Durable on return.
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()>;
    /// `None` if there is no such object. Fewer bytes if it is shorter.
    fn get(&self, name: &str, range: Range<u64>) -> Result<Option<Vec<u8>>>;
    /// The last part of each name.
    fn list(&self, folder: &str) -> Result<Vec<String>>;
    /// One that is gone already is no error.
    fn remove(&self, names: &[String]) -> Result<()>;
    /// Where a person would look for it, with no secret in it.
    fn locate(&self, name: &str) -> String;
}

/// An `s3://` URL, or a path, which starts at `directory` if it is relative. It does not connect.
pub fn open(url: &str, directory: &Path) -> Result<Arc<dyn Store>> {
    match url.trim().split_once("://") {
        Some((scheme, _)) if scheme.eq_ignore_ascii_case("s3") => {
            Ok(Arc::new(s3::Bucket::open(url, std::env::vars_os())?))
        }
        None if !url.trim().is_empty() && !url.contains('@') && !url.starts_with("s3:") => {
            Ok(Arc::new(directory::Directory::new(directory.join(url))))
        }
        _ => Err(Error::usage("this is not a store")
            .with_fix("write s3://BUCKET/PREFIX, or the path of a directory")),
    }
}
