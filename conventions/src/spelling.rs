//! Numbers as specs and reports spell them.

use h5zwasm_format::number::{self, Number};
use h5zwasm_format::{Element, with_number};

/// The shortest text that stands for these little-endian bytes in a spec.
pub fn spell(element: Element, bytes: &[u8]) -> String {
    let exact = with_number!(element, T => format!("{:?}", T::read(bytes)), else String::new());
    let rounded = (0..17).map(|digits| format!("{:.digits$e}", number::value(element, bytes)));
    let texts = [exact.trim_end_matches(".0").into()].into_iter().chain(rounded);
    let right = texts.filter(|text| number::parse(element, text).as_deref() == Some(bytes));
    right.min_by_key(String::len).unwrap_or(exact)
}

/// The greatest number of so many digits that is no greater than a positive `value`.
pub fn rounded_down(value: f64, digits: usize) -> String {
    let exact = format!("{value:e}");
    let cut = exact.split_once('e').and_then(|(mantissa, exponent)| {
        format!("{}e{exponent}", &mantissa[..mantissa.len().min(digits + 1)]).parse().ok()
    });
    shortest(cut.unwrap_or(value))
}

/// A number to at most so many significant digits.
pub fn rounded(value: f64, digits: usize) -> String {
    shortest(format!("{value:.*e}", digits - 1).parse().unwrap_or(value))
}

fn shortest(value: f64) -> String {
    match value == 0.0 || (1e-4..1e7).contains(&value.abs()) {
        true => value.to_string(),
        false => format!("{value:e}"),
    }
}
