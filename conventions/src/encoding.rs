//! What xarray and netCDF do to values before the filter sees them. It counts against a bound.

use h5zwasm_format::spec::items;
use h5zwasm_format::{Error, Result};

use crate::{Change, Encoding, Variable, rounded_down};

/// Readers may unpack in f32, which adds a few parts in ten million.
const F32_ROUNDING: f64 = 1e-6;

impl Variable {
    /// Whether its values are yet to be rounded to integers.
    pub(crate) fn is_to_be_rounded(&self) -> bool {
        let changes = |it: Encoding| self.is_packed() || it.measured.is_some_and(|it| it.abs > 0.0);
        self.element.is_some_and(|it| !it.is_float()) && self.encoding.is_some_and(changes)
    }

    /// Half of the last decimal place that `least_significant_digit` keeps.
    fn decimal_rounding(&self) -> f64 {
        self.number("least_significant_digit").map_or(0.0, |digit| 0.5 * libm::exp10(-digit))
    }

    /// All that its encoding does to its values, or may do if they are not at hand.
    pub(crate) fn change(&self) -> Change {
        let Some(Encoding { measured }) = self.encoding else { return Change::default() };
        let mut change = measured.unwrap_or_else(|| {
            let abs =
                self.decimal_rounding() + f64::from(self.is_to_be_rounded()) * self.scale() / 2.0;
            Change {
                abs,
                relative: if abs > 0.0 { f64::INFINITY } else { 0.0 },
                extremes: [0.0; 2],
            }
        });
        if let Some(digits) = self.number("significant_digits") {
            let counts_bits = self.text("quantize_mode") == "BitRound";
            let part =
                0.5 * if counts_bits { libm::exp2(-digits) } else { libm::exp10(1.0 - digits) };
            change.abs += measured.map_or(f64::INFINITY, |it| part * (it.magnitude() + it.abs));
            change.relative += part * (1.0 + change.relative);
        }
        change
    }

    /// Fails if its encoding would do more than round: wrap values around, or turn them into
    /// missing ones.
    pub(crate) fn check_encoding(&self) -> Result<()> {
        let Some(change) = self.encoding.and_then(|it| it.measured) else { return Ok(()) };
        let rounding = self.scale() + self.decimal_rounding() + F32_ROUNDING * change.magnitude();
        let harm = match change.abs {
            f64::INFINITY => "some values would become missing, or stop being so".into(),
            abs if abs > rounding && self.is_to_be_rounded() => {
                format!("some would change by {}", rounded_down(abs, 3))
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(format_args!(
            "its encoding ({}) can't hold its values: {harm}. Drop the encoding, as with \
             `drop_encoding()`, or give one that fits",
            self.steps()
        )))
    }

    /// The warning for thresholds that its encoding can move values onto or across.
    pub(crate) fn blurs_threshold(&self, list: &str) -> Option<String> {
        let change = self.encoding?.measured.filter(|it| it.abs > F32_ROUNDING * it.magnitude())?;
        let reach = change.extremes[0] - change.abs..=change.extremes[1] + change.abs;
        let text =
            items(list).find(|text| text.parse().is_ok_and(|it: f64| reach.contains(&it)))?;
        Some(format!(
            "its encoding ({}) changes values by up to {} before they are compressed, so some may \
             reach or cross the threshold {text}. Use `drop_encoding()` to prevent that",
            self.steps(),
            rounded_down(change.abs, 3)
        ))
    }

    /// The error for a bound that its encoding uses up.
    pub(crate) fn used_up(&self, bound: &str) -> Error {
        let amount = match self.change().abs {
            f64::INFINITY => String::new(),
            abs => format!(" by up to {}", rounded_down(abs, 3)),
        };
        Error::invalid(format_args!(
            "`{bound}` can't hold, since its encoding ({}) changes values{amount} before they are \
             compressed. Give a looser `abs`, or store it without that encoding, as after \
             `drop_encoding()`",
            self.steps()
        ))
    }

    fn steps(&self) -> String {
        let names = ["scale_factor", "add_offset", "least_significant_digit", "significant_digits"];
        let given = names.into_iter().filter(|name| self.has(name));
        let steps = given.map(|name| format!("{name}={}", self.text(name)));
        let dtype = self.element.map(|it| format!("dtype {}", it.name()));
        dtype.into_iter().chain(steps).collect::<Vec<_>>().join(", ")
    }
}
