//! A dataset's description and its values.

use std::cell::OnceCell;
use std::iter;
use std::rc::Rc;

use h5zwasm::{ErrorKind, Registered, Result};
use h5zwasm_hdf5::direct::{self, Coder};
use h5zwasm_hdf5::hdf5;
use hdf5_metno_sys::h5d;

use super::filters::register_sandboxed;
use super::space::Space;
use super::{
    Address, CreationList, DEFAULT, Datatype, File, Filter, Id, Kind, Object, Storage, Values,
    Written, check, concise, io, view, zeros,
};
use crate::netcdf3::Place;
use crate::output::problem;
use crate::tiling::{Hyperslab, Tiling};

const PIECE_BYTES: u64 = 16 << 20;
/// In elements.
const MAX_VARIABLE_PIECE: u64 = 1024;

pub struct Dataset {
    /// These two borrow the object's id, so they go first.
    engine: OnceCell<direct::Dataset>,
    raw: OnceCell<hdf5::Dataset>,
    /// Where the values lie, if it is part of the view of a netCDF-3 file.
    pub(super) place: Option<Rc<Place>>,
    pub object: Object,
    pub datatype: Datatype,
    pub shape: Vec<u64>,
    /// `u64::MAX` along an unlimited axis.
    pub greatest_shape: Vec<u64>,
    /// The number of elements.
    pub len: u64,
    pub list: CreationList,
    pub storage: Storage,
    pub chunk: Option<Vec<u64>>,
    pub filters: Vec<Filter>,
}

impl File {
    pub fn dataset_at(&self, address: Address) -> Result<Dataset> {
        Dataset::new(self.object_at(address)?)
    }
}

impl Dataset {
    pub fn new(object: Object) -> Result<Self> {
        if object.kind()? != Kind::Dataset {
            return Err(problem("it is not a dataset"));
        }
        let (list, space) = (CreationList(object.creation_list()?), space_of(&object)?);
        let ([shape, greatest_shape], place) = (space.extents()?, view::place_of(&object)?);
        let storage = if place.is_some() { Storage::Contiguous } else { list.storage()? };
        let chunk = (storage == Storage::Chunked).then(|| list.chunk()).transpose()?;
        if chunk.as_ref().is_some_and(|chunk| chunk.len() != shape.len() || chunk.contains(&0)) {
            return Err(problem("it is damaged: its chunks don't fit its shape"));
        }
        Ok(Self {
            engine: OnceCell::new(),
            raw: OnceCell::new(),
            datatype: Datatype::new(Id::own(call!(h5d::H5Dget_type, &object.0)?))?,
            filters: list.filters()?,
            len: space.len(),
            place,
            object,
            shape,
            greatest_shape,
            list,
            storage,
            chunk,
        })
    }

    /// An empty dataset in `file` with the extents of this one, and no link yet.
    pub fn create_like(
        &self,
        file: &File,
        datatype: &Datatype,
        list: &CreationList,
    ) -> Result<Object> {
        file.follow(&self.object)?;
        let create = |space: Space| {
            call!(h5d::H5Dcreate_anon, &file.0, &datatype.id, &space.0, &list.0, DEFAULT)
                .map(Object::own)
        };
        let chunk = if list.storage()? == Storage::Chunked { list.chunk()? } else { Vec::new() };
        if iter::zip(&chunk, &self.greatest_shape).all(|(one, greatest)| one <= greatest) {
            return create(space_of(&self.object)?);
        }
        // HDF5 allows a chunk that is longer than a fixed axis only if the dataset starts empty.
        let object = create(Space::up_to(&vec![0; chunk.len()], &self.greatest_shape)?)?;
        // SAFETY: the shape has the rank of the new dataset.
        check(unsafe { h5d::H5Dset_extent(object.0.0, self.shape.as_ptr()) }).map(|_| object)
    }

    /// The cells of a tiling for reading it all, which are made of cells of the shape `cell`.
    pub fn slabs(&self, stored: &Written, cell: &[u64], [least, most]: [u64; 2]) -> Tiling {
        let size = self.datatype.size as u64;
        let least = if matches!(stored, Written::All) { least } else { 0 };
        let own = self.chunk.as_deref().unwrap_or(cell);
        Tiling::new(&self.shape, cell).coarser(own, least / size, most / size)
    }

    /// Whether it stands for a netCDF dimension that has no variable.
    pub fn is_bare_dimension(&self) -> Result<bool> {
        let is_marked = |text: &String| text.starts_with(view::MARK_OF_DIMENSION);
        Ok(self.object.has_attribute(c"NAME")?
            && self.object.attribute(c"NAME")?.texts()?.iter().any(is_marked)
            && self.stored_len()? == 0
            && self.filters.is_empty())
    }

    pub fn byte_len(&self) -> u64 {
        self.len.saturating_mul(self.datatype.size as u64)
    }

    /// The fill value that the user has set for a dataset of numbers, little-endian.
    pub fn fill(&self) -> Result<Option<Vec<u8>>> {
        match self.datatype.number() {
            Some(_) => self.list.fill(&self.datatype.little_endian()?),
            None => Ok(None),
        }
    }

    /// The fill value that the user has set, if its type has references.
    pub fn fill_with_references(&self) -> Result<Option<Values>> {
        let is_set = self.datatype.has_references() && self.list.has_fill()?;
        is_set.then(|| self.list.fill_value(&self.datatype)).transpose()
    }

    /// Whether an external file holds its values as addresses, which mean nothing to another file.
    pub fn has_external_addresses(&self) -> bool {
        self.storage == Storage::External && !self.datatype.is_self_contained()
    }

    /// Its stored chunks, through the filter's bottom layer.
    pub(super) fn raw(&self) -> Result<&hdf5::Dataset> {
        if let Some(raw) = self.raw.get() {
            return Ok(raw);
        }
        let raw = hdf5::Dataset::borrow(io()?, self.object.0.0).map_err(concise)?;
        Ok(self.raw.get_or_init(|| raw))
    }

    /// The direct chunk engine, once HDF5 too has the sandboxed filters that this dataset may need.
    fn engine(&self) -> Result<&direct::Dataset> {
        if let Some(engine) = self.engine.get() {
            return Ok(engine);
        }
        self.filters.iter().try_for_each(|filter| register_sandboxed(filter.id))?;
        if self.storage == Storage::Virtual {
            // Its sources may have any. One that is broken matters only to those.
            let ids = Registered::installed(h5zwasm_hdf5::runtime());
            ids.into_iter().for_each(|id| _ = register_sandboxed(id));
        }
        // SAFETY: no other thread calls HDF5, and the engine is given no type that has pointers.
        let engine = unsafe { direct::Dataset::new(h5d::H5Dread as _, self.object.0.0) }?;
        Ok(self.engine.get_or_init(|| engine))
    }

    /// Its filters for any thread, unless only HDF5 can apply them.
    pub fn coder(&self) -> Result<Option<Coder>> {
        if self.place.is_some() { Ok(None) } else { self.engine()?.coder() }
    }

    /// Reads a hyperslab as elements of a self-contained type, on all threads.
    pub fn read(&self, datatype: &Datatype, hyperslab: &Hyperslab, out: &mut [u8]) -> Result<()> {
        assert!(datatype.is_self_contained());
        let Some(place) = &self.place else {
            return self.engine()?.read(datatype.id.0, &hyperslab.region(), out);
        };
        assert!(datatype.equals(&self.datatype));
        place.read(hyperslab, out).map_err(problem)
    }

    /// Writes a hyperslab likewise. A compressor that fails has warned, and costs only space.
    pub fn write(&self, datatype: &Datatype, hyperslab: &Hyperslab, data: &[u8]) -> Result<()> {
        assert!(datatype.is_self_contained());
        match self.engine()?.write(datatype.id.0, &hyperslab.region(), data) {
            Err(error) if error.kind() == ErrorKind::StoredRaw => Ok(()),
            result => result,
        }
    }

    /// Reads a hyperslab of any type.
    pub fn values(&self, hyperslab: &Hyperslab) -> Result<Values> {
        if self.place.is_some() {
            let mut bytes = zeros(hyperslab.len() as usize * self.datatype.size)?;
            self.read(&self.datatype, hyperslab, &mut bytes)?;
            return Values::of_bytes(&self.datatype, bytes);
        }
        let [memory, file] = self.spaces(hyperslab)?;
        // SAFETY: there is room for the hyperslab.
        Values::read(&self.datatype, hyperslab.len(), |datatype, start| unsafe {
            h5d::H5Dread(self.object.0.0, datatype, memory.0.0, file.0.0, DEFAULT, start)
        })
    }

    /// Shows `visit` the values of these hyperslabs, in pieces that take little memory.
    pub fn visit_values(
        &self,
        hyperslabs: impl IntoIterator<Item = Hyperslab>,
        mut visit: impl FnMut(&Hyperslab, &mut Values) -> Result<()>,
    ) -> Result<()> {
        let is_plain = self.datatype.is_self_contained();
        let mut limit = if is_plain { PIECE_BYTES / self.datatype.size as u64 } else { 1 };
        for hyperslab in hyperslabs {
            let mut done = 0;
            while done < hyperslab.len() {
                let piece = hyperslab.piece(done, limit);
                let mut values = self.values(&piece)?;
                if !is_plain {
                    // Their lengths are known only once they are read.
                    let each = values.byte_len().div_ceil(piece.len()).max(1);
                    limit = (PIECE_BYTES / each).min(4 * limit).clamp(1, MAX_VARIABLE_PIECE);
                }
                visit(&piece, &mut values)?;
                done += piece.len();
            }
        }
        Ok(())
    }

    pub fn set_values(&self, hyperslab: &Hyperslab, values: &Values) -> Result<()> {
        assert_eq!(values.len, hyperslab.len());
        let [memory, file] = self.spaces(hyperslab)?;
        let (datatype, start) = (values.datatype.id.0, values.bytes.as_ptr().cast());
        // SAFETY: there are as many valid elements as the hyperslab has.
        check(unsafe {
            h5d::H5Dwrite(self.object.0.0, datatype, memory.0.0, file.0.0, DEFAULT, start)
        })
        .map(drop)
    }

    fn spaces(&self, hyperslab: &Hyperslab) -> Result<[Space; 2]> {
        self.engine()?;
        Ok([Space::of_shape(&hyperslab.count)?, space_of(&self.object)?.select(hyperslab)?])
    }

    /// Writes the chunks that HDF5 still holds. Closing would too, but couldn't report a failure.
    pub fn flush(&self) -> Result<()> {
        call!(h5d::H5Dflush, &self.object.0).map(drop)
    }
}

fn space_of(dataset: &Object) -> Result<Space> {
    call!(h5d::H5Dget_space, &dataset.0).map(Space::own)
}
