//! The pipelines that a spec nests under a compressor.

use crate::derived::{Kind, Value, Values};
use crate::{Block, Layout, Result, Stage};

/// A nested pipeline, such as the `a` of `best(a=[shuffle|zstd])`. Declare it as an option.
///
/// The host runs it, with checksums and with its error bound kept. In a native build there is no
/// host, and every call fails.
#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    name: String,
    overrides: Values,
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
        host::encode(self, input, data)
    }

    /// Restores a block from what [`Self::encode`] returned.
    pub fn decode(&self, output: &Layout, stream: &[u8]) -> Result<Block> {
        Block::from_bytes(output, host::decode(self, output, stream)?)
    }
}

impl Kind for Child {
    type Plain = std::convert::Infallible;
    const NAME: &'static str = "pipeline";

    fn lower(plain: Self::Plain) -> Value {
        match plain {}
    }

    fn lift(name: &str, value: Option<&Value>) -> Option<Self> {
        value.map(|_| Self::new(name))
    }
}

#[cfg(target_arch = "wasm32")]
mod host {
    use super::{Child, Layout, Result};
    use crate::glue::bindings::h5zwasm::children::children;
    use crate::glue::bindings::h5zwasm::plugin::types::Value;
    use crate::glue::{lower_layout, lower_options};

    pub fn plan(child: &Child, input: &Layout) -> Result<(Vec<String>, Option<u32>)> {
        let overrides = lower_options(child.overrides.clone());
        let planned = children::plan(&child.name, &overrides, &lower_layout(input.clone()))?;
        let block_size = planned.more.iter().find_map(|entry| match entry {
            (key, Value::Int(size)) if key == "block-size" => (*size).try_into().ok(),
            _ => None,
        });
        Ok((planned.traits, block_size))
    }

    pub fn encode(child: &Child, input: &Layout, data: &[u8]) -> Result<Vec<u8>> {
        let overrides = lower_options(child.overrides.clone());
        Ok(children::encode(&child.name, &overrides, &lower_layout(input.clone()), data)?.data)
    }

    pub fn decode(child: &Child, output: &Layout, stream: &[u8]) -> Result<Vec<u8>> {
        Ok(children::decode(&child.name, &lower_layout(output.clone()), stream)?)
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod host {
    use super::{Child, Layout, Result};

    pub use self::encode as decode;

    pub fn plan(child: &Child, input: &Layout) -> Result<(Vec<String>, Option<u32>)> {
        encode(child, input, &[]).map(|_| Default::default())
    }

    pub fn encode(_: &Child, _: &Layout, _: &[u8]) -> Result<Vec<u8>> {
        Err(crate::Error::unsupported("children run only in the sandbox"))
    }
}
