//! A spec at work on the chunks of one dataset.

mod backoff;
mod block;
mod chain;
mod decode;
mod duty;
mod encode;
mod encoded;
mod environment;
mod fidelity;
pub(crate) mod guarantees;
pub(crate) mod guard;
pub(crate) mod metrics;
mod node;
pub(crate) mod offload;
pub(crate) mod options;
mod plan;

use std::slice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use h5zwasm_format::frame::{Coding, Frame};
use h5zwasm_format::spec::Stage;
use h5zwasm_format::wire::CHECKSUM_LEN;
use h5zwasm_format::{Contents, Error, ErrorKind, Layout, Result, Spec};

use crate::base::{Direction, lock, log};
use crate::capabilities::Context;
use crate::capabilities::threads::PoolHandle;
use crate::sandbox::{Compressor, Score, Trait};
use backoff::Backoff;
pub use chain::GIVE_DECODED;
pub use decode::Opened;
pub use encoded::Encoded;
pub(crate) use environment::{EmbeddedDecoders, Environment};
use fidelity::Fidelity;
pub(crate) use node::Node;
use plan::Plan;
pub(crate) use plan::{bind, check as check_answer};

/// Turns chunks into frames and back. Any number of threads may use it at once.
pub struct Pipeline {
    environment: Environment,
    spec: Spec,
    contents: Contents,
    position: TreePosition,
    /// One for each stage.
    nodes: Arc<[Arc<Node>]>,
    backoff: Arc<Backoff>,
    /// The plan for the last chunk that was written.
    plan: Mutex<Option<Arc<Plan>>>,
    /// Reading needs no plan and no options, only the compressors.
    decoders: Mutex<Option<Arc<[Arc<Compressor>]>>>,
    has_decoded: AtomicBool,
    cooldown: offload::Cooldown,
}

/// Where a pipeline stands in its tree.
pub(crate) struct TreePosition {
    /// Empty at the root.
    pub path: String,
    /// The spec as the user gave it, without a parent's overrides.
    pub label: Arc<str>,
}

impl Pipeline {
    pub(crate) fn new(
        environment: &Environment,
        spec: Spec,
        contents: Contents,
        position: TreePosition,
    ) -> Self {
        let array = if let Contents::Array(array) = &contents { Some(array) } else { None };
        let node = |(index, stage)| {
            Node::new(environment, &position.path, stage, array.filter(|_| index == 0))
        };
        Self {
            environment: environment.clone(),
            nodes: spec.stages.iter().enumerate().map(node).collect(),
            backoff: environment.backoffs.of(&position.label),
            spec,
            contents,
            position,
            plan: Mutex::default(),
            decoders: Mutex::default(),
            has_decoded: AtomicBool::new(false),
            cooldown: offload::Cooldown::default(),
        }
    }

    /// Its spec.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// What each chunk holds.
    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    /// Checks that the compressors are installed, and take these options and this data.
    ///
    /// Call it before any data is at stake: [`Self::encode`] only warns about such faults.
    pub fn check(&self) -> Result<()> {
        let plan = self.full_plan(&self.root_context())?;
        metrics::check(self.environment.loader(), &self.spec, Some(&plan.layout))?;
        self.check_devices()
    }

    /// How a decoded chunk fares in one of its first stage's metrics, unless no valid value has
    /// changed. Both arrays are little-endian, and have this shape, which is smaller at an edge.
    #[doc(hidden)]
    pub fn score(
        &self,
        metric: &Stage,
        shape: &[usize],
        pair: [&[u8]; 2],
    ) -> Result<Option<Score>> {
        let chunk = self.layout_for(self.contents.max_len())?;
        // The parts of complex numbers are one more axis.
        let parts = chunk.shape().iter().skip(shape.len());
        let block =
            Layout::new(chunk.element(), Vec::from_iter(shape.iter().chain(parts).copied()))?;
        let (loader, listed) = (self.environment.loader(), slice::from_ref(metric));
        Ok(self.nodes[0].scores(loader, listed, &block, pair, block == chunk)?.pop())
    }

    /// Whether decoded values may differ from those that were encoded.
    pub fn is_lossy(&self) -> Result<bool> {
        Ok(self.full_plan(&self.root_context())?.fidelity != Fidelity::Exact)
    }

    /// Whether a plan has been made, and keeps all values exact. This calls no compressor.
    #[doc(hidden)]
    pub fn is_known_lossless(&self) -> bool {
        lock(&self.plan).as_ref().is_some_and(|plan| plan.fidelity == Fidelity::Exact)
    }

    /// Whether chunks may be decoded and encoded any number of times with no further loss.
    pub fn is_rewrite_stable(&self) -> Result<bool> {
        Ok(self.full_plan(&self.root_context())?.is_rewrite_stable())
    }

    /// Whether its first compressor makes use of the members of a compound type.
    pub(crate) fn takes_members(&self) -> bool {
        self.full_plan(&self.root_context())
            .is_ok_and(|plan| plan.first_stage_is(Trait::TakesMembers))
    }

    /// This pipeline's share of the threads.
    #[doc(hidden)]
    pub fn pool_handle(&self, direction: Direction) -> PoolHandle {
        let context = self.root_context();
        let is_collective = direction == Direction::Encode && self.may_lead_ranks(&context);
        PoolHandle::new(&context, is_collective)
    }

    /// Encodes a chunk. The only error is a length that doesn't fit the contents.
    ///
    /// Blocks that a compressor fails on are kept raw, with one warning on standard error.
    pub fn encode<'a>(&self, chunk: &'a [u8]) -> Result<Encoded<'a>> {
        let frame = self.encode_quietly(chunk)?;
        if let Some(error) = frame.failure() {
            self.warn(error);
        }
        Ok(frame)
    }

    /// The same, with no warning.
    pub(crate) fn encode_quietly<'a>(&self, chunk: &'a [u8]) -> Result<Encoded<'a>> {
        self.encode_in(&self.root_context(), chunk)
    }

    fn encode_in<'a>(&self, context: &Arc<Context>, chunk: &'a [u8]) -> Result<Encoded<'a>> {
        let (start, layout) = (Instant::now(), self.layout_for(chunk.len())?);
        let is_root = self.position.path.is_empty();
        let plan = self.backoff.may_try().then(|| self.plan_for(context, &layout));
        let usable = plan.as_ref().and_then(|plan| plan.as_deref().ok());
        if let Some(plan) = usable
            .filter(|plan| is_root && !plan.is_rewrite_stable() && self.has_decoded.load(Relaxed))
        {
            self.warn_of_rewrites(plan);
        }
        if let Some(frame) = usable.and_then(|_| self.encode_on_device(context, chunk)) {
            return Ok(frame);
        }
        let (frame, failure) = encode::chunk(self, context, usable, layout, chunk);
        let mut failure = match plan {
            None => Some(Backoff::refusal()),
            Some(plan) => {
                let failure = plan.err().or(failure);
                self.backoff
                    .record(failure.as_ref().is_some_and(|it| it.kind() == ErrorKind::Timeout));
                failure
            }
        };

        let (totals, blocks) = (&self.environment.totals, frame.blocks.len());
        let raw = frame.blocks.iter().filter(|block| matches!(block.coding, Coding::Raw)).count();
        if is_root {
            failure = failure.or(lock(&context.failure).take());
        }
        let encoded = Encoded::new(frame, failure);
        if is_root {
            totals.fallbacks.add(usize::from(encoded.failure().is_some()));
            totals.raw_blocks.add(raw);
            totals.traffic[Direction::Encode as usize].add(
                chunk.len(),
                encoded.byte_len(),
                start.elapsed(),
            );
            log::debug(format_args!(
                "\"{}\" encoded {} bytes to {}, in {blocks} blocks of which {raw} are raw",
                self.position.label,
                chunk.len(),
                encoded.byte_len()
            ));
        }
        Ok(encoded)
    }

    /// Checks a frame's checksum and structure. No compressor runs yet.
    pub fn open<'a>(&'a self, frame: &'a [u8]) -> Result<Opened<'a>> {
        Ok(Opened::new(self, Frame::read(frame, &self.spec, &self.contents)?, frame.len()))
    }

    /// The same for a frame whose checksum has been found right. Only its head is looked at.
    #[doc(hidden)]
    pub fn reopen<'a>(&'a self, frame: &'a [u8]) -> Result<Opened<'a>> {
        let body = &frame[..frame.len().saturating_sub(CHECKSUM_LEN)];
        Ok(Opened::new(self, Frame::read_body(body, &self.spec, &self.contents)?, frame.len()))
    }

    /// The context for a call from outside, by the grant in force. A child is given its own.
    fn root_context(&self) -> Arc<Context> {
        self.environment.grants.context(&self.position.label, &self.spec)
    }

    fn may_lead_ranks(&self, context: &Context) -> bool {
        node::may_lead_ranks(&self.environment, context, &self.spec)
    }

    fn full_plan(&self, context: &Arc<Context>) -> Result<Arc<Plan>> {
        self.plan_for(context, &self.layout_for(self.contents.max_len())?)
    }

    fn layout_for(&self, len: usize) -> Result<Layout> {
        self.contents.layout_for(len).ok_or_else(|| {
            Error::invalid(format_args!(
                "the chunk has {len} bytes instead of {}",
                self.contents.max_len()
            ))
        })
    }

    fn plan_for(&self, context: &Arc<Context>, layout: &Layout) -> Result<Arc<Plan>> {
        let mut last = lock(&self.plan);
        if let Some(plan) = last.as_ref().filter(|plan| plan.layout == *layout) {
            return Ok(Arc::clone(plan));
        }
        let stages = match &*last {
            Some(plan) => Arc::clone(&plan.stages),
            None => bind(self.environment.loader_in(context), &self.spec, Some(&self.contents))?,
        };
        // A child that fails while a stage plans has cost no chunk its compression.
        let context = &Arc::new(Context { failure: Arc::default(), ..Context::clone(context) });
        let is_complex = matches!(&self.contents, Contents::Array(array) if array.is_complex);
        let plan = Plan::new(context, stages, Arc::clone(&self.nodes), layout, is_complex)?;
        Ok(Arc::clone(last.insert(Arc::new(plan))))
    }

    fn decoders(&self, context: &Context) -> Result<Arc<[Arc<Compressor>]>> {
        let mut known = lock(&self.decoders);
        if let Some(decoders) = &*known {
            return Ok(Arc::clone(decoders));
        }
        let found =
            self.spec.stages.iter().map(|stage| self.environment.decoder(context, &stage.name));
        Ok(Arc::clone(known.insert(found.collect::<Result<_>>()?)))
    }

    fn warn_of_rewrites(&self, plan: &Plan) {
        let spec = &self.spec;
        let remedy = match plan.fidelity {
            Fidelity::Within(_) => "add `stable=true`",
            Fidelity::Rel(_) if plan.first_stage_is(Trait::RewriteStable) => "use `abs`",
            Fidelity::Rel(_) => "use `abs` and `stable=true`",
            _ => "use `quant(abs=...)`",
        };
        let message = format_args!(
            "this process reads and writes chunks of \"{spec}\", which is not rewrite-stable. A \
             partly written chunk is encoded again with each write, and each time adds to the \
             error. Write whole chunks, or {remedy}"
        );
        log::warn_once(&format!("rewrite {spec}"), message);
    }

    fn warn(&self, error: &Error) {
        let spec = &self.position.label;
        let message = format_args!(
            "storing data uncompressed where \"{spec}\" fails. Nothing is lost, and this is said only once. Cause: {error}"
        );
        log::warn_once(spec, message);
    }
}
