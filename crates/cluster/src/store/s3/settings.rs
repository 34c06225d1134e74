//! What a bucket's URL and the `AWS_` variables say.

use std::ffi::OsString;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{ClientConfigKey, RetryConfig};
use rowcast_model::{Error, Result};
use rowcast_net::UrlForm;

const FORM: UrlForm = UrlForm { example: "s3://KEY:SECRET@BUCKET/PREFIX?region=REGION" };
const PARAMETERS: [&str; 3] = ["endpoint", "region", "credentials"];
/// Enough for a piece of 8 MB at 1 MB a second.
const REQUEST_TIMEOUT: &str = "10s";
const CONNECT_TIMEOUT: &str = "3s";
/// Those who use the store try again by themselves, and show why.
const RETRY_FOR: Duration = Duration::from_secs(2);

/// With the bucket's name and the prefix.
pub fn read(
    url: &str,
    variables: impl Iterator<Item = (OsString, OsString)>,
) -> Result<(AmazonS3Builder, String, String)> {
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
        builder =
            given.remove(part).into_iter().fold(builder, |builder, value| builder.with_config(key, value));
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
    Ok((builder, name, prefix))
}

/// As the crate's `from_env`, but an empty variable is not set, and a session token belongs to the keys beside it.
fn from_variables(
    variables: impl Iterator<Item = (OsString, OsString)>,
    has_own_keys: bool,
) -> AmazonS3Builder {
    let settings = variables.filter_map(|(name, value)| {
        let key: Key =
            name.to_str().filter(|name| name.starts_with("AWS_"))?.to_ascii_lowercase().parse().ok()?;
        let value = value.into_string().ok().filter(|value| !value.is_empty())?;
        Some((key, value)).filter(|_| !(has_own_keys && key == Key::Token))
    });
    settings.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value))
}

/// With none, or half of a pair, the crate would ask the machine's metadata address, and hang where there is no such thing.
fn require_credentials(builder: &AmazonS3Builder, chosen: Option<&str>) -> Result<()> {
    let ways: [&[Key]; 4] = [
        &[Key::AccessKeyId, Key::SecretAccessKey],
        &[Key::WebIdentityTokenFile, Key::RoleArn],
        &[Key::ContainerCredentialsRelativeUri],
        &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
    ];
    let is_set = |key| builder.get_config_value(key).is_some();
    match chosen {
        Some("instance") => Ok(()),
        None if ways.iter().any(|keys| keys.iter().all(is_set)) => Ok(()),
        _ => Err(Error::usage("the store has no credentials").with_fix(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, write s3://KEY:SECRET@BUCKET, or on EC2 add ?credentials=instance",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The endpoint, the key and the token, or why there are none. Each variable is `NAME=VALUE`, less `AWS_`.
    fn chosen(url: &str, variables: &str) -> String {
        let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
        match read(url, pairs.map(|(name, value)| (format!("AWS_{name}").into(), value.into()))) {
            Ok((builder, ..)) => [Key::S3Endpoint, Key::AccessKeyId, Key::Token]
                .map(|key| builder.get_config_value(&key).unwrap_or("-".into()))
                .join(" "),
            Err(error) => error.cause,
        }
    }

    #[test]
    fn the_url_comes_before_the_variables_and_an_empty_one_is_not_set() {
        let all = "ENDPOINT_URL_S3=https://other ACCESS_KEY_ID=theirs SECRET_ACCESS_KEY=s SESSION_TOKEN=t";
        assert_eq!(chosen("s3://ours:secret@b?endpoint=https://own", all), "https://own ours -");
        assert_eq!(chosen("s3://b", all), "https://other theirs t");
        let blanks = "ENDPOINT_URL_S3= ACCESS_KEY_ID=theirs SECRET_ACCESS_KEY=s SESSION_TOKEN=";
        assert_eq!(chosen("s3://b", blanks), "- theirs -");
    }

    #[test]
    fn half_of_a_pair_of_variables_is_no_credentials() {
        for (half, other) in [
            ("ACCESS_KEY_ID=k", "SECRET_ACCESS_KEY=s"),
            ("WEB_IDENTITY_TOKEN_FILE=f", "ROLE_ARN=r"),
            ("CONTAINER_CREDENTIALS_FULL_URI=u", "CONTAINER_AUTHORIZATION_TOKEN_FILE=f"),
        ] {
            assert_eq!(chosen("s3://b", half), "the store has no credentials");
            assert!(chosen("s3://b", &format!("{half} {other}")).starts_with("- "), "{half}");
        }
    }
}
