//! What groups, datasets and committed types have in common.

use std::ffi::{CString, c_ulong};
use std::mem::{MaybeUninit, transmute};

use h5zwasm::Result;
use hdf5_metno_sys::h5o::{self, H5O_token_t, H5O_type_t};
use hdf5_metno_sys::{h5d, h5g, h5i, h5p, h5t};

use super::list::{copy_group_settings, copy_object_settings};
use super::{DEFAULT, Datatype, File, Id, check, text};
use crate::output::problem;

const H5O_NATIVE_INFO_HDR: u32 = 8;

/// Where an object lies in its file, which identifies it there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address(pub u64);

impl Address {
    /// In HDF5's own format, a token is an address with zeros behind it.
    pub(super) fn of(token: H5O_token_t) -> Self {
        // SAFETY: a token is 16 plain bytes.
        Self(u128::from_le_bytes(unsafe { transmute::<H5O_token_t, [u8; 16]>(token) }) as u64)
    }

    pub(super) fn token(self) -> H5O_token_t {
        // SAFETY: a token is 16 plain bytes.
        unsafe { transmute::<[u8; 16], H5O_token_t>(u128::from(self.0).to_le_bytes()) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Group,
    Dataset,
    Datatype,
}

pub struct Object(pub(super) Id);

impl Object {
    pub(super) fn own(id: i64) -> Self {
        Self(Id::own(id))
    }

    /// An empty group or a committed type in `file`, with the settings of `model` and no link yet.
    pub fn create_like(file: &File, model: &Self) -> Result<Self> {
        file.follow(model)?;
        if model.kind()? == Kind::Group {
            let list = Id::own(call!(h5p::H5Pcreate, *h5p::H5P_CLS_GROUP_CREATE)?);
            copy_group_settings(&model.creation_list()?, &list)?;
            return call!(h5g::H5Gcreate_anon, &file.0, &list, DEFAULT).map(Self::own);
        }
        let list = Id::own(call!(h5p::H5Pcreate, *h5p::H5P_CLS_DATATYPE_CREATE)?);
        copy_object_settings(&model.creation_list()?, &list)?;
        let datatype = Self::own(call!(h5t::H5Tcopy, &model.0)?);
        call!(h5t::H5Tcommit_anon, &file.0, &datatype.0, &list, DEFAULT).map(|_| datatype)
    }

    /// Another handle to it.
    pub fn share(&self) -> Result<Self> {
        call!(h5i::H5Iinc_ref, &self.0).map(|_| Self::own(self.0.0))
    }

    /// The type that this object is.
    pub fn into_datatype(self) -> Result<Datatype> {
        Datatype::new(self.0)
    }

    pub fn address(&self) -> Result<Address> {
        Ok(Address::of(info(&self.0)?.token))
    }

    pub fn file(&self) -> Result<File> {
        call!(h5i::H5Iget_file_id, &self.0).map(File::own)
    }

    /// A number that all objects of one file share.
    pub(super) fn file_number(&self) -> Result<c_ulong> {
        Ok(info(&self.0)?.fileno)
    }

    pub fn kind(&self) -> Result<Kind> {
        match info(&self.0)?.type_ {
            H5O_type_t::H5O_TYPE_GROUP => Ok(Kind::Group),
            H5O_type_t::H5O_TYPE_DATASET => Ok(Kind::Dataset),
            H5O_type_t::H5O_TYPE_NAMED_DATATYPE => Ok(Kind::Datatype),
            _ => Err(problem("the object is of an unknown kind")),
        }
    }

    pub(super) fn header_version(&self) -> Result<u32> {
        let mut info = MaybeUninit::<h5o::H5O_native_info_t>::zeroed();
        // SAFETY: there is room for the description, which starts with the header's.
        unsafe {
            check(h5o::H5Oget_native_info(self.0.0, info.as_mut_ptr(), H5O_NATIVE_INFO_HDR))?;
            Ok((*info.as_ptr().cast::<h5o::H5O_hdr_info_t>()).version)
        }
    }

    pub(super) fn creation_list(&self) -> Result<Id> {
        Ok(Id::own(match self.kind()? {
            Kind::Group => call!(h5g::H5Gget_create_plist, &self.0)?,
            Kind::Dataset => call!(h5d::H5Dget_create_plist, &self.0)?,
            Kind::Datatype => call!(h5t::H5Tget_create_plist, &self.0)?,
        }))
    }

    /// Empty if it has none.
    pub fn comment(&self) -> Result<CString> {
        // SAFETY: `text` passes a buffer with its size.
        text(|start, room| unsafe { h5o::H5Oget_comment(self.0.0, start, room) })
    }

    #[expect(deprecated, reason = "files have comments all the same")]
    pub fn set_comment(&self, comment: &std::ffi::CStr) -> Result<()> {
        call!(h5o::H5Oset_comment, &self.0, comment).map(drop)
    }

    /// Keeps it in its file though no link leads to it.
    pub fn pin(&self) -> Result<()> {
        call!(h5o::H5Oincr_refcount, &self.0).map(drop)
    }

    /// Undoes [`Self::pin`].
    pub fn unpin(&self) -> Result<()> {
        call!(h5o::H5Odecr_refcount, &self.0).map(drop)
    }
}

pub(super) fn info(id: &Id) -> Result<h5o::H5O_info2_t> {
    let mut info = MaybeUninit::zeroed();
    // SAFETY: there is room for the description, and zeros are valid in what HDF5 leaves out.
    unsafe {
        check(h5o::H5Oget_info3(id.0, info.as_mut_ptr(), h5o::H5O_INFO_BASIC))?;
        Ok(info.assume_init())
    }
}
