//! What LZ4, LZF and BloscLZ share: the search for matches, and their copying.

mod raw;
mod search;

pub use raw::{LONG, SLACK, WIDE, copy_match, copy_roughly, load, store};
pub use search::{Writer, greedy, thorough};
