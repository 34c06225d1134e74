//! The headers of Standard Webhooks.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use ring::{digest, hmac};
use rowcast_model::{Error, Result};

/// The standard's least.
const SHORTEST_SECRET: usize = 24;

/// The same exactly when the sink and the body are.
pub fn message_id(sink: &str, body: &[u8]) -> String {
    let mut hash = digest::Context::new(&digest::SHA256);
    [sink.as_bytes(), b"\n", body].into_iter().for_each(|part| hash.update(part));
    format!("msg_{}", data_encoding::HEXLOWER.encode(&hash.finish().as_ref()[..16]))
}

/// Has several keys while one replaces another.
#[derive(Clone)]
pub struct Signer(Vec<hmac::Key>);

impl Signer {
    pub fn new(secrets: &str) -> Result<Self> {
        let mistake = |cause: &str| {
            Error::usage(cause).with_fix("make one with: echo whsec_$(openssl rand -base64 32)")
        };
        let key = |secret: &str| {
            let text = secret.strip_prefix("whsec_").unwrap_or(secret).trim_end_matches('=');
            let bytes =
                BASE64_STANDARD_NO_PAD.decode(text).map_err(|_| mistake("the secret is not base64"))?;
            if bytes.len() < SHORTEST_SECRET {
                return Err(mistake(&format!("the secret has fewer than {SHORTEST_SECRET} bytes")));
            }
            Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
        };
        let keys = secrets.split_whitespace().map(key).collect::<Result<Vec<_>>>()?;
        if keys.is_empty() { Err(mistake("the secret is empty")) } else { Ok(Self(keys)) }
    }

    pub fn sign(&self, id: &str, timestamp: u64, body: &[u8]) -> String {
        let sign = |key| {
            let mut code = hmac::Context::with_key(key);
            code.update(format!("{id}.{timestamp}.").as_bytes());
            code.update(body);
            format!("v1,{}", BASE64_STANDARD.encode(code.sign()))
        };
        self.0.iter().map(sign).collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_of_the_standard_is_signed_as_published() {
        let (secret, published) =
            ("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
        let sign = |secrets: &str| {
            let signer = Signer::new(secrets).unwrap();
            signer.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, br#"{"test": 2432232314}"#)
        };
        assert_eq!(sign(secret), published);
        let other = BASE64_STANDARD.encode([7; 32]);
        assert_eq!(sign(&format!("{other} {secret}")), format!("{} {published}", sign(&other)));
        assert!(Signer::new(" ").is_err());
    }

    #[test]
    fn an_id_depends_on_the_sink_and_the_body() {
        assert_eq!(message_id("a", b"[1]"), message_id("a", b"[1]"));
        assert_ne!(message_id("a", b"[1]"), message_id("b", b"[1]"));
        assert_ne!(message_id("a", b"[1]"), message_id("a", b"[2]"));
    }
}
