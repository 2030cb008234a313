//! What a compressor says about itself, checked and fit to print.

use std::fmt;

use h5zwasm_format::Layout;
use h5zwasm_format::text::excerpt;

use super::Value;

/// A compressor's description of itself.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// The name that it gives itself. Specs use that of its file.
    pub name: String,
    /// Its own version.
    pub version: String,
    /// What it does, in a line.
    pub summary: String,
    /// The options that it takes.
    pub options: Vec<OptionInfo>,
    /// The element types that it wants to know by name.
    pub elements: Vec<String>,
    /// The highest rank that it is shown.
    pub max_rank: usize,
}

/// An option of a compressor. It prints as the values that it allows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OptionInfo {
    /// The name in specs.
    pub name: String,
    /// What it does.
    pub help: String,
    #[doc(hidden)]
    pub domain: Domain,
    #[doc(hidden)]
    pub default: Option<Value>,
    /// Whether every spec must give it.
    pub required: bool,
}

/// The values that an option allows.
#[derive(Clone, Debug)]
pub enum Domain {
    /// True or false.
    Flag,
    /// The least and the greatest.
    Int(Option<i64>, Option<i64>),
    /// The least and the greatest.
    Real(Option<f64>, Option<f64>),
    /// Any text, if there are no choices.
    Text(Vec<String>),
    /// A child, in brackets.
    Pipeline,
    /// Metrics with their limits, in brackets.
    Metrics,
}

impl Info {
    /// Whether a spec can nest pipelines under it.
    pub(crate) fn has_children(&self) -> bool {
        self.options.iter().any(|option| matches!(option.domain, Domain::Pipeline))
    }

    /// The names of its options that list metrics.
    pub(crate) fn metric_options(&self) -> impl Iterator<Item = &str> {
        let lists = self.options.iter().filter(|option| matches!(option.domain, Domain::Metrics));
        lists.map(|option| &*option.name)
    }

    /// The description of a component that takes no options and no types.
    pub(crate) fn plain(name: &str, version: &str, summary: &str) -> Self {
        Self {
            name: excerpt(name, 80),
            version: excerpt(version, 40),
            summary: excerpt(summary, 200),
            options: Vec::new(),
            elements: Vec::new(),
            max_rank: Layout::MAX_RANK,
        }
    }

    /// The layout as this compressor is shown it.
    #[doc(hidden)]
    pub fn view(&self, layout: Layout) -> Layout {
        let listed = self.elements.iter().any(|name| name == layout.element().name());
        if listed { layout } else { layout.opaque() }.folded(self.max_rank)
    }
}

impl fmt::Display for OptionInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.domain)?;
        match &self.default {
            _ if self.required => f.write_str(", required"),
            Some(Value::Flag(value)) => write!(f, ", default {value}"),
            Some(Value::Int(value)) => write!(f, ", default {value}"),
            Some(Value::Real(value)) => write!(f, ", default {value:?}"),
            Some(Value::Text(value)) => write!(f, ", default {}", excerpt(value, 80)),
            Some(Value::Bytes(_)) | None => Ok(()),
        }
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn range<T: fmt::Debug>(min: Option<T>, max: Option<T>) -> String {
            match (min, max) {
                (Some(min), Some(max)) => format!(" from {min:?} to {max:?}"),
                (Some(min), None) => format!(" of at least {min:?}"),
                (None, Some(max)) => format!(" of at most {max:?}"),
                (None, None) => String::new(),
            }
        }
        match self {
            Self::Flag => f.write_str("true or false"),
            Self::Pipeline => f.write_str("a pipeline in brackets"),
            Self::Metrics => f.write_str("metrics in brackets, as in [dssim(min=0.99)]"),
            Self::Int(min, max) => write!(f, "an integer{}", range(*min, *max)),
            Self::Real(min, max) => write!(f, "a finite number{}", range(*min, *max)),
            Self::Text(choices) if choices.is_empty() => f.write_str("text"),
            Self::Text(choices) => write!(f, "one of {}", excerpt(&choices.join(", "), 400)),
        }
    }
}
