//! Settings that only one kind of destination understands.

use rowcast_model::{Error, Result, nearest};

/// From `--option KEY=VALUE` or `[sinks.NAME.options]`. Not `Debug`, as any value may be a secret, and
/// for the same reason no error quotes one.
#[derive(Clone, Default)]
pub struct Options(Vec<(String, String)>);

impl FromIterator<(String, String)> for Options {
    fn from_iter<T: IntoIterator<Item = (String, String)>>(pairs: T) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl Options {
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The last value that the key was given.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.pairs().filter(|(other, _)| *other == key).last().map(|(_, value)| value)
    }

    pub fn value<T>(&self, key: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.text(key).map(parse).transpose().map_err(|error| error.during(format_args!("the option {key}")))
    }

    /// `kind` reads like "a file".
    pub fn allow_only(&self, kind: &str, known: &[&str]) -> Result<()> {
        let Some((key, _)) = self.pairs().find(|(key, _)| !known.contains(key)) else { return Ok(()) };
        let fix = match nearest(key, known.iter().copied()) {
            Some(right) => format!("did you mean {right}?"),
            None if known.is_empty() => "remove it".into(),
            None => format!("use only these: {}", known.join(", ")),
        };
        Err(Error::usage(format!("{kind} has no option {key:?}")).with_fix(fix))
    }
}
