//! References to objects, regions and attributes, in the old formats and in that of HDF5 1.12.

use std::ffi::CString;

use h5zwasm::Result;
use hdf5_metno_sys::h5f;
use hdf5_metno_sys::h5r::{self, H5R_ref_t, H5R_type_t as Type};

use super::space::Space;
use super::{Address, DEFAULT, File, Object, check, text};

/// The sizes by which the formats are told apart.
const OLD_OBJECT: usize = 8;
const NEW: usize = size_of::<H5R_ref_t>();

/// A reference within [`super::Values`].
pub struct Reference<'a>(pub(super) &'a mut [u8]);

/// What a reference leads to.
pub enum Referent {
    Null,
    /// Something in its own file, which may have been deleted.
    Local(Address, Detail),
    /// Something in its own file that is gone.
    Lost,
    /// Something in the file of this name.
    Foreign(CString),
}

/// The part of an object that a reference picks.
pub enum Detail {
    Whole,
    Region(Space),
    Attribute(CString),
}

impl Detail {
    /// Bytes that stand for it.
    pub fn encode(&self) -> Result<Vec<u8>> {
        match self {
            Self::Whole => Ok(Vec::new()),
            Self::Region(space) => space.encode(),
            Self::Attribute(name) => Ok(name.as_bytes().into()),
        }
    }
}

impl Reference<'_> {
    /// `file` is where it was read from.
    pub fn referent(&mut self, file: &File) -> Result<Referent> {
        if self.is_null() {
            return Ok(Referent::Null);
        }
        match self.0.len() {
            OLD_OBJECT => {
                let address = u64::from_le_bytes((*self.0).try_into().expect("it has eight bytes"));
                // All ones is HDF5's address for nothing.
                Ok(match address {
                    u64::MAX => Referent::Null,
                    _ => Referent::Local(Address(address), Detail::Whole),
                })
            }
            NEW => self.with_new(|reference| new_referent(reference, file)),
            _ => {
                let (kind, start) = (Type::H5R_DATASET_REGION1, self.0.as_ptr().cast());
                // SAFETY: the bytes are a reference of that kind.
                unsafe {
                    let Ok(object) = check(h5r::H5Rdereference2(file.0.0, DEFAULT, kind, start))
                    else {
                        return Ok(Referent::Lost);
                    };
                    let address = Object::own(object).address()?;
                    let region = Space::own(check(h5r::H5Rget_region(file.0.0, kind, start))?);
                    Ok(Referent::Local(address, Detail::Region(region)))
                }
            }
        }
    }

    /// Whether it is a bare address, so that it can lead to an object that is not made yet.
    pub fn is_address(&self) -> bool {
        self.0.len() == OLD_OBJECT
    }

    /// Makes it lead to this part of the object at `address` in `file`.
    pub fn point_to(&mut self, file: &File, address: Address, detail: &Detail) -> Result<()> {
        self.clear();
        if self.is_address() {
            self.0.copy_from_slice(&address.0.to_le_bytes());
            return Ok(());
        }
        let (object, here) = (file.object_at(address)?, c".".as_ptr());
        let id = object.0.0;
        // SAFETY: the names are C strings, and there is room for a reference of either format.
        check(unsafe {
            match detail {
                Detail::Region(space) if self.0.len() != NEW => {
                    let kind = Type::H5R_DATASET_REGION1;
                    h5r::H5Rcreate(self.0.as_mut_ptr().cast(), id, here, kind, space.0.0)
                }
                Detail::Region(space) => {
                    self.with_new(|it| h5r::H5Rcreate_region(id, here, space.0.0, DEFAULT, it))
                }
                Detail::Attribute(name) => {
                    self.with_new(|it| h5r::H5Rcreate_attr(id, here, name.as_ptr(), DEFAULT, it))
                }
                Detail::Whole => self.with_new(|it| h5r::H5Rcreate_object(id, here, DEFAULT, it)),
            }
        })
        .map(drop)
    }

    /// Makes it a null reference.
    pub fn clear(&mut self) {
        if self.0.len() == NEW && !self.is_null() {
            // SAFETY: HDF5 has made this reference, and it is overwritten next.
            self.with_new(|reference| unsafe { h5r::H5Rdestroy(reference) });
        }
        self.0.fill(0);
    }

    fn is_null(&self) -> bool {
        self.0.iter().all(|byte| *byte == 0)
    }

    /// Lends `work` an aligned copy, which then takes this one's place.
    fn with_new<T>(&mut self, work: impl FnOnce(&mut H5R_ref_t) -> T) -> T {
        let place = self.0[..NEW].as_mut_ptr().cast::<H5R_ref_t>();
        // SAFETY: there are as many bytes as the type has, and any are valid for it.
        unsafe {
            let mut reference = place.read_unaligned();
            let result = work(&mut reference);
            place.write_unaligned(reference);
            result
        }
    }
}

/// This opens the other file of a foreign reference, without which HDF5 couldn't write it again.
fn new_referent(reference: &mut H5R_ref_t, file: &File) -> Result<Referent> {
    let reference = &raw mut *reference;
    // SAFETY: HDF5 has made the reference, and `text` passes a buffer with its size.
    unsafe {
        let name = text(|start, room| h5r::H5Rget_file_name(reference, start, room))?;
        let object = match check(h5r::H5Ropen_object(reference, DEFAULT, DEFAULT)) {
            Ok(id) => Object::own(id),
            Err(_) if name == text(|start, room| h5f::H5Fget_name(file.0.0, start, room))? => {
                return Ok(Referent::Lost);
            }
            Err(error) => return Err(error.within(format_args!("a reference leads into {name:?}"))),
        };
        if object.file_number()? != file.root()?.file_number()? {
            return Ok(Referent::Foreign(name));
        }
        let detail = match h5r::H5Rget_type(reference) {
            Type::H5R_DATASET_REGION2 => {
                Detail::Region(Space::own(check(h5r::H5Ropen_region(reference, DEFAULT, DEFAULT))?))
            }
            Type::H5R_ATTR => Detail::Attribute(text(|start, room| {
                h5r::H5Rget_attr_name(reference, start, room)
            })?),
            _ => Detail::Whole,
        };
        Ok(Referent::Local(object.address()?, detail))
    }
}
