//! Changes that a destination can never accept: they stop the sink, or are parked in a file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rowcast_format::NativeEncoder;
use rowcast_model::{Error, Event, Position, Result};
use serde::Deserialize;

use crate::disk::append_to_file;

/// How much of a row an error shows.
const SHOWN_CHARS: usize = 1000;

pub struct Refusal {
    position: Position,
    /// The event in the native format.
    line: String,
    reason: Error,
}

impl Refusal {
    pub fn new(event: &Event<'_>, reason: Error) -> Self {
        let mut line = Vec::new();
        NativeEncoder::default().encode(event, false, &mut line);
        let line = String::from_utf8_lossy(line.trim_ascii_end()).into_owned();
        Self { position: event.position, line, reason }
    }

    fn into_error(self) -> Error {
        let end = self.line.char_indices().nth(SHOWN_CHARS).map(|(end, _)| end);
        let (shown, more) = end.map_or((&*self.line, ""), |end| (&self.line[..end], "..."));
        let fix = self.reason.fix.unwrap_or_else(|| "mend the destination".into());
        Error::failed(format!("{}; the change is {shown}{more}", self.reason.cause))
            .with_fix(format!("{fix}; or have such changes set aside, with on_error = \"park\""))
    }
}

/// What `on_error` says.
pub struct Refusals(Option<Mutex<Parked>>);

struct Parked {
    path: PathBuf,
    count: u64,
    keep_copy: Option<Box<dyn Fn() -> Result<()> + Send>>,
}

impl Refusals {
    pub fn stopping() -> Self {
        Self(None)
    }

    pub fn parking(path: PathBuf) -> Self {
        Self(Some(Mutex::new(Parked { path, count: 0, keep_copy: None })))
    }

    /// A change counts as parked only once `keep_copy` has put the file in a safer place.
    pub fn copy_with(&self, keep_copy: impl Fn() -> Result<()> + Send + 'static) {
        if let Some(parked) = &self.0 {
            parked.lock().keep_copy = Some(Box::new(keep_copy));
        }
    }

    pub fn parks(&self) -> bool {
        self.0.is_some()
    }

    /// `Ok` means that they are safely parked, so the sink goes on without them. An error stops the sink.
    pub fn refuse(&self, refusals: Vec<Refusal>) -> Result<()> {
        let Some(parked) = self.0.as_ref().filter(|_| !refusals.is_empty()) else {
            return refusals.into_iter().next().map_or(Ok(()), |first| Err(first.into_error()));
        };
        let mut parked = parked.lock();
        let mut text = String::new();
        for Refusal { position, line, reason } in &refusals {
            let reason = serde_json::Value::from(reason.cause.as_str());
            text += &format!(
                "{{\"version\":1,\"position\":\"{position}\",\"reason\":{reason},\"event\":{line}}}\n"
            );
        }
        append_to_file(&parked.path, &text).map_err(|error| failure(&parked.path, &error))?;
        parked.count += refusals.len() as u64;
        parked.keep_copy.as_ref().map_or(Ok(()), |keep_copy| keep_copy())
    }

    /// How many changes are parked, and where.
    pub fn parked(&self) -> Option<(u64, PathBuf)> {
        let mut parked = self.0.as_ref()?.lock();
        if parked.count > 0 && !parked.path.exists() {
            parked.count = 0;
        }
        Some((parked.count, parked.path.clone()))
    }

    /// Forgets what was parked after `position`, as that is about to be delivered again.
    pub(crate) fn rewind(&self, position: Position) -> Result<()> {
        let Some(mut parked) = self.0.as_ref().map(Mutex::lock) else { return Ok(()) };
        parked.count = match cut_after(&parked.path, position) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
            counted => counted.map_err(|error| failure(&parked.path, &error))?,
        };
        Ok(())
    }
}

fn failure(path: &Path, error: &io::Error) -> Error {
    Error::io(format_args!("write {}", path.display()), error)
}

/// Cuts off the last lines, as far as they are torn or follow `position`. Returns how many are left.
fn cut_after(path: &Path, position: Position) -> io::Result<u64> {
    #[derive(Deserialize)]
    struct Entry {
        position: Position,
    }
    let mut file = BufReader::new(File::options().read(true).write(true).open(path)?);
    let (mut line, mut count, mut kept) = (Vec::new(), 0, (0, 0));
    while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        count += 1;
        let parked = serde_json::from_slice::<Entry>(&line).ok().map(|entry| entry.position);
        let comes_again = parked.is_some_and(|parked| parked.log == position.log && parked > position);
        if !comes_again {
            kept = (count, file.stream_position()?);
        }
        line.clear();
    }
    if file.seek(SeekFrom::End(0))? > kept.1 {
        file.get_ref().set_len(kept.1)?;
    }
    Ok(kept.0)
}
