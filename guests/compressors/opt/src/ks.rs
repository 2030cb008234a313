//! The two-sample Kolmogorov-Smirnov test, for two samples of one size.
//!
//! It asks whether the decoded values have the same distribution as the original ones. Its
//! statistic D is the greatest distance between their empirical distribution functions. Here that
//! is counted in values, as a "gap": D times the size. A p-value is turned into the greatest
//! allowed gap once for each chunk, so that a trial only has to sort and count.

/// The greatest sample size for which scipy's `ks_2samp` computes the exact p-value. Above it,
/// scipy uses an approximation that is a little stricter, and a gap must pass that too.
const EXACT_UP_TO: usize = 10_000;

/// The most by which the counts of values below any point differ. Both samples are sorted.
pub fn gap<T: PartialOrd>(a: &[T], b: &[T]) -> usize {
    // One sample is ahead by more than `gap` where its value at `i + gap` is below the other's at
    // `i`.
    let lead = |ahead: &[T], behind: &[T], mut gap: usize| {
        for (at, value) in behind.iter().enumerate() {
            while ahead.get(at + gap).is_some_and(|other| other < value) {
                gap += 1;
            }
        }
        gap
    };
    lead(b, a, lead(a, b, 0))
}

/// The greatest gap whose p-value is at least `p`, found by bisection. The samples have `count`
/// values, or up to `most` if what looks like padding is data.
pub fn allowed_gap(count: usize, most: usize, p: f64) -> usize {
    let passes = |gap: usize| {
        exact(count, gap) >= p * (1.0 + 1e-9)
            && (most <= EXACT_UP_TO || approximate(count, gap + 1) >= p)
    };
    let (mut good, mut bad) = (0, count + 1);
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        *if passes(middle) { &mut good } else { &mut bad } = middle;
    }
    good
}

/// The exact p-value of a gap: Gnedenko and Korolyuk's sum,
/// 2 Σ (-1)^(j+1) C(2n, n - j gap) / C(2n, n).
pub fn exact(count: usize, gap: usize) -> f64 {
    if gap == 0 {
        return 1.0;
    }
    let (mut sum, mut term, mut sign) = (0.0, 1.0, 2.0);
    for step in 1..=count {
        term *= (count - step + 1) as f64 / (count + step) as f64;
        if step % gap == 0 {
            (sum, sign) = (sum + sign * term, -sign);
        }
        if term < 1e-300 {
            break;
        }
    }
    sum
}

/// The asymptotic p-value of a gap: Kolmogorov's distribution for half the size, with a correction
/// for that size being finite.
fn approximate(count: usize, gap: usize) -> f64 {
    let half = (count as f64 / 2.0).ceil();
    let plain = half.sqrt() * gap as f64 / count as f64;
    let x = plain + 1.0 / (6.0 * half.sqrt()) + (plain - 1.0) / (4.0 * half);
    if x < 0.1 {
        return 1.0;
    }
    let term = |j: i32| -2.0 * (-1.0_f64).powi(j) * (-2.0 * (f64::from(j) * x).powi(2)).exp();
    (1..=100).map(term).sum()
}
