//! Powers of ten, which are the same on every platform.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Beyond this exponent, either way, an f64 holds only zero and infinity.
const MAX_EXPONENT: i32 = 324;

/// The f64 that is nearest to 10 to this power.
#[inline(always)]
pub fn power_of_ten(exponent: i32) -> f64 {
    // The results are kept without a lock.
    static KNOWN: [AtomicU64; 2 * MAX_EXPONENT as usize + 1] = [const { AtomicU64::new(0) }; _];
    let exponent = exponent.clamp(-MAX_EXPONENT, MAX_EXPONENT);
    let known = &KNOWN[(exponent + MAX_EXPONENT) as usize];
    f64::from_bits(match known.load(Relaxed) {
        0 if exponent > -MAX_EXPONENT => parse_into(known, exponent),
        bits => bits,
    })
}

/// Parsing rounds correctly, where `powi` doesn't.
#[cold]
fn parse_into(known: &AtomicU64, exponent: i32) -> u64 {
    let bits = format!("1e{exponent}").parse().map_or(0, f64::to_bits);
    known.store(bits, Relaxed);
    bits
}

/// The exponent of the leading decimal digit of a positive number.
#[inline(always)]
pub fn decade(magnitude: f64) -> i32 {
    // 78913 / 2^18 is log10(2), closely enough that this is the decade or the one after it.
    let binary = (magnitude.to_bits() >> 52) as i32 - 1023;
    let decade = ((binary * 78_913) >> 18) + 1;
    if magnitude < f64::MIN_POSITIVE {
        return subnormal_decade(magnitude, decade);
    }
    decade - i32::from(magnitude < power_of_ten(decade))
}

/// It is no greater than `most`.
#[cold]
fn subnormal_decade(magnitude: f64, most: i32) -> i32 {
    let mut decades = (1 - MAX_EXPONENT..=most).rev().take_while(|_| magnitude > 0.0);
    decades.find(|decade| magnitude >= power_of_ten(*decade)).unwrap_or(-MAX_EXPONENT)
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
        assert_eq!([decade(0.0), decade(f64::MAX)], [-324, 308]);
    }

    #[test]
    fn both_ends_of_each_octave_lie_in_their_decades() {
        for start in (1..2047_u64).map(|exponent| f64::from_bits(exponent << 52)) {
            for value in [start.next_down(), start] {
                let [low, high] = [0, 1].map(|above| power_of_ten(decade(value) + above));
                assert!((low..high).contains(&value), "{value:e}");
            }
        }
    }
}
