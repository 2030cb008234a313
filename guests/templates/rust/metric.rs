//! A metric to start from: the root mean square error, or another power mean of the errors.

use h5zwasm_sdk::{Comparison, Metric, Options, Result};

#[derive(Options)]
struct Settings {
    /// A higher one gives the great errors more weight
    #[option(default = 2, min = 1, max = 8)]
    power: i32,
}

struct MeanError;

impl Metric for MeanError {
    type Options = Settings;
    const NAME: &str = "@NAME@";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "The root mean square error";

    fn measure(&Settings { power }: &Settings, block: Comparison) -> Result<f64> {
        let sum: f64 = block.pairs().map(|(old, new)| (new - old).abs().powi(power)).sum();
        Ok((sum / block.pairs().count() as f64).powf(1.0 / f64::from(power)))
    }
}

h5zwasm_sdk::export_metric!(MeanError);

#[test]
fn only_valid_places_count() -> Result<()> {
    let block = Comparison {
        layout: h5zwasm_sdk::Layout::bytes([3]),
        original: vec![1.0, 0.0, 2.0],
        decoded: vec![2.0, 0.0, 9.0],
        valid: vec![true, false, true],
    };
    assert_eq!(MeanError::measure(&Settings::defaults()?, block)?, 5.0);
    Ok(())
}
