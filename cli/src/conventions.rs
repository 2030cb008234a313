//! What the attributes of netCDF, CF and NeXus say about a dataset.

use std::collections::HashSet;
use std::ffi::CStr;
use std::ops::RangeInclusive;

use h5zwasm::{Element, Result};
use h5zwasm_format::number::Number;
use h5zwasm_format::with_number;
use h5zwasm_hdf5::{FILTER_ID, Params};

use crate::hdf5::{Dataset, File, Object, Tree};

/// These list the names of datasets that place other data in space or time.
const LISTS_OF_COORDINATES: [&CStr; 6] =
    [c"coordinates", c"bounds", c"climatology", c"formula_terms", c"node_coordinates", c"axes"];

/// These mark the dataset that has them as a coordinate.
const MARKS_OF_COORDINATES: [&CStr; 3] = [c"axis", c"_CoordinateAxisType", c"transformation_type"];
/// As a dataset's `standard_name`, or as its own name in any case.
const NAMES_OF_COORDINATES: [&str; 5] = ["latitude", "longitude", "lat", "lon", "time"];

/// Empty if there is no such attribute.
fn text(object: &Object, name: &CStr) -> Result<String> {
    if object.has_attribute(name)? { object.attribute(name)?.text() } else { Ok(String::new()) }
}

/// What one stored unit is in physical ones.
pub fn scale(dataset: &Dataset) -> Result<f64> {
    let (object, name) = (&dataset.object, c"scale_factor");
    let scale = if object.has_attribute(name)? { object.attribute(name)?.number()? } else { None };
    Ok(scale.filter(|scale| scale.is_normal()).map_or(1.0, f64::abs))
}

/// The finite values that stand for no data, little-endian. Those of attributes come first.
pub fn markers(dataset: &Dataset) -> Result<Vec<Vec<u8>>> {
    let Some(element) = dataset.datatype.number() else { return Ok(Vec::new()) };
    let mut found =
        [numbers(dataset, c"_FillValue")?, numbers(dataset, c"missing_value")?].concat();
    let ours = dataset.filters.iter().filter(|filter| filter.id == FILTER_ID);
    let specs = ours.filter_map(|filter| Some(Params::from_words(&filter.words).ok()?.spec));
    found.extend(specs.filter_map(|spec| parse(element, spec.option("fill")?)));
    found.extend(dataset.fill()?);
    let mut seen = HashSet::new();
    found.retain(|marker| value(element, marker).is_finite() && seen.insert(marker.clone()));
    Ok(found)
}

/// The values of an attribute, or the one that its text spells, as the dataset's little-endian
/// type.
fn numbers(dataset: &Dataset, name: &CStr) -> Result<Vec<Vec<u8>>> {
    let (Some(element), true) = (dataset.datatype.number(), dataset.object.has_attribute(name)?)
    else {
        return Ok(Vec::new());
    };
    let attribute = dataset.object.attribute(name)?;
    let bytes = attribute.numbers_as(&dataset.datatype.little_endian()?)?;
    let spelt = parse(element, &attribute.text()?);
    Ok(bytes.chunks(element.size()).map(Vec::from).chain(spelt).collect())
}

/// The stored values that netCDF's readers don't take for missing data, if it limits them.
pub fn valid_range(dataset: &Dataset) -> Result<Option<RangeInclusive<f64>>> {
    let Some(element) = dataset.datatype.number() else { return Ok(None) };
    let limit = |name, index: usize| -> Result<_> {
        Ok(numbers(dataset, name)?.get(index).map(|bytes| value(element, bytes)))
    };
    let low = limit(c"valid_range", 0)?.or(limit(c"valid_min", 0)?);
    let high = limit(c"valid_range", 1)?.or(limit(c"valid_max", 0)?);
    Ok(low.or(high).map(|_| low.unwrap_or(f64::NEG_INFINITY)..=high.unwrap_or(f64::INFINITY)))
}

/// Whether `_Unsigned` has readers take its integers for the other kind, so that those that are
/// neighbours in the file may lie far apart.
pub fn is_reinterpreted(dataset: &Dataset) -> Result<bool> {
    let contrary = match dataset.datatype.number().and_then(|it| it.name().chars().next()) {
        Some('i') => "true",
        Some('u') => "false",
        _ => return Ok(false),
    };
    Ok(text(&dataset.object, c"_Unsigned")?.eq_ignore_ascii_case(contrary))
}

/// Whether its values are codes, of which a neighbour means something else.
pub fn has_flags(dataset: &Dataset) -> Result<bool> {
    has_any(&dataset.object, &[c"flag_values", c"flag_masks", c"flag_meanings"])
}

fn has_any(object: &Object, names: &[&CStr]) -> Result<bool> {
    names.iter().try_fold(false, |any, name| Ok(any || object.has_attribute(name)?))
}

/// The bytes of the number that a user means by this text.
pub fn parse(element: Element, text: &str) -> Option<Vec<u8>> {
    with_number!(element, T => T::parse(text).map(|it| it.bytes().as_ref().into()), else None)
}

pub fn value(element: Element, bytes: &[u8]) -> f64 {
    with_number!(element, T => T::read(bytes).to_f64(), else f64::NAN)
}

/// The shortest text that [`parse`] turns into these bytes.
pub fn spell(element: Element, bytes: &[u8]) -> String {
    let exact = with_number!(element, T => format!("{:?}", T::read(bytes)), else String::new());
    let rounded = (0..17).map(|digits| format!("{:.digits$e}", value(element, bytes)));
    let texts = [exact.trim_end_matches(".0").into()].into_iter().chain(rounded);
    let right = texts.filter(|text| parse(element, text).as_deref() == Some(bytes));
    right.min_by_key(String::len).unwrap_or(exact)
}

/// The names that a file's attributes give to coordinates.
///
/// A name counts in every group. Taking data for a coordinate only costs space.
pub struct Coordinates(HashSet<String>);

impl Coordinates {
    pub fn of(file: &File, tree: &Tree) -> Result<Self> {
        let mut names = HashSet::new();
        for node in &tree.nodes {
            let mut read = || -> Result<()> {
                let object = file.object_at(node.address)?;
                for name in object.attribute_names()? {
                    if LISTS_OF_COORDINATES.contains(&&*name) {
                        let list = text(&object, &name)?;
                        let words = list.split([' ', ',', ':', '[', ']', '"', '\'', '\t', '\n']);
                        names.extend(words.chain([&*list]).map(|word| last_name(word).into()));
                    }
                    names.extend(name.to_string_lossy().strip_suffix("_indices").map(Into::into));
                }
                Ok(())
            };
            read().map_err(|error| error.within(node.path()))?;
        }
        Ok(Self(names))
    }

    /// Whether the dataset with these paths is one.
    pub fn contains(&self, dataset: &Dataset, paths: &[String]) -> Result<bool> {
        let object = &dataset.object;
        let (name, units) = (text(object, c"standard_name")?, text(object, c"units")?);
        let is_usual = |name: &str| NAMES_OF_COORDINATES.contains(&&*name.to_ascii_lowercase());
        let units = units.to_ascii_lowercase();
        let direction = units.strip_prefix("degree").map(|it| it.trim_start_matches(['s', '_']));
        Ok(paths.iter().map(|path| last_name(path)).any(|it| self.0.contains(it) || is_usual(it))
            || text(object, c"CLASS")? == "DIMENSION_SCALE"
            || has_any(object, &MARKS_OF_COORDINATES)?
            || is_usual(&name)
            || matches!(direction, Some("north" | "east" | "n" | "e"))
            || units.contains(" since "))
    }
}

pub fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
