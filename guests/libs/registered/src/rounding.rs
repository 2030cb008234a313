//! Filters that round values as they write, and store them in their own type.

/// Exports such a filter, given its id, name and summary. Reading leaves a chunk as it is. So does
/// writing to an existing dataset, and no new dataset can ask for rounding.
#[macro_export]
macro_rules! export_rounding_filter {
    ($id:literal, $name:literal, $summary:literal) => {
        use h5zwasm_sdk::{Chunk, Error, RegisteredFilter, Result};

        struct Rounded;

        impl RegisteredFilter for Rounded {
            const ID: u16 = $id;
            const NAME: &str = $name;
            const VERSION: &str = env!("CARGO_PKG_VERSION");
            const SUMMARY: &str = $summary;
            const LOSSY: bool = true;

            fn set_local(cd_values: Vec<u32>, chunk: &Chunk) -> Result<Vec<u32>> {
                // A copy of a dataset has the digits, the size of an element, and the fill value.
                match cd_values[..] {
                    [_, size, _, _, _] if size as usize == chunk.base_size => Ok(cd_values),
                    _ => Err(Error::unsupported(
                        "it only reads. To keep so many digits, use the spec quant(digits=N)",
                    )),
                }
            }

            fn encode(_: &[u32], data: Vec<u8>) -> Result<Vec<u8>> {
                Ok(data)
            }

            fn decode(_: &[u32], stream: Vec<u8>, _: Option<usize>) -> Result<Vec<u8>> {
                Ok(stream)
            }
        }

        h5zwasm_sdk::export_filter!(Rounded);
    };
}
