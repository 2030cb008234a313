//! `bias`: how far the mean of the valid values has moved, up or down.

use h5zwasm_sdk::{Comparison, Metric, Result};

struct Bias;

impl Metric for Bias {
    type Options = ();
    const NAME: &str = "bias";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "How far the mean has moved, up or down";

    fn measure((): &(), block: Comparison) -> Result<f64> {
        // Each error is divided first, so that the sum can't overflow.
        let count = block.pairs().count() as f64;
        Ok(block.pairs().map(|(old, new)| (new / 2.0 - old / 2.0) / count).sum::<f64>().abs() * 2.0)
    }
}

h5zwasm_sdk::export_metric!(Bias);
