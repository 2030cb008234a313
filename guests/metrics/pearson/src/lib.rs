//! `pearson`: Pearson's correlation coefficient between the original and the decoded values.

use h5zwasm_sdk::{Comparison, Metric, Result};
use h5zwasm_similarity::Span;

struct Pearson;

impl Metric for Pearson {
    type Options = ();
    const NAME: &str = "pearson";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "Pearson's correlation between original and decoded values";

    fn measure((): &(), block: Comparison) -> Result<f64> {
        // Scaling changes no correlation, and keeps the squares from overflowing or vanishing.
        let (old, new) =
            (Span::of(block.pairs().map(|it| it.0)), Span::of(block.pairs().map(|it| it.1)));
        if old.is_empty() || new.is_empty() {
            // A constant has no correlation, and this one has not come back as it was.
            return Ok(0.0);
        }
        let pairs = block.pairs().map(|(x, y)| (old.place_of(x), new.place_of(y)));
        let (count, x, y) =
            pairs.clone().fold((0.0, 0.0, 0.0), |sum, (x, y)| (sum.0 + 1.0, sum.1 + x, sum.2 + y));
        let centred = pairs.map(|pair| (pair.0 - x / count, pair.1 - y / count));
        let [xx, yy, xy] =
            centred.fold([0.0; 3], |sum, (x, y)| [sum[0] + x * x, sum[1] + y * y, sum[2] + x * y]);
        Ok((xy / (xx * yy).sqrt()).clamp(-1.0, 1.0))
    }
}

h5zwasm_sdk::export_metric!(Pearson);
