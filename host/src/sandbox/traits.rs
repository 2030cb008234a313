//! The traits that a stage declares in its answer to `plan`. `wit/plugin.wit` says what each
//! promises. Those that are newer than that file are in `docs/writing-a-compressor.md`.

use std::fmt;

/// A trait that this host knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trait {
    /// Chunks must not be cut into blocks.
    WholeChunk,
    /// `encode` runs on all ranks of the group.
    Collective,
    /// `decode` may return other values.
    Lossy,
    /// It is lossy, but within its option `abs`.
    ErrorBounded,
    /// It keeps its bound, NaN and the fill value without the host's help.
    SelfGuarding,
    /// Encoding what it has decoded changes nothing.
    RewriteStable,
    /// It has CUDA kernels that do the same work.
    Device,
    /// A zero comes back as a zero.
    KeepsZero,
    /// Its blocks should be about as long along each axis.
    CubeBlocks,
    /// It makes use of the option `host:members`.
    TakesMembers,
    /// It tries to keep the thresholds in the option `host:thresholds`.
    TakesThresholds,
    /// With the option `host:give-decoded`, it adds to its stream what `decode` would return.
    GivesDecoded,
}

/// In the order of [`Trait`].
const NAMES: [&str; 12] = [
    "whole-chunk",
    "collective",
    "lossy",
    "error-bounded",
    "self-guarding",
    "rewrite-stable",
    "device",
    "keeps-zero",
    "cube-blocks",
    "takes-members",
    "takes-thresholds",
    "gives-decoded",
];

/// A stage's traits, parsed once.
#[derive(Clone, Default, PartialEq)]
pub struct Traits {
    /// One bit for each [`Trait`].
    known: u16,
    unknown: Vec<String>,
}

impl Traits {
    pub(super) fn parse(names: Vec<String>) -> Self {
        let mut traits = Self::default();
        for name in names {
            match NAMES.iter().position(|known| *known == name) {
                Some(bit) => traits.known |= 1 << bit,
                None => traits.unknown.push(name),
            }
        }
        traits
    }

    /// Whether the stage declares this trait.
    pub fn has(&self, wanted: Trait) -> bool {
        self.known >> wanted as u8 & 1 == 1
    }

    /// The names that this host doesn't know, as the guest has written them.
    pub fn unknown(&self) -> &[String] {
        &self.unknown
    }

    /// All names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let known = (0..).zip(NAMES).filter(|(bit, _)| self.known >> bit & 1 == 1);
        known.map(|(_, name)| name).chain(self.unknown.iter().map(String::as_str))
    }
}

impl FromIterator<Trait> for Traits {
    fn from_iter<I: IntoIterator<Item = Trait>>(traits: I) -> Self {
        let known = traits.into_iter().fold(0, |known, it| known | 1 << it as u8);
        Self { known, unknown: Vec::new() }
    }
}

impl fmt::Debug for Traits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_is_its_own_trait() {
        let all = [
            ("whole-chunk", Trait::WholeChunk),
            ("collective", Trait::Collective),
            ("lossy", Trait::Lossy),
            ("error-bounded", Trait::ErrorBounded),
            ("self-guarding", Trait::SelfGuarding),
            ("rewrite-stable", Trait::RewriteStable),
            ("device", Trait::Device),
            ("keeps-zero", Trait::KeepsZero),
            ("cube-blocks", Trait::CubeBlocks),
            ("takes-members", Trait::TakesMembers),
            ("takes-thresholds", Trait::TakesThresholds),
            ("gives-decoded", Trait::GivesDecoded),
        ];
        for (name, declared) in all {
            let traits = Traits::parse(vec![name.into(), "losy".into()]);
            assert!(all.iter().all(|(_, other)| traits.has(*other) == (*other == declared)));
            assert_eq!(traits.unknown(), ["losy"]);
            assert_eq!(Traits::from_iter([declared]).names().collect::<Vec<_>>(), [name]);
        }
    }
}
