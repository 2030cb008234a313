//! Launching the host's own kernels. `kernels.cu` has them, and the layout of their tables.

use std::sync::Arc;

use h5zwasm_format::{Error, Result};
use h5zwasm_platform::PerProcess;

use super::{Argument, Data, DeviceQueue, Memory, Module, Owner, Strided};
use crate::sandbox::imports::Geometry;

const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"));
const THREADS: usize = 256;
/// The most axes of a box, and the most units, whose index must fit 32 bits.
const BOX_RANK: usize = 4;
const BOX_UNITS: usize = 1 << 31;
/// The unit of a box of neighbouring bytes that have no alignment.
const ANY_BYTES: usize = 0;
/// The bytes that one thread sums.
const SEGMENT: usize = 256;

/// Runs a kernel with a row of the grid for each of the `count` entries of its table. The rows have
/// enough threads for `work`, within reason.
fn launch(
    queue: &DeviceQueue,
    kernel: &str,
    (table, count, work): (&[u64], usize, usize),
    results: Option<&Arc<Memory>>,
) -> Result<()> {
    static MODULE: PerProcess<Result<Arc<Module>>> = PerProcess::empty();
    let load = || match PTX {
        "" => Err(Error::unavailable("this h5zwasm was built without NVRTC, and has no kernels")),
        ptx => Module::from_ptx(ptx),
    };
    let module = MODULE.get_or_init(load).as_ref().map_err(Error::clone)?;
    if count == 0 {
        return Ok(());
    }
    let table: Vec<u8> = table.iter().flat_map(|word| word.to_le_bytes()).collect();
    let memory = queue.allocate(table.len(), Owner::Host)?;
    queue.send(&queue.stage(&table)?, memory.address(0, 0)?)?;
    let pieces = work.div_ceil(THREADS).clamp(1, (16_384 / count).max(1));
    let (grid, block) = ([count as u32, pieces as u32, 1], [THREADS as u32, 1, 1]);
    let arguments = [memory].into_iter().chain(results.cloned()).map(|it| Argument::Memory(it, 0));
    queue.launch(module, kernel, &Geometry { grid, block, shared_bytes: 0 }, arguments.collect())
}

/// Copies within one device, which all go into one launch and so happen in no order.
#[derive(Default)]
pub struct Copies {
    table: Vec<u64>,
    count: usize,
    /// The stores that the largest box takes.
    steps: usize,
}

/// A count, and the strides of the target and the source.
type Axis = (usize, [isize; 2]);

impl Copies {
    pub fn bytes(&mut self, to: u64, from: u64, len: usize) {
        self.add(&Strided::packed(to, &[len], 1), &Strided::packed(from, &[len], 1));
    }

    /// Both have one shape. The caller sees to it that their memory is held.
    pub fn add(&mut self, to: &Strided, from: &Strided) {
        assert_eq!((&to.shape, to.size), (&from.shape, from.size));
        if to.byte_len() == 0 {
            return;
        }
        // The fastest comes first, and axes that continue the one before are merged with it.
        let mut axes: Vec<Axis> = vec![(to.size, [1, 1])];
        for axis in (0..to.shape.len()).rev().filter(|axis| to.shape[*axis] > 1) {
            let strides = [to.strides[axis], from.strides[axis]];
            match axes.last_mut() {
                Some((count, before)) if before.map(|it| it * *count as isize) == strides => {
                    *count *= to.shape[axis];
                }
                _ => axes.push((to.shape[axis], strides)),
            }
        }
        let strides = axes[1..].iter().flat_map(|axis| axis.1).map(|stride| stride as u64);
        let all = strides.fold(16 | to.address | from.address | axes[0].0 as u64, |a, b| a | b);
        let unit = 1 << all.trailing_zeros();
        if axes.len() == 1 && unit < 4 && to.byte_len() <= BOX_UNITS {
            return self.push([to.address, from.address], ANY_BYTES, axes);
        }
        axes[0] = (axes[0].0 / unit, [unit as isize; 2]);
        axes.retain(|axis| axis.0 > 1);
        self.push([to.address, from.address], unit, axes);
    }

    fn push(&mut self, addresses: [u64; 2], unit: usize, mut axes: Vec<Axis>) {
        let units: usize = axes.iter().map(|axis| axis.0).product();
        if axes.len() > BOX_RANK || units > BOX_UNITS {
            let (count, strides) = axes.pop().expect("there are too many");
            let steps =
                if axes.len() >= BOX_RANK { 1 } else { (BOX_UNITS / (units / count)).max(1) };
            for first in (0..count).step_by(steps) {
                let moved = |side: usize| {
                    addresses[side].wrapping_add_signed((strides[side] * first as isize) as i64)
                };
                let rest = Some((steps.min(count - first), strides)).filter(|axis| axis.0 > 1);
                self.push([0, 1].map(moved), unit, axes.iter().copied().chain(rest).collect());
            }
            return;
        }
        self.table.extend([addresses[0], addresses[1], unit as u64, units as u64]);
        axes.resize(BOX_RANK, (1, [0, 0]));
        self.table
            .extend(axes.iter().flat_map(|(n, [to, from])| [*n as u64, *to as u64, *from as u64]));
        let steps = if unit == ANY_BYTES { units / 4 } else { units };
        (self.count, self.steps) = (self.count + 1, self.steps.max(steps));
    }

    pub fn run(self, queue: &DeviceQueue) -> Result<()> {
        launch(queue, "copy_boxes", (&self.table, self.count, self.steps / 8), None)
    }
}

/// For each address and length, a word that is 1 if all its elements of `size` bytes are the same.
pub fn find_constant(
    queue: &Arc<DeviceQueue>,
    spans: &[(u64, usize)],
    size: usize,
) -> Result<Data> {
    let table: Vec<u64> = spans.iter().flat_map(|it| [it.0, it.1 as u64, size as u64]).collect();
    let mut flags = Data::blank(queue, 4 * spans.len(), Owner::Host)?;
    launch(queue, "find_constant", (&table, spans.len(), 1), Some(flags.on_device()?))?;
    Ok(flags)
}

/// For each address and length, which is not 0, a word with its CRC-32C.
pub fn checksums(queue: &Arc<DeviceQueue>, spans: &[(u64, usize)]) -> Result<Data> {
    let table: Vec<u64> = spans.iter().flat_map(|it| [it.0, it.1 as u64]).collect();
    let segments = spans.iter().map(|span| span.1.div_ceil(SEGMENT)).max().unwrap_or(0);
    let mut sums = Data::blank(queue, 4 * spans.len(), Owner::Host)?;
    queue.zero(sums.address()?, 4 * spans.len())?;
    launch(queue, "checksum", (&table, spans.len(), segments), Some(sums.on_device()?))?;
    Ok(sums)
}
