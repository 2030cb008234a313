//! What a compressor can ask of the host, with one trait for the WIT interface of each capability.
//!
//! The sandbox checks a guest's arguments against its caps, and converts them. What is granted, and
//! the work itself, is up to the capabilities that implement these traits.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use h5zwasm_format::{Error, Layout, Result};

use super::{OptionInfo, Options, Planned, Score};

/// The host functions for one call, with their state. They are dropped when it ends.
pub struct Imports {
    pub threads: Box<dyn Threads>,
    pub children: Box<dyn Children>,
    pub metrics: Box<dyn Metrics>,
    pub ranks: Box<dyn Ranks>,
    pub devices: Box<dyn Devices>,
}

/// Whoever calls a compressor.
pub trait Caller: Sync {
    /// The host functions. They are made only for a compressor that imports any.
    fn imports(&self) -> Imports;
    /// Whether other ranks make the same call, so that it can't be tried again.
    fn is_collective(&self) -> bool;
    /// Ends a call of `encode`. A collective one has succeeded only if it has on all ranks.
    fn finish(&self, result: Result<()>) -> Result<()>;
}

/// Runs one of a guest's jobs, on behalf of a caller.
pub type RunJob<'a> = dyn Fn(Vec<u8>, &dyn Caller) -> Result<Vec<u8>> + Sync + 'a;

/// `h5zwasm:threads/pool`.
pub trait Threads: Send + Sync {
    /// The most threads that work for this stage at once.
    fn width(&self) -> usize;
    /// The result of `run` for each job, in order.
    fn run_all(&self, jobs: Vec<Vec<u8>>, run: &RunJob) -> Vec<Result<Vec<u8>>>;
}

/// `h5zwasm:children/children`. `child` names the option that holds a nested pipeline, and
/// `overrides` replace options of its first stage.
pub trait Children: Send + Sync {
    /// An option of the child's first stage.
    fn option(&self, child: &str, name: &str) -> Result<Option<OptionInfo>>;
    /// What the child would do with such a block, as if it were one stage.
    fn plan(&self, child: &str, overrides: &Options, input: Layout) -> Result<Planned>;
    /// The child's frame for a block, and the time that it took.
    fn encode(
        &self,
        child: &str,
        overrides: &Options,
        input: Layout,
        data: &[u8],
    ) -> Result<(Vec<u8>, Duration)>;
    /// The block in a frame of the child's.
    fn decode(&self, child: &str, output: Layout, frame: &[u8]) -> Result<Vec<u8>>;
}

/// `h5zwasm:metric/scoring`.
pub trait Metrics: Send + Sync {
    /// The scores of the metrics that `option` lists, for a block and its decoded form.
    fn measure(&self, option: &str, block: Layout, pair: [&[u8]; 2]) -> Result<Vec<Score>>;
}

/// Where a rank stands among those that make a call together.
#[derive(Clone, Copy)]
pub struct RankPlace {
    pub rank: usize,
    pub size: usize,
    pub worker_group: usize,
    pub worker_groups: usize,
}

/// `h5zwasm:mpi/group`.
pub trait Ranks: Send + Sync {
    fn place(&self) -> RankPlace;
    /// The data of the rank `root`.
    fn broadcast(&self, root: u32, data: Vec<u8>) -> Result<Vec<u8>>;
    /// The data of each rank, unless that is more than `limit` bytes in all.
    fn all_gather(&self, data: Vec<u8>, limit: usize) -> Result<Vec<Vec<u8>>>;
}

/// The ranks of a call that is not collective.
pub struct Alone;

impl Ranks for Alone {
    fn place(&self) -> RankPlace {
        RankPlace { rank: 0, size: 1, worker_group: 0, worker_groups: 1 }
    }

    fn broadcast(&self, root: u32, data: Vec<u8>) -> Result<Vec<u8>> {
        if root == 0 {
            Ok(data)
        } else {
            Err(Error::failed(format_args!("there is no rank {root}")))
        }
    }

    fn all_gather(&self, data: Vec<u8>, _: usize) -> Result<Vec<Vec<u8>>> {
        Ok(vec![data])
    }
}

/// A buffer, queue, event or module of a device. The sandbox only keeps it behind a guest's handle.
pub type DeviceObject = Arc<dyn Any + Send + Sync>;

/// A place in a device's buffer.
pub struct DeviceAddress {
    pub buffer: DeviceObject,
    pub offset: u64,
}

/// An argument of a kernel.
pub enum KernelArgument {
    Memory(DeviceAddress),
    Scalar(Vec<u8>),
}

/// How many threads a kernel is launched with, and the shared memory of each block of them.
pub struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// `h5zwasm:cuda/device`. All work is queued on `queue`, in order.
pub trait Devices: Send + Sync {
    /// How many devices are granted, and work.
    fn count(&self) -> usize;
    fn load_ptx(&self, ptx: &str) -> Result<DeviceObject>;
    /// A module from CUDA C.
    fn compile(&self, source: &str) -> Result<DeviceObject>;
    fn open_queue(&self, device: u32) -> Result<DeviceObject>;
    /// A buffer, unless this call would then have more than `cap` bytes.
    fn allocate(&mut self, queue: DeviceObject, size: u64, cap: usize) -> Result<DeviceObject>;
    fn buffer_size(&self, buffer: DeviceObject) -> Result<u64>;
    fn upload(&self, queue: DeviceObject, target: DeviceAddress, data: &[u8]) -> Result<()>;
    fn download(&self, queue: DeviceObject, source: DeviceAddress, size: u64) -> Result<Vec<u8>>;
    /// Copies `rows` rows of `width` bytes. Each side has the distance between its rows beside it.
    fn copy(
        &self,
        queue: DeviceObject,
        target: (DeviceAddress, u64),
        source: (DeviceAddress, u64),
        width: u64,
        rows: u64,
    ) -> Result<()>;
    fn launch(
        &self,
        queue: DeviceObject,
        module: DeviceObject,
        kernel: &str,
        geometry: &Geometry,
        arguments: Vec<KernelArgument>,
    ) -> Result<()>;
    /// An event that happens once the work so far is done.
    fn mark(&self, queue: DeviceObject) -> Result<DeviceObject>;
    fn wait_for(&self, queue: DeviceObject, event: DeviceObject) -> Result<()>;
}
