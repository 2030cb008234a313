//! `dssim`: the data structural similarity of Baker, Pinard and Hammerling (2023).
//!
//! Both fields are scaled together from 0 to 1 and rounded to 256 levels, as a colour map would show
//! them. The constants are so small that they hide nothing. It is defined for maps, so a block with
//! more axes gets the least value of its maps, as in the authors' package ldcpy.

use h5zwasm_sdk::{Comparison, Metric, Result};
use h5zwasm_similarity::{Index, Span};

struct Dssim;

impl Metric for Dssim {
    type Options = ();
    const NAME: &str = "dssim";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "Data structural similarity, of the worst map in the last two axes";

    fn measure((): &(), block: Comparison) -> Result<f64> {
        let Comparison { mut layout, mut original, mut decoded, valid } = block;
        layout.shape.retain(|extent| *extent > 1);
        let shape = &layout.shape[layout.shape.len().saturating_sub(2)..];
        let window =
            [-5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5].map(|at| (-f64::from(at * at) / 4.5).exp());
        let index =
            Index { window: &window, constants: [1e-8; 2], offset: 0.0, is_of_samples: false };

        let (len, mut least) = (shape.iter().product(), 1.0_f64);
        let maps = original.chunks_mut(len).zip(decoded.chunks_mut(len)).zip(valid.chunks(len));
        for ((old, new), valid) in maps.filter(|((old, new), _)| old != new) {
            let values = old.iter().zip(valid).chain(new.iter().zip(valid));
            let span = Span::of(values.filter(|it| *it.1).map(|it| *it.0));
            for value in old.iter_mut().chain(new.iter_mut()) {
                *value = (span.place_of(*value) * 255.0).round_ties_even() / 255.0;
            }
            least = least.min(index.mean(shape, [old, new], valid));
        }
        Ok(least)
    }
}

h5zwasm_sdk::export_metric!(Dssim);
