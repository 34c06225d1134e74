//! TLS settings for each `sslmode`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rowcast_model::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Debug)]
pub struct Tls {
    pub mode: SslMode,
    /// A file, or the word `system`.
    root: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl Tls {
    /// From `sslmode`, `sslrootcert`, `sslcert` and `sslkey`. `usual_file` stands in for the last three.
    pub fn from_parameters(
        mut take: impl FnMut(&str) -> Option<String>,
        usual_file: impl Fn(&str) -> Option<PathBuf>,
    ) -> Result<Self> {
        let [root, certificate, key] = ["sslrootcert", "sslcert", "sslkey"]
            .map(|name| take(name).map(PathBuf::from).or_else(|| usual_file(name)));
        let mode = ssl_mode(take("sslmode").as_deref(), root.as_deref() == Some(Path::new("system")))?;
        Ok(Self { mode, root, certificate, key })
    }
}

fn ssl_mode(text: Option<&str>, trusts_system: bool) -> Result<SslMode> {
    Ok(match text {
        None if trusts_system => SslMode::VerifyFull,
        Some("disable") => SslMode::Disable,
        None | Some("allow" | "prefer") => SslMode::Prefer,
        Some("require") => SslMode::Require,
        Some("verify-ca") => SslMode::VerifyCa,
        Some("verify-full") => SslMode::VerifyFull,
        Some(other) => {
            return Err(Error::usage(format!("sslmode {other:?} is unknown"))
                .with_fix("use disable, allow, prefer, require, verify-ca or verify-full"));
        }
    })
}

pub(crate) fn client(config: &Tls, host: &str) -> Result<ClientConnection> {
    let failed = |error: rustls::Error| Error::failed(format!("cannot set up TLS: {error}"));
    #[allow(
        deprecated,
        reason = "it lacks only post-quantum key exchange, and builds with a C compiler alone"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = Verifier {
        trust: trust(config)?,
        checks_name: config.mode == SslMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(failed)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let settings = match (&config.certificate, &config.key) {
        (Some(certificate), Some(key)) => {
            let key = PrivateKeyDer::from_pem_file(key).map_err(|_| unreadable(key, "an unencrypted key"))?;
            builder.with_client_auth_cert(certificates(certificate)?, key).map_err(failed)?
        }
        (Some(_), None) => return Err(Error::usage("sslcert is given without sslkey")),
        (None, _) => builder.with_no_client_auth(),
    };
    let name = ServerName::try_from(host.to_owned())
        .map_err(|_| Error::usage(format!("{host:?} is not a host name that TLS allows")))?;
    ClientConnection::new(Arc::new(settings), name).map_err(failed)
}

fn unreadable(path: &Path, what: &str) -> Error {
    Error::failed(format!("cannot read {what} from {}", path.display()))
        .with_fix("check that the file exists, may be read, and is in PEM form")
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    read.ok().filter(|found| !found.is_empty()).ok_or_else(|| unreadable(path, "a certificate"))
}

#[derive(Debug)]
struct Trust {
    roots: RootCertStore,
    /// A self-signed server certificate is its own root, which path building does not allow.
    pinned: Vec<CertificateDer<'static>>,
}

/// As in libpq, `require` checks the certificate too if a root is given.
fn trust(config: &Tls) -> Result<Option<Trust>> {
    let pinned = match config.root.as_deref() {
        _ if config.mode < SslMode::Require => return Ok(None),
        Some(path) if path != Path::new("system") => certificates(path)?,
        None if config.mode == SslMode::Require => return Ok(None),
        _ if config.mode == SslMode::VerifyFull => rustls_native_certs::load_native_certs().certs,
        _ => {
            return Err(Error::usage(
                "anyone can get a certificate from the system's roots, so the name must be checked",
            )
            .with_fix("use sslmode=verify-full, or name your own root with sslrootcert=FILE"));
        }
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(pinned.iter().cloned());
    Ok(Some(Trust { roots, pinned }))
}

#[derive(Debug)]
struct Verifier {
    trust: Option<Trust>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(Trust { roots, pinned }) = &self.trust {
            let parsed = ParsedCertificate::try_from(certificate)?;
            if !pinned.iter().any(|pinned| pinned == certificate) {
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    roots,
                    intermediates,
                    now,
                    self.algorithms.all,
                )?;
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
