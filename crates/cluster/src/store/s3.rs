//! A bucket of S3, or of a server that speaks its protocol, as a store.

use std::ffi::OsString;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig};
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_net::UrlForm;
use tokio::runtime::Runtime;

use super::Store;

const FORM: UrlForm = UrlForm { example: "s3://KEY:SECRET@BUCKET/PREFIX?region=REGION" };
const PARAMETERS: [&str; 3] = ["endpoint", "region", "credentials"];
/// Enough for a piece of 8 MB at 1 MB a second.
const REQUEST_TIMEOUT: &str = "10s";
const CONNECT_TIMEOUT: &str = "3s";
/// Those who use the store try again by themselves, and show why.
const RETRY_FOR: Duration = Duration::from_secs(2);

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
        let mut given = FORM.split(url, &PARAMETERS)?;
        let name = given.remove("host").ok_or_else(|| FORM.malformed("bucket is missing"))?;
        if given.contains_key("port") {
            return Err(Error::usage("the URL has a port where its bucket belongs")
                .with_fix("write s3://BUCKET/PREFIX?endpoint=https://HOST:PORT"));
        }
        let mut builder = from_variables(variables, given.contains_key("user"))
            .with_bucket_name(&name)
            .with_config(Key::Client(ClientConfigKey::Timeout), REQUEST_TIMEOUT)
            .with_config(Key::Client(ClientConfigKey::ConnectTimeout), CONNECT_TIMEOUT)
            .with_retry(RetryConfig { max_retries: 3, retry_timeout: RETRY_FOR, ..RetryConfig::default() });
        let parts = [
            ("user", Key::AccessKeyId),
            ("password", Key::SecretAccessKey),
            ("endpoint", Key::S3Endpoint),
            ("region", Key::Region),
        ];
        for (part, key) in parts {
            builder = given
                .remove(part)
                .into_iter()
                .fold(builder, |builder, value| builder.with_config(key, value));
        }
        if let Some(endpoint) =
            [Key::S3Endpoint, Key::Endpoint].iter().find_map(|key| builder.get_config_value(key))
        {
            let is_url =
                reqwest::Url::parse(&endpoint).is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
            if !is_url || endpoint.contains('@') {
                return Err(
                    Error::usage("the endpoint is not valid").with_fix("write endpoint=https://HOST:PORT")
                );
            }
            builder = builder.with_allow_http(endpoint.starts_with("http://"));
        }
        require_credentials(&builder, given.remove("credentials").as_deref())?;
        let prefix = given.remove("dbname").unwrap_or_default().trim_matches('/').to_owned();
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

    /// The crate's own text has the time that each try took, and the server's answer, which may quote a key.
    fn explain(&self, step: &str, name: &str, error: &object_store::Error) -> Error {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        let root =
            std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last();
        let root = root.map(ToString::to_string).unwrap_or_default();
        let why = root.split(['<', '\n']).next().unwrap_or_default().trim_end_matches([' ', ':']);
        let (kind, fix) = match error {
            PermissionDenied { .. } | Unauthenticated { .. } => (
                ErrorKind::Failed,
                "check the keys and the region, and that they may get, put, list and delete there",
            ),
            NotFound { .. } => (ErrorKind::Failed, "make the bucket, or check its name"),
            _ => (ErrorKind::Unreachable, "check the store's endpoint and region, and that it is up"),
        };
        Error::new(kind, format!("cannot {step} {}: {why}", self.locate(name))).with_fix(fix)
    }
}

/// As the crate's `from_env`, but a session token belongs to the keys beside it.
fn from_variables(
    variables: impl Iterator<Item = (OsString, OsString)>,
    has_own_keys: bool,
) -> AmazonS3Builder {
    let settings = variables.filter_map(|(name, value)| {
        let key: Key =
            name.to_str().filter(|name| name.starts_with("AWS_"))?.to_ascii_lowercase().parse().ok()?;
        Some((key, value.into_string().ok()?)).filter(|_| !(has_own_keys && key == Key::Token))
    });
    settings.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value))
}

/// With none, the crate would ask the machine's metadata address, and hang where there is no such thing.
fn require_credentials(builder: &AmazonS3Builder, chosen: Option<&str>) -> Result<()> {
    let ways = [
        Key::AccessKeyId,
        Key::WebIdentityTokenFile,
        Key::ContainerCredentialsRelativeUri,
        Key::ContainerCredentialsFullUri,
    ];
    match chosen {
        Some("instance") => Ok(()),
        None if ways.iter().any(|key| builder.get_config_value(key).is_some()) => Ok(()),
        _ => Err(Error::usage("the store has no credentials").with_fix(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, write s3://KEY:SECRET@BUCKET, or on EC2 add ?credentials=instance",
        )),
    }
}

impl Store for Bucket {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let folder = name.rsplit_once('/').map_or("", |(folder, _)| folder);
        self.call("write to", folder, async |client| {
            client.put(&self.path(name), bytes.into()).await.map(drop)
        })
    }

    fn get(&self, name: &str, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        self.call("read", name, async |client| match client.get_range(&self.path(name), range).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            read => read.map(|bytes| Some(bytes.into())),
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
            client.delete_stream(futures::stream::iter(paths).boxed()).try_for_each(async |_| Ok(())).await
        })
    }

    fn locate(&self, name: &str) -> String {
        format!("s3://{}/{}", self.name, self.path(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_comes_before_the_variables_and_one_of_them_must_have_keys() {
        let variables = [
            ("AWS_ENDPOINT_URL_S3", "https://other"),
            ("AWS_ACCESS_KEY_ID", "theirs"),
            ("AWS_SESSION_TOKEN", "t"),
        ];
        let settings = |url, count| {
            let bucket = Bucket::open(
                url,
                variables.iter().take(count).map(|(name, value)| (name.into(), value.into())),
            )?;
            Ok([Key::S3Endpoint, Key::AccessKeyId, Key::Token]
                .map(|key| bucket.builder.get_config_value(&key).unwrap_or_default())
                .join(" "))
        };
        assert_eq!(
            settings("s3://ours:secret@b?endpoint=https://own", 3).as_deref(),
            Ok("https://own ours ")
        );
        assert_eq!(settings("s3://b", 3).as_deref(), Ok("https://other theirs t"));
        assert_eq!(
            settings("s3://b", 1).map_err(|error: Error| error.cause),
            Err("the store has no credentials".into())
        );
    }
}
