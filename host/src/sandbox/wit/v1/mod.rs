//! The adapter for WIT 1.0.0: the generated bindings, and conversions between their types and ours.

mod children;
mod cuda;
mod description;
mod metrics;
mod mpi;
mod threads;

use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Element, Error, ErrorKind, Layout, Result};

use crate::sandbox::{Options, Value};

mod generated {
    #![allow(
        missing_docs,
        unsafe_code,
        clippy::all,
        clippy::restriction,
        reason = "wasmtime generates this code"
    )]
    wasmtime::component::bindgen!({
        path: ["../wit", "../wit/threads", "../wit/children", "../wit/mpi", "../wit/cuda", "../wit/metric"],
        inline: "package h5zwasm:host;
            world basic {
                include h5zwasm:plugin/basic@1.0.0;
                import h5zwasm:threads/pool@1.0.0;
                import h5zwasm:children/children@1.0.0;
                import h5zwasm:metric/scoring@1.0.0;
                import h5zwasm:mpi/group@1.0.0;
                import h5zwasm:cuda/device@1.0.0;
            }",
        world: "h5zwasm:host/basic",
        imports: {
            "h5zwasm:threads": trappable,
            "h5zwasm:children": trappable,
            "h5zwasm:metric": trappable,
            "h5zwasm:cuda": trappable,
        },
    });

    pub mod compat {
        wasmtime::component::bindgen!({
            path: ["../wit", "../wit/compat"],
            world: "h5zwasm:compat/stand-in",
            with: { "h5zwasm:plugin": super::h5zwasm::plugin },
        });
    }

    pub mod metric {
        wasmtime::component::bindgen!({
            path: ["../wit", "../wit/metric"],
            world: "h5zwasm:metric/quality",
            with: { "h5zwasm:plugin": super::h5zwasm::plugin },
        });
    }
}

pub use description::{lift_info, lift_metric_info};
pub use generated::compat::exports::h5zwasm::compat::registered_filter::Guest as FilterGuest;
pub use generated::compat::{StandIn as FilterWorld, StandInIndices as FilterIndices};
pub use generated::exports::h5zwasm::plugin::compressor::Guest;
pub use generated::h5zwasm::cuda::device;
pub use generated::h5zwasm::plugin::log::Host as LogHost;
pub use generated::h5zwasm::plugin::types::{
    Error as GuestError, Host as TypesHost, Layout as GuestLayout, Options as GuestOptions,
    Value as GuestValue,
};
use generated::h5zwasm::threads::pool;
pub use generated::metric::exports::h5zwasm::metric::metric::Guest as MetricGuest;
pub use generated::metric::{Quality as MetricWorld, QualityIndices as MetricIndices};
pub use generated::{Basic, BasicIndices};

/// What a host function returns: a trap, or else an error for the guest or a result.
type Answer<T> = wasmtime::Result<Result<T, GuestError>>;

pub fn lift_options(options: GuestOptions) -> Options {
    let lift = |value| match value {
        GuestValue::Flag(flag) => Value::Flag(flag),
        GuestValue::Int(int) => Value::Int(int),
        GuestValue::Real(real) => Value::Real(real),
        GuestValue::Text(text) => Value::Text(text),
        GuestValue::Bytes(bytes) => Value::Bytes(bytes),
    };
    options.into_iter().map(|(name, value)| (name, lift(value))).collect()
}

pub fn lower_options(options: &Options) -> GuestOptions {
    let lower = |value| match value {
        Value::Flag(flag) => GuestValue::Flag(flag),
        Value::Int(int) => GuestValue::Int(int),
        Value::Real(real) => GuestValue::Real(real),
        Value::Text(text) => GuestValue::Text(text),
        Value::Bytes(bytes) => GuestValue::Bytes(bytes),
    };
    options.iter().cloned().map(|(name, value)| (name, lower(value))).collect()
}

impl From<&Layout> for GuestLayout {
    fn from(layout: &Layout) -> Self {
        Self {
            element: layout.element().name().into(),
            element_size: layout.element().size() as u32,
            shape: layout.shape().iter().map(|&extent| extent as u64).collect(),
        }
    }
}

impl TryFrom<GuestLayout> for Layout {
    type Error = Error;

    fn try_from(layout: GuestLayout) -> Result<Self> {
        let element = Element::from_name(&layout.element, layout.element_size as usize)
            .ok_or_else(|| {
                Error::invalid("the element's name is unknown, or doesn't fit its size")
            })?;
        Self::new(element, layout.shape.iter().map(|&extent| extent as usize).collect::<Vec<_>>())
    }
}

impl From<GuestError> for Error {
    fn from(error: GuestError) -> Self {
        let kind = match error.kind.as_str() {
            "bad-option" | "unsupported" => ErrorKind::Invalid,
            "corrupt" => ErrorKind::Corrupt,
            "unavailable" => ErrorKind::Unavailable,
            _ => ErrorKind::Failed,
        };
        Self::new(kind, excerpt(&error.message, 1000))
    }
}

impl From<Error> for GuestError {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Invalid => "unsupported",
            ErrorKind::Corrupt => "corrupt",
            ErrorKind::Unavailable => "unavailable",
            _ => "failed",
        };
        Self { kind: kind.into(), message: error.to_string() }
    }
}
