//! Level 0 on a CUDA device: one launch for a whole batch, in either direction.

use bytemuck::{Pod, bytes_of, cast_slice};
use h5zwasm_predict::extents;
use h5zwasm_sdk::cuda::{Argument, Batch, Geometry, Module};
use h5zwasm_sdk::{Element, Error, Result};

/// The compiled kernels. Empty if the guest was built without NVRTC.
pub const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"));
/// The threads of a CUDA block. It must equal `THREADS` in `team.cuh`.
const THREADS: u32 = 512;
/// A kernel's answer for a block that it leaves to the CPU.
const DECLINED: u32 = u32::MAX;

thread_local! {
    static MODULE: std::cell::OnceCell<Module> = const { std::cell::OnceCell::new() };
}

/// Encodes a batch, and returns each stream's size, or none for a block that is left to the CPU.
/// `fill` is the bytes of one element.
pub fn encode(batch: &Batch, step: u64, abs: f64, fill: Option<&[u8]>) -> Result<Vec<Option<u64>>> {
    let mut bits = [0; 8];
    let fill = fill.filter(|fill| fill.len() == batch.blocks[0].layout.element.size());
    bits.iter_mut().zip(fill.unwrap_or_default()).for_each(|(to, from)| *to = *from);
    let grid = [step, abs.to_bits(), u64::from_le_bytes(bits), fill.is_some().into()];
    let sizes = run(batch, "quant_encode", vec![scalar(grid)])?;
    Ok(sizes.into_iter().map(|size| (size != DECLINED).then_some(size.into())).collect())
}

/// Decodes a batch, and tells for each block whether it is done or left to the CPU.
pub fn decode(batch: &Batch) -> Result<Vec<bool>> {
    Ok(run(batch, "quant_decode", Vec::new())?.into_iter().map(|it| it != DECLINED).collect())
}

fn scalar(value: impl Pod) -> Argument<'static> {
    Argument::Scalar(bytes_of(&value).into())
}

/// Launches a kernel with the arguments that both have and then `more`, and returns its results.
fn run(batch: &Batch, kernel: &str, more: Vec<Argument>) -> Result<Vec<u32>> {
    let (Batch { queue, blocks, .. }, mut words) = (batch, 0);
    let element = Element::NUMBERS.iter().position(|it| *it == blocks[0].layout.element);
    let element = element.ok_or_else(|| Error::unsupported("it takes integers and floats"))?;
    // Each entry has the layout of a `Job` in `block.cuh`.
    let mut jobs = Vec::with_capacity(blocks.len());
    for block in blocks {
        let [a, b, c, d] = extents::<4>(&block.layout.shape).map(|extent| extent as u64);
        let places = [block.offset, block.stream_offset, block.stream_size, words];
        jobs.push([places, [a, b, c, d]]);
        // The scratch space has two words for each element and one for each group of 32, so 65 for
        // a group. It is rounded up to whole cache lines.
        words += (65 * (a * b * c * d).div_ceil(32)).next_multiple_of(32);
    }
    let jobs: &[u8] = cast_slice(&jobs);
    let (results, results_len) = (jobs.len() as u64, 4 * blocks.len() as u64);
    let (table, scratch) = (queue.allocate(results + results_len)?, queue.allocate(4 * words)?);
    queue.upload(&table.at(0), jobs)?;

    let places =
        [table.at(0), batch.values.at(0), batch.streams.at(0), scratch.at(0), table.at(results)];
    let arguments = places.map(Argument::Memory).into_iter().chain([scalar(element as u32)]);
    let arguments: Vec<_> = arguments.chain(more).collect();
    let geometry =
        Geometry { grid: (blocks.len() as u32, 1, 1), block: (THREADS, 1, 1), shared_bytes: 0 };
    MODULE.with(|module| {
        let module = match module.get() {
            Some(module) => module,
            None => Module::from_ptx(PTX).map(|new| module.get_or_init(|| new))?,
        };
        queue.launch(module, kernel, geometry, &arguments)
    })?;
    let results = queue.download(&table.at(results), results_len)?;
    Ok(results.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
}
