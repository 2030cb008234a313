//! Taking one block through the stages, and checking what each makes of it.

use std::borrow::Cow;
use std::sync::Arc;

use h5zwasm_format::frame::{Step, max_stream_len};
use h5zwasm_format::{Error, Layout, Result};

use super::plan::Plan;
use crate::base::Direction;
use crate::base::buffer::Buffer;
use crate::capabilities::Context;
use crate::pipeline::guard::Guard;
use crate::sandbox::{Options, Planned, Request, Trait, Value};

/// The option that asks a stage with [`Trait::GivesDecoded`] for its decoded block.
pub const GIVE_DECODED: &str = "host:give-decoded";

/// What a stage's stream is decoded for, before it is stored.
pub(super) enum Check<'a> {
    /// If the compressor is untrusted, to see that its input comes back.
    Same,
    /// If it is untrusted, to see that anything comes back.
    Decodes,
    /// If it is untrusted, to see that it keeps this promise.
    Bound(&'a Guard<'a>),
    /// In any case, to keep the result here.
    Keep(&'a mut Buffer),
}

/// The steps that a block went through, and the last stage's output.
type Encoded = (Vec<Step>, Buffer);

/// `options` and `check` are for the first stage.
pub(super) fn encode(
    context: &Arc<Context>,
    plan: &Plan,
    options: &Options,
    block: &Layout,
    data: &[u8],
    check: Check,
) -> Result<Encoded> {
    let chain =
        Chain { context, plan, answers: plan.chain(block), cap: max_stream_len(data.len()) };
    chain.encode(0, options, block.clone(), data, check)
}

struct Chain<'a> {
    context: &'a Arc<Context>,
    plan: &'a Plan,
    answers: &'a [Planned],
    cap: usize,
}

impl Chain<'_> {
    fn encode(
        &self,
        index: usize,
        options: &Options,
        layout: Layout,
        data: &[u8],
        mut check: Check,
    ) -> Result<Encoded> {
        let (compressor, planned) = (&self.plan.stages[index].compressor, &self.answers[index]);
        let input = compressor.info().view(layout);
        let blame = |error: Error| {
            compressor.discard_instances();
            error.within(format_args!("`{}` failed to encode", compressor.name()))
        };
        let gives_decoded = matches!(check, Check::Keep(_))
            && planned.has(Trait::GivesDecoded)
            && compressor.is_believed();
        let (mut options, given_len) =
            (Cow::Borrowed(options), data.len() * usize::from(gives_decoded));
        if gives_decoded {
            options.to_mut().push((GIVE_DECODED.into(), Value::Flag(true)));
        }
        let pass_on = |output: &[u8]| {
            let missing = || blame(Error::failed("it has not added the decoded block"));
            let (stream, decoded) =
                output.split_at(output.len().checked_sub(given_len).ok_or_else(missing)?);
            if let (Check::Keep(kept), true) = (&mut check, gives_decoded) {
                **kept = Buffer::copy_of(decoded)?;
                check = Check::Decodes;
            }
            self.check_stream(index, &input, data, stream, &mut check).map_err(blame)?;
            let Some(next) = self.plan.stages.get(index + 1) else {
                return Ok((Vec::new(), Buffer::copy_of(stream)?));
            };
            let layout = planned.output.clone().unwrap_or_else(|| Layout::bytes(stream.len()));
            self.encode(index + 1, &next.options, layout, stream, Check::Same)
        };
        let request = Request { options: &options, input: &input, data, cap: self.cap + given_len };
        let (mut steps, stream) = self.plan.nodes[index]
            .encode(self.context, compressor, planned, &request, pass_on)
            .map_err(blame)??;
        steps.insert(0, Step { format: planned.format, input });
        Ok((steps, stream))
    }

    fn check_stream(
        &self,
        index: usize,
        input: &Layout,
        data: &[u8],
        stream: &[u8],
        check: &mut Check,
    ) -> Result<()> {
        let (compressor, planned) = (&self.plan.stages[index].compressor, &self.answers[index]);
        if let Some(promised) =
            planned.output.as_ref().map(Layout::byte_len).filter(|len| *len != stream.len())
        {
            return Err(Error::failed(format_args!(
                "it promised {promised} bytes and returned {}",
                stream.len()
            )));
        }
        if compressor.is_believed() && !matches!(check, Check::Keep(_)) {
            return Ok(());
        }
        let inspect = |back: &[u8]| match check {
            Check::Same if back != data => Err(Error::failed("its output decodes to other data")),
            Check::Bound(guard) if let Some(at) = guard.first_miss(data, back) => {
                Err(Error::failed(format_args!(
                    "it claims to guard itself, and breaks the bound at element {at}"
                )))
            }
            Check::Keep(kept) => Buffer::copy_of(back).map(|back| **kept = back),
            _ => Ok(()),
        };
        let call = self.plan.nodes[index].call(self.context, compressor, Direction::Decode);
        compressor
            .decode(&call, input, planned.format, stream, inspect)
            .map_err(|error| error.within("it can't decode its own output"))?
    }
}
