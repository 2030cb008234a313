//! Measures of quality, to which `opt` can hold each chunk.

use crate::{Layout, Options, Result};

/// A block and its decoded form. Each list has an entry for each element, in C order.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The shape, and the type that the values had.
    pub layout: Layout,
    /// With 0 where a place is not valid.
    pub original: Vec<f64>,
    /// Likewise. At least one value differs from the original.
    pub decoded: Vec<f64>,
    /// A place is valid unless the original has NaN, an infinity or a fill value there.
    pub valid: Vec<bool>,
}

impl Comparison {
    /// The original and the decoded value of each valid place.
    pub fn pairs(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        let places = self.original.iter().zip(&self.decoded).zip(&self.valid);
        places
            .filter(|(_, is_valid)| **is_valid)
            .map(|((original, decoded), _)| (*original, *decoded))
    }
}

/// A number for how well a block has come back. Name the type in
/// [`export_metric!`](crate::export_metric).
///
/// A spec gives it limits, as in `opt(metric=[NAME(min=0.99)])`, so it has no options of its own
/// that are called `min` or `max`.
pub trait Metric {
    /// A struct that derives [`Options`], or `()`.
    type Options: Options;

    /// The name in specs, and the stem of the `.wasm` file.
    const NAME: &str;
    /// The version of this implementation.
    const VERSION: &str;
    /// A line for `h5zwasm list`.
    const SUMMARY: &str;

    /// Refuses bad settings when a dataset is created. Later blocks may be shorter along any axis.
    fn plan(options: &Self::Options, block: &Layout) -> Result<()> {
        let _ = (options, block);
        Ok(())
    }

    /// The result must depend on the arguments alone. NaN counts as a failure.
    fn measure(options: &Self::Options, block: Comparison) -> Result<f64>;
}

/// Makes a [`Metric`] the one that this crate's component exports.
#[macro_export]
macro_rules! export_metric {
    ($metric:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::glue::Adapter<$metric>;
            $crate::wit::metric_bindings::export_quality!(
                Exported with_types_in $crate::wit::metric_bindings
            );
        };
        // Without this, a native build would call the metric dead code.
        const _: &str = <$metric as $crate::Metric>::NAME;
    };
}
