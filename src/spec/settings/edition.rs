//! The editions of nodeboot's defaults.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// One set of defaults. A config keeps its edition, so that a newer nodeboot changes nothing on its node unasked.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, clap::ValueEnum)]
#[serde(try_from = "u64", into = "u64")]
pub enum Edition {
    /// Those of a config that names none
    #[default]
    #[value(name = "1")]
    First,
    /// Those that `config init` writes
    #[value(name = "2")]
    Second,
}

impl Edition {
    /// The edition of new configs.
    pub const CURRENT: Self = Self::Second;
}

impl TryFrom<u64> for Edition {
    type Error = &'static str;

    fn try_from(number: u64) -> Result<Self, Self::Error> {
        match number {
            1 => Ok(Self::First),
            2 => Ok(Self::Second),
            _ => Err("expected 1 or 2; a later edition needs a newer nodeboot"),
        }
    }
}

impl From<Edition> for u64 {
    fn from(edition: Edition) -> Self {
        match edition {
            Edition::First => 1,
            Edition::Second => 2,
        }
    }
}

impl JsonSchema for Edition {
    fn schema_name() -> Cow<'static, str> {
        "Edition".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "integer", "enum": [1, 2]})
    }
}
