//! Lets a target take several binary messages from one input, which can still be typed as text.

/// The lines of `input`, in which `%0a` and the like stand for bytes.
pub fn parts(input: &[u8]) -> Vec<Vec<u8>> {
    input.split(|&byte| byte == b'\n').map(unescaped).collect()
}

fn unescaped(mut line: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(line.len());
    while let Some(&byte) = line.split_off_first() {
        let digit = |place: usize| char::from(*line.get(place)?).to_digit(16);
        match digit(0).zip(digit(1)) {
            Some((high, low)) if byte == b'%' => {
                bytes.push((high << 4 | low) as u8);
                line = &line[2..];
            }
            _ => bytes.push(byte),
        }
    }
    bytes
}
