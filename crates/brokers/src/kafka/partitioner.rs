//! The partition of a key, as Kafka's Java client picks it.

pub fn partition(key: &[u8], partitions: usize) -> usize {
    (murmur2(key) & 0x7fff_ffff) as usize % partitions
}

fn murmur2(bytes: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    let scramble = |number: u32| number.wrapping_mul(0x5bd1_e995);
    let (words, tail) = bytes.as_chunks();
    let mut hash = words.iter().fold(SEED ^ bytes.len() as u32, |hash, word| {
        let word = scramble(u32::from_le_bytes(*word));
        scramble(hash) ^ scramble(word ^ (word >> 24))
    });
    if !tail.is_empty() {
        hash = scramble(hash ^ tail.iter().rev().fold(0, |word, byte| (word << 8) | u32::from(*byte)));
    }
    hash = scramble(hash ^ (hash >> 13));
    hash ^ (hash >> 15)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_are_those_of_the_java_client() {
        for (key, hash) in [
            ("21", -973_932_308),
            ("abc", 479_470_107),
            ("foobar", -790_332_482),
            ("a-little-bit-long-string", -985_981_536),
        ] {
            assert_eq!(murmur2(key.as_bytes()) as i32, hash, "{key}");
        }
        assert_eq!(partition(b"foobar", 50), 16);
    }
}
