//! The attributes by which a variable says what it has lost, and those that a loss makes untrue.

use h5zwasm_format::tolerance::{Relative, Tolerance};
use h5zwasm_format::{Spec, number};

use crate::{Compressors, Fitted, Limit, Promise, Variable, rounded};

const SPEC: &str = "h5zwasm_spec";
const GUARANTEE: &str = "h5zwasm_guarantee";
/// In a line of `history`.
const MAX_NAMES: usize = 8;
/// CF's attribute for significant digits comes first, and then those of the netCDF library.
const DIGITS: [&str; 3] = [
    "quantization_nsd",
    "_QuantizeBitGroomNumberOfSignificantDigits",
    "_QuantizeGranularBitRoundNumberOfSignificantDigits",
];
/// The same for bits.
const BITS: [&str; 2] = ["quantization_nsb", "_QuantizeBitRoundNumberOfSignificantBits"];
/// Further words of NCO and netCDF4-python for a precision.
const OTHERS: [&str; 7] = [
    "QuantizeBitGroomNumberOfSignificantDigits",
    "QuantizeBitRoundNumberOfSignificantBits",
    "QuantizeGranularBitRoundNumberOfSignificantDigits",
    "least_significant_digit",
    "number_of_significant_bits",
    "number_of_significant_digits",
    "quantization_maximum_relative_error",
];
/// The attributes that give extremes, each with the places of its numbers in `[least, greatest]`.
pub(crate) const RANGES: [(&str, &[usize]); 5] = [
    ("actual_range", &[0, 1]),
    ("actual_min", &[0]),
    ("actual_max", &[1]),
    ("data_min", &[0]),
    ("data_max", &[1]),
];

/// Whether an attribute tells how precise its variable is, so that a new loss replaces it.
pub fn states_precision(attribute: &str) -> bool {
    [&[SPEC, GUARANTEE, "quantization"][..], &DIGITS, &BITS, &OTHERS].concat().contains(&attribute)
}

/// The line by which `history` tells that a tool has made these variables lossy.
pub fn history_line(time: &str, tool: &str, names: &[String]) -> String {
    let names = match names.len() {
        ..=MAX_NAMES => names.join(", "),
        count => format!("{count} variables"),
    };
    let version = env!("CARGO_PKG_VERSION");
    format!(
        "{time}: h5zwasm {version} {tool}: lossy compression of {names}, as stated in {GUARANTEE}"
    )
}

/// Whether a `history` is the old one with such a line behind it.
pub fn is_extended_history(old: &[u8], new: &[u8]) -> bool {
    let added = new.strip_prefix(old.trim_ascii_end());
    added.is_some_and(|it| it.ends_with(GUARANTEE.as_bytes()))
}

/// What takes the place of the attributes that [state a precision](states_precision).
pub struct Provenance {
    /// The attributes that are text.
    pub texts: Vec<(&'static str, String)>,
    /// CF's attribute for the number of digits or bits, if one fits.
    pub precision: Option<(&'static str, i32)>,
    /// The scalar variable that CF then asks for.
    pub container: Option<Container>,
}

/// A variable whose attributes describe a way to quantise.
pub struct Container {
    /// It is the same for all variables that share it.
    pub name: String,
    /// Its attributes.
    pub texts: [(&'static str, String); 2],
}

/// One lossy pass over a variable.
pub struct Pass<'a> {
    /// As the user has given it, in physical units.
    pub spec: &'a Spec,
    /// What [`crate::decide`] has made of that.
    pub fitted: &'a Fitted,
    /// Whether the values are rounded for gzip, and don't go through the filter.
    pub is_portable: bool,
    /// What the filter that the values come from has promised, if it is lossy.
    pub earlier: Option<&'a Promise>,
}

impl Provenance {
    /// For a variable as it is before the pass.
    pub fn of(variable: &Variable, pass: &Pass, compressors: &dyn Compressors) -> Self {
        let [asked, stored] = [pass.spec, &pass.fitted.spec].map(|it| Promise::of(it, compressors));
        let is_unchanged = variable.change().abs == 0.0;
        // An encoding comes before the filter, and may move values across a threshold.
        let thresholds = if is_unchanged { stored.describe_thresholds(variable) } else { None };
        let mut guarantee = asked.state(1.0, thresholds);
        let notes = variable.notes_of_precision();
        let earlier = match pass.earlier.filter(|_| !variable.has(GUARANTEE)) {
            Some(promise) => [vec![promise.state(variable.scale(), None)], notes].concat(),
            None => notes,
        };
        if !earlier.is_empty() {
            guarantee += &format!(". This adds to an earlier loss: {}", earlier.join(", "));
        }

        let fits = variable.is_netcdf && is_unchanged && !variable.is_packed();
        let is_real = variable.element.is_some_and(|it| it.is_float()) && !variable.is_complex;
        let (names, count, algorithm, remark): (&[_], _, _, _) = match stored.limits[..] {
            _ if !(fits && is_real) => (&[], 0, "", ""),
            [Limit::Bits(bits @ 1..)] => (&BITS, bits, "bitround", ""),
            [Limit::Within(Tolerance { abs: 0.0, relative: Some(Relative::Digits(digits)) })] => {
                match pass.is_portable {
                    true => (&DIGITS, digits, "granular_bitround", ""),
                    false => {
                        (&DIGITS, digits, "digitround", " (the same bound, on a decimal grid)")
                    }
                }
            }
            _ => (&[], 0, "", ""),
        };
        // CF's number is for all that the variable has lost, so it needs one kind of loss.
        let before = names.iter().find_map(|name| variable.number(name));
        let count = before.map_or(count.into(), |before| (before as i32).min(count.into()));
        let name = names.first().filter(|_| earlier.is_empty() || before.is_some());
        let implementation = format!("h5zwasm version {}{remark}", env!("CARGO_PKG_VERSION"));
        let container = name.map(|_| Container {
            name: format!("quantization_h5zwasm_{algorithm}"),
            texts: [("algorithm", algorithm.into()), ("implementation", implementation)],
        });
        let mut texts = vec![(GUARANTEE, guarantee), (SPEC, pass.fitted.spec.to_string())];
        texts.extend(container.iter().map(|it| ("quantization", it.name.clone())));
        Self { texts, precision: name.map(|name| (*name, count)), container }
    }
}

impl Variable {
    /// What its attributes say about an earlier loss.
    pub fn notes_of_precision(&self) -> Vec<String> {
        if self.has(GUARANTEE) {
            return vec![self.text(GUARANTEE)];
        }
        // In an encoding, this one is yet to be applied, and counts against the bound.
        let is_due = |name: &str| self.encoding.is_some() && name == "least_significant_digit";
        let names = DIGITS.iter().chain(&BITS).chain(&OTHERS).filter(|it| !is_due(it));
        let note = |name: &&str| Some(format!("{name} = {}", rounded(self.number(name)?, 7)));
        names.filter_map(note).collect()
    }

    /// Specs that promise what its attributes state. One of ours comes first.
    pub fn stated_specs(&self) -> Vec<Spec> {
        let first = |names: &[&str]| names.iter().find_map(|name| self.number(name));
        let texts = [
            self.has(SPEC).then(|| self.text(SPEC)),
            first(&DIGITS)
                .filter(|it| (1.0..20.0).contains(it))
                .map(|it| format!("quant(digits={it})")),
            first(&BITS).map(|bits| format!("bitround(bits={bits})")),
        ];
        texts.into_iter().flatten().filter_map(|text| text.parse().ok()).collect()
    }

    /// Those of them that are about a loss since it was `original`.
    pub fn stated_since(&self, original: &Self) -> Vec<Spec> {
        let (mut specs, old) = (self.stated_specs(), original.stated_specs());
        if self.text(GUARANTEE) == original.text(GUARANTEE) {
            specs.retain(|spec| !old.contains(spec));
        }
        specs
    }

    /// The least and the greatest of those stored values that are valid.
    pub fn extremes(&self, values: impl Iterator<Item = f64>) -> Option<[f64; 2]> {
        let element = self.element?;
        let markers: Vec<_> = self.markers().iter().map(|it| number::value(element, it)).collect();
        let valid = self.valid_range().filter(|_| !self.has_physical_valid_range());
        let is_valid = |value: &f64| {
            value.is_finite()
                && !markers.contains(value)
                && valid.as_ref().is_none_or(|range| range.contains(value))
        };
        let widen = |[low, high]: [f64; 2], [value, _]: [f64; 2]| [low.min(value), high.max(value)];
        values.filter(is_valid).map(|value| [value; 2]).reduce(widen)
    }

    /// Whether an attribute gives its extremes.
    pub fn has_ranges(&self) -> bool {
        !self.ranges([0.0; 2]).is_empty()
    }

    /// What such attributes must say if the stored values have these extremes.
    pub fn ranges(&self, stored: [f64; 2]) -> Vec<(&'static str, Vec<f64>)> {
        let range = |(name, places): &(&'static str, &[usize])| {
            let texts = self.attributes.get(*name).filter(|it| it.len() == places.len())?;
            texts.iter().try_for_each(|text| text.parse::<f64>().map(drop).ok())?;
            // CF asks for physical floats, but packed files also give stored integers.
            let [low, high] = match texts[0].parse::<i128>() {
                Ok(_) => [stored[0].floor(), stored[1].ceil()],
                Err(_) => stored.map(|it| self.physical(it)),
            };
            let ends = [low.min(high), low.max(high)];
            Some((*name, places.iter().map(|place| ends[*place]).collect()))
        };
        RANGES.iter().filter(|_| !self.is_complex).filter_map(range).collect()
    }
}
