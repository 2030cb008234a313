//! What is searched: each child, with each combination of the further options in `vary`.
//!
//! One option is searched along an [`Axis`]. The others take a few values each, and every
//! combination of those gets a search of its own.

use h5zwasm_sdk::{Child, Error, Result};

use crate::axis::Axis;

/// The letter that names the child `fallback` in a stream.
pub const FALLBACK: u8 = b'z';
/// The option by which a child is told that the mean error counts, and not the greatest.
const FAVOUR_PSNR: &str = "favour_psnr";
/// The most combinations for one child.
const MAX_VARIANTS: usize = 64;
/// The most values that a further number takes, unless they are listed.
const SPREAD: usize = 5;

pub fn child(letter: u8) -> Child {
    Child::new(&if letter == FALLBACK { "fallback".into() } else { char::from(letter).to_string() })
}

/// A child with the options of a setting, which has a line `name=value` for each.
pub fn with_setting(letter: u8, setting: &str) -> Child {
    let options = setting.lines().filter_map(|line| line.split_once('='));
    options.fold(child(letter), |child, (name, value)| child.with(name, value))
}

/// A number as a spec would have it.
fn spelt(value: f64) -> String {
    // An integer option takes no exponent, and a spec no hundreds of digits.
    let is_whole = value.fract() == 0.0 && value.abs() < 1e19;
    if is_whole { format!("{value}") } else { format!("{value:e}") }
}

/// The option `vary`, such as `abs, level=0|2`.
pub struct Vary {
    /// Each name, with the values that are listed for it.
    options: Vec<(String, Vec<String>)>,
    /// The `min` and `max` of the option that is searched.
    limits: [Option<f64>; 2],
}

/// A child with a value for each further option.
pub struct Variant {
    pub letter: u8,
    /// Those options, as a setting.
    pub fixed: String,
    /// The option that is searched, with its values, unless the child lacks it.
    pub searched: Option<(String, Axis)>,
}

impl Vary {
    pub fn parse(text: &str, limits: [Option<f64>; 2]) -> Result<Self> {
        let mut options = Vec::<(String, Vec<String>)>::new();
        for item in text.split(',') {
            let (name, values) = item.split_once('=').map_or((item, None), |it| (it.0, Some(it.1)));
            let name = name.trim().to_ascii_lowercase();
            let values = Vec::from_iter(values.iter().flat_map(|it| it.split('|')).map(str::trim));
            if name.is_empty() || values.contains(&"") || options.iter().any(|it| it.0 == name) {
                return Err(Error::bad_option(
                    "`vary` names each option once, as in vary=\"abs, level\" or vary=\"abs, level=0|2\"",
                ));
            }
            options.push((name, values.into_iter().map(Into::into).collect()));
        }
        Ok(Self { options, limits })
    }

    /// The variants of all these children, in order. With `favours_psnr`, each is told so if it can be.
    pub fn variants(&self, children: &[&Child], favours_psnr: bool) -> Result<Vec<Variant>> {
        // The error bound if that is varied, or else the first number whose values aren't listed.
        let mut open: Vec<_> =
            self.options.iter().filter(|it| it.1.is_empty()).map(|it| &*it.0).collect();
        open.sort_by_key(|name| *name != "abs");
        let is_number =
            |name: &&str| children.iter().any(|it| matches!(it.numeric_option(name), Ok(Some(_))));
        let searched = open.into_iter().find(is_number);

        if searched.is_none() && self.limits != [None; 2] {
            return Err(Error::bad_option("`min` and `max` need a number in `vary` with no list"));
        }
        for (name, _) in &self.options {
            if children.iter().all(|child| matches!(child.choices(name), Ok(None))) {
                return Err(Error::bad_option(format_args!(
                    "no child's first stage has an option `{name}`; name one with `vary`"
                )));
            }
        }
        let mut variants = Vec::new();
        for child in children {
            let [min, max] = self.limits;
            let axis = searched.map(|name| Axis::of(child, name, min, max)).transpose()?.flatten();
            let variant = |fixed| Variant {
                letter: child.name().as_bytes()[0],
                fixed,
                searched: searched.map(Into::into).zip(axis),
            };
            variants
                .extend(self.combinations(child, searched, favours_psnr)?.into_iter().map(variant));
        }
        Ok(variants)
    }

    /// The settings of a child's further options.
    fn combinations(
        &self,
        child: &Child,
        searched: Option<&str>,
        favours_psnr: bool,
    ) -> Result<Vec<String>> {
        let is_favoured = favours_psnr
            && self.options.iter().all(|it| it.0 != FAVOUR_PSNR)
            && child.choices(FAVOUR_PSNR)?.is_some_and(|it| it == ["false", "true"]);
        let mut settings =
            vec![if is_favoured { format!("{FAVOUR_PSNR}=true\n") } else { String::new() }];
        for (name, listed) in self.options.iter().filter(|it| Some(&*it.0) != searched) {
            let Some(choices) = child.choices(name)? else { continue };
            let values = match (listed.is_empty(), child.numeric_option(name)?) {
                (false, _) => listed.clone(),
                (true, Some(own)) if own.min.is_some() && own.max.is_some() => {
                    let values = Axis::of(child, name, None, None)?.map(|axis| axis.spread(SPREAD));
                    values.into_iter().flatten().map(spelt).collect()
                }
                (true, _) => choices,
            };
            let refuse = |why| {
                Err(Error::bad_option(format_args!("for its child `{}`, {why}", child.name())))
            };
            if values.is_empty() {
                return refuse(format!(
                    "list the values of `{name}`, as in vary=\"abs, {name}=1|2\""
                ));
            }
            if settings.len() * values.len() > MAX_VARIANTS {
                return refuse(format!("`vary` gives more than {MAX_VARIANTS} combinations"));
            }
            let extended = |before: &String| {
                Vec::from_iter(values.iter().map(|it| format!("{before}{name}={it}\n")))
            };
            settings = settings.iter().flat_map(extended).collect();
        }
        Ok(settings)
    }
}

impl Variant {
    pub fn fallback() -> Self {
        Self { letter: FALLBACK, fixed: String::new(), searched: None }
    }

    pub fn axis(&self) -> Option<Axis> {
        self.searched.as_ref().map(|(_, axis)| *axis)
    }

    /// Its whole setting, with this value for the option that is searched.
    pub fn setting(&self, value: f64) -> String {
        let searched = self.searched.as_ref().map(|(name, _)| format!("{name}={}", spelt(value)));
        format!("{}{}", self.fixed, searched.unwrap_or_default())
    }
}
