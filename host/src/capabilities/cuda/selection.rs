//! Which devices the user grants: the values of `cuda:devices` and of `H5ZWASM_CUDA`.

use std::fmt;
use std::str::FromStr;

use h5zwasm_format::spec::is_name;
use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Error, Result};

use super::Device;

const REQUIRE: &str = "require";

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceSelection {
    /// None for all.
    ordinals: Option<Vec<usize>>,
    /// Whether having no device is an error.
    pub is_required: bool,
}

/// The words of a list in lower case, and whether "require" was one.
fn words(text: &str) -> (Vec<String>, bool) {
    let words = text.split(|it: char| it == ',' || it.is_whitespace()).filter(|it| !it.is_empty());
    let mut words: Vec<_> = words.map(str::to_ascii_lowercase).collect();
    let is_required = words.extract_if(.., |word| word == REQUIRE).count() > 0;
    (words, is_required)
}

impl DeviceSelection {
    pub fn is_empty(&self) -> bool {
        self.ordinals.as_ref().is_some_and(Vec::is_empty)
    }

    /// The selected devices that work. It is an error if none does.
    pub fn devices(&self) -> Result<Vec<&'static Device>> {
        let all = Device::all()?;
        let find = |&ordinal: &usize| {
            all.get(ordinal).ok_or_else(|| {
                let last = all.len() - 1;
                Error::unavailable(format_args!(
                    "there is no CUDA device {ordinal}; the last is {last}"
                ))
            })
        };
        let mut devices: Vec<_> = match &self.ordinals {
            Some(ordinals) => ordinals.iter().map(find).collect::<Result<_>>()?,
            None => all.iter().collect(),
        };
        let first = devices.first().map_or(Ok(()), |device| device.check_for_kernels());
        devices.retain(|device| device.check_for_kernels().is_ok());
        first.err().filter(|_| devices.is_empty()).map_or(Ok(devices), Err)
    }
}

impl FromStr for DeviceSelection {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (words, is_required) = words(text);
        let ordinals = match &words[..] {
            [] if is_required => Some(None),
            [word] if word == "all" => Some(None),
            [word] if word == "none" && !is_required => Some(Some(Vec::new())),
            [] => None,
            _ => words.iter().map(|word| word.parse().ok()).collect::<Option<_>>().map(Some),
        };
        let mut ordinals: Option<Vec<usize>> = ordinals.ok_or_else(|| {
            Error::invalid(format_args!(
                "cuda:devices must be like `all`, `none`, `0,1` or `0,require`, not `{}`",
                excerpt(text, 40)
            ))
        })?;
        if let Some(ordinals) = &mut ordinals {
            ordinals.sort_unstable();
            ordinals.dedup();
        }
        Ok(Self { ordinals, is_required })
    }
}

impl fmt::Display for DeviceSelection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = match self.ordinals.as_deref() {
            None => vec!["all".into()],
            Some([]) => vec!["none".into()],
            Some(ordinals) => ordinals.iter().map(usize::to_string).collect(),
        };
        words.extend(self.is_required.then(|| REQUIRE.into()));
        f.write_str(&words.join(","))
    }
}

/// The compressors that get all devices, wherever they stand in a tree.
#[derive(Clone, Debug, Default)]
pub struct Named {
    pub names: Vec<String>,
    pub is_required: bool,
}

impl Named {
    /// None unless the text has names. A number or "all" is surely meant as a switch, and is none.
    pub fn parse(text: &str) -> Option<Self> {
        let (names, is_required) = words(text);
        let is_compressor = |word: &String| {
            is_name(word)
                && word.parse::<u32>().is_err()
                && !["all", "on", "true"].contains(&&**word)
        };
        (!names.is_empty() && names.iter().all(is_compressor))
            .then_some(Self { names, is_required })
    }

    pub fn selection(&self, name: &str) -> Option<DeviceSelection> {
        let is_named = self.names.iter().any(|named| named == name);
        is_named.then_some(DeviceSelection { ordinals: None, is_required: self.is_required })
    }
}
