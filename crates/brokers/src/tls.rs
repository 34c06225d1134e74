//! The certificates of the sinks that use rustls.

use std::io;
use std::sync::Arc;

use rowcast_model::{Error, Result};
use rowcast_sinks::Options;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

/// They are read for each connection, so that a renewed certificate needs no restart.
#[derive(Clone)]
pub struct TlsFiles {
    authorities: Option<String>,
    /// A certificate and its key.
    identity: Option<(String, String)>,
}

impl TlsFiles {
    pub fn new(options: &Options) -> Result<Self> {
        let path = |key| options.text(key).map(str::to_owned);
        let identity = match (path("cert_file"), path("key_file")) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => {
                return Err(Error::usage("only one of the options cert_file and key_file is given")
                    .with_fix("give both, or neither"));
            }
        };
        Ok(Self { authorities: path("ca_file"), identity })
    }

    pub fn are_given(&self) -> bool {
        self.authorities.is_some() || self.identity.is_some()
    }

    pub fn for_rustls(&self) -> Result<ClientConfig> {
        let failed = |error: rustls::Error| {
            Error::failed(format!("cannot set up TLS: {error}"))
                .with_fix("check that key_file holds the key of cert_file")
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.trusted()?);
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder.map_err(failed)?.with_root_certificates(roots);
        let Some((chain, key)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_file(key).map_err(|_| unreadable_key())?;
        builder.with_client_auth_cert(certificates("cert_file", chain)?, key).map_err(failed)
    }

    pub fn for_ureq(&self) -> Result<TlsConfig> {
        let convert = |all: Vec<CertificateDer<'_>>| -> Vec<_> {
            all.iter().map(|certificate| Certificate::from_der(certificate).to_owned()).collect()
        };
        let mut identity = None;
        if let Some((chain, key)) = &self.identity {
            // Finds a key that does not fit, with a better message.
            self.for_rustls()?;
            let key = std::fs::read(key).ok().and_then(|pem| PrivateKey::from_pem(&pem).ok());
            let chain = convert(certificates("cert_file", chain)?);
            identity = Some(ClientCert::new_with_certs(&chain, key.ok_or_else(unreadable_key)?));
        }
        let roots = RootCerts::new_with_certs(&convert(self.trusted()?));
        let builder = TlsConfig::builder().unversioned_rustls_crypto_provider(provider());
        Ok(builder.root_certs(roots).client_cert(identity).build())
    }

    fn trusted(&self) -> Result<Vec<CertificateDer<'static>>> {
        match &self.authorities {
            Some(path) => certificates("ca_file", path),
            None => Ok(rustls_native_certs::load_native_certs().certs),
        }
    }
}

#[allow(deprecated, reason = "it lacks only post-quantum key exchange, and needs just a C compiler")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn certificates(option: &str, path: &str) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    read.ok().filter(|found| !found.is_empty()).ok_or_else(|| unreadable("a certificate", option))
}

fn unreadable_key() -> Error {
    unreadable("an unencrypted key", "key_file")
}

fn unreadable(what: &str, option: &str) -> Error {
    Error::failed(format!("cannot read {what} from the file that the option {option} names"))
        .with_fix("check that the file exists, may be read, and is in PEM form")
}

pub fn cause_of(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

/// Trying again would not mend it.
pub fn failure(destination: &str, error: &rustls::Error) -> Error {
    match error {
        rustls::Error::InvalidCertificate(_) => {
            Error::failed(format!("the certificate of {destination} is not trusted: {error}")).with_fix(
                "use a host name that is in the certificate, and name a private authority with the option ca_file",
            )
        }
        _ => Error::failed(format!("TLS with {destination} failed: {error}")).with_fix(
            "check that it speaks TLS on that port; if it wants a client certificate, set cert_file and key_file",
        ),
    }
}
