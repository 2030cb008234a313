//! The names of the attributes that make claims about a variable's values.

pub(crate) const SPEC: &str = "h5zwasm_spec";
pub(crate) const GUARANTEE: &str = "h5zwasm_guarantee";
/// What comes between the guarantee of the last loss and that of the one before.
pub(crate) const EARLIER: &str = ". This adds to an earlier loss: ";
/// CF's attribute for significant digits comes first, and then those of the netCDF library.
pub(crate) const DIGITS: [&str; 3] = [
    "quantization_nsd",
    "_QuantizeBitGroomNumberOfSignificantDigits",
    "_QuantizeGranularBitRoundNumberOfSignificantDigits",
];
/// The same for bits.
pub(crate) const BITS: [&str; 2] = ["quantization_nsb", "_QuantizeBitRoundNumberOfSignificantBits"];
/// Further words of NCO and netCDF4-python for a precision.
pub(crate) const OTHERS: [&str; 7] = [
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
