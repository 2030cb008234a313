//! The metrics that a spec lists in an option of a compressor.

use crate::derived::{Kind, Value};
use crate::{Layout, Result};

/// A list such as the `metric` of `opt(metric=[dssim(min=0.99)|bias(max=0.001)])`. Declare it as an
/// option. The host runs the metrics, so in a native build every call fails.
#[derive(Clone, Debug, PartialEq)]
pub struct Metrics {
    option: String,
}

/// A metric's result, and the limits that the spec has set for it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The metric's name.
    pub name: String,
    /// It is never NaN.
    pub value: f64,
    /// The least that is allowed.
    pub min: Option<f64>,
    /// The greatest that is allowed.
    pub max: Option<f64>,
}

impl Metrics {
    /// The list under this option, for jobs, which get no options.
    pub fn new(option: &str) -> Self {
        Self { option: option.into() }
    }

    /// Runs them in order, on the bytes of a block and of its decoded form. There are no scores if
    /// no valid value has changed.
    #[cfg(target_arch = "wasm32")]
    pub fn measure(&self, block: &Layout, original: &[u8], decoded: &[u8]) -> Result<Vec<Score>> {
        use crate::wit::bindings::h5zwasm::metric::scoring;
        let block = crate::wit::lower_layout(block.clone());
        let lift = |scoring::Score { name, value, min, max }| Score { name, value, min, max };
        Ok(scoring::measure(&self.option, &block, original, decoded)?
            .into_iter()
            .map(lift)
            .collect())
    }

    /// Fails, as metrics run only in the sandbox.
    #[cfg(not(target_arch = "wasm32"))]
    pub fn measure(&self, _: &Layout, _: &[u8], _: &[u8]) -> Result<Vec<Score>> {
        Err(crate::Error::unsupported("metrics run only in the sandbox"))
    }
}

impl Kind for Metrics {
    type Plain = std::convert::Infallible;
    const NAME: &'static str = "metrics";

    fn lower(plain: Self::Plain) -> Value {
        match plain {}
    }

    fn lift(name: &str, value: Option<&Value>) -> Option<Self> {
        value.map(|_| Self::new(name))
    }
}
