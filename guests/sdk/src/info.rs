//! What a compressor tells the host about itself.
#![cfg_attr(not(target_arch = "wasm32"), allow(dead_code, reason = "only the glue reads it"))]

use crate::{Element, Layout};

/// The answer of [`crate::Compressor::describe`].
#[derive(Clone, Debug)]
pub struct Info {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) summary: String,
    pub(crate) elements: Vec<Element>,
    pub(crate) max_rank: Option<u8>,
}

impl Info {
    /// `name` is the one in specs, and the stem of the `.wasm` file.
    pub fn new(name: &str, version: &str, summary: &str) -> Self {
        Self {
            name: name.into(),
            version: version.into(),
            summary: summary.into(),
            elements: Vec::new(),
            max_rank: None,
        }
    }

    /// The types to be told by name. Every other arrives as [`Element::Opaque`].
    pub fn elements(mut self, elements: &[Element]) -> Self {
        self.elements = elements.into();
        self
    }

    /// Has the host merge the slowest axes of blocks that have more than `rank`.
    pub fn max_rank(mut self, rank: u8) -> Self {
        self.max_rank = Some(rank);
        self
    }
}

/// The answer of [`crate::Compressor::plan`]. The default is a lossless stage that writes bytes.
#[derive(Clone, Debug, Default)]
pub struct Stage {
    pub(crate) traits: Vec<String>,
    pub(crate) output: Option<Layout>,
    pub(crate) block_size: Option<u32>,
    pub(crate) format: Option<u32>,
}

impl Stage {
    /// A trait: the host must not cut chunks into blocks.
    pub const WHOLE_CHUNK: &str = "whole-chunk";
    /// A trait: `encode` runs on all ranks of the group.
    pub const COLLECTIVE: &str = "collective";
    /// A trait: `decode` may return other values.
    pub const LOSSY: &str = "lossy";
    /// A trait: it is lossy, but within the real option `abs`. The host keeps what it misses.
    pub const ERROR_BOUNDED: &str = "error-bounded";
    /// A trait: it is error-bounded, and itself keeps its bound, NaN, infinities and the fill
    /// value.
    pub const SELF_GUARDING: &str = "self-guarding";
    /// A trait: encoding and decoding what `decode` has returned changes nothing.
    pub const REWRITE_STABLE: &str = "rewrite-stable";
    /// A trait: a zero comes back as a zero. It spares a self-guarding compressor the host's check.
    pub const KEEPS_ZERO: &str = "keeps-zero";
    /// A trait: with these options its CUDA kernels do the same work.
    pub const DEVICE: &str = "device";
    /// A trait: its blocks should be about as long along each axis, and not thin slabs.
    pub const CUBE_BLOCKS: &str = "cube-blocks";
    /// A trait: it makes use of the option `host:members`, which describes a compound type.
    pub const TAKES_MEMBERS: &str = "takes-members";
    /// A trait: it keeps the values on their sides of those in the option `host:thresholds`, so the
    /// host need not round them first. The host still checks that.
    pub const TAKES_THRESHOLDS: &str = "takes-thresholds";
    /// A trait: if the flag `host:give-decoded` is there, `encode` adds to its stream exactly the
    /// bytes that `decode` would return. That spares a trusted lossy compressor the host's decoding.
    pub const GIVES_DECODED: &str = "gives-decoded";

    /// Says that with these options it writes an older stream format than
    /// [`FORMAT`](crate::Compressor::FORMAT), so that older versions can read the data.
    pub fn format(mut self, format: u32) -> Self {
        self.format = Some(format);
        self
    }

    /// Promises that `encode` returns exactly such an array, which the next stage may make use of.
    pub fn output(mut self, layout: Layout) -> Self {
        self.output = Some(layout);
        self
    }

    /// Asks for blocks of about so many bytes. Larger ones leave less to do in parallel.
    pub fn block_size(mut self, bytes: u32) -> Self {
        self.block_size = Some(bytes);
        self
    }

    /// Declares a trait, such as [`Self::ERROR_BOUNDED`]. The host ignores a name that it doesn't
    /// know, so use the constants.
    pub fn with_trait(mut self, name: &str) -> Self {
        self.traits.push(name.into());
        self
    }

    /// Whether it has that trait, as from [`Child::plan`](crate::Child::plan).
    pub fn has_trait(&self, name: &str) -> bool {
        self.traits.iter().any(|declared| declared == name)
    }
}
