//! The certificate of both ports.

use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rowcast_model::{Error, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{InconsistentKeys, ServerConfig};

use crate::TlsFiles;

/// Sets no ALPN protocol, as the two ports speak different ones. It also gives the server's own
/// certificate in PEM form, without whatever else its file holds.
pub fn load(files: &TlsFiles) -> Result<(Arc<ServerConfig>, String)> {
    let (certificate_path, key_path) = (files.certificate.display(), files.key.display());
    let chain = CertificateDer::pem_slice_iter(&read("tls_cert", &files.certificate)?).collect();
    let chain = Result::<Vec<_>, _>::ok(chain).filter(|chain| !chain.is_empty()).ok_or_else(|| {
        Error::failed(format!("tls_cert {certificate_path} holds no certificate"))
            .with_fix("give a PEM file, which has a line -----BEGIN CERTIFICATE-----")
    })?;
    let own = format!(
        "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
        BASE64_STANDARD.encode(&chain[0])
    );
    let key = PrivateKeyDer::from_pem_slice(&read("tls_key", &files.key)?).map_err(|_| {
        Error::failed(format!("tls_key {key_path} holds no unencrypted private key"))
            .with_fix("give a PEM file; `openssl pkey -in OLD -out NEW` removes a passphrase")
    })?;
    #[allow(deprecated, reason = "it lacks only post-quantum key exchange, and needs just a C compiler")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    config.map(|config| (Arc::new(config), own)).map_err(|error| match error {
        rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => {
            Error::failed(format!("tls_key {key_path} is not the key of tls_cert {certificate_path}"))
                .with_fix("give the matching key, and put the server's own certificate first in its file")
        }
        _ => {
            Error::failed(format!("cannot use tls_cert {certificate_path} with tls_key {key_path}: {error}"))
                .with_fix("use an X.509 version 3 certificate with an RSA, P-256, P-384 or Ed25519 key")
        }
    })
}

fn read(setting: &str, path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| {
        Error::failed(format!("cannot read {setting} {}: {error}", path.display()))
            .with_fix(format!("set {setting} under [listen] to a file that this user may read"))
    })
}
