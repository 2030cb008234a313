//! Children: a compressor may run the pipelines that the spec nests under it, and no others.

use std::sync::Arc;
use std::time::{Duration, Instant};

use h5zwasm_format::wire::crc32c;
use h5zwasm_format::{Error, Layout, Result};

use super::mpi::Ranks;
use super::{Context, StageCall};
use crate::base::Direction;
use crate::sandbox::imports::Children;
use crate::sandbox::{OptionInfo, Options, Planned, Score};

/// A stage's place in a tree of pipelines. The layer above makes and keeps its children.
pub trait StageNode: Send + Sync {
    /// Its path in the tree, such as `/best/a/zstd`.
    fn path(&self) -> &str;
    /// Whether this thread may come to lead a group of ranks, for this stage or one beneath it.
    fn may_lead_ranks(&self, context: &Arc<Context>) -> bool;
    fn child_option(
        &self,
        context: &Arc<Context>,
        child: &str,
        name: &str,
    ) -> Result<Option<OptionInfo>>;
    fn plan_child(&self, context: &Arc<Context>, child: ChildCall) -> Result<Planned>;
    fn encode_child(
        &self,
        context: &Arc<Context>,
        child: ChildCall,
        data: &[u8],
    ) -> Result<Vec<u8>>;
    fn decode_child(
        &self,
        context: &Arc<Context>,
        child: ChildCall,
        frame: &[u8],
    ) -> Result<Vec<u8>>;
    /// The scores of the metrics that `option` lists, for a block and its decoded form.
    fn measure(
        &self,
        context: &Arc<Context>,
        option: &str,
        block: &Layout,
        pair: [&[u8]; 2],
    ) -> Result<Vec<Score>>;
}

/// Which child is to run, and on what kind of block.
pub struct ChildCall<'a> {
    /// The option that holds it.
    pub name: &'a str,
    /// Options that replace those of its first stage.
    pub overrides: &'a Options,
    pub layout: Layout,
}

pub(super) fn host_functions(call: &StageCall) -> Box<dyn Children> {
    Box::new(HostFunctions(call.clone()))
}

struct HostFunctions(StageCall);

impl HostFunctions {
    /// So reading never reaches ranks, and a file's own decoder can't borrow them through a child.
    fn check_encoding(&self) -> Result<()> {
        match self.0.direction {
            Direction::Encode => Ok(()),
            Direction::Decode => {
                Err(Error::invalid("while it decodes, its children can only decode"))
            }
        }
    }
}

impl Children for HostFunctions {
    fn option(&self, child: &str, name: &str) -> Result<Option<OptionInfo>> {
        self.0.node.child_option(&self.0.context, child, name)
    }

    fn plan(&self, name: &str, overrides: &Options, layout: Layout) -> Result<Planned> {
        self.check_encoding()?;
        self.0.node.plan_child(&self.0.context, ChildCall { name, overrides, layout })
    }

    fn encode(
        &self,
        name: &str,
        overrides: &Options,
        layout: Layout,
        data: &[u8],
    ) -> Result<(Vec<u8>, Duration)> {
        self.check_encoding()?;
        let StageCall { node, context, session, .. } = &self.0;
        let arguments = crc32c(&[format!("{name} {overrides:?} {layout}").as_bytes()]);
        let run = |worker_group: Option<Ranks>| {
            let (start, ranks) = (Instant::now(), worker_group.or_else(|| context.ranks.clone()));
            let context = Arc::new(Context { ranks, ..Context::clone(context) });
            let frame = node.encode_child(&context, ChildCall { name, overrides, layout }, data)?;
            Ok((frame, start.elapsed()))
        };
        match session {
            Some(session) => session.run_child(arguments, run),
            None => run(None),
        }
    }

    fn decode(&self, name: &str, layout: Layout, frame: &[u8]) -> Result<Vec<u8>> {
        let child = ChildCall { name, overrides: &Options::new(), layout };
        self.0.node.decode_child(&self.0.context, child, frame)
    }
}
