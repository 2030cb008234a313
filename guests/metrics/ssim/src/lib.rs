//! `ssim`: the structural similarity of Wang, Bovik, Sheikh and Simoncelli (2004).
//!
//! It has the settings that scikit-image has by default: a plain window of 7 values along each axis,
//! and sample variances. The dynamic range is that of the original's valid values.

use h5zwasm_sdk::{Comparison, Metric, Result};
use h5zwasm_similarity::{Index, Span};

struct Ssim;

impl Metric for Ssim {
    type Options = ();
    const NAME: &str = "ssim";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "Structural similarity, in windows of 7 along each axis";

    fn measure((): &(), block: Comparison) -> Result<f64> {
        let span = match Span::of(block.pairs().map(|it| it.0)) {
            span if span.is_empty() => Span::of(block.pairs().flat_map(<[f64; 2]>::from)),
            span => span,
        };
        let Comparison { layout, mut original, mut decoded, valid } = block;
        original.iter_mut().chain(&mut decoded).for_each(|value| *value = span.place_of(*value));
        let index = Index {
            window: &[1.0; 7],
            constants: [0.01_f64.powi(2), 0.03_f64.powi(2)],
            offset: -span.place_of(0.0),
            is_of_samples: true,
        };
        Ok(index.mean(&layout.shape, [&original, &decoded], &valid))
    }
}

h5zwasm_sdk::export_metric!(Ssim);
