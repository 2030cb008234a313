//! The text that names a pipeline, such as `shuffle|zstd(level=3)`.

mod edit;
mod parse;

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

pub use edit::items;
pub use parse::{MAX_DEPTH, is_name};

/// A chain of compressors with their options. Only its syntax has been checked.
///
/// It prints in the canonical form, which is what files store: no spaces, and lower-case names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    #[doc(hidden)]
    pub stages: Vec<Stage>,
}

/// One compressor of a spec, with its options.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stage {
    /// The compressor's name. It satisfies [`is_name`], so it can't lead out of a folder.
    pub name: String,
    /// Each option's name and value, in the order in which they were typed.
    pub options: Vec<(String, Argument)>,
}

impl Spec {
    /// The compressor of each stage in its tree, a parent before its children.
    pub fn names(&self) -> Vec<&str> {
        let beneath = |stage| Stage::children(stage).flat_map(|(_, child)| child.names());
        self.stages
            .iter()
            .flat_map(|stage| [&*stage.name].into_iter().chain(beneath(stage)))
            .collect()
    }
}

impl Stage {
    /// The nested pipelines, each with the name of its option.
    pub fn children(&self) -> impl Iterator<Item = (&str, &Spec)> {
        self.options.iter().filter_map(|(name, argument)| match argument {
            Argument::Child(child) => Some((name.as_str(), child)),
            Argument::Word(_) => None,
        })
    }

    /// Gives an option this value, in place of any other.
    pub fn set(&mut self, option: &str, value: Argument) {
        self.options.retain(|(name, _)| name != option);
        self.options.push((option.into(), value));
    }
}

/// A value as it was typed. Only the compressor knows which kind it should be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// A number, a word or a quoted text, without its quotes.
    Word(String),
    /// A nested pipeline, which is typed in brackets.
    Child(Spec),
}

/// The pipeline for users who name none.
impl Default for Spec {
    fn default() -> Self {
        Self { stages: vec![Stage { name: "auto".into(), options: Vec::new() }] }
    }
}

impl FromStr for Spec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse::parse(text)
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, stage) in self.stages.iter().enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "|" }, stage.name)?;
            for (index, (name, value)) in stage.options.iter().enumerate() {
                write!(f, "{}{name}={value}", if index == 0 { '(' } else { ',' })?;
            }
            if !stage.options.is_empty() {
                f.write_str(")")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Child(child) => write!(f, "[{child}]"),
            Self::Word(word) if !word.is_empty() && word.chars().all(parse::is_word_char) => {
                f.write_str(word)
            }
            // A word was read between one kind of quote, so it can't hold both.
            Self::Word(word) if word.contains('"') => write!(f, "'{word}'"),
            Self::Word(word) => write!(f, "\"{word}\""),
        }
    }
}
