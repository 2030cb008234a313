//! Arrays in device memory. What can't be done on their device goes through the host, in slabs.

use h5zwasm::device::Foreign;
use h5zwasm::{Buffer, Direction, ErrorKind, Result, log};

use super::batches::{Array, Batches, Done};
use super::chunks::Chunks;
use super::index::{Found, Index};
use super::route::slab_cell;
use super::sink::Sink;
use super::watch::Watch;
use super::{sources, write};
use crate::FILTER_ID;
use crate::array::memory::{Input, Output};
use crate::array::region::{Region, Tile};
use crate::embedded::codec_in;
use crate::hdf5::{Dataset, Datatype};

/// The region must lie within the dataset, and the array have its shape.
pub struct Transfer<'a> {
    pub dataset: &'a Dataset,
    pub datatype: &'a Datatype,
    pub region: &'a Region,
    pub array: &'a Foreign,
}

impl Transfer<'_> {
    pub fn write(&self, watch: &mut Watch) -> Result<()> {
        let Self { dataset, datatype, array, .. } = *self;
        let done = self.on_device(Direction::Encode, |batches| {
            Sink::with(dataset, self.region, |sink| {
                batches.write(&Array::Device(array.array.clone()), sink, watch)
            })
        })?;
        let mut outcome = Ok(());
        for tile in self.rest(&self.cell(&done), &done) {
            let part = array.array.part(&tile.indices.picks());
            let store = |bytes: &[u8]| {
                let values = Input::packed(bytes, &part.shape, part.size);
                write::write(dataset, datatype, &tile.region, &values, watch)
            };
            match array.download(&part, store)? {
                Err(error) if error.kind() == ErrorKind::StoredRaw => outcome = Err(error),
                result => result?,
            }
        }
        outcome
    }

    pub fn read(&self, watch: &mut Watch) -> Result<()> {
        let Self { dataset, datatype, region, array } = *self;
        let part_of = |tile: &Tile| array.array.part(&tile.indices.picks());
        let done = self.on_device(Direction::Decode, |batches| {
            let (chunks, file) =
                (batches.chunks, Index::file_for(dataset, region, &batches.chunks.shape));
            let index = Index::scanned(dataset, chunks.byte_len(), file.as_ref());
            let with_part = |tile: Tile| {
                let part = Array::Device(part_of(&tile));
                (tile, part)
            };
            let mut done =
                batches.read(&index, region.tiles(&chunks.shape).map(with_part), watch)?;
            if let Some(fill) = &chunks.filling {
                let is_unwritten =
                    |tile: &Tile| matches!(index.find(&tile.origin), Ok(Found::Nothing));
                let unwritten: Vec<_> =
                    self.rest(&chunks.shape, &done).filter(is_unwritten).collect();
                array.fill(unwritten.iter().map(part_of), fill)?;
                done.extend(unwritten.into_iter().map(|tile| tile.origin));
            }
            Ok(done)
        })?;
        // With no fill value, the places of unwritten chunks stay as they are.
        let keeps_some = dataset.filling(datatype)?.is_none();
        for tile in self.rest(&self.cell(&done), &done) {
            let part = part_of(&tile);
            let mut bytes = Buffer::stale(part.byte_len())?;
            match keeps_some {
                true => array.download(&part, |old| bytes.copy_from_slice(old))?,
                false => bytes.fill(0),
            }
            let mut out = Output::packed(&mut bytes, &part.shape, part.size);
            sources::read(dataset, datatype, &tile.region, &mut out, watch, 0)?;
            array.upload(&part, &bytes)?;
        }
        Ok(())
    }

    fn on_device(
        &self,
        direction: Direction,
        work: impl FnOnce(&Batches) -> Result<Done>,
    ) -> Result<Done> {
        let Self { dataset, datatype, region, array } = *self;
        let chunks = Chunks::of(dataset)?;
        let obstacle = match &chunks {
            None => Some("only HDF5's own calls can reach this dataset's chunks"),
            Some(_) if !datatype.equals(&dataset.datatype) => {
                Some("the array has another type than the dataset")
            }
            Some(_) => None,
        };
        if let Some(obstacle) = obstacle
            && let Some(filter) = dataset.filters()?.iter().find(|filter| filter.id == FILTER_ID)
            && let Ok(pipeline) = codec_in(&dataset.file, filter.all_words()?).pipeline()
        {
            pipeline.forgo_devices(obstacle)?;
        }
        let chunks = chunks.filter(|_| obstacle.is_none());
        if let Some(chunks) = &chunks
            && let Some(offload) =
                chunks.filters.offload(direction, array.array.byte_len(), Some(array))?
        {
            return work(&Batches { dataset, chunks, offload, region });
        }
        log::info(
            "the device array goes through host memory, as no kernel takes its type and filter",
        );
        Ok(Done::new())
    }

    /// The shape of a chunk if some are done, and otherwise the shape of a slab.
    fn cell(&self, done: &Done) -> Vec<usize> {
        let chunk = self.dataset.chunk.clone().filter(|_| !done.is_empty());
        chunk.unwrap_or_else(|| slab_cell(self.dataset, self.datatype, self.region))
    }

    fn rest<'b>(&'b self, cell: &'b [usize], done: &'b Done) -> impl Iterator<Item = Tile> {
        self.region.tiles(cell).filter(|tile| !done.contains(&tile.origin))
    }
}
