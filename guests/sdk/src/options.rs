//! The settings that a spec gives to a compressor.

use crate::{Error, Result};

/// The value of an option.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each case is the type that it holds")]
pub enum Value {
    Flag(bool),
    Int(i64),
    Real(f64),
    Text(String),
    Bytes(Vec<u8>),
}

macro_rules! value_from {
    ($($case:ident($type:ty)),*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$case(value.into())
            }
        }
    )*};
}
value_from!(Flag(bool), Int(i64), Real(f64), Text(&str));

/// Named values: those in the spec, the defaults, and the host's own, which start with "host:".
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options(pub(crate) Vec<(String, Value)>);

impl Options {
    /// Adds an option, as a test would.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.push((name.into(), value.into()));
        self
    }

    /// The value, if the option has one.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// The value of an option that was declared with [`crate::OptionInfo::flag`].
    pub fn flag(&self, name: &str) -> Result<bool> {
        if let Some(Value::Flag(value)) = self.get(name) { Ok(*value) } else { missing(name) }
    }

    /// The value of an option that was declared with [`crate::OptionInfo::int`].
    pub fn int(&self, name: &str) -> Result<i64> {
        if let Some(Value::Int(value)) = self.get(name) { Ok(*value) } else { missing(name) }
    }

    /// The value of an option that was declared with [`crate::OptionInfo::real`].
    pub fn real(&self, name: &str) -> Result<f64> {
        if let Some(Value::Real(value)) = self.get(name) { Ok(*value) } else { missing(name) }
    }

    /// The value of an option that was declared with [`crate::OptionInfo::choice`].
    pub fn text(&self, name: &str) -> Result<&str> {
        if let Some(Value::Text(value)) = self.get(name) { Ok(value) } else { missing(name) }
    }
}

fn missing<T>(name: &str) -> Result<T> {
    Err(Error::bad_option(format_args!("the option `{name}` is missing or of another kind")))
}
