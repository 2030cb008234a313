//! The settings that a spec gives to a compressor, declared once.

use crate::Result;
use crate::derived::{Declaration, Values};

/// A compressor's options. Derive it, or use `()` for none.
///
/// The host shows the declaration in `h5zwasm list`, refuses specs that break it, and fills in
/// defaults. A field's doc comment is its help. A field with no default is required, unless it is
/// an [`Option`]. Fields may be `bool`, integers, `f64`, `String`, a
/// [`Child`](crate::Child), [`Metrics`](crate::Metrics), or an enum that derives
/// [`Choice`](crate::Choice), whose `TwoWords` are `two-words` in specs.
///
/// ```
/// use h5zwasm_sdk::{Choice, Options};
///
/// #[derive(Options)]
/// struct Settings {
///     /// Higher is smaller and slower
///     #[option(default = 3, min = 1, max = 9)]
///     level: u8,
///     /// What each value is compared with
///     #[option(default = Predictor::RowAbove)]
///     predictor: Predictor,
///     /// The greatest error. With none, nothing is lost.
///     #[option(min = 0.0)]
///     abs: Option<f64>,
///     // The dataset's fill value, which comes from the host and not from the spec.
///     #[option(host = "fill")]
///     fill: Option<Vec<u8>>,
/// }
///
/// #[derive(Choice)]
/// enum Predictor {
///     Left,
///     RowAbove,
/// }
/// ```
pub trait Options: Sized {
    #[doc(hidden)]
    fn declare() -> Vec<Declaration>;

    #[doc(hidden)]
    fn read(given: &Values) -> Result<Self>;

    /// What a spec that gives no options stands for, as in a test. It fails if any is required.
    fn defaults() -> Result<Self> {
        let default = |option: Declaration| {
            let value = option.more.into_iter().find(|(key, _)| key == "default")?.1;
            Some((option.name.into(), value))
        };
        Self::read(&Self::declare().into_iter().filter_map(default).collect())
    }
}

impl Options for () {
    fn declare() -> Vec<Declaration> {
        Vec::new()
    }

    fn read(_: &Values) -> Result<Self> {
        Ok(())
    }
}
