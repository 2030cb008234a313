//! A dataset with its attributes, and what those say about its values.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use h5zwasm_format::number::{self, Number};
use h5zwasm_format::spec::items;
use h5zwasm_format::{Element, Spec, with_number};

use crate::Encoding;
use crate::claims::{RANGES, states_precision};

/// The strings of each attribute, or its numbers as text. A float has a point or an exponent.
pub type Attributes = BTreeMap<String, Vec<String>>;

/// netCDF's default fill value for floats of both sizes.
const DEFAULT_FLOAT_FILL: &str = "9.969209968386869e36";

/// A dataset, as far as conventions speak of it.
#[derive(Clone, Default)]
pub struct Variable {
    /// The paths that lead to it.
    pub paths: Vec<String>,
    /// The type in which it is stored, if that is a number.
    pub element: Option<Element>,
    /// Whether it holds complex numbers, of whose parts that is the type.
    pub is_complex: bool,
    /// Its shape.
    pub shape: Vec<u64>,
    /// All its attributes. Only those that [have a meaning](has_meaning) need their values.
    pub attributes: Attributes,
    /// HDF5's own fill value, little-endian, if one is set.
    pub fill: Option<Vec<u8>>,
    /// The spec that it is stored with now.
    pub spec: Option<Spec>,
    /// Whether netCDF's readers will read it.
    pub is_netcdf: bool,
    /// Whether an attribute of its file [lists it](crate::Listed) as a coordinate.
    pub is_listed: bool,
    /// What is yet to be done to its values before the filter sees them. Stored data has none.
    pub encoding: Option<Encoding>,
}

/// Whether the value of a dataset's attribute matters here, and not only its name.
pub fn has_meaning(attribute: &str) -> bool {
    matches!(
        attribute,
        "_FillValue"
            | "missing_value"
            | "valid_range"
            | "valid_min"
            | "valid_max"
            | "scale_factor"
            | "add_offset"
            | "_Unsigned"
            | "CLASS"
            | "standard_name"
            | "units"
            | "least_significant_digit"
            | "significant_digits"
            | "quantize_mode"
    ) || states_precision(attribute)
        || RANGES.iter().any(|(name, _)| *name == attribute)
}

impl Variable {
    /// The words of an attribute, or none if there is no such attribute.
    fn words(&self, name: &str) -> impl Iterator<Item = &str> {
        let strings = self.attributes.get(name).into_iter().flatten();
        strings.flat_map(|text| text.split([' ', ','])).filter(|word| !word.is_empty())
    }

    pub(crate) fn text(&self, name: &str) -> String {
        self.attributes.get(name).map_or(String::new(), |strings| strings.join(" "))
    }

    pub(crate) fn number(&self, name: &str) -> Option<f64> {
        self.words(name).next()?.parse().ok()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.attributes.contains_key(name)
    }

    /// As readers see it through these virtual datasets. It gains their attributes where it has
    /// none, all their markers, and their scale if that is the coarser one.
    pub fn behind(mut self, fronts: &[Self]) -> Self {
        for front in fronts {
            if front.has("scale_factor") && front.scale() > self.scale() {
                self.attributes.remove("scale_factor");
            }
            let markers = front.markers().into_iter().zip(front.element.into_iter().cycle());
            let list = self.attributes.entry("missing_value".into()).or_default();
            list.extend(
                markers.map(|(bytes, element)| format!("{:?}", number::value(element, &bytes))),
            );
            for (name, texts) in front.attributes.iter().filter(|it| !states_precision(it.0)) {
                self.attributes.entry(name.clone()).or_insert_with(|| texts.clone());
            }
        }
        self
    }

    /// Whether readers multiply or shift its stored values to get physical ones.
    pub fn is_packed(&self) -> bool {
        self.has("scale_factor") || self.has("add_offset")
    }

    /// What one stored unit is in physical ones. It may be negative.
    pub(crate) fn factor(&self) -> f64 {
        self.number("scale_factor").filter(|scale| scale.is_normal()).unwrap_or(1.0)
    }

    /// What a distance of one stored unit is in physical ones.
    pub fn scale(&self) -> f64 {
        self.factor().abs()
    }

    /// The physical value of a stored zero.
    pub(crate) fn offset(&self) -> f64 {
        self.number("add_offset").filter(|offset| offset.is_finite()).unwrap_or(0.0)
    }

    /// The physical value of a stored one.
    pub fn physical(&self, stored: f64) -> f64 {
        stored * self.factor() + self.offset()
    }

    pub(crate) fn stored(&self, physical: f64) -> f64 {
        (physical - self.offset()) / self.factor() + 0.0
    }

    /// The nearest value of its type, unless this lies beyond the type's ends. No stored value can
    /// lie between the two, so as a threshold the one is as good as the other.
    pub(crate) fn nearest(&self, stored: f64) -> Option<Vec<u8>> {
        let element = self.element?;
        let bytes = with_number!(element, T => <T as Number>::from_f64(stored).bytes().as_ref().to_vec(), else return None);
        let found = number::value(element, &bytes);
        (found.is_finite() && (element.is_float() || (found - stored).abs() <= 0.5))
            .then_some(bytes)
    }

    /// The value with which netCDF fills the places that are never written.
    pub fn netcdf_fill(&self) -> Option<Vec<u8>> {
        number::parse(
            self.element?,
            self.words("_FillValue").next().or(default_fill(self.element?))?,
        )
    }

    /// The finite values that stand for no data, little-endian. The attributes' come first.
    pub fn markers(&self) -> Vec<Vec<u8>> {
        let Some(element) = self.element else { return Vec::new() };
        let default = default_fill(element).filter(|_| self.is_netcdf && !self.has("_FillValue"));
        let specs: Vec<_> = self.spec.iter().cloned().chain(self.stated_specs()).collect();
        let lists = specs.iter().flat_map(|it| ["fill", "host-fill"].map(|name| it.option(name)));
        let texts = (self.words("_FillValue").chain(self.words("missing_value")))
            .chain(lists.flatten().flat_map(items))
            .chain(default);
        let mut found = Vec::new();
        for marker in texts.filter_map(|text| number::parse(element, text)).chain(self.fill.clone())
        {
            if number::value(element, &marker).is_finite() && !found.contains(&marker) {
                found.push(marker);
            }
        }
        found
    }

    /// Whether its attributes set any finite values apart as missing or invalid.
    pub fn declares_invalid_values(&self) -> bool {
        let names = ["_FillValue", "missing_value", "valid_range", "valid_min", "valid_max"];
        names
            .iter()
            .flat_map(|name| self.words(name))
            .any(|it| it.parse().is_ok_and(f64::is_finite))
    }

    /// The texts of the lower and the upper end of the valid range.
    fn valid_ends(&self) -> [Option<&str>; 2] {
        let end = |at: usize, alone| self.words("valid_range").nth(at).or(self.words(alone).next());
        [end(0, "valid_min"), end(1, "valid_max")]
    }

    /// The stored values that netCDF's readers don't take for missing data, if it limits them.
    pub fn valid_range(&self) -> Option<RangeInclusive<f64>> {
        let element = self.element?;
        let typed = |text: &str| number::parse(element, text).map(|it| number::value(element, &it));
        let [low, high] = self.valid_ends().map(|end| typed(end?).or(end?.parse().ok()));
        let [low, high] = [low, high].map(|end| end.filter(|end: &f64| !end.is_nan()));
        low.or(high).map(|_| low.unwrap_or(f64::NEG_INFINITY)..=high.unwrap_or(f64::INFINITY))
    }

    /// CF asks for the valid range in stored units, but many packed files give it as physical floats.
    fn is_physical(&self, end: &str) -> bool {
        let has_integers = self.element.is_some_and(|it| !it.is_float());
        self.is_packed() && has_integers && end.parse::<i128>().is_err()
    }

    pub(crate) fn has_physical_valid_range(&self) -> bool {
        self.valid_ends().into_iter().flatten().any(|end| self.is_physical(end))
    }

    /// The stored values that no other may reach or cross: zero, and the ends of the valid range.
    pub(crate) fn thresholds(&self) -> Vec<Vec<u8>> {
        let Some(element) = self.element else { return Vec::new() };
        let mut found = Vec::from_iter(self.nearest(self.stored(0.0)));
        let alone = ["valid_min", "valid_max"].map(|name| self.words(name).next());
        for text in self.valid_ends().into_iter().chain(alone).flatten() {
            let Ok(end) = text.parse::<f64>() else { continue };
            found.extend(number::parse(element, text).or_else(|| self.nearest(end)));
            if self.is_physical(text) {
                found.extend(self.nearest(self.stored(end)));
            }
        }
        found.retain(|threshold| number::value(element, threshold).is_finite());
        found
    }

    /// Whether `_Unsigned` has readers take its integers for the other kind, so that those that are
    /// neighbours in the file may lie far apart.
    pub fn is_reinterpreted(&self) -> bool {
        let contrary = match self.element.and_then(|it| it.name().chars().next()) {
            Some('i') => "true",
            Some('u') => "false",
            _ => return false,
        };
        self.text("_Unsigned").eq_ignore_ascii_case(contrary)
    }
}

/// The value that netCDF's readers take for missing data where a variable has no `_FillValue`.
pub fn default_fill(element: Element) -> Option<&'static str> {
    Some(match element {
        Element::I8 => "-127",
        Element::U8 => "255",
        Element::I16 => "-32767",
        Element::U16 => "65535",
        Element::I32 => "-2147483647",
        Element::U32 => "4294967295",
        Element::I64 => "-9223372036854775806",
        Element::U64 => "18446744073709551614",
        Element::F32 | Element::F64 => DEFAULT_FLOAT_FILL,
        _ => return None,
    })
}
