//! One face for every format.

use std::str::FromStr;

use rowcast_model::{Error, Event, Result, TableName};

use crate::debezium::DebeziumEncoder;
use crate::native::NativeEncoder;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Native,
    Debezium,
    /// With Kafka Connect's schema in every key and value.
    DebeziumSchema,
}

impl Format {
    pub const ALL: [Self; 3] = [Self::Native, Self::Debezium, Self::DebeziumSchema];

    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Debezium => "debezium",
            Self::DebeziumSchema => "debezium-schema",
        }
    }

    /// Roughly how many times as long as a native line its lines can be.
    pub fn bulk(self) -> usize {
        match self {
            Self::Native => 1,
            Self::Debezium => 3,
            Self::DebeziumSchema => 16,
        }
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let typed = text.trim().replace('_', "-");
        Self::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(&typed)).ok_or_else(|| {
            Error::usage("there is no such format").with_fix("write native, debezium or debezium-schema")
        })
    }
}

/// Where events come from, for the formats that say so.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The source's name in the config, or else its database's. Topics begin with it.
    pub name: String,
    /// As in a URL, such as `postgresql`.
    pub engine: &'static str,
    pub database: String,
}

impl Origin {
    /// Whether the schema stands for the whole database: an engine with no schemas calls its own `main`, and
    /// MySQL's are databases, which `lower_case_table_names` folds.
    pub fn is_database(&self, schema: &str) -> bool {
        let is_the_urls = || schema == self.database || schema == self.database.to_lowercase();
        schema == "main" || (self.engine == "mysql" && is_the_urls())
    }

    /// A table's name in a database that has no schemas, as `verify` and sites know it.
    pub fn flat_name(&self, name: &TableName) -> String {
        match name.schema == "public" || self.is_database(&name.schema) {
            true => name.table.clone(),
            false => format!("{}.{}", name.schema, name.table),
        }
    }
}

/// What a broker is sent. An event makes none, one or several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    /// `None` for a row with no key, and for news of a whole table, such as a truncate.
    pub key: Option<&'a [u8]>,
    /// JSON with no newline. `None` is a tombstone, which lets a compacted topic forget the key.
    pub value: Option<&'a [u8]>,
    /// Counts the event's messages from 0.
    pub part: u8,
}

/// What it writes for an event does not depend on earlier ones, so several can share a stream's work.
pub struct Encoder(Inner);

enum Inner {
    Native(NativeEncoder),
    Debezium(DebeziumEncoder),
}

impl Encoder {
    pub fn new(format: Format, origin: &Origin) -> Self {
        Self(match format {
            Format::Native => Inner::Native(NativeEncoder::default()),
            Format::Debezium => Inner::Debezium(DebeziumEncoder::new(origin, false)),
            Format::DebeziumSchema => Inner::Debezium(DebeziumEncoder::new(origin, true)),
        })
    }

    /// Appends the event's lines, if it has any. `is_news` says that the reader has not had this shape.
    #[inline]
    pub fn lines(&mut self, event: &Event<'_>, is_news: bool, out: &mut Vec<u8>) {
        match &mut self.0 {
            Inner::Native(native) => native.encode(event, is_news, out),
            Inner::Debezium(debezium) => debezium.lines(event, out),
        }
    }

    /// Only an event that has a table makes messages.
    pub fn messages(
        &mut self,
        event: &Event<'_>,
        send: &mut dyn FnMut(Message<'_>) -> Result<()>,
    ) -> Result<()> {
        match &mut self.0 {
            Inner::Native(native) => native.messages(event, send),
            Inner::Debezium(debezium) => debezium.messages(event, send),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_schema_that_stands_for_the_database_is_left_out_of_a_flat_name() {
        for (engine, schema, flat) in [
            ("mysql", "Shop", "t"),
            ("mysql", "shop", "t"),
            ("mysql", "SHOP", "SHOP.t"),
            ("mysql", "hr", "hr.t"),
            // Where a rename may put any engine's tables.
            ("mysql", "public", "t"),
            ("postgresql", "main", "t"),
            ("postgresql", "Shop", "Shop.t"),
        ] {
            let origin = Origin { name: "source".into(), engine, database: "Shop".into() };
            assert_eq!(origin.flat_name(&TableName::new(schema, "t")), flat, "{engine} {schema}");
        }
    }
}
