//! Writes a year of temperatures to a hundredth of a degree, and reads them back.
//!
//! Its argument is the file to make.
#![forbid(unsafe_code)]

use std::error::Error;
use std::path::PathBuf;

use h5zwasm_metno::{Axis, Region, Writer};
use hdf5_metno::File;

const DAYS: u64 = 365;
const ROWS: usize = 90;
const COLUMNS: usize = 180;

/// A made-up map for one day, in kelvin.
fn map(day: u64) -> Vec<f32> {
    let season = (day as f32 / 58.1).sin();
    let at = |index: usize| {
        let (row, column) = ((index / COLUMNS) as f32, (index % COLUMNS) as f32);
        260.0 + 35.0 * (row / 28.6).sin() + 8.0 * season * (column / 14.3).cos()
    };
    (0..ROWS * COLUMNS).map(at).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = PathBuf::from(std::env::args_os().nth(1).ok_or("name the file to make")?);
    {
        let dataset = File::create_excl(&path)?
            .new_dataset::<f32>()
            .shape((0.., ROWS, COLUMNS))
            .chunk((16, ROWS, COLUMNS))
            .set_filters(&[h5zwasm_metno::filter("quant(abs=0.01)")?])
            .create("temperature")?;
        let mut writer = Writer::new(&dataset)?;
        for day in 0..DAYS {
            writer.append(1, &map(day))?;
        }
        writer.close()?;
    }

    // A program that only reads calls this in place of `filter`.
    h5zwasm_metno::register()?;
    let dataset = File::open(&path)?.dataset("temperature")?;
    let mut last_day = Region::whole(&[DAYS, ROWS as u64, COLUMNS as u64]);
    last_day.0[0] = Axis::range(DAYS - 1, 1);
    let values: Vec<f32> = h5zwasm_metno::read(&dataset, &last_day)?;
    let errors = values.iter().zip(map(DAYS - 1)).map(|(new, old)| (new - old).abs());
    let ratio = (dataset.size() * size_of::<f32>()) as f64 / dataset.storage_size() as f64;
    println!("ratio {ratio:.1}, greatest error {:.4} K", errors.fold(0.0, f32::max));
    Ok(())
}
