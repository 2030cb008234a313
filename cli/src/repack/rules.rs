//! The options that choose filters and chunks, and the datasets that each applies to.

use std::cell::Cell;
use std::ffi::CStr;
use std::str::FromStr;

use glob::{MatchOptions, Pattern};
use h5zwasm::{Array, Element, Error, Layout, Result, Runtime, Spec};
use h5zwasm_conventions::{Compressors, Variable, last_name};
use h5zwasm_hdf5::CompressorsFor;

use crate::hdf5::Object;
use crate::output::problem;

/// What is to become of a dataset's filters.
#[derive(Clone, PartialEq)]
pub enum Choice {
    Keep,
    None,
    Gzip,
    Spec(Spec),
}

impl Choice {
    /// Fails if it is wrong whatever the data.
    pub fn check(&self, runtime: &Runtime) -> Result<()> {
        if let Self::Spec(spec) = self { check_spec(runtime, spec) } else { Ok(()) }
    }

    /// Whether it is a spec that changes floats.
    pub fn is_lossy(&self, runtime: &Runtime) -> bool {
        let Self::Spec(spec) = self else { return false };
        let is_lossy =
            |layout| CompressorsFor { runtime, array: Array::new(layout) }.is_lossy(spec);
        Layout::new(Element::F32, [64, 64]).and_then(is_lossy).unwrap_or(false)
    }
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
    /// Small chunks are merged, and others stay.
    Auto,
}

impl FromStr for Chunking {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        if lower == "auto" {
            return Ok(Self::Auto);
        }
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
                "`{text}` is neither a shape such as 10,200,200, nor a size such as 4MiB, nor `auto`"
            ))
        })
    }
}

/// The attributes that a rule can go by.
const ATTRIBUTES: [&CStr; 2] = [c"standard_name", c"units"];

/// Which datasets a rule is for. They must match all its parts, so with none it is for all.
#[derive(Clone, Default, PartialEq)]
pub struct Selector {
    glob: Option<Glob>,
    /// For each of [`ATTRIBUTES`].
    attributes: [Option<String>; 2],
}

impl Selector {
    /// From the patterns for the name and for the attributes.
    pub fn new([glob, attributes @ ..]: [Option<&str>; 3]) -> Self {
        Self { glob: glob.map(Glob::new), attributes: attributes.map(|it| Some(it?.trim().into())) }
    }

    /// From `GLOB` or `ATTRIBUTE:GLOB`.
    fn parse(text: &str) -> Self {
        let after = |name: &CStr| text.strip_prefix(name.to_str().ok()?)?.strip_prefix(':');
        match ATTRIBUTES.map(after) {
            [None, None] => Self::new([Some(text), None, None]),
            [standard_name, units] => Self::new([None, standard_name, units]),
        }
    }

    fn has_attributes_of(&self, Subject { object, fronts, .. }: Subject) -> Result<bool> {
        for (name, wanted) in ATTRIBUTES.into_iter().zip(&self.attributes) {
            let Some(wanted) = wanted else { continue };
            let own =
                object.has_attribute(name)?.then(|| object.attribute(name)?.texts()).transpose()?;
            let lent =
                || fronts.iter().find_map(|it| it.attributes.get(name.to_str().ok()?).cloned());
            let Some(text) = own.or_else(lent).map(|texts| texts.join(" ")) else {
                return Ok(false);
            };
            // Units such as `m s**-1` are no patterns.
            if text != *wanted && !Pattern::new(wanted).is_ok_and(|it| it.matches(&text)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// A value for the datasets of a selector.
pub struct Rule<T> {
    /// Where it comes from, for messages.
    origin: String,
    selector: Selector,
    pub value: T,
    /// Whether it comes from a file, which serves many inputs.
    is_kept: bool,
    is_used: Cell<bool>,
}

impl<T: FromStr<Err = Error>> Rule<T> {
    /// Names and values can both hold a `=`, so this splits at the first that leaves a valid value.
    pub fn with_selector(option: &str, text: &str) -> Result<Self> {
        let split = |(at, _)| {
            Ok(Self::typed(option, text, Selector::parse(&text[..at]), text[at + 1..].parse()?))
        };
        let mut splits = text.match_indices('=').filter(|(at, _)| *at > 0).map(split);
        let first = splits.next().unwrap_or_else(|| Err(problem("it should start with GLOB=")));
        (first.or_else(|error| splits.find(Result::is_ok).unwrap_or(Err(error))))
            .map_err(|error| error.within(format_args!("the rule `{text}`")))
    }

    pub fn with_optional_selector(option: &str, text: &str) -> Result<Self> {
        if text.contains('=') {
            Self::with_selector(option, text)
        } else {
            Ok(Self::typed(option, text, Selector::default(), text.parse()?))
        }
    }
}

impl<T> Rule<T> {
    /// One from a file.
    pub fn kept(origin: String, selector: Selector, value: T) -> Self {
        Self { origin, selector, value, is_kept: true, is_used: Cell::new(false) }
    }

    fn typed(option: &str, text: &str, selector: Selector, value: T) -> Self {
        Self { is_kept: false, ..Self::kept(format!("{option} '{text}'"), selector, value) }
    }

    /// Counts it as used if its origin passes the test.
    pub fn note_use(&self, is_used: impl Fn(&String) -> bool) {
        self.is_used.set(is_used(&self.origin));
    }

    /// Its glob, if that is for whole paths.
    pub fn path(&self) -> Option<&str> {
        self.selector.glob.as_ref().map(|glob| &*glob.text).filter(|text| text.contains('/'))
    }

    /// Whether it spells out one of these paths, or its last name, with no help from wildcards.
    pub fn names(&self, paths: &[String]) -> bool {
        self.selector.glob.as_ref().is_some_and(|glob| paths.iter().any(|path| glob.names(path)))
    }
}

/// A dataset that rules are matched with.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub object: &'a Object,
    pub paths: &'a [String],
    /// The virtual datasets that take values from it.
    pub fronts: &'a [Variable],
}

/// The first rule for a dataset, among those that name it or that `suit` it.
pub fn find<'a, T>(
    rules: &'a [Rule<T>],
    subject: Subject,
    suits: impl Fn(&T) -> bool,
) -> Result<Option<&'a Rule<T>>> {
    let paths = subject.paths;
    let matches = |glob: &Glob| paths.iter().any(|path| glob.matches(path));
    for rule in rules {
        let Rule { selector, value, .. } = rule;
        let has_path =
            rule.names(paths) || suits(value) && selector.glob.as_ref().is_none_or(matches);
        if has_path && selector.has_attributes_of(subject)? {
            rule.is_used.set(true);
            return Ok(Some(rule));
        }
    }
    Ok(None)
}

/// A typed rule that does nothing is likely a slip, and one that was to protect a dataset would cost
/// data. `such` tells which datasets could have had it.
pub fn check_used<T>(rules: &[Rule<T>], such: &str) -> Result<()> {
    let is_slip = |rule: &Rule<T>| !rule.is_used.get() && !rule.is_kept;
    let Some(index) = rules.iter().position(is_slip) else { return Ok(()) };
    let earlier = if index > 0 { ", or only to those that an earlier one has taken" } else { "" };
    Err(problem(format_args!(
        "{} applies to no dataset{such}{earlier}; `h5zwasm inspect` lists them",
        rules[index].origin
    )))
}

pub fn unused<T>(rules: &[Rule<T>]) -> impl Iterator<Item = String> {
    rules.iter().filter(|rule| !rule.is_used.get()).map(|rule| rule.origin.clone())
}

/// With a slash it is for whole paths, and otherwise for their last names.
#[derive(Clone, PartialEq)]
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
fn check_spec(runtime: &Runtime, spec: &Spec) -> Result<()> {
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
