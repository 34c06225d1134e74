//! A bucket of S3, or of a server that speaks its protocol, as a store.

mod failure;
mod settings;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutPayload};
use rowcast_model::{Error, Result};
use tokio::runtime::Runtime;

use super::Store;

/// Amazon's advice for a request of this size is to make it again after this time.
const SMALL_BYTES: u64 = 512 << 10;
const SMALL_PATIENCE: Duration = Duration::from_secs(2);

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).thread_name("store").enable_all().build()
});

pub struct Bucket {
    builder: AmazonS3Builder,
    /// Made at the first use, as a command may only want the config checked.
    client: OnceLock<Result<AmazonS3>>,
    name: String,
    prefix: String,
}

impl Bucket {
    pub fn open(url: &str, variables: impl Iterator<Item = (OsString, OsString)>) -> Result<Self> {
        let (builder, name, prefix) = settings::read(url, variables)?;
        Ok(Self { builder, client: OnceLock::new(), name, prefix })
    }

    fn path(&self, name: &str) -> Path {
        Path::from(format!("{}/{name}", self.prefix))
    }

    fn connect(&self) -> Result<AmazonS3> {
        // It fails only if one is installed already.
        #[allow(deprecated, reason = "it is the provider of every other connection")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        self.builder.clone().build().map_err(|error| self.explain("use", "", &error))
    }

    fn call<T>(
        &self,
        step: &str,
        name: &str,
        work: impl AsyncFnOnce(&AmazonS3) -> object_store::Result<T>,
    ) -> Result<T> {
        let runtime = RUNTIME.as_ref().map_err(|error| Error::io("start a thread", error))?;
        let client = self.client.get_or_init(|| self.connect()).as_ref().map_err(Error::clone)?;
        runtime.block_on(work(client)).map_err(|error| self.explain(step, name, &error))
    }

    fn explain(&self, step: &str, name: &str, error: &object_store::Error) -> Error {
        failure::explain(error).during(format_args!("cannot {step} {}", self.locate(name)))
    }
}

/// The crate waits for a small request as for a large one, and that is longer than a lease.
async fn promptly<T>(bytes: u64, request: impl AsyncFn() -> T) -> T {
    if bytes < SMALL_BYTES
        && let Ok(answer) = tokio::time::timeout(SMALL_PATIENCE, request()).await
    {
        return answer;
    }
    request().await
}

impl Store for Bucket {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let folder = name.rsplit_once('/').map_or("", |(folder, _)| folder);
        let (path, size, payload) = (self.path(name), bytes.len() as u64, PutPayload::from(bytes));
        self.call("write to", folder, async |client| {
            promptly(size, async || client.put(&path, payload.clone()).await.map(drop)).await
        })
    }

    fn get(&self, name: &str, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        let (path, size) = (self.path(name), range.end - range.start);
        self.call("read", name, async |client| {
            match promptly(size, async || client.get_range(&path, range.clone()).await).await {
                Err(error) if failure::is_missing_object(&error) => Ok(None),
                Err(error) if failure::is_past_the_end(&error) => Ok(Some(Vec::new())),
                read => read.map(|bytes| Some(bytes.into())),
            }
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.call("list", folder, async |client| {
            let objects = client.list(Some(&self.path(folder)));
            objects
                .map_ok(|object| object.location.filename().unwrap_or_default().to_owned())
                .try_collect()
                .await
        })
    }

    fn remove(&self, names: &[String]) -> Result<()> {
        let paths = Vec::from_iter(names.iter().map(|name| Ok(self.path(name))));
        self.call("remove from", "", async |client| {
            let mut removals = client.delete_stream(futures::stream::iter(paths).boxed());
            while let Some(removal) = removals.next().await {
                // Amazon takes that for a success, and some other servers do not.
                if !removal.as_ref().is_err_and(failure::is_missing_object) {
                    removal?;
                }
            }
            Ok(())
        })
    }

    fn locate(&self, name: &str) -> String {
        format!("s3://{}/{}", self.name, self.path(name))
    }
}
