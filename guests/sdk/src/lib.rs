//! Write an h5zwasm compressor: implement [`Compressor`] and name the type in [`export!`].
//!
//! ```
//! use h5zwasm_sdk::{Block, Compressor, Error, Info, Layout, Options, Result};
//!
//! #[derive(Options)]
//! struct Settings {
//!     /// How far back the earlier byte lies
//!     #[option(default = 1, min = 1)]
//!     lag: u8,
//! }
//!
//! struct Difference;
//!
//! impl Compressor for Difference {
//!     type Options = Settings;
//!
//!     fn describe() -> Info {
//!         Info::new("difference", "1.0.0", "Subtracts an earlier byte from each")
//!     }
//!
//!     fn encode(options: &Settings, block: Block) -> Result<Vec<u8>> {
//!         let (mut data, lag) = (block.into_bytes(), usize::from(options.lag));
//!         for at in (lag..data.len()).rev() {
//!             data[at] = data[at].wrapping_sub(data[at - lag]);
//!         }
//!         // `decode` gets no options, so the stream holds all that it needs.
//!         data.push(options.lag);
//!         Ok(data)
//!     }
//!
//!     fn decode(output: &Layout, _format: u32, mut data: Vec<u8>) -> Result<Block> {
//!         let lag = usize::from(data.pop().ok_or(Error::corrupt("the stream is empty"))?);
//!         for at in lag..data.len() {
//!             data[at] = data[at].wrapping_add(data[at - lag]);
//!         }
//!         Block::from_bytes(output, data)
//!     }
//! }
//!
//! h5zwasm_sdk::export!(Difference);
//!
//! // All but the export compiles natively too, so `cargo test` and a debugger work as usual.
//! let block = Block::from_values([4], &[5_u8, 6, 8, 7])?;
//! let (stream, back) = h5zwasm_sdk::round_trip::<Difference>(&Settings::defaults()?, &block)?;
//! assert_eq!((stream, back), (vec![5, 1, 2, 255, 1], block));
//! # Ok::<(), Error>(())
//! ```
#![warn(missing_docs)]

mod block;
mod child;
#[cfg(target_arch = "wasm32")]
pub mod cuda;
#[doc(hidden)]
pub mod derived;
mod error;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod glue;
mod group;
mod info;
mod layout;
mod metric;
mod metrics;
mod options;
mod registered;
mod threads;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod wit;

pub use block::{Block, Number};
pub use child::{Child, NumericOption};
pub use error::{Error, Result};
pub use group::Group;
pub use h5zwasm_sdk_derive::{Choice, Options};
pub use info::{Info, Stage};
pub use layout::{Element, Layout};
pub use metric::{Comparison, Metric};
pub use metrics::{Metrics, Score};
pub use options::Options;
pub use registered::{Chunk, RegisteredFilter};
pub use threads::Worker;

/// One stage of a pipeline. Each result must depend on the arguments alone.
///
/// A panic ends the call, and reaches the user with its message and line.
pub trait Compressor {
    /// A struct that derives [`Options`], or `()`.
    type Options: Options;

    /// The stream format that this version writes. It is stored with the data, and `decode` is
    /// never handed a higher one. Raise it when the stream changes, and keep reading the old ones.
    const FORMAT: u32 = 1;

    /// The name, and the types and ranks that it takes.
    fn describe() -> Info;

    /// Says what `encode` will do with such a block, or refuses it.
    ///
    /// It runs when a dataset is created, before any data is at stake.
    fn plan(options: &Self::Options, input: &Layout) -> Result<Stage> {
        let _ = (options, input);
        Ok(Stage::default())
    }

    /// Compresses one block. The options are in range.
    fn encode(options: &Self::Options, block: Block) -> Result<Vec<u8>>;

    /// Restores the block that `encode` was given, whose layout was `output`.
    fn decode(output: &Layout, format: u32, stream: Vec<u8>) -> Result<Block>;
}

/// Adds a line to the host's log. In the sandbox, `println!` goes nowhere.
pub fn log(line: impl std::fmt::Display) {
    #[cfg(target_arch = "wasm32")]
    wit::bindings::h5zwasm::plugin::log::write(&line.to_string());
    #[cfg(not(target_arch = "wasm32"))]
    eprintln!("{line}");
}

/// Calls a compressor as the host would, for tests. Returns the stream and the decoded block.
pub fn round_trip<C: Compressor>(options: &C::Options, block: &Block) -> Result<(Vec<u8>, Block)> {
    let (info, mut shown) = (C::describe(), block.layout().clone());
    if !info.elements.contains(&shown.element) {
        shown.element = Element::Opaque(shown.element.size());
    }
    while shown.shape.len() > info.max_rank.map_or(usize::MAX, |rank| rank.max(1).into()) {
        let slowest = shown.shape.remove(0);
        shown.shape[0] *= slowest;
    }
    let format = C::plan(options, &shown)?.format.unwrap_or(C::FORMAT);
    let stream = C::encode(options, Block::from_bytes(&shown, block.bytes().into())?)?;
    let decoded = C::decode(&shown, format, stream.clone())?;
    Ok((stream, Block::from_bytes(block.layout(), decoded.into_bytes())?))
}

/// Makes a [`Compressor`] the one that this crate's component exports.
///
/// One that runs jobs names its [`Worker`] too: `export!(Codec, worker = Jobs)`. One that is a
/// `cuda::DeviceCompressor` ends the list with `device`.
#[macro_export]
macro_rules! export {
    ($compressor:ty, $(worker = $worker:ty,)? device) => {
        $crate::export!($compressor $(, worker = $worker)?);
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::glue::Adapter<$compressor>;
            $crate::wit::device_bindings::export_device!(
                Exported with_types_in $crate::wit::device_bindings
            );
        };
    };
    ($compressor:ty, worker = $worker:ty) => {
        $crate::export!($compressor);
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::glue::Adapter<$worker>;
            $crate::wit::worker_bindings::export_worker!(
                Exported with_types_in $crate::wit::worker_bindings
            );
        };
    };
    ($compressor:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::glue::Adapter<$compressor>;
    $crate::wit::bindings::export!(Exported with_types_in $crate::wit::bindings);
        };
        // Without this, a native build would call the compressor dead code.
        const _: fn() -> $crate::Info = <$compressor as $crate::Compressor>::describe;
    };
}
