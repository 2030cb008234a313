//! The user's own arrays, in chunks as HDF5 would hand them over.

mod hdf5;
pub mod npy;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use h5zwasm::{Layout, Result};
use h5zwasm_format::number;
pub use hdf5::{has_numbers, sample, sample_in};

use crate::files;
use crate::output::{problem, shown};

pub const HELP: &str = "A .npy file, or an HDF5 or netCDF file. FILE:/path names one dataset.";

/// Of a larger file, evenly spaced chunks are read.
const MAX_BYTES: usize = 256 << 20;
/// For arrays that have no chunks of their own.
const CHUNK_BYTES: usize = 1 << 20;

pub struct Sample {
    pub name: String,
    /// Little-endian. Those at the edges may be smaller.
    pub chunks: Vec<(Layout, Vec<u8>)>,
    /// The values that stand for no data. Compressors are told the first.
    pub fills: Vec<Vec<u8>>,
}

impl Sample {
    /// The number of one element, unless that stands for no data.
    pub fn value(&self, bytes: &[u8]) -> Option<f64> {
        let value = number::value(self.chunks[0].0.element(), bytes);
        (value.is_finite() && self.fills.iter().all(|fill| fill != bytes)).then_some(value)
    }
}

/// The arrays of a file, of which there is at least one.
pub fn load(argument: &Path) -> Result<Vec<Sample>> {
    let text = argument.to_str().filter(|_| !argument.exists()).unwrap_or_default();
    let mut splits =
        text.match_indices(':').map(|(at, _)| (Path::new(&text[..at]), Some(&text[at + 1..])));
    let (path, dataset) = splits.find(|(path, _)| path.is_file()).unwrap_or((argument, None));

    if path.exists() && !path.is_file() {
        return Err(problem(format_args!("can't read {}: it is not a regular file", shown(path))));
    }
    let mut magic = Vec::new();
    File::open(path)
        .and_then(|file| file.take(6).read_to_end(&mut magic))
        .map_err(files::failed("read", path))?;
    if dataset.is_some() || magic != npy::MAGIC {
        return hdf5::samples(path, dataset);
    }
    let sample = npy::sample(path).map(|sample| vec![sample]);
    sample.map_err(|error| error.within(format_args!("can't read {}", shown(path))))
}

/// Every so-manieth chunk of `bytes` in all is read, to stay near the limit.
fn stride(bytes: usize) -> usize {
    bytes.div_ceil(MAX_BYTES).max(1)
}
