//! How large a piece may be, and how soon the next may follow.

use std::time::{Duration, Instant};

use crate::MAX_PIECE_BYTES;

const SMALLEST_PIECE: usize = 1 << 10;
const FIRST_PIECE: usize = 32 << 10;
/// A piece that breaks off is sent again whole, so none should take much longer.
const TIME_OF_A_PIECE: Duration = Duration::from_secs(1);

pub struct Pace {
    piece_bytes: usize,
    /// In bytes a second, both ways together.
    max_rate: Option<u64>,
    free_at: Instant,
}

impl Pace {
    pub fn new(max_rate: Option<u64>) -> Self {
        Self { piece_bytes: FIRST_PIECE, max_rate, free_at: Instant::now() }
    }

    pub fn piece_bytes(&self) -> usize {
        let within_rate =
            self.max_rate.map_or(usize::MAX, |rate| (rate / 4).try_into().unwrap_or(usize::MAX));
        self.piece_bytes.min(within_rate).max(SMALLEST_PIECE)
    }

    /// Gives the pause that the rate calls for.
    pub fn moved(&mut self, bytes: usize, began: Instant) -> Duration {
        if bytes >= self.piece_bytes() {
            self.resize(if began.elapsed() < TIME_OF_A_PIECE {
                self.piece_bytes * 2
            } else {
                self.piece_bytes / 2
            });
        }
        let Some(rate) = self.max_rate else { return Duration::ZERO };
        self.free_at = self.free_at.max(began) + Duration::from_secs_f64(bytes as f64 / rate.max(1) as f64);
        self.free_at.saturating_duration_since(Instant::now())
    }

    pub fn failed(&mut self) {
        self.resize(self.piece_bytes / 4);
    }

    fn resize(&mut self, bytes: usize) {
        self.piece_bytes = bytes.clamp(SMALLEST_PIECE, MAX_PIECE_BYTES);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_add_up_to_the_rate_and_pieces_follow_the_link() {
        let (mut capped, began) = (Pace::new(Some(10_000)), Instant::now());
        assert_eq!(capped.piece_bytes(), 2500);
        (0..400).for_each(|_| _ = capped.moved(2500, began));
        assert_eq!(capped.free_at.duration_since(began).as_secs(), 100);

        let mut free = Pace::new(None);
        (0..9).for_each(|_| {
            assert!(free.moved(MAX_PIECE_BYTES, Instant::now() + TIME_OF_A_PIECE * 60).is_zero())
        });
        assert_eq!(free.piece_bytes(), MAX_PIECE_BYTES);
        (0..9).for_each(|_| free.failed());
        assert_eq!(free.piece_bytes(), SMALLEST_PIECE);
    }
}
