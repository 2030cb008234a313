//! The attributes by which a variable is to say what it has lost.

use h5zwasm_format::Spec;
use h5zwasm_format::tolerance::{Relative, Tolerance};

use crate::claims::{BITS, DIGITS, EARLIER, GUARANTEE, SPEC};
use crate::{Compressors, Fitted, Limit, Promise, Variable};

/// In a line of `history`.
const MAX_NAMES: usize = 8;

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

/// What takes the place of the attributes that [state a precision](crate::states_precision).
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
            guarantee += &format!("{EARLIER}{}", earlier.join(", "));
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
        // CF has one number for a variable, so it can't tell of two kinds of loss.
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
