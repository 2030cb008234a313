//! Reading and changing a spec's options, for tools that fit it to a dataset. It is no public API.

use super::{Argument, Spec};

#[doc(hidden)]
impl Spec {
    /// The value of an option of its first stage, which is the one that sees the dataset's values.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.stages.first()?.options.iter().find_map(|(option, value)| match value {
            Argument::Word(word) if option == name => Some(word.as_str()),
            _ => None,
        })
    }

    /// The same, with this value for such an option.
    pub fn with_option(&self, name: &str, value: &str) -> Self {
        let mut spec = self.clone();
        spec.stages.iter_mut().take(1).for_each(|it| it.set(name, Argument::Word(value.into())));
        spec
    }

    /// Changes the options of this name in every stage of its tree.
    pub fn change_options(&mut self, name: &str, change: &dyn Fn(&str) -> String) {
        for (option, value) in self.stages.iter_mut().flat_map(|stage| &mut stage.options) {
            match value {
                Argument::Word(word) if option == name => *word = change(word),
                Argument::Word(_) => {}
                Argument::Child(child) => child.change_options(name, change),
            }
        }
    }
}
