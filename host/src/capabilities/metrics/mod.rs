//! Metrics: a compressor may run those that the spec lists in its options, and no others.

use h5zwasm_format::{Error, Layout, Result};

use super::StageCall;
use crate::base::Direction;
use crate::sandbox::Score;
use crate::sandbox::imports::Metrics;

pub(super) fn host_functions(call: &StageCall) -> Box<dyn Metrics> {
    Box::new(HostFunctions(call.clone()))
}

struct HostFunctions(StageCall);

impl Metrics for HostFunctions {
    fn measure(&self, option: &str, block: Layout, pair: [&[u8]; 2]) -> Result<Vec<Score>> {
        let StageCall { node, context, direction, .. } = &self.0;
        match direction {
            Direction::Encode => node.measure(context, option, &block, pair),
            // So no reader can come to need a metric.
            Direction::Decode => Err(Error::invalid("while it decodes, it has no metrics")),
        }
    }
}
