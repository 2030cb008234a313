//! What the attributes of netCDF, CF and NeXus say about a dataset.

use std::collections::HashSet;
use std::ffi::CStr;

use h5zwasm::probe::Number;
use h5zwasm::{Element, Result, with_number};

use crate::hdf5::{Dataset, File, Object, Tree};

/// These list the names of datasets that place other data in space or time.
const LISTS_OF_COORDINATES: [&CStr; 6] =
    [c"coordinates", c"bounds", c"climatology", c"formula_terms", c"node_coordinates", c"axes"];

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
    let (datatype, mut found) = (dataset.datatype.little_endian()?, Vec::new());
    for name in [c"_FillValue", c"missing_value"] {
        if dataset.object.has_attribute(name)? {
            let attribute = dataset.object.attribute(name)?;
            found.extend(attribute.numbers_as(&datatype)?.chunks(element.size()).map(Vec::from));
            found.extend(parse(element, &attribute.text()?));
        }
    }
    found.extend(dataset.fill()?);
    let mut seen = HashSet::new();
    found.retain(|marker| value(element, marker).is_finite() && seen.insert(marker.clone()));
    Ok(found)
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
        let angles = ["degrees_north", "degrees_east", "degree_north", "degree_east"];
        Ok(paths.iter().any(|path| self.0.contains(last_name(path)))
            || text(object, c"CLASS")? == "DIMENSION_SCALE"
            || object.has_attribute(c"axis")?
            || ["latitude", "longitude", "time"].contains(&&*name)
            || angles.iter().any(|angle| units.eq_ignore_ascii_case(angle))
            || units.contains(" since "))
    }
}

pub fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
