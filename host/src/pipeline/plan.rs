//! Deciding, before any data comes, how chunks are cut and what each stage will see.

use std::sync::Arc;

use h5zwasm_format::frame::{Cut, Grid, MAX_BLOCK_BYTES, max_stream_len};
use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Contents, Error, Layout, Result, Spec, spec};

use super::fidelity::{Fidelity, parse_fill};
use super::{Node, options};
use crate::capabilities::Context;
use crate::catalog::Loader;
use crate::sandbox::{Compressor, Options, Planned, Trait, Value};

/// Small enough that a block stays in a core's own cache from stage to stage, and that a chunk of
/// the usual 1 MiB gives several threads work.
pub(super) const BLOCK_BYTES: usize = 256 << 10;
const MIN_BLOCK_BYTES: usize = 4 << 10;

/// A stage of a spec, bound to its compressor and its checked options.
pub(crate) struct BoundStage {
    pub compressor: Arc<Compressor>,
    pub options: Options,
    pub rel: Option<f64>,
    pub stable: bool,
    /// Whether the spec has a `fill`.
    pub names_fill: bool,
    /// That one, or else the dataset's.
    pub fill: Option<Vec<u8>>,
}

/// Finds a spec's compressors and checks their options.
pub(crate) fn bind(
    loader: Loader,
    spec: &Spec,
    contents: Option<&Contents>,
) -> Result<Arc<[BoundStage]>> {
    let bind_stage = |(index, stage): (usize, &spec::Stage)| {
        let compressor = loader.get(&stage.name)?;
        let bound = options::bind(stage, compressor.info())?;
        stage.children().try_for_each(|(_, child)| check_child(loader, child))?;
        // Later stages no longer see the dataset's values.
        let fill = match (contents.filter(|_| index == 0), &bound.fill) {
            (Some(Contents::Array(array)), Some(text)) => {
                Some(parse_fill(text, array.layout.element())?)
            }
            (Some(Contents::Array(array)), None) => array.fill.clone(),
            _ => None,
        };
        let mut options = bound.guest;
        options.extend(fill.clone().map(|fill| ("host:fill".into(), Value::Bytes(fill))));
        Ok(BoundStage {
            compressor,
            options,
            rel: bound.rel,
            stable: bound.stable,
            names_fill: bound.fill.is_some(),
            fill,
        })
    };
    spec.stages.iter().enumerate().map(bind_stage).collect()
}

fn check_child(loader: Loader, spec: &Spec) -> Result<()> {
    spec.stages.iter().try_for_each(|stage| {
        options::check_given(stage, loader.get(&stage.name)?.info())?;
        stage.children().try_for_each(|(_, child)| check_child(loader, child))
    })
}

type Nodes = Arc<[Arc<Node>]>;

pub(super) struct Plan {
    pub stages: Arc<[BoundStage]>,
    pub nodes: Nodes,
    pub layout: Layout,
    pub cut: Cut,
    pub fidelity: Fidelity,
    /// Each stage's answer, for each shape of block. A cut has one or two.
    chains: Vec<(Layout, Vec<Planned>)>,
}

impl Plan {
    pub fn new(
        context: &Arc<Context>,
        stages: Arc<[BoundStage]>,
        nodes: Nodes,
        layout: &Layout,
    ) -> Result<Self> {
        let usual =
            Self::with_cut(context, stages, nodes, layout, Cut::aiming_for(layout, BLOCK_BYTES))?;
        let wanted = usual.wanted_cut()?;
        if wanted == usual.cut {
            Ok(usual)
        } else {
            Self::with_cut(context, usual.stages, usual.nodes, layout, wanted)
        }
    }

    /// What the stages said about a block of this plan's cut.
    pub fn chain(&self, block: &Layout) -> &[Planned] {
        let found = self.chains.iter().find(|(layout, _)| layout == block);
        &found.expect("every block of the cut was planned").1
    }

    /// Whether a chunk may be decoded and encoded any number of times with no further loss.
    pub fn is_rewrite_stable(&self) -> bool {
        match self.fidelity {
            Fidelity::Exact => true,
            Fidelity::Rel(_) => false,
            _ => self.stages[0].stable || self.first_stage_is(Trait::RewriteStable),
        }
    }

    /// The grid that the host must keep, if the compressor has none of its own.
    pub fn grid(&self) -> Option<Grid> {
        let Fidelity::Abs(abs) = self.fidelity else { return None };
        (self.stages[0].stable && !self.first_stage_is(Trait::RewriteStable))
            .then(|| Grid::new(self.layout.element(), abs))
    }

    /// Whether the bound is left to the compressor, so that the host doesn't know what it decodes.
    pub fn is_self_guarding(&self) -> bool {
        matches!(self.fidelity, Fidelity::Abs(_) | Fidelity::Rel(_))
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
        let whole =
            answers().any(|planned| planned.has(Trait::WholeChunk)).then_some(Trait::WholeChunk);
        let traits = lossy.into_iter().chain(whole).collect();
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
        for block in cut.blocks(layout).take(cut.pieces) {
            if chains.iter().all(|(known, _)| *known != block) {
                let (chain, promised) = plan_chain(context, &stages, &nodes, &block)?;
                chains.push((block, chain));
                // The weakest promise goes for the whole chunk.
                if fidelity == Fidelity::Exact || promised == Fidelity::Unbounded {
                    fidelity = promised;
                }
            }
        }
        Ok(Self { stages, nodes, layout: layout.clone(), cut, fidelity, chains })
    }

    fn wanted_cut(&self) -> Result<Cut> {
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
        Ok(Cut::aiming_for(&self.layout, target.clamp(MIN_BLOCK_BYTES, MAX_BLOCK_BYTES / 2)))
    }
}

fn plan_chain(
    context: &Arc<Context>,
    stages: &[BoundStage],
    nodes: &Nodes,
    block: &Layout,
) -> Result<(Vec<Planned>, Fidelity)> {
    let (mut chain, mut fidelity) = (Vec::<Planned>::new(), Fidelity::Exact);
    for (stage @ BoundStage { compressor, options, .. }, node) in stages.iter().zip(nodes.iter()) {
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
