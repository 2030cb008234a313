//! The options by which a spec asks the host for guarantees. The compressor never sees them.

use h5zwasm_format::spec::{Argument, Stage, items};
use h5zwasm_format::text::excerpt;
use h5zwasm_format::tolerance::Relative;
use h5zwasm_format::{Array, Element, Error, Result, number};

use super::guard::Marks;
use crate::sandbox::{Domain, Info};

/// The options for a compressor that declares `abs`.
const FOR_BOUNDED: [&str; 7] = ["rel", "pw_rel", "digits", "fill", "threshold", "stable", "only"];
/// The options for any other compressor that knows numbers. Its plan will tell whether it is lossy.
const FOR_NUMBERS: [&str; 3] = ["fill", "threshold", "only"];
/// The most values in one list. Each costs a comparison for each value that is checked.
const MAX_ITEMS: usize = 64;
/// The digits of the greatest 64-bit integer, less one.
const MAX_DIGITS: u8 = 19;

/// What one stage of a spec asks of the host.
#[derive(Default)]
pub(crate) struct Guarantees {
    /// The error bound as a part of each chunk's range.
    pub rel: Option<f64>,
    pub relative: Option<Relative>,
    /// The values that mark missing data, as they were typed.
    pub fills: Vec<String>,
    /// The values that no other may reach or cross, as they were typed.
    pub thresholds: Vec<String>,
    /// Whether it has `fill` or `threshold`, which only a lossy stage may.
    pub needs_loss: bool,
    pub stable: bool,
    pub only_floats: bool,
}

/// The options that the host would take for a compressor, unless that declares them itself.
pub(crate) fn host_options(info: &Info) -> &'static [&'static str] {
    match info.options.iter().find(|option| option.name == "abs").map(|abs| &abs.domain) {
        Some(Domain::Real(..)) => &FOR_BOUNDED,
        _ if info.elements.is_empty() => &[],
        _ => &FOR_NUMBERS,
    }
}

impl Guarantees {
    /// Takes the host's options out of a stage.
    pub fn take_from(stage: &mut Stage, info: &Info) -> Result<Self> {
        let compressor = stage.name.clone();
        let mut take = |name: &'static str, is_offered: bool| {
            let is_ours = is_offered && info.options.iter().all(|option| option.name != name);
            let at = stage.options.iter().position(|given| is_ours && given.0 == name)?;
            let text = match stage.options.remove(at).1 {
                Argument::Word(word) => word,
                child => child.to_string(),
            };
            Some(Given { compressor: &compressor, name, text })
        };
        let [rel, pw_rel, digits, fill, threshold, stable, only] =
            FOR_BOUNDED.map(|name| take(name, host_options(info).contains(&name)));
        // These two work on any stage, so a parent can pass its lists on to all its children.
        let more = [take("host-fill", true), take("host-threshold", true)];
        let only = only.or_else(|| take("only", true));

        let number =
            |text: &str, below: f64| text.parse().ok().filter(|it| *it > 0.0 && *it < below);
        let part = |text: &str| number(text, 1.0).map(Relative::Part);
        let count = |text: &str| text.parse().ok().filter(|it| (1..=MAX_DIGITS).contains(it));
        let relative = [
            Given::parse(&pw_rel, "a number above 0 and below 1, such as 0.01 for 1%", part)?,
            Given::parse(&digits, "a whole number from 1 to 19", count)?.map(Relative::Digits),
        ];
        let is_floats = |text: &str| text.eq_ignore_ascii_case("floats").then_some(());
        let this = Self {
            rel: Given::parse(&rel, "a positive number", |text| number(text, f64::INFINITY))?,
            relative: relative[0].or(relative[1]),
            fills: Given::lists([&fill, &more[0]], |_| true)?,
            thresholds: Given::lists([&threshold, &more[1]], f64::is_finite)?,
            needs_loss: fill.is_some() || threshold.is_some(),
            stable: Given::parse(&stable, "true or false", parse_flag)?.unwrap_or(false),
            only_floats: Given::parse(&only, "`floats`", is_floats)?.is_some(),
        };

        let mut bounds = [&rel, &pw_rel, &digits].into_iter().flatten().map(|given| given.name);
        let refusal = match (bounds.next(), bounds.next()) {
            (Some(a), Some(b)) => format!("`{compressor}` takes `{a}` or `{b}`, not both"),
            (Some("rel"), _) if stage.word("abs").is_some() => {
                format!("`{compressor}` takes `abs` or `rel`, not both")
            }
            (Some("rel"), _) if this.stable => {
                "`stable` needs `abs`, since `rel` moves the grid with each rewrite".into()
            }
            (Some(name @ ("pw_rel" | "digits")), _) if info.has_children() => {
                format!("`{compressor}` can't keep `{name}`; use quant({name}=...) instead")
            }
            _ => return Ok(this),
        };
        Err(Error::invalid(refusal))
    }

    /// The values of an array that must be left alone.
    pub fn marks(&self, array: Option<&Array>) -> Result<Marks> {
        let Some(array) = array.filter(|array| array.layout.element().is_number()) else {
            return Ok(Marks::default());
        };
        let element = array.layout.element();
        let lists =
            [typed("fill", &self.fills, element)?, typed("threshold", &self.thresholds, element)?];
        Ok(Marks::new(element, lists, array.fill.as_deref()))
    }
}

/// One of the host's options, as a spec has it.
struct Given<'a> {
    compressor: &'a str,
    name: &'static str,
    text: String,
}

impl Given<'_> {
    fn parse<T>(
        given: &Option<Self>,
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(Self { compressor, name, text }) = given else { return Ok(None) };
        parse(text).map(Some).ok_or_else(|| {
            Error::invalid(format_args!(
                "the option `{name}` of `{compressor}` must be {wanted}, not `{}`",
                excerpt(text, 80)
            ))
        })
    }

    /// The numbers of both lists. Their type is not known yet.
    fn lists(lists: [&Option<Self>; 2], is_valid: fn(f64) -> bool) -> Result<Vec<String>> {
        let wanted = format!("a number, or up to {MAX_ITEMS} in quotes, as in \"0,1\"");
        let numbers = |text: &str| {
            let number = |item: &str| item.parse().is_ok_and(is_valid).then(|| item.into());
            items(text).map(number).collect::<Option<Vec<_>>>().filter(|it| it.len() <= MAX_ITEMS)
        };
        let [a, b] = lists.map(|list| Self::parse(list, &wanted, numbers));
        Ok([a?, b?].into_iter().flatten().flatten().collect())
    }
}

pub(super) fn parse_flag(word: &str) -> Option<bool> {
    match word.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// The little-endian bytes of the numbers of an option's list, each once.
fn typed(option: &str, list: &[String], element: Element) -> Result<Vec<Vec<u8>>> {
    let mut values = Vec::new();
    for text in list {
        let value = number::parse(element, text).ok_or_else(|| {
            Error::invalid(format_args!(
                "`{option}={text}` is not a value of type {}",
                element.name()
            ))
        })?;
        if !values.contains(&value) {
            values.push(value);
        }
    }
    Ok(values)
}
