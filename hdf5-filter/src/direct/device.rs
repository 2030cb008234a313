//! Arrays in device memory. What can't be done on their device goes through the host, in slabs.
//! One slab crosses the bus while all threads work on another.

use h5zwasm::device::{Foreign, Strided, Upload};
use h5zwasm::{Direction, ErrorKind, Result, log};

use super::batches::{Array, Batches, Done};
use super::chunks::Chunks;
use super::index::{Found, Index, Scanned};
use super::read::Reader;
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
        let Self { dataset, datatype, region, array } = *self;
        let chunks = self.chunks()?;
        let Some(batches) = self.batches(chunks.as_ref(), Direction::Encode)? else {
            return self.download(self.slabs(), |slab, values| {
                write::write(dataset, datatype, slab, values, watch)
            });
        };
        Sink::with(dataset, region, |sink| {
            let done = batches.write(&Array::Device(array.array.clone()), sink, watch)?;
            self.download(self.slabs_left(batches.chunks, &done), |slab, values| {
                write::on_cpu(dataset, batches.chunks, (slab, &done), values, sink, watch)
            })
        })
    }

    pub fn read(&self, watch: &mut Watch) -> Result<()> {
        let Self { dataset, datatype, region, array } = *self;
        let chunks = self.chunks()?;
        let Some(batches) = self.batches(chunks.as_ref(), Direction::Decode)? else {
            // With no fill value, the places of unwritten chunks stay as they are.
            let keeps_some = dataset.filling(datatype)?.is_none();
            return self.upload(self.slabs(), keeps_some, |slab, out| {
                sources::read(dataset, datatype, slab, out, watch, 0)
            });
        };
        let (chunks, scanned) =
            (batches.chunks, Scanned::new(dataset, region, &batches.chunks.shape, None));
        let index = Index::scanned(dataset, chunks.byte_len(), scanned.as_ref());
        let with_part = |tile: Tile| {
            let part = Array::Device(self.part(&tile));
            (tile, part)
        };
        let mut done = batches.read(&index, region.tiles(&chunks.shape).map(with_part), watch)?;
        if let Some(fill) = &chunks.filling {
            let is_unwritten = |tile: &Tile| {
                !done.contains(&tile.origin)
                    && matches!(index.find(&tile.origin), Ok(Found::Nothing))
            };
            let unwritten: Vec<_> = region.tiles(&chunks.shape).filter(is_unwritten).collect();
            array.fill(unwritten.iter().map(|tile| self.part(tile)), fill)?;
            done.extend(unwritten.into_iter().map(|tile| tile.origin));
        }
        let (reader, keeps_some) = (
            Reader { dataset, chunks, index, cache: None },
            !done.is_empty() || chunks.filling.is_none(),
        );
        self.upload(self.slabs_left(chunks, &done), keeps_some, |slab, out| {
            reader.on_cpu(slab, &done, out, watch).map(drop)
        })
    }

    /// The dataset's chunks, if they could be handed to a device. Fails if they can't, and the user
    /// requires that.
    fn chunks(&self) -> Result<Option<Chunks>> {
        let Self { dataset, datatype, .. } = *self;
        let obstacle = match Chunks::of(dataset)? {
            None => "only HDF5's own calls can reach this dataset's chunks",
            Some(_) if !datatype.equals(&dataset.datatype) => {
                "the array has another type than the dataset"
            }
            chunks => return Ok(chunks),
        };
        if let Some(filter) = dataset.filters()?.iter().find(|filter| filter.id == FILTER_ID)
            && let Ok(pipeline) = codec_in(&dataset.file, filter.all_words()?).pipeline()
        {
            pipeline.forgo_devices(obstacle)?;
        }
        Ok(None)
    }

    fn batches<'b>(
        &'b self,
        chunks: Option<&'b Chunks>,
        direction: Direction,
    ) -> Result<Option<Batches<'b>>> {
        let Self { dataset, region, array, .. } = *self;
        if let Some(chunks) = chunks
            && let Some(offload) =
                chunks.filters.offload(direction, array.array.byte_len(), Some(array))?
        {
            return Ok(Some(Batches { dataset, chunks, offload, region }));
        }
        log::info(
            "the device array goes through host memory, as no kernel takes its type and filter",
        );
        Ok(None)
    }

    fn part(&self, tile: &Tile) -> Strided {
        self.array.array.part(&tile.indices.picks())
    }

    fn slabs(&self) -> Vec<Tile> {
        self.region.tiles(&slab_cell(self.dataset, self.datatype, self.region)).collect()
    }

    /// The slabs that have a chunk which is not done.
    fn slabs_left(&self, chunks: &Chunks, done: &Done) -> Vec<Tile> {
        let mut slabs = self.slabs();
        slabs.retain(|slab| slab.region.tiles(&chunks.shape).any(|it| !done.contains(&it.origin)));
        slabs
    }

    /// Shows `store` each slab's values. A compressor's failure is reported once all are stored.
    fn download(
        &self,
        slabs: Vec<Tile>,
        mut store: impl FnMut(&Region, &Input) -> Result<()>,
    ) -> Result<()> {
        let start = |slab| self.array.check().and_then(|()| self.array.download(&self.part(slab)));
        let (mut downloads, mut outcome) = (slabs.iter().map(start).peekable(), Ok(()));
        for slab in &slabs {
            let mut download = downloads.next().expect("each slab has one")?;
            downloads.peek();
            let values =
                Input::packed(download.bytes()?, &slab.region.shape(), self.datatype.size());
            match store(&slab.region, &values) {
                Err(error) if error.kind() == ErrorKind::StoredRaw => outcome = Err(error),
                result => result?,
            }
        }
        outcome
    }

    /// Has `read` make each slab's values. If it `keeps_some`, it starts from those of the array.
    fn upload(
        &self,
        slabs: Vec<Tile>,
        keeps_some: bool,
        mut read: impl FnMut(&Region, &mut Output) -> Result<()>,
    ) -> Result<()> {
        let mut pending = None;
        for slab in &slabs {
            self.array.check()?;
            let part = self.part(slab);
            let upload = self.array.upload(&part, |bytes| {
                match keeps_some {
                    true => bytes.copy_from_slice(self.array.download(&part)?.bytes()?),
                    false => bytes.fill(0),
                }
                read(&slab.region, &mut Output::packed(bytes, &part.shape, part.size))
            })?;
            pending.replace(upload).map_or(Ok(()), Upload::finish)?;
        }
        pending.map_or(Ok(()), Upload::finish)
    }
}
