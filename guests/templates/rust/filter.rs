//! A sandboxed filter to start from. It stores a count and a byte for each run.

use h5zwasm_sdk::{Error, RegisteredFilter, Result};

struct RunLengths;

impl RegisteredFilter for RunLengths {
    const ID: u16 = 33000;
    const NAME: &str = "@NAME@";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "A count and a byte for each run";

    fn encode(_cd_values: &[u32], data: Vec<u8>) -> Result<Vec<u8>> {
        let runs = data.chunk_by(|a, b| a == b).flat_map(|run| run.chunks(255));
        let mut stream: Vec<u8> = runs.flat_map(|run| [run.len() as u8, run[0]]).collect();
        // HDF5 can lose track of a chunk that keeps its length, so add an empty run.
        if stream.len() == data.len() {
            stream.extend([0, 0]);
        }
        Ok(stream)
    }

    fn decode(_cd_values: &[u32], stream: Vec<u8>, _size: Option<usize>) -> Result<Vec<u8>> {
        let (runs, []) = stream.as_chunks() else {
            return Err(Error::corrupt("the last run is cut short"));
        };
        Ok(runs.iter().flat_map(|&[count, byte]| vec![byte; count.into()]).collect())
    }
}

h5zwasm_sdk::export_filter!(RunLengths);

#[test]
fn runs_come_back() -> Result<()> {
    let stream = RunLengths::encode(&[], vec![7; 300])?;
    assert_eq!(stream, [255, 7, 45, 7]);
    assert_eq!(RunLengths::decode(&[], stream, None)?, [7; 300]);
    Ok(())
}
