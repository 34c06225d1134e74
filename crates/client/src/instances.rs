//! The instances of a cluster that a client knows, and which to ask for a stream.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::endpoint::Endpoint;
use crate::{Error, ErrorKind, Result};

/// Far more than a cluster has, so that a server cannot make the list grow for ever.
const MOST_INSTANCES: usize = 256;

#[derive(Clone)]
pub struct Instances(Arc<Mutex<Known>>);

struct Known {
    all: Vec<Endpoint>,
    /// Which of them to ask next, if not the first.
    by_stream: HashMap<String, usize>,
}

impl Instances {
    pub fn new(all: Vec<Endpoint>) -> Self {
        Self(Arc::new(Mutex::new(Known { all, by_stream: HashMap::new() })))
    }

    pub fn all(&self) -> Vec<Endpoint> {
        self.known().all.clone()
    }

    pub fn for_stream(&self, stream: &str) -> Endpoint {
        let known = self.known();
        known.all[known.by_stream.get(stream).copied().unwrap_or(0)].clone()
    }

    /// Turns to the next, unless another thread has turned already.
    pub fn pass_over(&self, stream: &str, failed: &Endpoint) {
        let known = &mut *self.known();
        if known.all.len() > 1 {
            let place = known.by_stream.entry(stream.into()).or_default();
            *place = (*place + usize::from(known.all[*place].url == failed.url)) % known.all.len();
        }
    }

    /// `location` is the same request on the instance that serves the stream.
    pub fn follow(&self, stream: &str, from: &Endpoint, location: &str) -> Result<()> {
        let to = Endpoint::parse(location.split_once("/v1/streams/").map_or("", |(url, _)| url)).map_err(
            |_| {
                Error::new(
                    ErrorKind::Failed,
                    format!("{} redirects to something that is not Rowcast", from.url),
                )
            },
        )?;
        if from.is_tls && !to.is_tls {
            return Err(Error::new(
                ErrorKind::Tls,
                format!("the stream is served at {}, which has no TLS", to.url),
            )
            .with_fix("give that instance tls_cert, and an https:// url under [cluster]"));
        }
        let known = &mut *self.known();
        let place = known.all.iter().position(|other| other.url == to.url).unwrap_or_else(|| {
            known.all.truncate(MOST_INSTANCES - 1);
            known.all.push(to);
            known.all.len() - 1
        });
        known.by_stream.insert(stream.into(), place);
        Ok(())
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_never_follows_from_tls_to_plain_text() {
        let secure = Endpoint::parse("https://a").unwrap();
        let instances = Instances::new(vec![secure.clone()]);
        assert_eq!(
            instances.follow("s", &secure, "http://b/v1/streams/s/ack").unwrap_err().kind(),
            ErrorKind::Tls
        );
        assert!(instances.follow("s", &secure, "https://b/login").is_err());
        assert_eq!(instances.for_stream("s").url, "https://a");
        instances.follow("s", &secure, "https://b/behind/v1/streams/s/ack").unwrap();
        assert_eq!(
            [instances.for_stream("s").url, instances.for_stream("t").url],
            ["https://b/behind", "https://a"]
        );
    }
}
