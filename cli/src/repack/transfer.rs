//! Moving a dataset's values, in bounded memory. What was never written stays so.

use std::collections::BTreeSet;
use std::iter;

use h5zwasm::{Buffer, Direction, Result, Runtime, Spec};
use h5zwasm_hdf5::direct::Coder;

use super::loss;
use crate::hdf5::{Dataset, Values, Written, at, zeros};
use crate::output::problem;
use crate::progress::Progress;
use crate::tiling::{Hyperslab, Tiling};

/// A slab gives all threads work, and grows beyond that only to spare old chunks a second reading.
const SLAB_BYTES: [u64; 2] = [32 << 20, 192 << 20];
/// The first of those for one thread, which each worker on a folder may be.
const LONE_SLAB_BYTES: u64 = 4 << 20;

pub struct Transfer<'a> {
    pub runtime: &'a Runtime,
    pub from: &'a Dataset,
    pub to: &'a Dataset,
    /// A spec to apply to the values on their way.
    pub loss: Option<&'a Spec>,
    pub progress: &'a Progress,
}

impl Transfer<'_> {
    /// With `verbatim`, both datasets have the same chunks and filters.
    pub fn run(&self, verbatim: bool, redirect: impl Fn(&mut Values) -> Result<()>) -> Result<()> {
        let Self { from, to, .. } = self;
        if to.storage.is_elsewhere() {
            return Ok(());
        }
        let stored = from.stored()?;
        if !from.datatype.is_self_contained() {
            from.visit_values(stored.within(&from.tiling()), |hyperslab, values| {
                if from.datatype.has_references() {
                    redirect(values)?;
                }
                to.set_values(hyperslab, values).map(|()| self.count(hyperslab))
            })?;
        } else if verbatim && from.chunk.is_some() {
            return self.stored_chunks(&stored);
        } else if from.chunk == to.chunk
            && self.loss.is_none()
            && let (Some(decoder), Some(encoder)) = (from.coder()?, to.coder()?)
        {
            return self.chunks(&stored, &decoder, &encoder);
        } else {
            self.slabs(&stored)?;
        }
        to.flush()
    }

    fn count(&self, hyperslab: &Hyperslab) {
        self.progress.add(hyperslab.len() * self.from.datatype.size as u64);
    }

    fn stored_chunks(&self, stored: &Written) -> Result<()> {
        let Self { from, to, .. } = self;
        if !iter::zip(&from.filters, &to.filters).all(|(old, new)| old.words == new.words) {
            return Err(problem(
                "HDF5 sets up its filters in another way, so its chunks can't be kept",
            ));
        }
        stored.within(&from.tiling()).try_for_each(|hyperslab| {
            let (bytes, mask) = from.read_chunk(&hyperslab.start).map_err(at(&hyperslab))?;
            to.write_chunk(&hyperslab.start, &bytes, mask).map(|()| self.count(&hyperslab))
        })
    }

    /// One thread decodes a chunk and encodes it again, while it is in that core's cache.
    fn chunks(&self, stored: &Written, decoder: &Coder, encoder: &Coder) -> Result<()> {
        let recode = |(hyperslab, (bytes, mask)): (Hyperslab, _)| {
            let bytes =
                decoder.decode(bytes, mask).and_then(|it| encoder.encode(&it, &hyperslab.count));
            bytes.map_err(at(&hyperslab)).map(|bytes| (hyperslab, bytes))
        };
        let put = |result: Result<(Hyperslab, Buffer)>| {
            let (hyperslab, bytes) = result?;
            self.to.write_chunk(&hyperslab.start, &bytes, 0).map(|()| self.count(&hyperslab))
        };
        encoder.pool_handle(Direction::Encode).with_queue(recode, |queue| {
            let window = encoder.window(queue.width());
            for hyperslab in stored.within(&self.from.tiling()) {
                let chunk = self.from.read_chunk(&hyperslab.start).map_err(at(&hyperslab))?;
                queue.push((hyperslab, chunk));
                iter::from_fn(|| queue.pop_beyond(window - 1)).try_for_each(put)?;
            }
            iter::from_fn(|| queue.pop()).try_for_each(put)
        })
    }

    /// Each slab is made of whole new chunks, so that none is encoded twice.
    fn slabs(&self, stored: &Written) -> Result<()> {
        let Self { from, to, .. } = self;
        let datatype =
            if self.loss.is_some() { from.datatype.little_endian() } else { from.datatype.copy() };
        let (datatype, chunks) = (datatype?, to.tiling());
        let is_sparse = !matches!(stored, Written::All);
        let [least, most] = SLAB_BYTES;
        let least = if self.runtime.threads() == 1 { LONE_SLAB_BYTES } else { least };
        let slabs = match &to.chunk {
            Some(chunk) => from.slabs(stored, chunk, [least, most]),
            None => Tiling::with_cells_of(&from.shape, least / datatype.size as u64),
        };
        let needed =
            is_sparse.then(|| stored.within(&chunks).map(|it| it.start).collect::<BTreeSet<_>>());
        let mut buffer = Vec::new();
        for slab in stored.within(&slabs) {
            let len = slab.len() as usize * datatype.size;
            // Where there is no fill value, HDF5 leaves the places of unwritten chunks as they are.
            if buffer.len() < len || is_sparse {
                buffer = zeros(len)?;
            }
            let data = &mut buffer[..len];
            from.read(&datatype, &slab, data)?;
            if let Some(spec) = self.loss {
                loss::apply(self.runtime, spec, to, &slab, data)?;
            }
            match needed
                .as_ref()
                .filter(|needed| !chunks.touching(&slab).all(|it| needed.contains(&it)))
            {
                None => to.write(&datatype, &slab, data)?,
                Some(needed) => {
                    for chunk in chunks
                        .touching(&slab)
                        .filter(|it| needed.contains(it))
                        .map(|it| chunks.cell_at(&it))
                    {
                        to.write(&datatype, &chunk, &slab.extract(data, datatype.size, &chunk))?;
                    }
                }
            }
            self.count(&slab);
        }
        Ok(())
    }
}
