//! Powers of ten, which are the same on every platform.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Beyond this exponent, either way, an f64 holds only zero and infinity.
const MAX_EXPONENT: i32 = 324;

/// The f64 that is nearest to 10 to this power.
pub fn power_of_ten(exponent: i32) -> f64 {
    // Parsing rounds correctly, where `powi` doesn't. The results are kept without a lock.
    static KNOWN: [AtomicU64; 2 * MAX_EXPONENT as usize + 1] = [const { AtomicU64::new(0) }; _];
    let exponent = exponent.clamp(-MAX_EXPONENT, MAX_EXPONENT);
    let known = &KNOWN[(exponent + MAX_EXPONENT) as usize];
    if known.load(Relaxed) == 0 {
        known.store(format!("1e{exponent}").parse().map_or(0, f64::to_bits), Relaxed);
    }
    f64::from_bits(known.load(Relaxed))
}

/// The exponent of the leading decimal digit of a positive number.
pub fn decade(magnitude: f64) -> i32 {
    // 78913 / 2^18 is log10(2), closely enough that this is the decade or the one before it.
    let binary = (magnitude.to_bits() >> 52) as i32 - 1023;
    let mut decade = ((binary * 78_913) >> 18) + 1;
    // Only subnormal numbers take more than one turn.
    while decade > -MAX_EXPONENT && magnitude < power_of_ten(decade) {
        decade -= 1;
    }
    decade
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_power_of_ten_starts_a_decade() {
        for exponent in -322..=308 {
            let power = power_of_ten(exponent);
            assert_eq!([decade(power.next_down()), decade(power)], [exponent - 1, exponent]);
        }
        assert_eq!(decade(f64::MAX), 308);
    }
}
