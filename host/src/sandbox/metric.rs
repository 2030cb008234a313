//! A loaded metric: its functions, on instances that are reused.

use std::sync::Arc;

use h5zwasm_format::{Error, Layout, Result};

use super::deadline::Clock;
use super::instances::{Call, Instances};
use super::link::Linked;
use super::wit::v1 as wit;
use super::{Info, Options};
use crate::base::Direction;

/// The most values of a block. A metric gets 17 bytes for each, and has 4 GiB for those and its work.
const MAX_VALUES: usize = 1 << 25;

/// A block and its decoded form, as a metric gets them.
pub struct Comparison {
    /// The type that the values had, and their shape.
    pub layout: Layout,
    /// With 0 where a place is not valid.
    pub original: Vec<f64>,
    /// Likewise.
    pub decoded: Vec<f64>,
    /// Whether each place holds data.
    pub valid: Vec<bool>,
}

/// A metric's result, and the limits that a spec has set for it.
pub struct Score {
    /// The metric's name in the spec.
    pub name: String,
    /// It is never NaN.
    pub value: f64,
    /// The least that is allowed.
    pub min: Option<f64>,
    /// The greatest that is allowed.
    pub max: Option<f64>,
}

impl Score {
    /// How far within its limits it is. It is negative if it misses one.
    pub fn margin(&self) -> f64 {
        let [above, below] =
            [self.min.map(|min| self.value - min), self.max.map(|max| max - self.value)];
        above.into_iter().chain(below).fold(f64::INFINITY, f64::min)
    }
}

/// A component that measures quality.
#[derive(Clone)]
pub struct Metric {
    /// Its description.
    pub info: Info,
    pub(crate) hash: String,
    instances: Arc<Instances>,
}

impl Metric {
    pub(super) fn new(
        name: &str,
        hash: &str,
        linked: Linked,
        clock: Option<Arc<Clock>>,
    ) -> Result<Self> {
        let instances = Instances::new(name, linked, clock.is_none(), clock);
        let info = instances.call(Call::new(Direction::Encode, 0), |guest, store| {
            guest.metric().call_describe(store).map(Ok)
        })?;
        Ok(Self { info: wit::lift_metric_info(info)?, hash: hash.into(), instances })
    }

    /// The same component, on instances that have never been called and are kept however they grow.
    pub fn fresh(&self) -> Self {
        Self { instances: self.instances.apart(), ..self.clone() }
    }

    /// The version of the interface that it exports, and the interfaces that it imports.
    pub fn interfaces(&self) -> (&str, &[String]) {
        (&self.instances.linked.version, &self.instances.linked.imports)
    }

    /// The bytes of memory that its idle instances hold.
    pub fn memory(&self) -> usize {
        self.instances.memory()
    }

    pub(crate) fn is_trusted(&self) -> bool {
        self.instances.is_trusted
    }

    /// Fails unless it takes these options and such blocks.
    pub fn plan(&self, options: &Options, block: &Layout) -> Result<()> {
        if block.byte_len() / block.element().size() > MAX_VALUES {
            return Err(Error::invalid(format_args!(
                "a metric takes at most {MAX_VALUES} values at once; use smaller chunks"
            )));
        }
        let options = wit::lower_options(options);
        self.instances.call(Call::new(Direction::Encode, 0), |guest, store| {
            guest.metric().call_plan(store, &options, &block.into())
        })
    }

    /// Its result, unless that is NaN.
    pub fn measure(&self, options: &Options, comparison: &Comparison) -> Result<f64> {
        let Comparison { layout, original, decoded, valid } = comparison;
        let options = wit::lower_options(options);
        let call = Call::new(Direction::Encode, size_of_val(&original[..]));
        let value = self.instances.call(call, |guest, store| {
            guest.metric().call_measure(store, &options, &layout.into(), original, decoded, valid)
        })?;
        if value.is_nan() { Err(Error::failed("it returned NaN")) } else { Ok(value) }
    }
}
