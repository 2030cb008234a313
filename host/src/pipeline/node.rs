//! One stage's place in the tree: its threads, and the pipelines that are nested under it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use h5zwasm_format::spec::{Argument, Stage, is_name};
use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Array, Error, Layout, Result, Spec};

use super::fidelity::parse_fill;
use super::{Pipeline, Place, tree};
use crate::base::{lock, log};
use crate::cuda::Device;
use crate::pool::{Pool, Share};
use crate::ranks::{Ranks, Session, Setup};
use crate::sandbox::wit::{Options, Value};
use crate::sandbox::{Planned, Request, StageServices};
use crate::{OptionInfo, Runtime};

/// Beyond this many shapes and overrides, a node forgets its children's plans.
const MAX_PIPELINES: usize = 256;

pub(crate) struct Node {
    runtime: Runtime,
    stage: Stage,
    path: String,
    /// The array that the stage sees, if it is the first.
    array: Option<Array>,
    /// By child, overrides and layout.
    pipelines: Mutex<HashMap<String, Arc<Pipeline>>>,
}

impl Node {
    /// `above` is the path of the stage's pipeline.
    pub fn for_stage(
        runtime: &Runtime,
        above: &str,
        stage: &Stage,
        array: Option<&Array>,
    ) -> Arc<dyn StageServices> {
        let mut array = array.cloned();
        if let Some(array) = &mut array
            && let Some((_, Argument::Word(text))) = stage.options.iter().find(|it| it.0 == "fill")
            && let Ok(fill) = parse_fill(text, array.layout.element())
        {
            array.fill = Some(fill);
        }
        Arc::new(Self {
            runtime: runtime.clone(),
            stage: stage.clone(),
            path: format!("{above}/{}", stage.name),
            array,
            pipelines: Mutex::default(),
        })
    }

    /// The stage as a pipeline of its own.
    fn spec(&self) -> Spec {
        Spec { stages: vec![self.stage.clone()] }
    }

    fn child_spec(&self, name: &str) -> Result<Spec> {
        let find = |stage: &Stage| Some(stage.children().find(|child| child.0 == name)?.1.clone());
        let found = match find(&self.stage) {
            None => find(&tree::complete(&self.runtime, &self.spec())?.stages[0]),
            given => given,
        };
        found.ok_or_else(|| {
            Error::invalid(format_args!("the spec gives it no child `{}`", excerpt(name, 80)))
        })
    }

    fn child(&self, name: &str, overrides: &Options, layout: Layout) -> Result<Arc<Pipeline>> {
        let key = format!("{name} {overrides:?} {layout}");
        if let Some(known) = lock(&self.pipelines).get(&key) {
            return Ok(Arc::clone(known));
        }
        let given = &self.child_spec(name)?;
        let mut array = Array::new(layout);
        let same_type = |parent: &&Array| parent.layout.element() == array.layout.element();
        array.fill = self.array.as_ref().filter(same_type).and_then(|parent| parent.fill.clone());
        let place =
            Place { path: format!("{}/{name}", self.path), label: given.to_string().into() };
        let pipeline = Arc::new(Pipeline::new(
            &self.runtime,
            overridden(given, overrides)?,
            array.into(),
            place,
        ));

        let mut pipelines = lock(&self.pipelines);
        if pipelines.len() >= MAX_PIPELINES {
            pipelines.clear();
        }
        Ok(Arc::clone(pipelines.entry(key).or_insert(pipeline)))
    }

    fn with_child<T>(
        &self,
        name: &str,
        overrides: &Options,
        layout: Layout,
        work: impl FnOnce(&Pipeline) -> Result<T>,
    ) -> Result<T> {
        let child = self.child(name, overrides, layout)?;
        let result =
            self.threads().1.within_child(&child.place.path, &child.spec, |_| work(&child));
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
        // These are two ways to give one bound.
        let bounds = ["abs", "rel"];
        first.options.retain(|(old, _)| !(bounds.contains(&&**old) && bounds.contains(&&**name)));
        first.set(name, Argument::Word(word));
    }
    Ok(spec)
}

impl StageServices for Node {
    fn threads(&self) -> (&Pool, Arc<Share>) {
        // Only a compressor that is examined on its own is called from outside a pipeline.
        let alone = || {
            let spec = self.spec();
            self.runtime.grant_in_force().share(&spec.to_string().into(), &spec)
        };
        (&self.runtime.0.pool, Share::current().unwrap_or_else(alone))
    }

    fn is_collective(&self) -> bool {
        let share = self.threads().1;
        share.can_lead() && tree::is_collective(&self.runtime, &share, &self.spec())
    }

    fn start_collective_call(&self, request: &Request) -> Result<Option<Session>> {
        let share = self.threads().1;
        let ranks = share.ranks.clone().or_else(|| share.grant.ranks(&share.root, &self.path));
        let Some(Ranks { group, splits }) = ranks.filter(|ranks| ranks.group.can_lead()) else {
            return Ok(None);
        };
        let (root, path, array) = (share.root.to_string(), self.path.clone(), self.array.clone());
        group.start_collective_call(
            &self.runtime,
            splits,
            &Setup { root, path, stage: self.spec(), array },
            request,
        )
    }

    fn devices(&self) -> Vec<&'static Device> {
        let (share, name) = (self.threads().1, &self.stage.name);
        let Some(selection) =
            share.grant.selection(&share.root, &self.path).filter(|it| !it.is_empty())
        else {
            log::info_once(format_args!("`{name}` has no grant, such as H5ZWASM_CUDA={name}"));
            return Vec::new();
        };
        let warn = |cause: &Error| {
            let message = format!("`{name}` can't use CUDA: {cause}");
            log::warn_once(&message, &message);
        };
        selection.devices().inspect_err(warn).unwrap_or_default()
    }

    fn option(&self, child: &str, name: &str) -> Result<Option<OptionInfo>> {
        let first = self.runtime.0.catalog.get(&self.child_spec(child)?.stages[0].name)?;
        Ok(first.info().options.iter().find(|option| option.name == name).cloned())
    }

    fn plan(&self, child: &str, overrides: &Options, input: Layout) -> Result<Planned> {
        self.with_child(child, overrides, input, |child| Ok(child.full_plan()?.as_one_stage()))
    }

    fn encode(
        &self,
        child: &str,
        overrides: &Options,
        input: Layout,
        data: &[u8],
    ) -> Result<Vec<u8>> {
        // A wrong override is the parent's fault, and no reason to store data raw.
        self.with_child(child, overrides, input, |child| {
            child.check()?;
            let frame = child.encode_quietly(data)?;
            if let Some(error) = frame.failure() {
                *lock(&child.share().failure) = Some(error.clone().within(&child.place.path));
            }
            Ok(frame.to_vec())
        })
    }

    fn decode(&self, child: &str, output: Layout, frame: &[u8]) -> Result<Vec<u8>> {
        self.with_child(child, &Options::new(), output, |child| child.open(frame)?.decode())
    }
}
