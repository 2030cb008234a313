//! What a compressor tells the host about itself.

use std::ops::RangeInclusive;

use crate::{Element, Layout, Options};

/// The answer of [`crate::Compressor::describe`].
#[derive(Clone, Debug)]
pub struct Info {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) summary: String,
    pub(crate) elements: Vec<Element>,
    pub(crate) options: Vec<OptionInfo>,
    pub(crate) more: Options,
}

impl Info {
    /// `name` is the one in specs, and the stem of the `.wasm` file.
    pub fn new(name: &str, version: &str, summary: &str) -> Self {
        Self {
            name: name.into(),
            version: version.into(),
            summary: summary.into(),
            elements: Vec::new(),
            options: Vec::new(),
            more: Options::default(),
        }
    }

    /// The types to be told by name. Every other arrives as [`Element::Opaque`].
    pub fn elements(mut self, elements: &[Element]) -> Self {
        self.elements = elements.into();
        self
    }

    /// Has the host merge the slowest axes of blocks that have more than `rank`.
    pub fn max_rank(mut self, rank: u8) -> Self {
        self.more = self.more.with("max-rank", i64::from(rank));
        self
    }

    /// Declares an option. The host refuses specs that break the declaration.
    pub fn option(mut self, option: OptionInfo) -> Self {
        self.options.push(option);
        self
    }
}

/// The declaration of an option.
#[derive(Clone, Debug)]
pub struct OptionInfo {
    pub(crate) name: String,
    pub(crate) kind: &'static str,
    pub(crate) help: String,
    pub(crate) more: Options,
}

impl OptionInfo {
    /// True or false.
    pub fn flag(name: &str, help: &str, default: bool) -> Self {
        Self::new(name, "flag", help, Options::default().with("default", default))
    }

    /// A whole number.
    pub fn int(name: &str, help: &str, range: RangeInclusive<i64>, default: i64) -> Self {
        let more = Options::default().with("min", *range.start()).with("max", *range.end());
        Self::new(name, "int", help, more.with("default", default))
    }

    /// A finite number.
    pub fn real(name: &str, help: &str, range: RangeInclusive<f64>, default: f64) -> Self {
        let more = Options::default().with("min", *range.start()).with("max", *range.end());
        Self::new(name, "real", help, more.with("default", default))
    }

    /// One of some words.
    pub fn choice(name: &str, help: &str, choices: &[&str], default: &str) -> Self {
        let more = choices.iter().fold(Options::default(), |more, word| more.with("choice", *word));
        Self::new(name, "text", help, more.with("default", default))
    }

    /// Drops the default, so that every spec must give a value.
    pub fn required(mut self) -> Self {
        self.more.0.retain(|(key, _)| key != "default");
        self.more = self.more.with("required", true);
        self
    }

    fn new(name: &str, kind: &'static str, help: &str, more: Options) -> Self {
        Self { name: name.into(), kind, help: help.into(), more }
    }
}

/// The answer of [`crate::Compressor::plan`]. The default is a lossless stage that writes bytes.
#[derive(Clone, Debug, Default)]
pub struct Stage {
    pub(crate) traits: Vec<String>,
    pub(crate) output: Option<Layout>,
    pub(crate) more: Options,
}

impl Stage {
    /// Promises that `encode` returns exactly such an array, which the next stage may make use of.
    pub fn output(mut self, layout: Layout) -> Self {
        self.output = Some(layout);
        self
    }

    /// Asks for blocks of about so many bytes. Larger ones leave less to do in parallel.
    pub fn block_size(mut self, bytes: u32) -> Self {
        self.more = self.more.with("block-size", i64::from(bytes));
        self
    }

    /// Declares one of the traits that the WIT interface lists, such as "whole-chunk".
    pub fn with_trait(mut self, name: &str) -> Self {
        self.traits.push(name.into());
        self
    }
}
