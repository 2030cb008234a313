//! A spec at work on the chunks of one dataset.

mod backoff;
mod chain;
mod decode;
mod encode;
mod fidelity;
mod plan;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::frame::Frame;
use crate::runtime::lock;
use crate::sandbox::Compressor;
use crate::{Contents, Encoded, Error, ErrorKind, Layout, Result, Runtime, Spec, log};
pub(crate) use backoff::Backoff;
pub use decode::Opened;
use fidelity::Fidelity;
use plan::Plan;
pub(crate) use plan::{bind, check as check_answer};

/// Turns chunks into frames and back. Any number of threads may use it at once.
pub struct Pipeline {
    runtime: Runtime,
    spec: Spec,
    contents: Contents,
    backoff: Arc<Backoff>,
    /// The plan for the last chunk that was written.
    plan: Mutex<Option<Arc<Plan>>>,
    /// Reading needs no plan and no options, only the compressors.
    decoders: Mutex<Option<Arc<[Arc<Compressor>]>>>,
    has_decoded: AtomicBool,
}

impl Pipeline {
    pub(crate) fn new(
        runtime: Runtime,
        spec: Spec,
        contents: Contents,
        backoff: Arc<Backoff>,
    ) -> Self {
        Self {
            runtime,
            spec,
            contents,
            backoff,
            plan: Mutex::default(),
            decoders: Mutex::default(),
            has_decoded: AtomicBool::new(false),
        }
    }

    /// What each chunk holds.
    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    /// Checks that the compressors are installed, and take these options and this data.
    ///
    /// Call it before any data is at stake: [`Self::encode`] only warns about such faults.
    pub fn check(&self) -> Result<()> {
        self.plan_for(&self.layout_for(self.contents.max_len())?).map(drop)
    }

    /// Whether decoded values may differ from those that were encoded.
    pub fn is_lossy(&self) -> Result<bool> {
        Ok(self.plan_for(&self.layout_for(self.contents.max_len())?)?.fidelity != Fidelity::Exact)
    }

    /// Encodes a chunk. The only error is a length that doesn't fit the contents.
    ///
    /// Blocks that a compressor fails on are kept raw, with one warning on standard error.
    pub fn encode<'a>(&self, chunk: &'a [u8]) -> Result<Encoded<'a>> {
        let (frame, failure) = self.encode_or_keep(chunk)?;
        if let Some(error) = failure {
            self.warn(&error);
        }
        Ok(frame)
    }

    /// Like [`Self::encode`], but a compressor's failure is an error.
    pub(crate) fn encode_strictly<'a>(&self, chunk: &'a [u8]) -> Result<Encoded<'a>> {
        let (frame, failure) = self.encode_or_keep(chunk)?;
        failure.map_or(Ok(frame), Err)
    }

    fn encode_or_keep<'a>(&self, chunk: &'a [u8]) -> Result<(Encoded<'a>, Option<Error>)> {
        let layout = self.layout_for(chunk.len())?;
        let plan = self.backoff.may_try().then(|| self.plan_for(&layout));
        let usable = plan.as_ref().and_then(|plan| plan.as_deref().ok());
        if usable.is_some_and(|plan| !plan.is_rewrite_stable()) && self.has_decoded.load(Relaxed) {
            self.warn_of_rewrites();
        }
        let (frame, mut failure) = encode::chunk(self, usable, layout, chunk);
        if let Some(plan) = plan {
            failure = plan.err().or(failure);
            self.backoff
                .record(failure.as_ref().is_some_and(|error| error.kind() == ErrorKind::Timeout));
        }
        Ok((frame.write(), failure))
    }

    /// Checks a frame's checksum and structure. No compressor runs yet.
    pub fn open<'a>(&'a self, frame: &'a [u8]) -> Result<Opened<'a>> {
        Ok(Opened::new(self, Frame::read(frame, &self.contents, self.spec.stages.len())?))
    }

    fn layout_for(&self, len: usize) -> Result<Layout> {
        self.contents.layout_for(len).ok_or_else(|| {
            Error::invalid(format_args!(
                "the chunk has {len} bytes instead of {}",
                self.contents.max_len()
            ))
        })
    }

    fn plan_for(&self, layout: &Layout) -> Result<Arc<Plan>> {
        let mut last = lock(&self.plan);
        let stages = match &*last {
            Some(plan) if plan.layout == *layout => return Ok(Arc::clone(plan)),
            Some(plan) => Arc::clone(&plan.stages),
            None => bind(&self.runtime, &self.spec, Some(&self.contents))?,
        };
        Ok(Arc::clone(last.insert(Arc::new(Plan::new(stages, layout)?))))
    }

    fn decoders(&self) -> Result<Arc<[Arc<Compressor>]>> {
        let mut known = lock(&self.decoders);
        if let Some(decoders) = &*known {
            return Ok(Arc::clone(decoders));
        }
        let found = self.spec.stages.iter().map(|stage| self.runtime.0.catalog.get(&stage.name));
        Ok(Arc::clone(known.insert(found.collect::<Result<_>>()?)))
    }

    fn warn_of_rewrites(&self) {
        let spec = &self.spec;
        let message = format_args!(
            "this process reads and writes chunks of \"{spec}\", which is not rewrite-stable. HDF5 \
             encodes a partly written chunk again with each write, and each time adds to the \
             error. Write whole chunks, or use a rewrite-stable compressor with `abs`"
        );
        log::warn_once(&format!("rewrite {spec}"), message);
    }

    fn warn(&self, error: &Error) {
        let spec = self.spec.to_string();
        let message = format_args!(
            "storing data uncompressed where \"{spec}\" fails. Nothing is lost, and this is said only once. Cause: {error}"
        );
        log::warn_once(&spec, message);
    }
}
