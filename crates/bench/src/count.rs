//! Counts what an output holds, as a tool that skips work would look fast.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use serde::Deserialize;

#[derive(Debug, Default, PartialEq)]
pub struct Count {
    pub changes: u64,
    /// Only those of transactions with a change.
    pub commits: u64,
}

#[derive(Default)]
struct Counter {
    count: Count,
    changes_at_last_commit: u64,
}

impl Counter {
    fn commit(&mut self) {
        self.count.commits += u64::from(self.count.changes > self.changes_at_last_commit);
        self.changes_at_last_commit = self.count.changes;
    }
}

/// Each line's `op`, or wal2json's `action`, tells its kind.
pub fn json_lines(path: &Path, changes: &[&str], commit: &str) -> Count {
    #[derive(Deserialize)]
    struct Event<'a> {
        #[serde(alias = "action")]
        op: &'a str,
    }
    let mut counter = Counter::default();
    for line in BufReader::new(File::open(path).unwrap()).lines() {
        match serde_json::from_str::<Event>(&line.unwrap()).expect("each line is JSON, with a kind").op {
            kind if changes.contains(&kind) => counter.count.changes += 1,
            kind if kind == commit => counter.commit(),
            _ => {}
        }
    }
    counter.count
}

/// pg_recvlogical ends each message with a newline, but binary fields hold newlines too, so only parsing
/// finds the ends.
pub fn pgoutput(bytes: &[u8]) -> Count {
    let (mut input, mut counter, mut xid_bytes) = (Input(bytes), Counter::default(), 0);
    while !input.0.is_empty() {
        match input.byte() {
            b'B' => input.skip(20),
            kind @ (b'C' | b'c') => {
                input.skip(if kind == b'C' { 25 } else { 29 });
                counter.commit();
            }
            b'S' => {
                input.skip(5);
                xid_bytes = 4;
            }
            b'E' => xid_bytes = 0,
            b'R' => {
                input.skip(xid_bytes + 4);
                input.skip_relation();
            }
            b'I' | b'U' => {
                input.skip(xid_bytes + 4);
                while input.skip_row() != b'N' {}
                counter.count.changes += 1;
            }
            other => panic!("unexpected pgoutput message {:?}", char::from(other)),
        }
        assert_eq!(input.byte(), b'\n', "a pgoutput message is longer than expected");
    }
    counter.count
}

struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn skip(&mut self, bytes: usize) {
        self.0 = self.0.get(bytes..).expect("the output ends inside a message");
    }

    fn byte(&mut self) -> u8 {
        *self.0.split_off_first().expect("the output ends inside a message")
    }

    fn number(&mut self, bytes: usize) -> usize {
        (0..bytes).fold(0, |number, _| number << 8 | usize::from(self.byte()))
    }

    fn skip_name(&mut self) {
        while self.byte() != 0 {}
    }

    fn skip_relation(&mut self) {
        self.skip_name();
        self.skip_name();
        self.skip(1);
        for _ in 0..self.number(2) {
            self.skip(1);
            self.skip_name();
            self.skip(8);
        }
    }

    /// Returns the row's tag: `N` for a new row.
    fn skip_row(&mut self) -> u8 {
        let tag = self.byte();
        for _ in 0..self.number(2) {
            if self.byte() == b't' {
                let length = self.number(4);
                self.skip(length);
            }
        }
        tag
    }
}
