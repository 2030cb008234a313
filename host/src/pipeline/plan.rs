//! Deciding, before any data comes, how chunks are cut and what each stage will see.

use std::sync::Arc;

use h5zwasm_format::frame::{Cut, Grid, MAX_BLOCK_BYTES, max_stream_len};
use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Contents, Element, Error, Layout, Result, Spec, members, spec};

use super::fidelity::Fidelity;
use super::guarantees::Guarantees;
use super::guard::Marks;
use super::{Node, options};
use crate::capabilities::Context;
use crate::catalog::Loader;
use crate::sandbox::{Compressor, Info, Options, Planned, Trait, Value};

/// Small enough that a block stays in a core's own cache from stage to stage, and that a chunk of
/// the usual 1 MiB gives several threads work.
pub(super) const BLOCK_BYTES: usize = 256 << 10;
const MIN_BLOCK_BYTES: usize = 4 << 10;

/// A stage of a spec, bound to its compressor and its checked options.
pub(crate) struct BoundStage {
    pub compressor: Arc<Compressor>,
    pub options: Options,
    /// The `abs` that the spec gives. That among the options may be an estimate.
    pub abs: Option<f64>,
    pub asked: Guarantees,
    /// Only the first stage has any, since later ones no longer see the dataset's values.
    pub marks: Marks,
}

/// Finds a spec's compressors and checks their options.
pub(crate) fn bind(
    loader: Loader,
    spec: &Spec,
    contents: Option<&Contents>,
) -> Result<Arc<[BoundStage]>> {
    let bind_stage = |(index, stage): (usize, &spec::Stage)| {
        let compressor = loader.get(&stage.name)?;
        let options::Sorted { guest, host: asked, abs } = options::bind(stage, compressor.info())?;
        if index > 0 {
            refuse_only(&asked)?;
        }
        check_children(loader, stage, compressor.info())?;
        let array = match contents {
            Some(Contents::Array(array)) if index == 0 => Some(array),
            _ => None,
        };
        let marks = asked.marks(array)?;
        let mut options = options::with_fill(&guest, marks.fills.first().map(Vec::as_slice));
        if let Some(array) = array.filter(|array| !array.members.is_empty()) {
            options.push(("host:members".into(), Value::Bytes(members::to_bytes(&array.members))));
        }
        Ok(BoundStage { compressor, options, abs, asked, marks })
    };
    spec.stages.iter().enumerate().map(bind_stage).collect()
}

fn check_children(loader: Loader, parent: &spec::Stage, info: &Info) -> Result<()> {
    let children =
        parent.children().filter(|(name, _)| info.metric_options().all(|it| it != *name));
    children.flat_map(|(_, child)| &child.stages).try_for_each(|stage| {
        let compressor = loader.get(&stage.name)?;
        refuse_only(&options::check_given(stage, compressor.info())?)?;
        check_children(loader, stage, compressor.info())
    })
}

fn refuse_only(asked: &Guarantees) -> Result<()> {
    match asked.only_floats {
        true => Err(Error::invalid("`only` is for the whole spec, so give it to the first stage")),
        false => Ok(()),
    }
}

/// Which blocks the host quantizes itself, so that the compressor gets whole numbers to keep.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quantizing {
    Never,
    /// Those that would need many patches otherwise.
    IfSmaller,
    Always,
}

type Nodes = Arc<[Arc<Node>]>;

pub(super) struct Plan {
    pub stages: Arc<[BoundStage]>,
    pub nodes: Nodes,
    pub layout: Layout,
    pub cut: Cut,
    pub fidelity: Fidelity,
    /// Each stage's answer, for each shape of block. A cut has one or two along each axis.
    chains: Vec<(Layout, Vec<Planned>)>,
    /// The same for blocks of integer codes, if the compressor keeps those exact by itself.
    code_chains: Vec<(Layout, Vec<Planned>)>,
}

impl Plan {
    pub fn new(
        context: &Arc<Context>,
        stages: Arc<[BoundStage]>,
        nodes: Nodes,
        layout: &Layout,
        is_complex: bool,
    ) -> Result<Self> {
        let usual =
            Self::with_cut(context, stages, nodes, layout, Cut::aiming_for(layout, BLOCK_BYTES))?;
        let wanted = usual.wanted_cut(is_complex)?;
        let mut plan = match wanted == usual.cut {
            true => usual,
            false => Self::with_cut(context, usual.stages, usual.nodes, layout, wanted)?,
        };
        if plan.quantizing() != Quantizing::Never {
            plan.code_chains = plan.plan_codes(context).unwrap_or_default();
        }
        Ok(plan)
    }

    /// The answers for integer codes, unless the host would have to check what becomes of them.
    fn plan_codes(&self, context: &Arc<Context>) -> Option<Vec<(Layout, Vec<Planned>)>> {
        let element = self.layout.element();
        let unsigned = Element::from_name(&format!("u{}", 8 * element.size()), element.size())?;
        let (first, info) = (&self.stages[0], self.stages[0].compressor.info());
        if !self.first_stage_is(Trait::SelfGuarding)
            || options::accepted_abs(info, options::CODE_BOUND) >= 1.0
        {
            return None;
        }
        let options = options::with_abs(&first.options, info, options::CODE_BOUND);
        let options = options::with_fill(&options, None);
        let plan = |(block, _): &(Layout, _)| {
            let codes = Layout::new(unsigned, block.shape()).ok()?;
            let (chain, fidelity) =
                plan_chain(context, &self.stages, &options, &self.nodes, &codes).ok()?;
            (fidelity == self.fidelity && chain[0].has(Trait::SelfGuarding))
                .then_some((codes, chain))
        };
        self.chains.iter().map(plan).collect()
    }

    /// The type of the codes, if the compressor keeps them exact by itself.
    pub fn integer_codes(&self) -> Option<Element> {
        self.code_chains.first().map(|(layout, _)| layout.element())
    }

    pub fn quantizing(&self) -> Quantizing {
        // Cells are found in f64, which can't tell large integers apart. And children would measure
        // the codes instead of the values.
        let is_possible =
            !matches!(self.layout.element(), Element::U64 | Element::I64) && !self.has_children();
        match self.fidelity {
            Fidelity::Exact | Fidelity::Unbounded => Quantizing::Never,
            Fidelity::Within(tolerance) if tolerance.relative.is_some() => Quantizing::Always,
            _ if self.stages[0].marks.thresholds.is_empty() || !is_possible => Quantizing::Never,
            // A value that met two different grids in turn would move twice.
            _ if self.is_rewrite_stable() => Quantizing::Always,
            _ if self.first_stage_is(Trait::TakesThresholds) => Quantizing::Never,
            _ if self.first_stage_is(Trait::SelfGuarding) => Quantizing::Always,
            _ => Quantizing::IfSmaller,
        }
    }

    pub fn has_children(&self) -> bool {
        self.stages[0].compressor.info().has_children()
    }

    /// What the stages said about a block of this plan's cut.
    pub fn chain(&self, block: &Layout) -> &[Planned] {
        let found = self.chains.iter().chain(&self.code_chains).find(|(layout, _)| layout == block);
        &found.expect("every block of the cut was planned").1
    }

    /// Whether a chunk may be decoded and encoded any number of times with no further loss.
    pub fn is_rewrite_stable(&self) -> bool {
        match self.fidelity {
            Fidelity::Exact => true,
            Fidelity::Rel(_) => false,
            Fidelity::Within(tolerance) if tolerance.relative.is_some() => true,
            _ => self.stages[0].asked.stable || self.first_stage_is(Trait::RewriteStable),
        }
    }

    /// The grid that the host must keep, if the compressor has none of its own.
    pub fn grid(&self) -> Option<Grid> {
        let Fidelity::Within(tolerance) = self.fidelity else { return None };
        let is_needed = self.stages[0].asked.stable && !self.first_stage_is(Trait::RewriteStable);
        (is_needed && self.quantizing() == Quantizing::Never)
            .then(|| Grid::new(self.layout.element(), tolerance.abs))
    }

    /// Whether the bound is left to the compressor, so that the host may not know what it decodes.
    pub fn is_self_guarding(&self) -> bool {
        matches!(self.fidelity, Fidelity::Within(_) | Fidelity::Rel(_))
            && self.grid().is_none()
            && self.first_stage_is(Trait::SelfGuarding)
    }

    pub fn first_stage_is(&self, wanted: Trait) -> bool {
        self.chains.iter().all(|(_, chain)| chain[0].has(wanted))
    }

    /// What a parent is told about this pipeline.
    pub fn as_one_stage(&self) -> Planned {
        let answers = || self.chains.iter().flat_map(|(_, chain)| chain);
        let lossy = (self.fidelity != Fidelity::Exact).then_some(Trait::Lossy);
        let is_wanted = |wanted: &Trait| answers().any(|planned| planned.has(*wanted));
        let cuts = [Trait::WholeChunk, Trait::CubeBlocks].into_iter().filter(is_wanted);
        let traits = lossy.into_iter().chain(cuts).collect();
        let block_size = answers().filter_map(|planned| planned.block_size).max();
        Planned { format: 0, traits, output: None, block_size }
    }

    fn with_cut(
        context: &Arc<Context>,
        stages: Arc<[BoundStage]>,
        nodes: Nodes,
        layout: &Layout,
        cut: Cut,
    ) -> Result<Self> {
        let (mut chains, mut fidelity) = (Vec::<(Layout, _)>::new(), Fidelity::Exact);
        for block in cut.blocks(layout) {
            if chains.iter().all(|(known, _)| *known != block) {
                let (chain, promised) =
                    plan_chain(context, &stages, &stages[0].options, &nodes, &block)?;
                chains.push((block, chain));
                // The weakest promise goes for the whole chunk.
                if fidelity == Fidelity::Exact || promised == Fidelity::Unbounded {
                    fidelity = promised;
                }
            }
        }
        Ok(Self {
            stages,
            nodes,
            layout: layout.clone(),
            cut,
            fidelity,
            chains,
            code_chains: Vec::new(),
        })
    }

    fn wanted_cut(&self, is_complex: bool) -> Result<Cut> {
        let answers = || self.chains.iter().flat_map(|(_, chain)| chain.iter().zip(&*self.stages));
        if let Some((_, stage)) = answers().find(|(planned, _)| planned.has(Trait::WholeChunk)) {
            if self.layout.byte_len() > MAX_BLOCK_BYTES {
                let name = stage.compressor.name();
                return Err(Error::invalid(format_args!(
                    "`{name}` takes whole chunks, so they may hold at most 1 GiB"
                )));
            }
            return Ok(Cut::WHOLE);
        }
        let target =
            answers().filter_map(|(planned, _)| planned.block_size).max().unwrap_or(BLOCK_BYTES);
        let target = target.clamp(MIN_BLOCK_BYTES, MAX_BLOCK_BYTES / 2);
        let wants_cubes = answers().any(|(planned, _)| planned.has(Trait::CubeBlocks));
        let cut = if wants_cubes { Cut::into_cubes } else { Cut::aiming_for };
        // A block has real parts or imaginary ones, since the two have little in common.
        Ok(match is_complex {
            true => cut(&self.layout, 2 * target).with_parts_apart(&self.layout),
            false => cut(&self.layout, target),
        })
    }
}

/// `first_options` take the place of those of the first stage.
fn plan_chain(
    context: &Arc<Context>,
    stages: &[BoundStage],
    first_options: &Options,
    nodes: &Nodes,
    block: &Layout,
) -> Result<(Vec<Planned>, Fidelity)> {
    let (mut chain, mut fidelity) = (Vec::<Planned>::new(), Fidelity::Exact);
    for (stage @ BoundStage { compressor, options, .. }, node) in stages.iter().zip(nodes.iter()) {
        let options = if chain.is_empty() { first_options } else { options };
        let known = chain.last().map_or(Some(block), |before| before.output.as_ref());
        let input = known.cloned().unwrap_or_else(|| Layout::bytes(block.byte_len()));
        let refused =
            |error: Error| error.within(format_args!("`{}` can't take {input}", compressor.name()));
        let mut planned = node
            .plan(context, compressor, options, &compressor.info().view(input.clone()))
            .map_err(refused)?;
        planned.output = planned.output.filter(|_| known.is_some());
        check(&planned, block).map_err(refused)?;
        let promised = Fidelity::of(stage, &planned, &input, chain.is_empty()).map_err(refused)?;
        if chain.is_empty() {
            fidelity = promised;
        }
        chain.push(planned);
    }
    Ok((chain, fidelity))
}

/// Refuses an answer that this host can't follow.
pub(crate) fn check(planned: &Planned, block: &Layout) -> Result<()> {
    if planned
        .output
        .as_ref()
        .is_some_and(|output| output.byte_len() > max_stream_len(block.byte_len()))
    {
        return Err(Error::invalid("its output would be over 8 times as large as the block"));
    }
    for name in planned.traits.unknown() {
        if let Some(need) = name.strip_prefix("needs:") {
            let need = excerpt(need, 80);
            return Err(Error::invalid(format_args!(
                "it needs `{need}`, which this h5zwasm doesn't provide"
            )));
        }
    }
    Ok(())
}
