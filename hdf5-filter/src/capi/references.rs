//! For the Python package's references to the chunks of a file, which are read with no HDF5.
//!
//! These functions are not in the header, and may change.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;

use h5zwasm::{Contents, Error, Registered, Result};
use serde::{Deserialize, Serialize};

use super::{exchange, input, invalid, output, status, text};
use crate::codec::{ChunkCodec, RegisteredCodec, undo};
use crate::state::State;
use crate::{FILTER_ID, Params};

#[derive(Deserialize, Serialize)]
struct Filter {
    id: u16,
    cd_values: Vec<u32>,
}

impl Filter {
    fn codec(&self) -> Result<Arc<dyn ChunkCodec>> {
        if self.id == FILTER_ID {
            return Ok(State::get().codec(&self.cd_values));
        }
        let sandboxed = Registered::new(&State::get().runtime, self.id);
        if !sandboxed.is_installed() {
            let id = self.id;
            return Err(Error::unavailable(format_args!("filter {id} has no sandboxed version")));
        }
        Ok(Arc::new(RegisteredCodec::new(sandboxed.into(), &self.cd_values)))
    }
}

#[derive(Serialize)]
struct ForReading {
    /// The filters, with all left out that only writing needs. So files with other bounds agree.
    filters: Vec<Filter>,
    /// The element, the shape and the byte order that our filter has recorded, if it saw numbers.
    array: Option<(&'static str, Vec<usize>, bool)>,
}

/// From a dataset's filters to [`ForReading`]. It fails if one of them needs HDF5.
#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_private_for_reading(
    request: *const c_char,
    answer: *mut *mut c_char,
) -> c_int {
    let reduce = |mut filters: Vec<Filter>| {
        filters.iter().try_for_each(|filter| filter.codec().map(drop))?;
        let mut seen = None;
        for filter in filters.iter_mut().filter(|filter| filter.id == FILTER_ID) {
            let Ok(mut params) = Params::from_words(&filter.cd_values) else { continue };
            params.spec = params.spec.for_reading();
            if let Some(Contents::Array(array)) = &mut params.contents {
                (array.fill, array.members) = (None, Vec::new());
                let (element, shape) = (array.layout.element(), array.layout.shape().into());
                let is_number = element.is_number() && !array.is_complex;
                seen = is_number.then_some((element.name(), shape, array.big_endian));
            }
            filter.cd_values = params.to_words()?;
        }
        Ok(ForReading { filters, array: seen })
    };
    // SAFETY: the package passes a C string, and room for a pointer.
    unsafe { exchange(request, answer, reduce) }
}

/// Takes a stored chunk back through a list of filters, which is JSON in the order of writing.
#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_private_undo(
    filters: *const c_char,
    stored: *const c_void,
    stored_size: usize,
    data: *mut c_void,
    data_size: usize,
) -> c_int {
    status(|| {
        // SAFETY: the package passes a C string, and two buffers with their sizes.
        let (filters, stored, out) = unsafe {
            (
                text("filters", filters)?.unwrap_or_default(),
                input("stored", stored.cast(), stored_size)?,
                output("data", data.cast(), data_size)?,
            )
        };
        let filters: Vec<Filter> = serde_json::from_str(filters).map_err(invalid)?;
        // Each is undone on top of the next one's stack.
        if filters.len() > u32::BITS as usize {
            return Err(invalid("HDF5 allows at most 32 filters"));
        }
        let codecs = filters.iter().map(Filter::codec).collect::<Result<Vec<_>>>()?;
        let chain: Vec<_> = codecs.iter().map(Arc::as_ref).collect();
        undo(&chain, stored, data_size, &mut |chunk| chunk.write_to(out))
    })
}
