//! Whether work goes to a device, and what to say if it doesn't.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use h5zwasm_format::{Array, Contents, Error, Layout, Result};

use super::{MAX_BATCH_BYTES, MAX_BATCH_CHUNKS, MAX_STAGED_BATCH_BYTES, MIN_BYTES, Offload};
use crate::base::{Direction, lock, log};
use crate::capabilities::Context;
use crate::capabilities::cuda::{self, Device, DeviceSelection, Foreign};
use crate::pipeline::Pipeline;
use crate::pipeline::duty::Duty;
use crate::pipeline::fidelity::Fidelity;
use crate::pipeline::plan::Plan;
use crate::sandbox::{Compressor, Trait};

/// A batch has at least one chunk, and needs several times its size.
const MAX_CHUNK_BYTES: usize = 512 << 20;
/// With so many batches, most of a transfer overlaps.
const BATCHES: usize = 8;

/// After a failure a pipeline stays on the CPU for a while. The device may only be short of memory.
#[derive(Default)]
pub struct Cooldown(Mutex<Option<Instant>>);

impl Cooldown {
    const LENGTH: Duration = Duration::from_secs(60);

    pub(super) fn begin(&self, pipeline: &Pipeline, cause: &Error) {
        *lock(&self.0) = Some(Instant::now());
        pipeline.warn_of_cpu(cause);
    }

    fn goes_on(&self) -> bool {
        lock(&self.0).is_some_and(|start| start.elapsed() < Self::LENGTH)
    }
}

pub(super) fn required(cause: Error) -> Error {
    cause.within("CUDA is required")
}

impl Pipeline {
    /// The way to the devices for a transfer of `len` bytes, or none if the CPU is to do it. It is
    /// an error only if the user requires a device.
    #[doc(hidden)]
    pub fn offload<'a>(
        &'a self,
        direction: Direction,
        len: usize,
        array: Option<&Foreign>,
    ) -> Result<Option<Offload<'a>>> {
        self.offload_in(&self.root_context(), direction, len, array)
    }

    pub(super) fn offload_in<'a>(
        &'a self,
        context: &Arc<Context>,
        direction: Direction,
        len: usize,
        array: Option<&Foreign>,
    ) -> Result<Option<Offload<'a>>> {
        if len < MIN_BYTES && array.is_none() {
            return Ok(None);
        }
        let Ok(compressors) = self.decoders(context) else { return Ok(None) };
        let Some(compressor) = compressors.first().filter(|it| it.takes_batches()) else {
            return Ok(None);
        };
        let path = format!("{}/{}", self.position.path, compressor.name());
        let note = |reason: &Error| self.note(format_args!("it {reason}"));
        let Ok(selection) = cuda::granted_selection(context, &path).inspect_err(note) else {
            return Ok(None);
        };
        let DeviceSelection { is_required, .. } = selection;
        let fitting = self.fit(direction, context);
        let chosen = fitting.inspect_err(|cause| self.note(cause)).and_then(|fitting| {
            let devices =
                devices(&selection, array).inspect_err(|cause| self.warn_of_cpu(cause))?;
            Ok((fitting, devices))
        });
        let ((layout, plan), devices) = match chosen {
            Err(cause) if is_required => return Err(required(cause)),
            Ok(chosen) if is_required || !self.cooldown.goes_on() => chosen,
            _ => return Ok(None),
        };
        let most = array.map_or(MAX_STAGED_BATCH_BYTES, |_| MAX_BATCH_BYTES);
        let batch_len = (len / BATCHES).clamp(MIN_BYTES, most);
        Ok(Some(Offload {
            pipeline: self,
            context: Arc::clone(context),
            compressor: Arc::clone(compressor),
            plan,
            layout,
            devices,
            is_required,
            chunks_per_batch: (batch_len / layout.byte_len()).clamp(1, MAX_BATCH_CHUNKS),
            turn: 0.into(),
            failure: OnceLock::new(),
        }))
    }

    /// Fails if the user requires a device for a stage of this tree, and there is none.
    #[doc(hidden)]
    pub fn check_devices(&self) -> Result<()> {
        self.check_devices_in(&self.root_context())
    }

    pub(super) fn check_devices_in(&self, context: &Context) -> Result<()> {
        if !self.position.path.is_empty() {
            return Ok(());
        }
        let mut selections =
            context.grant.required_selections(&context.root, &self.spec).into_iter();
        selections.try_for_each(|selection| selection.devices().map(drop).map_err(required))
    }

    /// Fails with why a transfer can't reach the kernels, if the user requires them.
    #[doc(hidden)]
    pub fn forgo_devices(&self, cause: &str) -> Result<()> {
        let context = &self.root_context();
        let has_kernels = |all: Arc<[Arc<Compressor>]>| all[0].takes_batches();
        if context.grant.required_selections(&context.root, &self.spec).is_empty()
            || !self.decoders(context).is_ok_and(has_kernels)
        {
            return Ok(());
        }
        Err(required(Error::unavailable(cause)))
    }

    /// The chunks' layout and the plan for writing, or else why a device can't do this.
    fn fit(
        &self,
        direction: Direction,
        context: &Arc<Context>,
    ) -> Result<(&Layout, Option<Arc<Plan>>)> {
        let refuse = |cause: &str| Err(Error::unavailable(cause));
        let Contents::Array(Array { layout, trailer: 0, is_complex, .. }) = &self.contents else {
            return refuse("another of HDF5's filters comes before it");
        };
        if *is_complex {
            return refuse("the numbers are complex");
        }
        if self.spec.stages.len() > 1 {
            return refuse("a device runs only pipelines of one stage");
        }
        if self.contents.needs_swap() {
            return refuse("the numbers are big-endian");
        }
        if !(1..=MAX_CHUNK_BYTES).contains(&layout.byte_len()) {
            return refuse("a device takes chunks of up to 512 MiB");
        }
        // A reader needs no plan, but one tells that the streams are of no use to a device.
        let plan = match self.plan_for(context, layout) {
            Err(_) if direction == Direction::Decode => return Ok((layout, None)),
            plan => plan?,
        };
        if !plan.first_stage_is(Trait::Device) {
            return refuse("with these options it has no kernels");
        }
        if !plan.cut.is_in_order() {
            return refuse("its blocks are cubes, which are cut out on the CPU");
        }
        // A frame says itself what its reader must do, and is left to the CPU if that is anything.
        let is_writing = direction == Direction::Encode;
        match (plan.fidelity, plan.duty()) {
            (Fidelity::Rel(_), _) if is_writing => {
                refuse("`rel` is worked out on the CPU; use `abs`")
            }
            (_, Some(duty)) if is_writing || matches!(duty, Duty::Always(_)) => {
                refuse(&format!("the host keeps {}, on the CPU", duty.subject()))
            }
            _ => Ok((layout, is_writing.then_some(plan))),
        }
    }

    fn note(&self, cause: impl std::fmt::Display) {
        log::info_once(format_args!("\"{}\" runs on the CPU: {cause}", self.position.label));
    }

    pub(in crate::pipeline) fn warn_of_cpu(&self, cause: &Error) {
        let message = format!("\"{}\" can't use CUDA: {cause}", self.position.label);
        log::warn_once(&message, &message);
    }
}

/// An array is compressed where it is. Moving it to another device would take longer than that.
fn devices(selection: &DeviceSelection, array: Option<&Foreign>) -> Result<Vec<&'static Device>> {
    let granted = selection.devices()?;
    match array.map(|array| array.device) {
        None => Ok(granted),
        Some(home) if granted.contains(&home) => Ok(vec![home]),
        Some(home) => {
            home.check_for_kernels()?;
            Err(Error::unavailable(format_args!("the array is on {home}, which is not granted")))
        }
    }
}
