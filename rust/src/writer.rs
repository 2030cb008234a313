//! Appending to a dataset while earlier slices are compressed in the background.

use std::marker::PhantomData;

use bytemuck::{Pod, cast_slice};
use h5zwasm_hdf5::direct;
use hdf5_metno::sync::sync;
use hdf5_metno::{Dataset, Datatype, H5Type};

use crate::{Result, datatype, engine};

/// Appends slices along a dataset's first axis, and lets the dataset grow.
///
/// Dropping it closes it, but only [`Self::close`] can return an error.
pub struct Writer<'a, T> {
    /// It is taken out only for closing.
    inner: Option<direct::Writer>,
    datatype: Datatype,
    borrowed: PhantomData<(&'a Dataset, T)>,
}

impl<'a, T: H5Type + Pod> Writer<'a, T> {
    /// Starts at the dataset's end.
    pub fn new(dataset: &'a Dataset) -> Result<Self> {
        let datatype = datatype::<T>()?;
        let inner = sync(|| engine(dataset)?.into_writer())?;
        Ok(Self { inner: Some(inner), datatype, borrowed: PhantomData })
    }

    /// Copies `count` slices in C order. It waits while too many chunks are under way.
    pub fn append(&mut self, count: u64, values: &[T]) -> Result<()> {
        let datatype = self.datatype.id();
        self.locked(|writer| writer.append(datatype, count, cast_slice(values)))
    }

    /// Writes all chunks that are complete, and flushes the file, so that they survive a kill.
    pub fn flush(&mut self) -> Result<()> {
        self.locked(direct::Writer::flush)
    }

    /// Writes the rest.
    pub fn close(mut self) -> Result<()> {
        sync(|| self.inner.take().map_or(Ok(()), direct::Writer::close))
    }

    fn locked(&mut self, work: impl FnOnce(&mut direct::Writer) -> Result<()>) -> Result<()> {
        sync(|| work(self.inner.as_mut().expect("closing consumes the writer")))
    }
}

impl<T> Drop for Writer<'_, T> {
    fn drop(&mut self) {
        sync(|| self.inner = None);
    }
}
