//! Level 0 on a CUDA device: a few launches for a whole batch, in either direction.

use bytemuck::{Pod, bytes_of};
use h5zwasm_predict::extents;
use h5zwasm_sdk::cuda::{Argument, Batch, Buffer, Geometry, Module};
use h5zwasm_sdk::{Element, Error, Result};

/// The compiled kernels. Empty if the guest was built without NVRTC.
pub const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"));
/// The threads of a CUDA block. It must equal `THREADS` in `team.cuh`.
const THREADS: u32 = 256;
/// The places of a tile, as in `block.cuh`.
const TILE: usize = 32 * THREADS as usize;
/// The most elements of a block. With more, a number of the stream could pass the 28 bits that the
/// kernels parse.
const MAX_COUNT: usize = 1 << 24;
/// A kernel's answer for a block that it leaves to the CPU.
const DECLINED: u32 = u32::MAX;

thread_local! {
    static MODULE: std::cell::OnceCell<Module> = const { std::cell::OnceCell::new() };
}

/// Encodes a batch, and returns each stream's size, or none for a block that is left to the CPU.
/// `fill` is the bytes of one element.
pub fn encode(batch: &Batch, step: u64, abs: f64, fill: Option<&[u8]>) -> Result<Vec<Option<u64>>> {
    let Some(run) = Run::start(batch)? else { return Ok(vec![None; batch.blocks.len()]) };
    let mut bits = [0; 8];
    let fill = fill.filter(|fill| fill.len() == batch.blocks[0].layout.element.size());
    bits.iter_mut().zip(fill.unwrap_or_default()).for_each(|(to, from)| *to = *from);
    // This has the layout of a `Grid` in `grid.cuh`.
    let grid =
        [step, abs.to_bits(), u64::from_le_bytes(bits), fill.is_some().into(), u64::MAX / step];
    run.launch("quant_snap", run.tiles, Some(scalar(grid)))?;
    run.launch("quant_survey", 1, Some(scalar(grid)))?;
    for kernel in ["quant_hold", "quant_pack", "quant_gather"] {
        run.launch(kernel, run.tiles, None)?;
    }
    Ok(run.results()?.into_iter().map(|size| (size != DECLINED).then_some(size.into())).collect())
}

/// Decodes a batch, and tells for each block whether it is done or left to the CPU.
pub fn decode(batch: &Batch) -> Result<Vec<bool>> {
    let Some(run) = Run::start(batch)? else { return Ok(vec![false; batch.blocks.len()]) };
    run.launch("quant_parse", 1, None)?;
    run.launch("quant_unpack", run.tiles, None)?;
    for axis in (0..4_u32).filter(|axis| run.open_axes >> axis & 1 != 0) {
        run.launch("quant_add_up", run.tiles, Some(scalar(axis)))?;
    }
    run.launch("quant_restore", run.tiles, None)?;
    Ok(run.results()?.into_iter().map(|result| result != DECLINED).collect())
}

fn scalar(value: impl Pod) -> Argument<'static> {
    Argument::Scalar(bytes_of(&value).into())
}

/// What all launches for one batch share.
struct Run<'a> {
    batch: &'a Batch<'a>,
    element: u32,
    /// The jobs, and from `results` on a word for each.
    table: Buffer,
    results: u64,
    scratch: Buffer,
    /// The tiles of the largest block.
    tiles: u32,
    /// The set of axes along which unpacking may leave sums to do, in any block.
    open_axes: u8,
}

impl<'a> Run<'a> {
    /// None if a block is too large.
    fn start(batch: &'a Batch) -> Result<Option<Self>> {
        let Batch { queue, blocks, .. } = batch;
        let element = Element::NUMBERS.iter().position(|it| *it == blocks[0].layout.element);
        let element = element.ok_or_else(|| Error::unsupported("it takes integers and floats"))?;
        let (mut jobs, mut words, mut tiles, mut open_axes) = (Vec::new(), 0, 0, 0);
        for block in blocks {
            let ([a, b, c, d], count) = (extents::<4>(&block.layout.shape), block.layout.count());
            if count > MAX_COUNT {
                return Ok(None);
            }
            // These have the layout of a `Job` in `block.cuh`.
            let sizes = [block.stream_size as usize, 1, a, a * b, a * b * c, count];
            jobs.extend_from_slice(bytes_of(&[block.offset, block.stream_offset, words]));
            jobs.extend_from_slice(bytes_of(&sizes.map(|it| it as u32)));
            // A `Block` takes under 68 words for each group of 32, and a few more. Each starts at a
            // line of the cache.
            words += (68 * count.div_ceil(32) as u64 + 8).next_multiple_of(32);
            tiles = tiles.max(count.div_ceil(TILE) as u32);
            let is_open = [count > TILE && !TILE.is_multiple_of(a), b > 1, c > 1, d > 1];
            open_axes |= is_open.iter().rfold(0, |set, it| 2 * set + u8::from(*it));
        }
        let results = jobs.len() as u64;
        let table = queue.allocate(results + 4 * blocks.len() as u64)?;
        queue.upload(&table.at(0), &jobs)?;
        let (element, scratch) = (element as u32, queue.allocate(4 * words)?);
        Ok(Some(Self { batch, element, table, results, scratch, tiles, open_axes }))
    }

    /// Launches a kernel with `height` CUDA blocks for each block. `last` follows the arguments
    /// that all kernels have.
    fn launch(&self, kernel: &str, height: u32, last: Option<Argument>) -> Result<()> {
        let (Batch { queue, blocks, values, streams, .. }, table) = (self.batch, &self.table);
        let places =
            [table.at(0), values.at(0), streams.at(0), self.scratch.at(0), table.at(self.results)];
        let arguments = places.map(Argument::Memory).into_iter().chain([scalar(self.element)]);
        let arguments: Vec<_> = arguments.chain(last).collect();
        let grid = (blocks.len() as u32, height, 1);
        let geometry = Geometry { grid, block: (THREADS, 1, 1), shared_bytes: 0 };
        MODULE.with(|module| {
            let module = match module.get() {
                Some(module) => module,
                None => Module::from_ptx(PTX).map(|new| module.get_or_init(|| new))?,
            };
            queue.launch(module, kernel, geometry, &arguments)
        })?;
        Ok(())
    }

    fn results(&self) -> Result<Vec<u32>> {
        let Batch { queue, blocks, .. } = self.batch;
        let bytes = queue.download(&self.table.at(self.results), 4 * blocks.len() as u64)?;
        Ok(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
    }
}
