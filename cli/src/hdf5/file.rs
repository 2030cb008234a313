//! Opening, creating and closing files.

use std::cell::RefCell;
use std::io::Read;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fs, io};

use h5zwasm::{Error, Result, log};
use h5zwasm_hdf5::embedded::{Carrier, Identity};
use h5zwasm_platform::{files, paths};
use hdf5_metno_sys::h5f::{self, H5F_libver_t as Version};
use hdf5_metno_sys::h5i::{H5Idec_ref, hid_t};
use hdf5_metno_sys::{h5o, h5p};

use super::list::copy_group_settings;
use super::making::ordered_list;
use super::view::{self, Places};
use super::{Address, DEFAULT, Id, Object, c_string, driver, start, text};
use crate::files::failed;
use crate::in_place::{self, Draft};
use crate::netcdf3;
use crate::output::{problem, shown};

/// For each open dataset whose chunks go through HDF5's own pipeline.
const CHUNK_CACHE_BYTES: usize = 32 << 20;
const CHUNK_CACHE_SLOTS: usize = 8191;
const H5F_RFIC_UNUSUAL_NUM_UNUSED_NUMERIC_BITS: u64 = 1;

unsafe extern "C" {
    fn H5Fset_libver_bounds(file: hid_t, low: Version, high: Version) -> i32;
    fn H5Pset_relax_file_integrity_checks(list: hid_t, flags: u64) -> i32;
}

/// The view of a netCDF-3 file comes with the places of its values.
pub struct File(pub(super) Id, pub(super) Option<Rc<Places>>);

impl File {
    pub(super) fn own(id: hid_t) -> Self {
        Self(Id::own(id), None)
    }

    /// Like [`Self::open`], but a netCDF-3 file is opened too, as a [`view`].
    pub fn open_any(path: &Path) -> Result<Self> {
        let head = head_of(path).map_err(failed("read", path))?;
        let Some(format) = netcdf3::format_of(&head) else { return Self::open(path) };
        start()?;
        let contents = netcdf3::read(fs::File::open(path).map_err(failed("read", path))?, format);
        let view = contents.and_then(|contents| view::of(path, contents));
        view.map_err(|error| error.within(format_args!("can't read {}", shown(path))))
    }

    pub fn is_view(&self) -> bool {
        self.1.is_some()
    }

    /// An empty file with netCDF-4's settings, for the view of the file at `path`.
    pub(super) fn in_memory(path: &Path) -> Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let (creation, access) = (ordered_list(*h5p::H5P_CLS_FILE_CREATE)?, access_list()?);
        let order = h5p::H5P_CRT_ORDER_TRACKED | h5p::H5P_CRT_ORDER_INDEXED;
        call!(h5p::H5Pset_link_creation_order, &creation, order)?;
        call!(h5p::H5Pset_fapl_core, &access, 64_usize << 10, 0_u8)?;
        call!(h5p::H5Pset_libver_bounds, &access, Version::H5F_LIBVER_V18, h5f::H5F_LIBVER_LATEST)?;
        // HDF5 would first read a file of that name, and none can lie under a regular one.
        let name = c_string(paths::to_bytes(&path.join(COUNT.fetch_add(1, Relaxed).to_string())))?;
        call!(h5f::H5Fcreate, &*name, h5f::H5F_ACC_TRUNC, &creation, &access).map(Self::own)
    }

    /// Opens an HDF5 file for reading. An error names the file, and the cause in the user's terms.
    pub fn open(path: &Path) -> Result<Self> {
        let head = head_of(path).map_err(failed("read", path))?;
        if in_place::is_pending(path) {
            let name = shown(path);
            let message = format_args!(
                "an `embed` of {name} was cut short; run it again before anything else writes to the file"
            );
            log::warn_once(&name, message);
        }
        start()?;
        let (name, access) = (c_string(paths::to_bytes(path))?, access_list()?);
        let id = call!(h5f::H5Fopen, &*name, h5f::H5F_ACC_RDONLY, &access);
        id.map(Self::own).map_err(refusal("read", path, &head))
    }

    /// Lets `work` change a file in place. Nothing is written unless it succeeds.
    pub fn change<T>(path: &Path, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let head = head_of(path).map_err(failed("change", path))?;
        let draft = Rc::new(RefCell::new(Draft::of(path).map_err(failed("change", path))?));
        start()?;
        let access = access_list()?;
        let open = || call!(h5f::H5Fopen, driver::NAME, h5f::H5F_ACC_RDWR, &access);
        let id = driver::with_draft(&access, &draft, open);
        let file = Self::own(id.map_err(refusal("change", path, &head))?);
        let result = work(&file).and_then(|result| file.close().map(|()| result));
        let result = result.map_err(|error| error.within(shown(path)))?;
        draft.borrow().commit().map(|()| result).map_err(failed("change", path))
    }

    /// Lends it out as a keeper of compressors.
    pub fn with_carrier<T>(&self, work: impl FnOnce(&Carrier) -> Result<T>) -> Result<T> {
        // SAFETY: no other thread calls HDF5.
        work(&unsafe { Carrier::new(h5f::H5Fopen as _, self.0.0) }?)
    }

    /// The compressors that it carries. If their group can't be read, there are none.
    pub fn carried(&self) -> Vec<Identity> {
        self.with_carrier(Carrier::list).unwrap_or_default()
    }

    /// Makes an empty file with the settings and the format version of `model`.
    pub fn create_like(path: &Path, model: &Self) -> Result<Self> {
        let (creation, access) = (model.creation_list()?, access_list()?);
        copy_group_settings(&model.root()?.creation_list()?, &creation)?;
        call!(h5p::H5Pset_libver_bounds, &access, model.version()?, h5f::H5F_LIBVER_LATEST)?;
        // So that closing fails, instead of being put off, while an object is still open.
        call!(h5p::H5Pset_fclose_degree, &access, h5f::H5F_CLOSE_SEMI)?;
        let name = c_string(paths::to_bytes(path))?;
        call!(h5f::H5Fcreate, &*name, h5f::H5F_ACC_TRUNC, &creation, &access).map(Self::own)
    }

    /// The oldest version of the format that has its kind of superblock.
    fn version(&self) -> Result<Version> {
        let mut info = h5f::H5F_info2_t::default();
        call!(h5f::H5Fget_info2, &self.0, &mut info)?;
        Ok(match info.super_.version {
            0 | 1 => Version::H5F_LIBVER_EARLIEST,
            2 => Version::H5F_LIBVER_V18,
            _ => Version::H5F_LIBVER_V110,
        })
    }

    /// Gives the next new object the kind of header that `model` has. Large attributes need that.
    pub(super) fn follow(&self, model: &Object) -> Result<()> {
        let low = match self.version()? {
            Version::H5F_LIBVER_EARLIEST if model.header_version()? > 1 => Version::H5F_LIBVER_V18,
            version => version,
        };
        call!(H5Fset_libver_bounds, &self.0, low, h5f::H5F_LIBVER_LATEST).map(drop)
    }

    fn creation_list(&self) -> Result<Id> {
        call!(h5f::H5Fget_create_plist, &self.0).map(Id::own)
    }

    /// How many bytes at its start belong to another program.
    pub fn user_block_len(&self) -> Result<u64> {
        let mut len = 0;
        call!(h5p::H5Pget_userblock, &self.creation_list()?, &mut len).map(|_| len)
    }

    /// The path by which it was opened.
    pub fn path(&self) -> Result<PathBuf> {
        // SAFETY: `text` passes a buffer with its size.
        let name = text(|start, room| unsafe { h5f::H5Fget_name(self.0.0, start, room) })?;
        Ok(paths::from_bytes(name.as_bytes()))
    }

    pub fn root(&self) -> Result<Object> {
        self.object("/")
    }

    /// The object at a path, which may lead through links of any kind.
    pub fn object(&self, path: impl Into<Vec<u8>>) -> Result<Object> {
        call!(h5o::H5Oopen, &self.0, &*c_string(path)?, DEFAULT).map(Object::own)
    }

    pub fn object_at(&self, address: Address) -> Result<Object> {
        call!(h5o::H5Oopen_by_token, &self.0, address.token()).map(Object::own)
    }

    /// Writes all that is left, and tells whether that has worked. No object may be open.
    pub fn close(self) -> Result<()> {
        let this = ManuallyDrop::new(self);
        call!(h5f::H5Fflush, &this.0, h5f::H5F_SCOPE_LOCAL)?;
        match call!(H5Idec_ref, &this.0)? {
            0 => Ok(()),
            _ => Err(problem("HDF5 keeps the file open")),
        }
    }
}

fn access_list() -> Result<Id> {
    let list = Id::own(call!(h5p::H5Pcreate, *h5p::H5P_CLS_FILE_ACCESS)?);
    // HDF5_DRIVER could choose one that spreads a file over several.
    call!(h5p::H5Pset_fapl_sec2, &list)?;
    call!(h5p::H5Pset_cache, &list, 0, CHUNK_CACHE_SLOTS, CHUNK_CACHE_BYTES, 1.0)?;
    // In a header with no checksum, HDF5 would take a 12-bit integer in 32 bits for damage.
    call!(H5Pset_relax_file_integrity_checks, &list, H5F_RFIC_UNUSUAL_NUM_UNUSED_NUMERIC_BITS)?;
    Ok(list)
}

fn head_of(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for its writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let (file, mut head) = (fs::File::open(path)?, Vec::new());
    match (&file).take(8).read_to_end(&mut head) {
        // On Windows a lock keeps others from reading.
        Err(_) if files::is_locked(&file) => Err(io::Error::other(in_place::LOCKED)),
        result => result.map(|_| head),
    }
}

fn refusal(verb: &str, path: &Path, head: &[u8]) -> impl Fn(Error) -> Error {
    move |error| diagnose(path, head, &error).within(format_args!("can't {verb} {}", shown(path)))
}

/// Why a file that starts with `head` has given `error`.
fn diagnose(path: &Path, head: &[u8], error: &Error) -> Error {
    let text = error.to_string();
    let number = |key| {
        let digits = text.split_once(key)?.1.split(|c: char| !c.is_ascii_digit()).next()?;
        digits.parse::<u64>().ok()
    };
    let is_locked = || fs::File::open(path).is_ok_and(|file| files::is_locked(&file));
    let cause = match head {
        [] => "it is empty",
        _ if text.contains("unable to lock file: Resource temporarily unavailable") => {
            in_place::LOCKED
        }
        // On Windows HDF5 gives no cause.
        _ if text.contains("unable to lock file") && is_locked() => in_place::LOCKED,
        _ if text.contains("unable to lock file") => in_place::UNLOCKABLE,
        _ if text.contains("Permission denied") => "permission is denied",
        _ if text.contains("already open for write") => {
            "it is marked as open for writing. If its writer has ended, \
             `h5clear -s --increment` removes the mark"
        }
        _ if netcdf3::format_of(head).is_some() => {
            "it is netCDF-3, which can't hold compressed data; convert it with `h5zwasm repack` \
             or `nccopy -k nc4`"
        }
        [0x0e, 3, 0x13, 1, ..] => "it is HDF4, not HDF5; convert it with `h4toh5`",
        _ if text.contains("signature not found") => "it is not an HDF5 or netCDF-4 file",
        _ => {
            return match (number("eof = "), number("base_addr = "), number("stored_eof = ")) {
                (Some(len), Some(base), Some(full)) => problem(format_args!(
                    "it is truncated: {} of its {full} bytes are there",
                    len.saturating_add(base)
                )),
                _ => problem(format_args!("it is truncated or damaged: {text}")),
            };
        }
    };
    problem(cause)
}
