//! The LZ77 machinery that LZ4, LZF and BloscLZ share: finding matches, and copying them.
//!
//! All three formats code their input as sequences: some literal bytes, and then a match, which is
//! an offset back and a length. None has an entropy coder, and they differ only in their limits and
//! in how a sequence is laid out. So each implements [`Writer`], and [`greedy`] or [`thorough`]
//! parses the input for it. Their decoders share [`copy_match`].

mod raw;
mod search;

pub use raw::{LONG, SLACK, WIDE, copy_match, copy_roughly, load, store};
pub use search::{Writer, greedy, thorough};
