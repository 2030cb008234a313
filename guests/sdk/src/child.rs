//! The pipelines that a spec nests under a compressor.

use std::time::Duration;

use crate::derived::{Kind, Value, Values};
use crate::{Block, Layout, Result, Stage};

/// A nested pipeline, such as the `a` of `best(a=[shuffle|zstd])`. Declare it as an option,
/// whose default, if it has one, is a spec.
///
/// The host runs it, with checksums and with its error bound kept. In a native build there is no
/// host, and every call fails.
#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    name: String,
    overrides: Values,
}

/// The values that a number among a child's options takes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct NumericOption {
    /// Whether they are whole.
    pub is_integer: bool,
    /// The least, if there is one.
    pub min: Option<f64>,
    /// The greatest, if there is one.
    pub max: Option<f64>,
}

impl Child {
    /// The child under this option, for `decode` and for jobs, which get no options.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), overrides: Values::new() }
    }

    /// The name of its option.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Replaces an option of its first stage. The value is as a spec would have it.
    pub fn with(mut self, option: &str, value: impl ToString) -> Self {
        self.overrides.push((option.into(), Value::Text(value.to_string())));
        self
    }

    /// An option of its first stage, if that has it and it is a number.
    pub fn numeric_option(&self, name: &str) -> Result<Option<NumericOption>> {
        host::numeric_option(self, name)
    }

    /// The values of an option of its first stage, if that has it. They are as a spec would have
    /// them, and there are none unless it is a flag or a text with choices.
    pub fn choices(&self, name: &str) -> Result<Option<Vec<String>>> {
        host::choices(self, name)
    }

    /// Checks that it takes such blocks. Returns `stage` with what a parent owes to this child:
    /// its loss, and the size of block that it would like.
    pub fn plan(&self, input: &Layout, mut stage: Stage) -> Result<Stage> {
        let (traits, block_size) = host::plan(self, input)?;
        stage.traits.extend(traits);
        stage.block_size = stage.block_size.max(block_size);
        Ok(stage)
    }

    /// Compresses the bytes of such a block.
    pub fn encode(&self, input: &Layout, data: &[u8]) -> Result<Vec<u8>> {
        Ok(self.encode_timed(input, data)?.0)
    }

    /// The same, with the time that it took. Only a search for speed may let its result depend on
    /// that.
    pub fn encode_timed(&self, input: &Layout, data: &[u8]) -> Result<(Vec<u8>, Duration)> {
        host::encode(self, input, data)
    }

    /// Restores a block from what [`Self::encode`] returned.
    pub fn decode(&self, output: &Layout, stream: &[u8]) -> Result<Block> {
        Block::from_bytes(output, host::decode(self, output, stream)?)
    }
}

impl Kind for Child {
    type Plain = String;
    const NAME: &'static str = "pipeline";

    fn lower(plain: Self::Plain) -> Value {
        Value::Text(plain)
    }

    fn lift(name: &str, value: Option<&Value>) -> Option<Self> {
        value.map(|_| Self::new(name))
    }
}

#[cfg(target_arch = "wasm32")]
mod host {
    use super::{Child, Duration, Layout, NumericOption, Result};
    use crate::wit::bindings::h5zwasm::children::children;
    use crate::wit::bindings::h5zwasm::plugin::types::{Options, Value};
    use crate::wit::{find, lower_layout, lower_options};

    fn number(options: &Options, key: &str) -> Option<f64> {
        match find(options, key)? {
            Value::Int(int) => Some(*int as f64),
            Value::Real(real) => Some(*real),
            _ => None,
        }
    }

    pub fn numeric_option(child: &Child, name: &str) -> Result<Option<NumericOption>> {
        let domain = children::describe_option(&child.name, name)?;
        Ok(domain.filter(|it| ["int", "real"].contains(&&*it.kind)).map(|it| NumericOption {
            is_integer: it.kind == "int",
            min: number(&it.more, "min"),
            max: number(&it.more, "max"),
        }))
    }

    pub fn choices(child: &Child, name: &str) -> Result<Option<Vec<String>>> {
        let choice = |(key, value): (String, Value)| match value {
            Value::Text(text) if key == "choice" => Some(text),
            _ => None,
        };
        Ok(children::describe_option(&child.name, name)?.map(|domain| match &*domain.kind {
            "flag" => vec!["false".into(), "true".into()],
            _ => domain.more.into_iter().filter_map(choice).collect(),
        }))
    }

    pub fn plan(child: &Child, input: &Layout) -> Result<(Vec<String>, Option<u32>)> {
        let overrides = lower_options(child.overrides.clone());
        let planned = children::plan(&child.name, &overrides, &lower_layout(input.clone()))?;
        Ok((planned.traits, number(&planned.more, "block-size").map(|size| size as u32)))
    }

    pub fn encode(child: &Child, input: &Layout, data: &[u8]) -> Result<(Vec<u8>, Duration)> {
        let overrides = lower_options(child.overrides.clone());
        let encoded =
            children::encode(&child.name, &overrides, &lower_layout(input.clone()), data)?;
        let time = number(&encoded.more, "nanoseconds").unwrap_or_default();
        Ok((encoded.data, Duration::from_nanos(time as u64)))
    }

    pub fn decode(child: &Child, output: &Layout, stream: &[u8]) -> Result<Vec<u8>> {
        Ok(children::decode(&child.name, &lower_layout(output.clone()), stream)?)
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod host {
    use super::{Child, Duration, Layout, NumericOption, Result};

    fn absent<T>() -> Result<T> {
        Err(crate::Error::unsupported("children run only in the sandbox"))
    }

    pub fn numeric_option(_: &Child, _: &str) -> Result<Option<NumericOption>> {
        absent()
    }

    pub fn choices(_: &Child, _: &str) -> Result<Option<Vec<String>>> {
        absent()
    }

    pub fn plan(_: &Child, _: &Layout) -> Result<(Vec<String>, Option<u32>)> {
        absent()
    }

    pub fn encode(_: &Child, _: &Layout, _: &[u8]) -> Result<(Vec<u8>, Duration)> {
        absent()
    }

    pub fn decode(_: &Child, _: &Layout, _: &[u8]) -> Result<Vec<u8>> {
        absent()
    }
}
