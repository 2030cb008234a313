//! Reading and changing a spec's options, for tools that fit it to a dataset. It is no public API.

use super::{Argument, Spec, Stage};
use crate::Result;

#[doc(hidden)]
impl Spec {
    /// The value of an option of its first stage, which is the one that sees the dataset's values.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.stages.first()?.word(name)
    }

    /// The same, with this value for such an option.
    pub fn with_option(&self, name: &str, value: &str) -> Self {
        let mut spec = self.clone();
        spec.stages.iter_mut().take(1).for_each(|it| it.set(name, Argument::Word(value.into())));
        spec
    }

    /// The same, without such an option.
    pub fn without_option(&self, name: &str) -> Self {
        let mut spec = self.clone();
        spec.stages.iter_mut().take(1).for_each(|it| it.options.retain(|it| it.0 != name));
        spec
    }

    /// Only what decoding needs: the compressors and their children.
    pub fn for_reading(&self) -> Self {
        let stage = |stage: &Stage| {
            let child =
                |(name, it): (&str, &Self)| (name.into(), Argument::Child(it.for_reading()));
            Stage { name: stage.name.clone(), options: stage.children().map(child).collect() }
        };
        Self { stages: self.stages.iter().map(stage).collect() }
    }
}

impl Stage {
    /// The value of an option, unless that is a child.
    pub fn word(&self, name: &str) -> Option<&str> {
        self.options.iter().find_map(|(option, value)| match value {
            Argument::Word(word) if option == name => Some(word.as_str()),
            _ => None,
        })
    }

    /// The stages in an option that lists metrics. It is typed in brackets, and stored as text.
    pub fn metrics(&self, option: &str) -> Result<Vec<Self>> {
        match self.options.iter().find(|(name, _)| name == option) {
            Some((_, Argument::Child(list))) => Ok(list.stages.clone()),
            Some((_, Argument::Word(text))) => Ok(text.parse::<Spec>()?.stages),
            None => Ok(Vec::new()),
        }
    }
}

/// The items of a list such as `0, 1`.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}
