//! What the `h5zwasm` command needs in order to examine one compressor. It is no public API.

use std::path::PathBuf;
use std::sync::Arc;

use h5zwasm_format::frame::{Cut, max_stream_len};
use h5zwasm_format::spec::{Argument, Stage};
use h5zwasm_format::tolerance::Tolerance;
use h5zwasm_format::{Layout, Result, Spec};

use super::Runtime;
pub use super::thread_ranks::on_ranks;
use crate::base::Direction;
use crate::capabilities::Context;
pub use crate::catalog::trust::{is_listed, list_beside};
pub use crate::catalog::{MAX_FILE_BYTES, read};
pub use crate::pipeline::GIVE_DECODED;
use crate::pipeline::guard::{Guard, Marks};
use crate::pipeline::{self, Encoded, Node, Pipeline, options};
pub use crate::sandbox::{
    Comparison, Domain, Metric, Options, Planned, SandboxedFilter, Trait, Value,
};
use crate::sandbox::{Compressor, Guest, Info, Request};

/// A compressor under deadlines, with one instance for writing and one for reading.
///
/// An instance is replaced only after an error that is reported.
pub struct Probe {
    compressor: Compressor,
    wasm: Arc<[u8]>,
    runtime: Runtime,
}

/// What a compressor is handed for a setting.
#[derive(Clone)]
pub struct Configured {
    /// With defaults filled in.
    pub options: Options,
    node: Arc<Node>,
}

impl Probe {
    /// `name` is for messages.
    pub fn load(runtime: &Runtime, name: &str, wasm: &[u8]) -> Result<Self> {
        let compressor =
            runtime.environment.loader().load_bytes(name, wasm, false)?.compressor()?.apart();
        Ok(Self { compressor, wasm: wasm.into(), runtime: runtime.clone() })
    }

    /// The same compressor, on instances that have never been called.
    pub fn fresh(&self) -> Self {
        Self {
            compressor: self.compressor.apart(),
            wasm: Arc::clone(&self.wasm),
            runtime: self.runtime.clone(),
        }
    }

    /// Makes `name` stand for this compressor in the runtime's new pipelines.
    pub fn pin(&self, runtime: &Runtime, name: &str, trusted: bool) -> Result<()> {
        pin(runtime, name, &self.wasm, trusted)
    }

    /// Its description.
    pub fn info(&self) -> &Info {
        self.compressor.info()
    }

    /// The version of the interface that it exports, and the interfaces that it imports.
    pub fn interfaces(&self) -> (&str, &[String]) {
        self.compressor.interfaces()
    }

    /// Whether it is a codec of numcodecs-wasm.
    pub fn is_numcodec(&self) -> bool {
        self.compressor.is_numcodec()
    }

    /// The bytes of memory that its instances hold.
    pub fn memory(&self) -> usize {
        self.compressor.memory()
    }

    /// The runtime that it was loaded into.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Checks a setting.
    pub fn bind(&self, setting: &Setting) -> Result<Configured> {
        let options = setting.options_for(self.info())?;
        Ok(Configured { options, node: Node::new(&self.runtime.environment, "", &setting.0, None) })
    }

    /// Its answer to `plan`.
    pub fn plan(&self, configured: &Configured, input: &Layout) -> Result<Planned> {
        configured.node.plan(
            &self.context(configured),
            &self.compressor,
            &configured.options,
            input,
        )
    }

    /// Its stream for a block.
    pub fn encode(
        &self,
        configured: &Configured,
        planned: &Planned,
        input: &Layout,
        data: &[u8],
    ) -> Result<Vec<u8>> {
        let request =
            Request { options: &configured.options, input, data, cap: max_stream_len(data.len()) };
        configured.node.encode(
            &self.context(configured),
            &self.compressor,
            planned,
            &request,
            <[u8]>::to_vec,
        )
    }

    /// Decodes a stream. Of `configured`, the compressor gets only the children.
    pub fn decode(
        &self,
        configured: &Configured,
        output: &Layout,
        format: u32,
        stream: &[u8],
    ) -> Result<Vec<u8>> {
        let call =
            configured.node.call(&self.context(configured), &self.compressor, Direction::Decode);
        self.compressor.decode(&call, output, format, stream, <[u8]>::to_vec)
    }

    /// The stage is examined as if it were a whole pipeline.
    fn context(&self, configured: &Configured) -> Arc<Context> {
        let spec = configured.node.spec();
        self.runtime.environment.grants.context(&spec.to_string().into(), &spec)
    }
}

/// One stage of a spec. It prints as a spec.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting(Stage);

impl Setting {
    /// A compressor with no options given.
    pub fn new(name: &str) -> Self {
        Self(Stage { name: name.into(), options: Vec::new() })
    }

    /// The stages of a spec.
    pub fn all_of(spec: &Spec) -> Vec<Self> {
        spec.stages.iter().cloned().map(Self).collect()
    }

    /// The compressor's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether an option is given.
    pub fn has(&self, option: &str) -> bool {
        self.0.options.iter().any(|(name, _)| name == option)
    }

    /// Gives an option this value, in place of any other. A spec in brackets is a child.
    pub fn with(mut self, option: &str, value: &str) -> Self {
        let child = value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')?.parse().ok());
        self.0.set(option, child.map_or_else(|| Argument::Word(value.into()), Argument::Child));
        self
    }

    /// The same, without these options.
    pub fn without(mut self, options: &[&str]) -> Self {
        self.0.options.retain(|(name, _)| !options.contains(&&**name));
        self
    }

    /// What a guest with this description is handed for it.
    pub fn options_for(&self, info: &Info) -> Result<Options> {
        Ok(options::bind(&self.0, info)?.guest)
    }

    /// A pipeline of this stage alone.
    pub fn spec(&self) -> Spec {
        Spec { stages: vec![self.0.clone()] }
    }
}

/// Loads a component of any kind. Returns its description, and its id if it is a sandboxed
/// filter.
pub fn describe(runtime: &Runtime, name: &str, wasm: &[u8]) -> Result<(Info, Option<u16>)> {
    let guest = runtime.environment.loader().load_bytes(name, wasm, false)?;
    let id = if let Guest::Filter(sandboxed) = &guest { Some(sandboxed.id) } else { None };
    Ok((guest.info().clone(), id))
}

/// Fails unless each kind of trap is caught on this thread, and told from the others.
pub fn provoke_traps(runtime: &Runtime) -> Result<()> {
    runtime.environment.catalog.provoke_traps()
}

/// Loads a component under deadlines, if it is a sandboxed version of a registered filter.
pub fn sandboxed_filter(runtime: &Runtime, name: &str, wasm: &[u8]) -> Option<SandboxedFilter> {
    match runtime.environment.loader().load_bytes(name, wasm, false) {
        Ok(Guest::Filter(sandboxed)) => Some(sandboxed.fresh()),
        _ => None,
    }
}

/// Loads a component under deadlines, if it is a metric.
pub fn metric(runtime: &Runtime, name: &str, wasm: &[u8]) -> Option<Metric> {
    let guest = runtime.environment.loader().load_bytes(name, wasm, false);
    Some(guest.and_then(Guest::metric).ok()?.fresh())
}

/// Makes `name` stand for a component, whatever is on disk.
pub fn pin(runtime: &Runtime, name: &str, wasm: &[u8], trusted: bool) -> Result<()> {
    let environment = &runtime.environment;
    environment.catalog.pin(name, environment.loader().load_bytes(name, wasm, trusted)?);
    Ok(())
}

/// The options that a spec may give a lossy compressor, and that the host takes.
pub fn options_for_host(info: &Info) -> Vec<&'static str> {
    let is_refused = |name: &str| info.has_children() && matches!(name, "pw_rel" | "digits");
    let is_ours = |name: &&str| info.options.iter().all(|it| it.name != *name) && !is_refused(name);
    pipeline::guarantees::host_options(info).iter().copied().filter(is_ours).collect()
}

/// The file that a compressor's name stands for.
pub fn find(runtime: &Runtime, name: &str) -> Result<PathBuf> {
    runtime.environment.catalog.find(name)
}

/// Refuses an answer to `plan` as a pipeline would.
pub fn check_answer(planned: &Planned, block: &Layout) -> Result<()> {
    pipeline::check_answer(planned, block)
}

/// Encodes a chunk, and fails where a pipeline would keep a block raw and warn.
pub fn encode_strictly<'a>(pipeline: &Pipeline, chunk: &'a [u8]) -> Result<Encoded<'a>> {
    let frame = pipeline.encode_quietly(chunk)?;
    frame.failure().cloned().map_or(Ok(frame), Err)
}

/// The first element for which `decoded` breaks what a self-guarding compressor promises.
pub fn first_miss(
    layout: &Layout,
    abs: f64,
    fill: Option<&[u8]>,
    is_zero_exact: bool,
    block: &[u8],
    decoded: &[u8],
) -> Option<usize> {
    let marks = &Marks {
        fills: fill.into_iter().map(Vec::from).collect(),
        thresholds: Vec::new(),
        is_zero_exact,
    };
    Guard { element: layout.element(), tolerance: Tolerance::abs(abs), marks }
        .first_miss(block, decoded)
}

/// The parts, of about `target` bytes each, that follow each other in an array's memory.
pub fn slabs(layout: &Layout, target: usize) -> impl Iterator<Item = Layout> {
    Cut::aiming_for(layout, target).blocks(layout)
}
