//! What the host lends to compressors: threads, child pipelines, metrics, MPI ranks and CUDA devices.
//!
//! The program grants them through [`resources`]. What is granted travels down a tree of pipelines
//! in a [`Context`]. Each capability has a folder with a function `host_functions`, which makes its
//! state for one call of a compressor. [`StageCall`] puts those together.

pub mod children;
mod context;
pub mod cuda;
mod metrics;
pub mod mpi;
pub mod resources;
pub mod threads;

use std::sync::Arc;

use h5zwasm_format::Result;

use crate::base::Direction;
use crate::sandbox::Compressor;
use crate::sandbox::imports::{Caller, Imports};
pub use children::StageNode;
pub use context::{Context, Grants};

/// One call of one stage's compressor.
#[derive(Clone)]
pub struct StageCall {
    pub node: Arc<dyn StageNode>,
    pub context: Arc<Context>,
    pub direction: Direction,
    /// The ranks that make this call together.
    pub session: Option<Arc<mpi::Session>>,
    /// Whose device memory it uses. With none it gets no device, whatever is granted.
    pub owner: Option<cuda::Owner>,
}

impl StageCall {
    /// A call that works on data, on this rank alone.
    pub fn new(
        node: Arc<dyn StageNode>,
        context: &Arc<Context>,
        compressor: &Compressor,
        direction: Direction,
    ) -> Self {
        let owner = (!compressor.is_embedded).then(|| cuda::Owner::of(compressor));
        Self { node, context: Arc::clone(context), direction, session: None, owner }
    }
}

impl Caller for StageCall {
    fn imports(&self) -> Imports {
        Imports {
            threads: threads::host_functions(self),
            children: children::host_functions(self),
            metrics: metrics::host_functions(self),
            ranks: mpi::host_functions(self),
            devices: cuda::host_functions(self),
        }
    }

    fn is_collective(&self) -> bool {
        self.session.is_some()
    }

    fn finish(&self, result: Result<()>) -> Result<()> {
        match &self.session {
            Some(session) => session.finish(result),
            None => result,
        }
    }
}
