//! A netCDF-3 file as the netCDF-4 file that it would become, so that all commands can read it.
//!
//! A view is an HDF5 file in memory with all objects and attributes. Its datasets have no values:
//! [`super::Dataset`] takes those from their [`Place`] in the netCDF-3 file.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, c_ulong};
use std::path::Path;
use std::rc::{Rc, Weak};

use h5zwasm::{Element, Result, log};
use h5zwasm_conventions::default_fill;
use h5zwasm_format::number;

use super::{Address, File, GOOD_CHUNK_BYTES, Object, c_string};
use crate::netcdf3::{Attribute, Contents, Dimension, Place, Variable};
use crate::output::{count, shown};
use crate::tiling::Tiling;

/// The attributes by which netCDF-4 keeps its books, and which it hides from its users.
const RESERVED: [&str; 14] = [
    "CLASS",
    "DIMENSION_LIST",
    "NAME",
    "REFERENCE_LIST",
    "_ARRAY_DIMENSIONS",
    "_Codecs",
    "_Format",
    "_IsNetcdf4",
    "_NCProperties",
    "_Netcdf4Coordinates",
    "_Netcdf4Dimid",
    "_SuperblockVersion",
    "_nc3_strict",
    "_nczarr_attr",
];
pub(super) const MARK_OF_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable.";
/// For a variable that has a dimension's name, but is not its coordinate.
pub(super) const PREFIX_OF_NAMESAKE: &str = "_nc4_non_coord_";
/// For a variable with no records yet, as the netCDF library has it.
const EMPTY_CHUNK_BYTES: u64 = 4 << 10;

pub(super) type Places = HashMap<Address, Rc<Place>>;

thread_local! {
    /// By the number of the view's file.
    static VIEWS: RefCell<HashMap<c_ulong, Weak<Places>>> = RefCell::default();
}

/// Whether the writers of netCDF-4 may give this attribute different values for the same contents.
pub fn is_bookkeeping(name: &CStr) -> bool {
    name != c"DIMENSION_LIST" && RESERVED.iter().any(|it| it.as_bytes() == name.to_bytes())
}

/// Where a dataset's values lie, if it is part of a view.
pub(super) fn place_of(dataset: &Object) -> Result<Option<Rc<Place>>> {
    let number = dataset.file_number()?;
    let Some(places) = VIEWS.with_borrow(|views| views.get(&number)?.upgrade()) else {
        return Ok(None);
    };
    Ok(places.get(&dataset.address()?).cloned())
}

/// The view of the file at `path`. Its datasets have values for as long as the result lives.
pub(super) fn of(path: &Path, contents: Contents) -> Result<File> {
    let Contents { dimensions, attributes, variables, uncounted_records } = contents;
    if uncounted_records > 0 {
        let (path, records) = (shown(path), count(uncounted_records, "more record"));
        let message = format_args!("{path} has room for {records} than its header counts");
        log::warn_once(&path, format_args!("{message}. Like any reader, h5zwasm leaves those out"));
    }
    let mut file = File::in_memory(path)?;
    let root = file.root()?;
    root.add_text(c"_NCProperties", concat!("version=2,h5zwasm=", env!("CARGO_PKG_VERSION")))?;
    add_attributes(path, &root, &attributes)?;

    let ids: HashMap<_, _> = dimensions.iter().enumerate().map(|(id, it)| (&it.name, id)).collect();
    let scale_of =
        |it: &Variable| it.dimensions.first().copied().filter(|id| ids.get(&it.name) == Some(id));
    let mut scales = vec![None; dimensions.len()];
    let mut addresses = Vec::new();
    for variable in &variables {
        let scale = scale_of(variable);
        let is_namesake = scale.is_none() && ids.contains_key(&variable.name);
        let name =
            format!("{}{}", if is_namesake { PREFIX_OF_NAMESAKE } else { "" }, variable.name);
        let add = || {
            let dataset = add_variable(&root, &name, variable, &dimensions)?;
            scale.map_or(Ok(()), |id| make_scale(&dataset, id, &name))?;
            add_attributes(path, &dataset, &variable.attributes)?;
            dataset.address()
        };
        let address = add().map_err(|error| error.within(&name))?;
        scale.into_iter().for_each(|id| scales[id] = Some(address));
        addresses.push(address);
    }
    let scale = |(id, known): (usize, Option<Address>)| {
        let dimension = &dimensions[id];
        known
            .map_or_else(|| add_dimension(&root, id, dimension), Ok)
            .map_err(|it| it.within(&dimension.name))
    };
    let scales = scales.into_iter().enumerate().map(scale).collect::<Result<Vec<_>>>()?;

    // A scale can have no scales itself.
    let mut users = vec![Vec::new(); scales.len()];
    for (variable, address) in variables.iter().zip(&addresses) {
        if scale_of(variable).is_none() && !variable.dimensions.is_empty() {
            let own: Vec<_> = variable.dimensions.iter().map(|id| scales[*id]).collect();
            file.object_at(*address)?.add_dimension_list(&own)?;
            for (axis, id) in variable.dimensions.iter().enumerate() {
                users[*id].push((*address, axis));
            }
        }
    }
    for (scale, users) in scales.iter().zip(users).filter(|it| !it.1.is_empty()) {
        file.object_at(*scale)?.add_reference_list(&users)?;
    }

    let places = variables.into_iter().map(|it| Rc::new(it.place));
    let (number, places) =
        (root.file_number()?, Rc::new(addresses.into_iter().zip(places).collect()));
    VIEWS.with_borrow_mut(|views| {
        views.retain(|_, view| view.strong_count() > 0);
        views.insert(number, Rc::downgrade(&places));
    });
    file.1 = Some(places);
    Ok(file)
}

fn add_variable(
    root: &Object,
    name: &str,
    variable: &Variable,
    all: &[Dimension],
) -> Result<Object> {
    let Variable { dimensions, attributes, place: Place { element, shape, .. }, .. } = variable;
    let is_fill = |it: &&Attribute| {
        it.name == "_FillValue" && it.element == *element && it.bytes.len() == element.size()
    };
    let fill = (attributes.iter().find(is_fill).map(|it| it.bytes.clone()))
        .or_else(|| number::parse(*element, default_fill(*element)?));
    let bytes = if shape.contains(&0) { EMPTY_CHUNK_BYTES } else { GOOD_CHUNK_BYTES };
    let chunk = (dimensions.first().filter(|id| all[**id].is_unlimited))
        .map(|_| Tiling::with_cells_of(shape, bytes / element.size() as u64).cell);
    let dataset = root.add_dataset(name, *element, shape, chunk.as_deref(), fill.as_deref())?;
    if !dimensions.is_empty() {
        let ids: Vec<_> = dimensions.iter().flat_map(|id| (*id as i32).to_le_bytes()).collect();
        dataset.add_plain(c"_Netcdf4Coordinates", Element::I32, &ids)?;
    }
    Ok(dataset)
}

/// The dataset for a dimension that has no coordinate. An unlimited one is as long as its variables.
fn add_dimension(root: &Object, id: usize, dimension: &Dimension) -> Result<Address> {
    let (len, chunk) =
        if dimension.is_unlimited { (0, Some(&[1][..])) } else { (dimension.len, None) };
    let dataset = root.add_dataset(&dimension.name, Element::F32, &[len], chunk, None)?;
    make_scale(&dataset, id, &format!("{MARK_OF_DIMENSION}{len:10}"))?;
    dataset.address()
}

fn make_scale(dataset: &Object, id: usize, name: &str) -> Result<()> {
    dataset.add_text(c"CLASS", "DIMENSION_SCALE\0")?;
    dataset.add_text(c"NAME", format!("{name}\0"))?;
    dataset.add_scalar(c"_Netcdf4Dimid", id as i32)
}

fn add_attributes(path: &Path, object: &Object, attributes: &[Attribute]) -> Result<()> {
    for Attribute { name, element, bytes } in attributes {
        let mut new = name.clone();
        if RESERVED.contains(&&**name) {
            while attributes.iter().any(|it| it.name == new) {
                new.push('_');
            }
            let message = format_args!("netCDF-4 keeps the name {name} for itself");
            log::warn_once(
                name,
                format_args!("{message}, so that attribute of {} is called {new}", shown(path)),
            );
        }
        object.add_plain(&c_string(new)?, *element, bytes)?;
    }
    Ok(())
}
