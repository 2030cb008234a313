//! The generated bindings, and conversions to and from their types.

use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Element, Error, ErrorKind, Result};

mod generated {
    #![allow(
        missing_docs,
        unsafe_code,
        clippy::all,
        clippy::restriction,
        reason = "wasmtime generates this code"
    )]
    wasmtime::component::bindgen!({
        path: ["../wit", "../wit/threads", "../wit/children", "../wit/mpi", "../wit/cuda"],
        inline: "package h5zwasm:host;
            world basic {
                include h5zwasm:plugin/basic@1.0.0;
                import h5zwasm:threads/pool@1.0.0;
                import h5zwasm:children/children@1.0.0;
                import h5zwasm:mpi/group@1.0.0;
                import h5zwasm:cuda/device@1.0.0;
            }",
        world: "h5zwasm:host/basic",
        imports: { "h5zwasm:threads": trappable, "h5zwasm:children": trappable, "h5zwasm:cuda": trappable },
    });

    pub mod compat {
        wasmtime::component::bindgen!({
            path: ["../wit", "../wit/compat"],
            world: "h5zwasm:compat/stand-in",
            with: { "h5zwasm:plugin": super::h5zwasm::plugin },
        });
    }
}

pub use generated::compat::exports::h5zwasm::compat::registered_filter::Guest as StandInGuest;
pub use generated::compat::{StandIn, StandInIndices};
pub use generated::exports::h5zwasm::plugin::compressor::{Guest, Info, OptionInfo};
pub use generated::h5zwasm::plugin::log::Host as LogHost;
pub use generated::h5zwasm::plugin::types::{
    Error as GuestError, Host as TypesHost, Layout, Options, Value,
};
pub use generated::h5zwasm::{children::children, cuda::device, mpi::group, threads::pool};
pub use generated::{Basic, BasicIndices};

/// The first value under `key`.
pub fn find<'a>(options: &'a Options, key: &str) -> Option<&'a Value> {
    options.iter().find(|(name, _)| name == key).map(|(_, value)| value)
}

/// The positive integer under `key`.
pub fn count(options: &Options, key: &str) -> Option<usize> {
    if let Some(&Value::Int(int @ 1..)) = find(options, key) {
        usize::try_from(int).ok()
    } else {
        None
    }
}

impl From<&h5zwasm_format::Layout> for Layout {
    fn from(layout: &h5zwasm_format::Layout) -> Self {
        Self {
            element: layout.element().name().into(),
            element_size: layout.element().size() as u32,
            shape: layout.shape().iter().map(|&extent| extent as u64).collect(),
        }
    }
}

impl TryFrom<Layout> for h5zwasm_format::Layout {
    type Error = Error;

    fn try_from(layout: Layout) -> Result<Self> {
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
