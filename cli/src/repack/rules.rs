//! The options that choose filters and chunks, and the datasets that each applies to.

use std::cell::Cell;
use std::str::FromStr;

use glob::{MatchOptions, Pattern};
use h5zwasm::{Array, Element, Error, Layout, Result, Runtime, Spec};
use h5zwasm_conventions::last_name;

use crate::output::problem;

/// What is to become of a dataset's filters.
#[derive(Clone, PartialEq)]
pub enum Choice {
    Keep,
    None,
    Gzip,
    Spec(Spec),
}

impl FromStr for Choice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.trim().to_ascii_lowercase().as_str() {
            "keep" => Self::Keep,
            "none" => Self::None,
            "gzip" => Self::Gzip,
            _ => Self::Spec(text.parse()?),
        })
    }
}

#[derive(Clone)]
pub enum Chunking {
    Shape(Vec<u64>),
    /// Any shape of about so many bytes.
    Size(u64),
}

impl FromStr for Chunking {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let units = [("kib", 1 << 10), ("mib", 1 << 20), ("kb", 1000), ("mb", 1_000_000)];
        let parsed = match units
            .iter()
            .find_map(|(unit, bytes)| Some((lower.strip_suffix(unit)?, bytes)))
        {
            Some((number, &bytes)) => {
                let size =
                    number.trim().parse().ok().map(|count: f64| (count * f64::from(bytes)) as u64);
                size.filter(|size| *size > 0).map(Self::Size)
            }
            None => {
                let extent = |part: &str| part.trim().parse().ok().filter(|extent| *extent > 0);
                let extents = lower.trim_matches(['(', ')', '[', ']']).trim_end_matches(',');
                extents.split([',', 'x', '×']).map(extent).collect::<Option<_>>().map(Self::Shape)
            }
        };
        parsed.ok_or_else(|| {
            problem(format_args!(
                "`{text}` is neither a shape such as 10,200,200 nor a size such as 4MiB"
            ))
        })
    }
}

/// `GLOB=VALUE`, or a value for all datasets.
pub struct Rule<T> {
    text: String,
    glob: Option<Glob>,
    pub value: T,
    is_used: Cell<bool>,
}

impl<T: FromStr<Err = Error>> Rule<T> {
    /// Names and values can both hold a `=`, so this splits at the first that leaves a valid value.
    pub fn with_glob(text: &str) -> Result<Self> {
        let split =
            |(at, _)| Ok(Self::new(text, Some(Glob::new(&text[..at])), text[at + 1..].parse()?));
        let mut splits = text.match_indices('=').filter(|(at, _)| *at > 0).map(split);
        let first = splits.next().unwrap_or_else(|| Err(problem("it should start with GLOB=")));
        (first.or_else(|error| splits.find(Result::is_ok).unwrap_or(Err(error))))
            .map_err(|error| error.within(format_args!("the rule `{text}`")))
    }

    pub fn with_optional_glob(text: &str) -> Result<Self> {
        if text.contains('=') {
            Self::with_glob(text)
        } else {
            Ok(Self::new(text, None, text.parse()?))
        }
    }
}

impl<T> Rule<T> {
    fn new(text: &str, glob: Option<Glob>, value: T) -> Self {
        Self { text: text.into(), glob, value, is_used: Cell::new(false) }
    }

    /// Its glob, if that is for whole paths.
    pub fn path(&self) -> Option<&str> {
        self.glob.as_ref().map(|glob| &*glob.text).filter(|text| text.contains('/'))
    }

    /// Whether it spells out one of these paths, or its last name, with no help from wildcards.
    pub fn names(&self, paths: &[String]) -> bool {
        self.glob.as_ref().is_some_and(|glob| paths.iter().any(|path| glob.names(path)))
    }
}

/// The first rule for a dataset with these paths, among those that name it or that `suit` it.
pub fn find<'a, T>(
    rules: &'a [Rule<T>],
    paths: &[String],
    suits: impl Fn(&T) -> bool,
) -> Option<&'a Rule<T>> {
    let matches = |glob: &Glob| paths.iter().any(|path| glob.matches(path));
    let applies = |rule: &&Rule<T>| {
        rule.names(paths) || suits(&rule.value) && rule.glob.as_ref().is_none_or(matches)
    };
    rules.iter().find(applies).inspect(|rule| rule.is_used.set(true))
}

/// A rule that does nothing is likely a slip, and one that was to protect a dataset would cost
/// data.
pub fn check_used<T>(rules: &[Rule<T>], option: &str) -> Result<()> {
    let Some(index) = rules.iter().position(|rule| !rule.is_used.get()) else { return Ok(()) };
    let earlier = if index > 0 { ", or only to those that an earlier one has taken" } else { "" };
    let kept = if option == "--chunks" { " of its rank that gets new filters" } else { "" };
    Err(problem(format_args!(
        "{option} '{}' applies to no dataset{kept}{earlier}; `h5zwasm inspect` lists them",
        rules[index].text
    )))
}

/// With a slash it is for whole paths, and otherwise for their last names.
struct Glob {
    text: String,
    /// A name with a stray bracket is no pattern, but can still be spelt out.
    pattern: Option<Pattern>,
}

impl Glob {
    fn new(text: &str) -> Self {
        let root = if text.contains('/') && !text.starts_with('/') { "/" } else { "" };
        let text = format!("{root}{text}");
        Self { pattern: Pattern::new(&text).ok(), text }
    }

    fn subject<'a>(&self, path: &'a str) -> &'a str {
        if self.text.contains('/') { path } else { last_name(path) }
    }

    fn names(&self, path: &str) -> bool {
        self.subject(path) == self.text
    }

    fn matches(&self, path: &str) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        self.pattern.as_ref().is_some_and(|it| it.matches_with(self.subject(path), options))
    }
}

/// Fails if the spec is wrong whatever the data.
pub fn check_spec(runtime: &Runtime, spec: &Spec) -> Result<()> {
    use Element::*;
    let spec = &runtime.complete(spec)?;
    runtime.check(spec)?;
    let shapes: [&[usize]; 3] = [&[64, 64], &[4096], &[16, 16, 16]];
    let layouts = shapes
        .into_iter()
        .flat_map(|shape| [F32, F64, I32, U16, U8, I64].map(|it| Layout::new(it, shape)));
    // Other types would get the default spec under `only=floats`, and that passes.
    let layouts =
        layouts.flatten().filter(|it| runtime.spec_for(spec.clone(), it.element()) == *spec);
    let mut results =
        layouts.map(|layout| runtime.pipeline(spec.clone(), Array::new(layout).into()).check());
    let first = results.next().expect("there are layouts of floats");
    first.or_else(|error| results.find(Result::is_ok).unwrap_or(Err(error)))
}
