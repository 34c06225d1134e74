//! The parameters of a stream, with their ranges.

use std::collections::BTreeMap;
use std::time::Duration;

use rowcast_model::{ByteSize, Error, Result, nearest};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Measure {
    Count,
    Seconds,
    Bytes,
}

struct Parameter {
    name: &'static str,
    measure: Measure,
    least: u64,
    most: u64,
    default: u64,
}

const PARALLELISM: Parameter =
    Parameter { name: "PARALLELISM", measure: Measure::Count, least: 1, most: 128, default: 1 };
const SPILL_AGE: Parameter = Parameter {
    name: "TXN_AGE_SPILL_THRESHOLD",
    measure: Measure::Seconds,
    least: 1,
    most: 100_000,
    default: 600,
};
const SPILL_SIZE: Parameter = Parameter {
    name: "TXN_LCR_SPILL_THRESHOLD",
    measure: Measure::Bytes,
    least: 32 << 10,
    most: 1 << 40,
    default: 128 << 20,
};
const CHECKPOINT_INTERVAL: Parameter =
    Parameter { name: "CHECKPOINT_INTERVAL", measure: Measure::Seconds, least: 1, most: 3600, default: 3 };
const ALL: [Parameter; 4] = [PARALLELISM, SPILL_AGE, SPILL_SIZE, CHECKPOINT_INTERVAL];

impl Parameter {
    fn show(&self, value: u64) -> String {
        if self.measure == Measure::Bytes { ByteSize(value).to_string() } else { value.to_string() }
    }

    fn range(&self) -> String {
        format!("{} to {}", self.show(self.least), self.show(self.most))
    }

    fn parse(&self, text: &str) -> Result<u64> {
        let (value, form) = match self.measure {
            Measure::Count => (text.trim().parse().ok(), "a whole number"),
            Measure::Seconds => (text.trim().parse().ok(), "a whole number of seconds"),
            Measure::Bytes => {
                (text.parse::<ByteSize>().ok().map(|size| size.0), "a size, with K, M, G or T,")
            }
        };
        value.filter(|value| (self.least..=self.most).contains(value)).ok_or_else(|| {
            let range = self.range();
            Error::usage(format!("{text:?} is not in the range of {}, which is {range}", self.name))
                .with_fix(format!("give {form} from {range}; the default is {}", self.show(self.default)))
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParameterReport {
    pub name: &'static str,
    pub value: String,
    pub is_default: bool,
    /// Like `1 to 128`.
    pub range: String,
}

/// The values that have been set.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Parameters(BTreeMap<String, u64>);

impl Parameters {
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let parameter = ALL.iter().find(|known| known.name.eq_ignore_ascii_case(name.trim()));
        let parameter = parameter.ok_or_else(|| unknown(name))?;
        self.0.insert(parameter.name.into(), parameter.parse(value)?);
        Ok(())
    }

    fn get(&self, parameter: &Parameter) -> u64 {
        self.0.get(parameter.name).copied().unwrap_or(parameter.default)
    }

    pub fn parallelism(&self) -> usize {
        self.get(&PARALLELISM) as usize
    }

    pub fn spill_age(&self) -> Duration {
        Duration::from_secs(self.get(&SPILL_AGE))
    }

    pub fn spill_bytes(&self) -> usize {
        self.get(&SPILL_SIZE).try_into().unwrap_or(usize::MAX)
    }

    pub fn checkpoint_interval(&self) -> Duration {
        Duration::from_secs(self.get(&CHECKPOINT_INTERVAL))
    }

    pub fn report(&self) -> Vec<ParameterReport> {
        let report = |parameter: &Parameter| ParameterReport {
            name: parameter.name,
            value: parameter.show(self.get(parameter)),
            is_default: self.get(parameter) == parameter.default,
            range: parameter.range(),
        };
        ALL.iter().map(report).collect()
    }
}

fn unknown(name: &str) -> Error {
    let with_range = |known: Parameter| format!("{} ({})", known.name, known.range());
    let error =
        Error::usage(format!("there is no parameter {name:?}; there are {}", ALL.map(with_range).join(", ")));
    match nearest(name, ALL.map(|known| known.name)) {
        Some(meant) => error.with_fix(format!("did you mean {meant}?")),
        None => error.with_fix("give one of those names"),
    }
}
