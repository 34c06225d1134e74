//! The config's text, and places in it.

use std::fmt::Display;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use rowcast_model::{ByteSize, Error, Result};
use toml::de::DeTable;

const MAX_BYTES: ByteSize = ByteSize(4 << 20);

pub struct Document {
    path: PathBuf,
    text: String,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        File::open(path).and_then(|file| file.take(MAX_BYTES.0 + 1).read_to_end(&mut bytes)).map_err(
            |error| {
                let failure = Error::io(format_args!("read the config {}", path.display()), &error);
                match error.kind() {
                    ErrorKind::NotFound | ErrorKind::IsADirectory => failure.with_fix(
                        "name the file with -c FILE; `rowcast quickstart --no-serve` writes an example",
                    ),
                    _ => failure,
                }
            },
        )?;
        if bytes.len() as u64 > MAX_BYTES.0 {
            return Err(Error::usage(format!("the config {} is larger than {MAX_BYTES}", path.display()))
                .with_fix(
                    "check that -c names the config; long lists of tables belong in a stream's filter",
                ));
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let document = Self { path: path.into(), text: String::from_utf8_lossy(bytes).into_owned() };
        // A NUL is valid UTF-8, but is the mark of UTF-16.
        let invalid = str::from_utf8(bytes).err().map(|error| error.valid_up_to());
        match invalid.or_else(|| document.text.find('\0')) {
            Some(offset) => {
                Err(document.error(offset, "the text is not UTF-8").with_fix("save the file as UTF-8"))
            }
            None => Ok(document),
        }
    }

    pub fn parse(&self) -> Result<DeTable<'_>> {
        // The parser's own report would show the line, password and all.
        DeTable::parse(&self.text).map(toml::Spanned::into_inner).map_err(|error| {
            let (offset, message) = (error.span().unwrap_or_default().start, error.message());
            let line = self.text.split('\n').nth(self.line_number(offset) - 1).unwrap_or_default();
            let fix = if line.trim_end().contains('\r') {
                "save the file with LF or CRLF line ends, not CR alone"
            } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
                "the line holds a no-break space, or another unusual one: type its spaces again"
            } else if message.contains("duplicate") {
                "keep only one of the two"
            } else if message.contains("escape") || message.contains("unicode") {
                "put single quotes around text that holds a backslash, as in: data_dir = 'C:\\data'"
            } else {
                "write each line as key = \"value\" or [section], with straight double quotes around text"
            };
            self.error(offset, format!("this is not valid TOML: {message}")).with_fix(fix)
        })
    }

    /// Where relative paths start.
    pub fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub fn error(&self, offset: usize, cause: impl Display) -> Error {
        Error::usage(format!("{}, line {}: {cause}", self.path.display(), self.line_number(offset)))
    }

    fn line_number(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }
}
