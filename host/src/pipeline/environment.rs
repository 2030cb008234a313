//! What all pipelines of one runtime share.

use std::collections::HashMap;
use std::sync::Arc;

use h5zwasm_format::{Error, Result};

use super::backoff::Backoffs;
use super::node::{Node, digest};
use crate::base::Direction;
use crate::base::counters::{Counter, Traffic};
use crate::capabilities::mpi::{Job, NodeCache, Server, Session};
use crate::capabilities::{Context, Grants, StageCall};
use crate::catalog::{Catalog, Loader};
use crate::sandbox::Compressor;

/// The compressors that one data file carries, or why each can't be used, by name.
pub type EmbeddedDecoders = HashMap<String, Result<Arc<Compressor>>>;

#[derive(Clone)]
pub struct Environment {
    pub catalog: Arc<Catalog>,
    pub grants: Arc<Grants>,
    /// For decoding, these go before the catalog.
    embedded: Option<Arc<EmbeddedDecoders>>,
    pub(super) totals: Totals,
    pub(super) backoffs: Arc<Backoffs>,
}

/// The counters for pipelines at the root of a tree.
#[derive(Clone, Copy)]
pub(super) struct Totals {
    /// For each direction.
    pub traffic: [Traffic; 2],
    pub raw_blocks: Counter,
    pub fallbacks: Counter,
}

impl Environment {
    pub fn new(catalog: Catalog, grants: Grants) -> Self {
        let totals = Totals {
            traffic: Traffic::pair("", "chunks"),
            raw_blocks: Counter::named("encode.raw_blocks"),
            fallbacks: Counter::named("encode.fallbacks"),
        };
        let (catalog, grants) = (Arc::new(catalog), Arc::new(grants));
        Self { catalog, grants, embedded: None, totals, backoffs: Arc::default() }
    }

    /// The same environment, for the datasets of one file.
    pub fn with_embedded(&self, decoders: EmbeddedDecoders) -> Self {
        Self { embedded: Some(Arc::new(decoders)), ..self.clone() }
    }

    /// Loads compressors outside any call, on the runtime's default threads.
    pub fn loader(&self) -> Loader<'_> {
        self.catalog.loader(self.grants.default_threads.get())
    }

    /// Loads compressors during a call, on that call's threads.
    pub(super) fn loader_in(&self, context: &Context) -> Loader<'_> {
        self.catalog.loader(context.threads.width())
    }

    /// The compressor that decodes for a name.
    pub(super) fn decoder(&self, context: &Context, name: &str) -> Result<Arc<Compressor>> {
        let embedded = self.embedded.as_ref().and_then(|decoders| decoders.get(name));
        embedded.cloned().unwrap_or_else(|| self.loader_in(context).get(name))
    }
}

impl Server for Environment {
    fn run(&self, job: &Job, nodes: &NodeCache, session: &Arc<Session>) -> Result<()> {
        let (setup, spec) = (&job.setup, &job.setup.stage);
        let context = self.grants.context_at(&setup.root.parse()?, &setup.path);
        let (loader, stage) = (self.loader_in(&context), &spec.stages[0]);
        if digest(loader, spec)? != setup.digest {
            return Err(Error::unavailable(format_args!(
                "its .wasm files for \"{spec}\" are not the same as the leader's"
            )));
        }
        let above = setup.path.rsplit_once('/').map_or("", |(above, _)| above);
        let node = nodes.get(job, || Node::new(self, above, stage, setup.array.as_ref()));
        let compressor = loader.get(&stage.name)?;
        let call = StageCall {
            session: Some(Arc::clone(session)),
            ..StageCall::new(node, &context, &compressor, Direction::Encode)
        };
        compressor.encode(&call, &job.request(), |_| ())
    }
}
