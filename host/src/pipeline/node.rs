//! One stage's place in the tree: how its compressor is called, and the pipelines nested under it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use h5zwasm_format::spec::{Argument, Stage, is_name};
use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Array, Error, Layout, Result, Spec};
use sha2::{Digest, Sha256};

use super::guarantees::Guarantees;
use super::metrics::{self, BoundMetric};
use super::{Environment, Pipeline, TreePosition};
use crate::base::{Direction, lock};
use crate::capabilities::children::ChildCall;
use crate::capabilities::mpi::{Ranks, Server, Session, Setup};
use crate::capabilities::{Context, StageCall, StageNode};
use crate::catalog::Loader;
use crate::sandbox::{Compressor, OptionInfo, Options, Planned, Request, Score, Trait, Value};

/// Beyond this many shapes and overrides, a node forgets its children's plans.
const MAX_PIPELINES: usize = 256;

pub(crate) struct Node {
    environment: Environment,
    stage: Stage,
    path: String,
    /// The array that the stage sees, if it is the first.
    array: Option<Array>,
    /// By child, overrides and layout.
    pipelines: Mutex<HashMap<String, Arc<Pipeline>>>,
}

impl Node {
    /// `above` is the path of the stage's pipeline.
    pub fn new(
        environment: &Environment,
        above: &str,
        stage: &Stage,
        array: Option<&Array>,
    ) -> Arc<Self> {
        Arc::new(Self {
            environment: environment.clone(),
            stage: stage.clone(),
            path: format!("{above}/{}", stage.name),
            array: array.cloned(),
            pipelines: Mutex::default(),
        })
    }

    /// A call of this stage's compressor, on this rank alone.
    pub fn call(
        self: &Arc<Self>,
        context: &Arc<Context>,
        compressor: &Compressor,
        direction: Direction,
    ) -> StageCall {
        StageCall::new(Arc::clone(self) as _, context, compressor, direction)
    }

    /// The compressor's answer to `plan`, for which it gets no device.
    pub fn plan(
        self: &Arc<Self>,
        context: &Arc<Context>,
        compressor: &Compressor,
        options: &Options,
        input: &Layout,
    ) -> Result<Planned> {
        let call = StageCall { owner: None, ..self.call(context, compressor, Direction::Encode) };
        compressor.plan(&call, options, input)
    }

    /// Shows `take` the compressor's stream. A collective stage runs on this node's ranks.
    pub fn encode<T>(
        self: &Arc<Self>,
        context: &Arc<Context>,
        compressor: &Compressor,
        planned: &Planned,
        request: &Request,
        take: impl FnMut(&[u8]) -> T,
    ) -> Result<T> {
        let mut call = self.call(context, compressor, Direction::Encode);
        if compressor.uses_ranks() && planned.has(Trait::Collective) {
            call.session = self.start_collective_call(context, request)?.map(Arc::new);
        }
        compressor.encode(&call, request, take)
    }

    /// Starts a call of this stage on its ranks, if this thread leads any.
    fn start_collective_call(
        &self,
        context: &Context,
        request: &Request,
    ) -> Result<Option<Session>> {
        let ranks =
            context.ranks.clone().or_else(|| context.grant.ranks(&context.root, &self.path));
        let Some(Ranks { group, splits }) = ranks.filter(|ranks| ranks.group.can_lead()) else {
            return Ok(None);
        };
        if !group.is_served()? {
            return Ok(None);
        }
        let setup = Setup {
            root: context.root.to_string(),
            path: self.path.clone(),
            stage: self.spec(),
            digest: digest(self.environment.loader_in(context), &self.spec())?,
            array: self.array.clone(),
        };
        let server: Arc<dyn Server> = Arc::new(self.environment.clone());
        group.start_collective_call(&server, splits, &setup, request).map(Some)
    }

    /// The stage as a pipeline of its own.
    pub fn spec(&self) -> Spec {
        Spec { stages: vec![self.stage.clone()] }
    }

    /// The scores of some metrics for a block, of which this stage knows the fill values.
    pub fn scores(
        &self,
        loader: Loader,
        listed: &[Stage],
        block: &Layout,
        pair: [&[u8]; 2],
        is_whole: bool,
    ) -> Result<Vec<Score>> {
        let bind = |stage| BoundMetric::new(loader, stage);
        let bound = listed.iter().map(bind).collect::<Result<Vec<_>>>()?;
        let compressor = loader.get(&self.stage.name)?;
        let asked = Guarantees::take_from(&mut self.stage.clone(), compressor.info())?;
        let array = self.array.as_ref().filter(|it| it.layout.element() == block.element());
        let views = metrics::views(&asked.marks(array)?, block, pair, is_whole)?;
        bound.iter().filter_map(|it| it.score(&self.environment, &views).transpose()).collect()
    }

    fn child_spec(&self, context: &Context, name: &str) -> Result<Spec> {
        let find = |stage: &Stage| Some(stage.children().find(|child| child.0 == name)?.1.clone());
        let found = match find(&self.stage) {
            None => find(&self.environment.loader_in(context).complete(&self.spec())?.stages[0]),
            given => given,
        };
        found.ok_or_else(|| {
            Error::invalid(format_args!("the spec gives it no child `{}`", excerpt(name, 80)))
        })
    }

    fn child(&self, context: &Context, call: ChildCall) -> Result<Arc<Pipeline>> {
        let ChildCall { name, overrides, layout } = call;
        let key = format!("{name} {overrides:?} {layout}");
        if let Some(known) = lock(&self.pipelines).get(&key) {
            return Ok(Arc::clone(known));
        }
        let given = &self.child_spec(context, name)?;
        let mut array = Array::new(layout);
        let same_type = |parent: &&Array| parent.layout.element() == array.layout.element();
        let mut spec = overridden(given, overrides)?;
        if let Some(parent) = self.array.as_ref().filter(same_type) {
            array.fill = parent.fill.clone();
            self.pass_marks_on(context, &mut spec.stages[0]);
        }
        let position =
            TreePosition { path: format!("{}/{name}", self.path), label: given.to_string().into() };
        let pipeline = Arc::new(Pipeline::new(&self.environment, spec, array.into(), position));

        let mut pipelines = lock(&self.pipelines);
        if pipelines.len() >= MAX_PIPELINES {
            pipelines.clear();
        }
        Ok(Arc::clone(pipelines.entry(key).or_insert(pipeline)))
    }

    /// Adds this stage's fill values and thresholds to a child's, so that a parent which compares
    /// its children sees their final values. As part of the spec, they also reach other ranks.
    fn pass_marks_on(&self, context: &Context, child: &mut Stage) {
        // A reader may lack the file, and needs no options.
        let Ok(compressor) = self.environment.loader_in(context).get(&self.stage.name) else {
            return;
        };
        let asked = Guarantees::take_from(&mut self.stage.clone(), compressor.info());
        let Guarantees { fills, thresholds, .. } = asked.unwrap_or_default();
        for (option, mut list) in [("host-fill", fills), ("host-threshold", thresholds)] {
            list.extend(child.word(option).map(Into::into));
            if !list.is_empty() {
                child.set(option, Argument::Word(list.join(",")));
            }
        }
    }

    fn with_child<T>(
        &self,
        context: &Arc<Context>,
        call: ChildCall,
        work: impl FnOnce(&Pipeline, &Arc<Context>) -> Result<T>,
    ) -> Result<T> {
        let (name, child) = (call.name, self.child(context, call)?);
        let result =
            context.within_child(&child.position.path, &child.spec, |inner| work(&child, inner));
        result.map_err(|error| error.within(format_args!("its child `{name}`")))
    }
}

fn overridden(spec: &Spec, overrides: &Options) -> Result<Spec> {
    let mut spec = spec.clone();
    for (name, value) in overrides {
        let word = match value {
            Value::Flag(value) => value.to_string(),
            Value::Int(value) => value.to_string(),
            Value::Real(value) => format!("{value:e}"),
            Value::Text(value) => value.clone(),
            Value::Bytes(_) => return Err(Error::invalid("an override can't be bytes")),
        };
        if !is_name(name) {
            return Err(Error::invalid(format_args!(
                "no option is called `{}`",
                excerpt(name, 80)
            )));
        }
        let first = &mut spec.stages[0];
        // A value may use the looser of two bounds, so the user's would no longer hold.
        if let Some(own) =
            ["pw_rel", "digits"].into_iter().find(|it| name == "abs" && first.word(it).is_some())
        {
            return Err(Error::invalid(format_args!(
                "`{own}` can't be kept while `abs` is varied; use {}({own}=...) by itself",
                first.name
            )));
        }
        // These are two ways to give one bound.
        let bounds = ["abs", "rel"];
        first.options.retain(|(old, _)| !(bounds.contains(&&**old) && bounds.contains(&&**name)));
        first.set(name, Argument::Word(word));
    }
    Ok(spec)
}

/// A hash of all compressors and metrics in a tree.
pub(super) fn digest(loader: Loader, spec: &Spec) -> Result<Vec<u8>> {
    let mut hashes: String = loader.compressors(spec)?.iter().map(|it| it.hash()).collect();
    for stage in metrics::listed_in(loader, spec)? {
        hashes += &loader.metric(&stage.name)?.hash;
    }
    Ok(Sha256::digest(hashes).to_vec())
}

/// Whether this thread may come to lead a group in this tree, and so must do that work itself.
pub(super) fn may_lead_ranks(environment: &Environment, context: &Context, spec: &Spec) -> bool {
    let uses_ranks = |all: Vec<Arc<Compressor>>| all.iter().any(|it| it.uses_ranks());
    context.can_lead() && environment.loader_in(context).compressors(spec).is_ok_and(uses_ranks)
}

impl StageNode for Node {
    fn path(&self) -> &str {
        &self.path
    }

    fn may_lead_ranks(&self, context: &Arc<Context>) -> bool {
        may_lead_ranks(&self.environment, context, &self.spec())
    }

    fn child_option(
        &self,
        context: &Arc<Context>,
        child: &str,
        name: &str,
    ) -> Result<Option<OptionInfo>> {
        let spec = self.child_spec(context, child)?;
        let first = self.environment.loader_in(context).get(&spec.stages[0].name)?;
        Ok(first.info().options.iter().find(|option| option.name == name).cloned())
    }

    fn plan_child(&self, context: &Arc<Context>, child: ChildCall) -> Result<Planned> {
        self.with_child(context, child, |child, context| {
            Ok(child.full_plan(context)?.as_one_stage())
        })
    }

    fn encode_child(
        &self,
        context: &Arc<Context>,
        child: ChildCall,
        data: &[u8],
    ) -> Result<Vec<u8>> {
        self.with_child(context, child, |child, context| {
            // A wrong override is the parent's fault, and no reason to store data raw.
            child.full_plan(context)?;
            let frame = child.encode_in(context, data)?;
            if let Some(error) = frame.failure() {
                *lock(&context.failure) = Some(error.clone().within(&child.position.path));
            }
            Ok(frame.to_vec())
        })
    }

    fn decode_child(
        &self,
        context: &Arc<Context>,
        child: ChildCall,
        frame: &[u8],
    ) -> Result<Vec<u8>> {
        self.with_child(context, child, |child, context| child.open(frame)?.decode_in(context))
    }

    fn measure(
        &self,
        context: &Arc<Context>,
        option: &str,
        block: &Layout,
        pair: [&[u8]; 2],
    ) -> Result<Vec<Score>> {
        let loader = self.environment.loader_in(context);
        if loader.get(&self.stage.name)?.info().metric_options().all(|it| it != option) {
            let option = excerpt(option, 80);
            return Err(Error::invalid(format_args!("it has no option `{option}` for metrics")));
        }
        self.scores(loader, &self.stage.metrics(option)?, block, pair, true)
    }
}
