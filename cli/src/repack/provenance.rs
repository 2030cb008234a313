//! Writing into the new file what its datasets have lost.

use std::ffi::CStr;
use std::time::SystemTime;

use h5zwasm::{Element, Result};
use h5zwasm_conventions::{Container, Provenance};

use crate::conventions;
use crate::hdf5::{Dataset, Object, c_string};

pub const HISTORY: &CStr = c"history";

/// The line for the file's `history`, about the datasets at these paths.
pub fn history_line(paths: &[String]) -> String {
    let now = humantime::format_rfc3339_seconds(SystemTime::now());
    h5zwasm_conventions::history_line(&now.to_string(), "repack", paths)
}

/// Gives a dataset its new attributes. It must have its values.
pub fn add(dataset: &Dataset, provenance: &Provenance) -> Result<()> {
    let (object, Provenance { texts, precision, container }) = (&dataset.object, provenance);
    add_texts(object, texts)?;
    if let Some((name, number)) = precision {
        object.add_plain(&c_string(*name)?, Element::I32, &number.to_le_bytes())?;
    }
    let root = object.file()?.root()?;
    if let Some(Container { name, texts }) = container
        && !root.has_link(&c_string(&**name)?)?
    {
        add_texts(&root.add_dataset(name, Element::I32, &[], None, Some(&[0; 4]))?, texts)?;
    }
    for (name, numbers) in conventions::ranges(dataset)? {
        object.attribute(&c_string(name)?)?.set_numbers(&numbers)?;
    }
    Ok(())
}

fn add_texts(object: &Object, texts: &[(&str, String)]) -> Result<()> {
    texts.iter().try_for_each(|(name, text)| object.add_text(&c_string(*name)?, text))
}
