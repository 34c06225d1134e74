//! Compression of an endless response.

use std::io::{self, Write};

use axum::http::{HeaderMap, header};
use flate2::write::GzEncoder;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Zstd,
    Gzip,
    Identity,
}

impl Encoding {
    pub fn name(self) -> &'static str {
        match self {
            Self::Zstd => "zstd",
            Self::Gzip => "gzip",
            Self::Identity => "identity",
        }
    }

    /// The one that Accept-Encoding weighs highest. Among equals zstd wins, being quicker and smaller.
    pub fn accepted_by(headers: &HeaderMap) -> Self {
        let lists =
            headers.get_all(header::ACCEPT_ENCODING).into_iter().filter_map(|list| list.to_str().ok());
        let offers: Vec<_> = lists.flat_map(|list| list.split(',')).filter_map(offer).collect();
        let weight =
            |name| offers.iter().find(|offer| offer.0.eq_ignore_ascii_case(name)).map(|offer| offer.1);
        let weighed = [
            (Self::Identity, weight("identity")),
            // A client that takes "anything" is far likelier to know gzip than zstd.
            (Self::Gzip, weight("gzip").or(weight("*"))),
            (Self::Zstd, weight("zstd")),
        ];
        let acceptable =
            weighed.into_iter().filter_map(|(it, weight)| Some((it, weight.filter(|&w| w > 0.0)?)));
        acceptable.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(Self::Identity, |(best, _)| best)
    }
}

fn offer(text: &str) -> Option<(&str, f32)> {
    let Some((name, weight)) = text.split_once(';') else { return Some((text.trim(), 1.0)) };
    Some((name.trim(), weight.trim().strip_prefix(['q', 'Q'])?.strip_prefix('=')?.parse().ok()?))
}

pub enum Compressor {
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    Gzip(Box<GzEncoder<Vec<u8>>>),
    Identity,
}

impl Compressor {
    /// At the quickest levels: lines of JSON are so alike that slower ones gain little.
    pub fn new(encoding: Encoding) -> io::Result<Self> {
        Ok(match encoding {
            Encoding::Zstd => Self::Zstd(zstd::Encoder::new(Vec::new(), 1)?),
            Encoding::Gzip => Self::Gzip(Box::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()))),
            Encoding::Identity => Self::Identity,
        })
    }

    /// The reader can decode all of `lines` from what has been returned so far.
    pub fn compress(&mut self, lines: Vec<u8>) -> io::Result<Vec<u8>> {
        let pass_through = |encoder: &mut dyn Write| encoder.write_all(&lines).and_then(|()| encoder.flush());
        match self {
            Self::Zstd(encoder) => pass_through(encoder).map(|()| std::mem::take(encoder.get_mut())),
            Self::Gzip(encoder) => pass_through(encoder).map(|()| std::mem::take(encoder.get_mut())),
            Self::Identity => Ok(lines),
        }
    }

    pub fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Zstd(encoder) => encoder.finish(),
            Self::Gzip(encoder) => encoder.finish(),
            Self::Identity => Ok(Vec::new()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_weights_of_accept_encoding_decide() {
        for (accepted, expected) in [
            ("", "identity"),
            ("br, deflate", "identity"),
            ("GZIP", "gzip"),
            ("gzip, identity, zstd", "zstd"),
            ("zstd;q=0.5, gzip ; q=0.8", "gzip"),
            ("gzip;q=0, *", "identity"),
            ("gzip;q=0.1, identity", "identity"),
            ("*", "gzip"),
            ("gzip;q=NaN, zstd;", "identity"),
        ] {
            let headers = HeaderMap::from_iter([(header::ACCEPT_ENCODING, accepted.parse().unwrap())]);
            assert_eq!(Encoding::accepted_by(&headers).name(), expected, "{accepted}");
        }
    }

    #[test]
    fn each_send_can_be_decoded_without_the_next() {
        let noise: Vec<u8> =
            (0..300_000u32).map(|n| (n.wrapping_mul(n).wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        for encoding in [Encoding::Zstd, Encoding::Gzip] {
            let mut compressor = Compressor::new(encoding).unwrap();
            let (mut plain, mut sent) = (Vec::new(), Vec::new());
            for length in [1, 70, 32_768, 65_535, 131_072, 300_000, 5] {
                plain.extend_from_slice(&noise[..length]);
                sent.extend(compressor.compress(noise[..length].to_vec()).unwrap());
                let mut decoder: Box<dyn io::Read> = match encoding {
                    Encoding::Zstd => Box::new(zstd::Decoder::new(&sent[..]).unwrap()),
                    _ => Box::new(flate2::read::GzDecoder::new(&sent[..])),
                };
                let mut decoded = vec![0; plain.len()];
                decoder.read_exact(&mut decoded).unwrap();
                assert!(decoded == plain, "{encoding:?} after {length}");
            }
        }
    }
}
