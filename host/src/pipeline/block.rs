//! Encoding one block, with as much of the guard as its compressor and its values need.

use std::borrow::Cow;
use std::sync::Arc;

use h5zwasm_format::frame::{Block, Coding, patches};
use h5zwasm_format::tolerance::Tolerance;
use h5zwasm_format::wire::crc32c;
use h5zwasm_format::{Contents, Layout, Result};

use super::chain::{self, Check};
use super::duty::Duty;
use super::fidelity::Fidelity;
use super::guard::{Extremes, Guard, Marks};
use super::plan::{Plan, Quantizing};
use super::{Pipeline, options};
use crate::base::buffer::{Buffer, Bytes};
use crate::capabilities::Context;
use crate::sandbox::{Options, Trait, Value};

/// Quantizing a block is tried too if its patches are more than one part in so many of its stream.
const MANY_PATCHES: usize = 16;

type EncodedBlock = Block<'static, Bytes<'static>>;
/// An encoded block, and the checksum of what a reader will make of it. That is 0 where the frame
/// has none.
type Outcome = (EncodedBlock, u32);

/// The bytes that an encoded block takes in its frame.
pub(super) fn stored_len(block: &Block<Bytes>) -> usize {
    let codebook = block.codebook.as_ref().map_or(0, |it| it.to_bytes().len());
    block.stored.len() + block.patches.len() + codebook
}

/// A plan at work on one chunk.
pub(super) struct Encoder<'a> {
    context: &'a Arc<Context>,
    plan: &'a Plan,
    contents: &'a Contents,
    /// A lossless pipeline has none.
    guard: Option<Guard<'a>>,
    /// The options of the first stage, with this chunk's `abs`.
    options: Cow<'a, Options>,
}

impl<'a> Encoder<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        context: &'a Arc<Context>,
        plan: &'a Plan,
        blocks: &[(Layout, &[u8])],
    ) -> Result<Self> {
        let (first, contents) = (&plan.stages[0], &pipeline.contents);
        let guard =
            |tolerance| Guard { element: plan.layout.element(), tolerance, marks: &first.marks };
        let (tolerance, abs) = match plan.fidelity {
            Fidelity::Exact => (None, None),
            Fidelity::Unbounded => (Some(Tolerance::abs(f64::INFINITY)), None),
            Fidelity::Within(tolerance) => (Some(tolerance), plan.grid().map(|grid| grid.slack())),
            Fidelity::Rel(rel) => {
                let scan = |block: &(_, &[u8])| {
                    Ok(guard(Tolerance::default()).extremes(&little_endian(block.1, contents)?))
                };
                let parts = context.threads.map(blocks.iter().collect(), scan);
                let parts = parts.into_iter().collect::<Result<Vec<_>>>()?;
                let abs = (rel * Extremes::range(parts.into_iter())).min(f64::MAX);
                (Some(Tolerance::abs(abs)), Some(abs))
            }
        };
        let options = abs.map_or(Cow::Borrowed(&first.options), |abs| {
            Cow::Owned(options::with_abs(&first.options, first.compressor.info(), abs))
        });
        Ok(Self { context, plan, contents, guard: tolerance.map(guard), options })
    }

    pub fn block(&self, layout: &Layout, data: &[u8]) -> Result<Outcome> {
        let values = &*little_endian(data, self.contents)?;
        let Some(guard) = &self.guard else {
            let checksum = crc32c(&[data]);
            return Ok((self.run(&self.options, layout, values, Check::Same)?, checksum));
        };
        match self.plan.quantizing() {
            Quantizing::Always => self.quantized(guard, layout, values),
            Quantizing::Never if self.is_left_to_compressor(guard, values) => {
                let check = match self.plan.fidelity {
                    Fidelity::Unbounded => Check::Decodes,
                    _ => Check::Bound(guard),
                };
                Ok((self.run(&self.options, layout, values, check)?, 0))
            }
            Quantizing::Never => self.patched(guard, layout, values),
            Quantizing::IfSmaller => {
                let patched = self.patched(guard, layout, values)?;
                if MANY_PATCHES * patched.0.patches.len() <= patched.0.stored.len() {
                    return Ok(patched);
                }
                let quantized = self.quantized(guard, layout, values)?;
                Ok(if stored_len(&quantized.0) < stored_len(&patched.0) {
                    quantized
                } else {
                    patched
                })
            }
        }
    }

    fn run(
        &self,
        options: &Options,
        layout: &Layout,
        values: &[u8],
        check: Check,
    ) -> Result<EncodedBlock> {
        let (steps, stream) =
            chain::encode(self.context, self.plan, options, layout, values, check)?;
        Ok(Block::plain(Coding::Encoded(steps), Bytes::Pooled(stream)))
    }

    /// Whether the host can do without decoding what the compressor makes of these values.
    fn is_left_to_compressor(&self, guard: &Guard, values: &[u8]) -> bool {
        match self.plan.duty() {
            None => true,
            Some(Duty::Always(_)) => false,
            Some(Duty::MissingValuesAndZeros) => {
                !guard.has_missing(values) && !guard.has_exact_zero(values)
            }
            Some(Duty::Zeros) => !guard.has_exact_zero(values),
        }
    }

    /// Lets the compressor lose what it will, and patches the values that break a guarantee.
    fn patched(&self, guard: &Guard, layout: &Layout, values: &[u8]) -> Result<Outcome> {
        let (grid, mut decoded) = (self.plan.grid(), Buffer::default());
        let snapped = grid.map(|grid| guard.snapped(grid, values)).transpose()?;
        let values = snapped.as_deref().unwrap_or(values);
        let keep = Check::Keep(&mut decoded);
        let (mut options, thresholds) = (self.options.clone(), &guard.marks.thresholds);
        if !thresholds.is_empty() && self.plan.first_stage_is(Trait::TakesThresholds) {
            options.to_mut().push(("host:thresholds".into(), Value::Bytes(thresholds.concat())));
        }
        let mut block = if self.plan.takes_missing_values() {
            let (fill, merged) = guard.with_one_fill(values)?;
            self.run(&options::with_fill(&options, fill), layout, &merged, keep)?
        } else {
            self.run(&options, layout, &guard.hide(values)?, keep)?
        };
        if let Some(grid) = grid {
            grid.snap_all(layout.element(), &mut decoded);
        }
        block.patches = guard.patches(values, &decoded, grid.is_some()).into();
        self.with_checksum(block, layout, decoded)
    }

    /// Makes all the loss on the host, and has the compressor keep the codes.
    fn quantized(&self, guard: &Guard, layout: &Layout, values: &[u8]) -> Result<Outcome> {
        let (integers, element) = (self.plan.integer_codes(), layout.element());
        let quantized = guard.quantize(values, integers.is_some())?;
        let info = self.plan.stages[0].compressor.info();
        let options = options::with_abs(&self.options, info, options::CODE_BOUND);
        let options = options::with_fill(&options, quantized.hole.as_deref());
        if let Some(integers) = integers {
            let (layout, marks) = (Layout::new(integers, layout.shape())?, &Marks::default());
            let exact = Guard { element: integers, tolerance: Tolerance::default(), marks };
            let block = self.run(&options, &layout, &quantized.codes, Check::Bound(&exact))?;
            let patches = quantized.patches(element, values, None).into();
            return Ok((Block { patches, codebook: Some(quantized.codebook), ..block }, 0));
        }
        let mut decoded = Buffer::default();
        let block = self.run(&options, layout, &quantized.codes, Check::Keep(&mut decoded))?;
        let patches = quantized.patches(element, values, Some(&decoded)).into();
        quantized.codebook.apply(element, &mut decoded);
        self.with_checksum(
            Block { patches, codebook: Some(quantized.codebook), ..block },
            layout,
            decoded,
        )
    }

    /// `decoded` are the block's values before its patches.
    fn with_checksum(
        &self,
        block: EncodedBlock,
        layout: &Layout,
        mut decoded: Buffer,
    ) -> Result<Outcome> {
        patches::apply(&block.patches, &mut decoded, layout.element().size())?;
        self.contents.swap_bytes(&mut decoded);
        Ok((block, crc32c(&[&decoded])))
    }
}

fn little_endian<'a>(data: &'a [u8], contents: &Contents) -> Result<Bytes<'a>> {
    if !contents.needs_swap() {
        return Ok(Bytes::Borrowed(data));
    }
    let mut copy = Buffer::copy_of(data)?;
    contents.swap_bytes(&mut copy);
    Ok(Bytes::Pooled(copy))
}
