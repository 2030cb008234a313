//! Write an h5zwasm compressor: implement [`Compressor`] and name the type in [`export!`].
//!
//! ```
//! use h5zwasm_sdk::{Compressor, Error, Info, Layout, OptionInfo, Options, Result};
//!
//! /// Stores the difference between each byte and an earlier one.
//! struct Difference;
//!
//! impl Compressor for Difference {
//!     fn describe() -> Info {
//!         Info::new("difference", "1.0.0", "Subtracts an earlier byte from each")
//!             .option(OptionInfo::int("lag", "How far back it lies", 1..=255, 1))
//!     }
//!
//!     fn encode(options: &Options, _: &Layout, mut data: Vec<u8>) -> Result<Vec<u8>> {
//!         let lag = options.int("lag")? as usize;
//!         for at in (lag..data.len()).rev() {
//!             data[at] = data[at].wrapping_sub(data[at - lag]);
//!         }
//!         // `decode` gets no options, so the stream holds all that it needs.
//!         data.push(lag as u8);
//!         Ok(data)
//!     }
//!
//!     fn decode(_: &Layout, _format: u32, mut data: Vec<u8>) -> Result<Vec<u8>> {
//!         let lag = usize::from(data.pop().ok_or(Error::corrupt("the stream is empty"))?);
//!         for at in lag..data.len() {
//!             data[at] = data[at].wrapping_add(data[at - lag]);
//!         }
//!         Ok(data)
//!     }
//! }
//!
//! h5zwasm_sdk::export!(Difference);
//! #
//! # let layout = Layout::bytes([4]);
//! # let stream = Difference::encode(&Options::default().with("lag", 1), &layout, vec![5, 6, 8, 7])?;
//! # assert_eq!(stream, [5, 1, 2, 255, 1]);
//! # assert_eq!(Difference::decode(&layout, 1, stream)?, [5, 6, 8, 7]);
//! # Ok::<(), Error>(())
//! ```

mod error;
#[doc(hidden)]
pub mod glue;
mod info;
mod layout;
mod options;

pub use error::{Error, Result};
pub use info::{Info, OptionInfo, Stage};
pub use layout::{Element, Layout};
pub use options::{Options, Value};

/// One stage of a pipeline. Each result must depend on the arguments alone.
pub trait Compressor {
    /// The stream format that this version writes. It is stored with the data, and `decode` is
    /// never handed a higher one. Raise it when the stream changes, and keep reading the old ones.
    const FORMAT: u32 = 1;

    /// The name and the options.
    fn describe() -> Info;

    /// Says what `encode` will do with such a block, or refuses it.
    ///
    /// It runs when a dataset is created, before any data is at stake.
    fn plan(options: &Options, input: &Layout) -> Result<Stage> {
        let _ = (options, input);
        Ok(Stage::default())
    }

    /// Compresses one block. The options are in range, and defaults are filled in.
    fn encode(options: &Options, input: &Layout, data: Vec<u8>) -> Result<Vec<u8>>;

    /// Restores the block that `encode` was given, which takes `output.byte_len()` bytes.
    fn decode(output: &Layout, format: u32, data: Vec<u8>) -> Result<Vec<u8>>;
}

/// Makes a [`Compressor`] the one that this crate's component exports.
#[macro_export]
macro_rules! export {
    ($compressor:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::glue::Adapter<$compressor>;
    $crate::glue::bindings::export!(Exported with_types_in $crate::glue::bindings);
        };
    };
}
