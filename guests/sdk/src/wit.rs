//! The generated bindings, and conversions between their types and ours. It is public for `export!`
//! alone.

use crate::derived::{Value, Values};
use crate::{Element, Error, Layout};
use bindings::h5zwasm::plugin::types;

pub mod bindings {
    wit_bindgen::generate!({
        path: ["wit", "wit/threads", "wit/children", "wit/metric", "wit/mpi"],
        // A component keeps only the imports that it calls.
        inline: "package h5zwasm:sdk;
            world compressor {
                include h5zwasm:plugin/basic@1.0.0;
                import h5zwasm:threads/pool@1.0.0;
                import h5zwasm:children/children@1.0.0;
                import h5zwasm:metric/scoring@1.0.0;
                import h5zwasm:mpi/group@1.0.0;
            }",
        world: "h5zwasm:sdk/compressor",
        generate_all,
        pub_export_macro: true,
    });
}

pub mod worker_bindings {
    wit_bindgen::generate!({
        path: ["wit", "wit/threads"],
        inline: "package h5zwasm:sdk-worker; world worker { export h5zwasm:threads/worker@1.0.0; }",
        world: "h5zwasm:sdk-worker/worker",
        with: { "h5zwasm:plugin/types@1.0.0": super::types, "h5zwasm:threads/worker@1.0.0": generate },
        pub_export_macro: true,
        export_macro_name: "export_worker",
    });
}

pub mod filter_bindings {
    wit_bindgen::generate!({
        path: ["wit", "wit/compat"],
        inline: "package h5zwasm:sdk-filter;
            world filter { export h5zwasm:compat/registered-filter@1.0.0; }",
        world: "h5zwasm:sdk-filter/filter",
        with: {
            "h5zwasm:plugin/types@1.0.0": super::types,
            "h5zwasm:compat/registered-filter@1.0.0": generate,
        },
        pub_export_macro: true,
        export_macro_name: "export_registered",
    });
}

pub mod metric_bindings {
    wit_bindgen::generate!({
        path: ["wit", "wit/metric"],
        inline: "package h5zwasm:sdk-metric; world metric { export h5zwasm:metric/metric@1.0.0; }",
        world: "h5zwasm:sdk-metric/metric",
        with: { "h5zwasm:plugin/types@1.0.0": super::types, "h5zwasm:metric/metric@1.0.0": generate },
        pub_export_macro: true,
        export_macro_name: "export_quality",
    });
}

pub mod device_bindings {
    wit_bindgen::generate!({
        path: ["wit", "wit/cuda"],
        world: "h5zwasm:cuda/offloading",
        with: { "h5zwasm:plugin/types@1.0.0": super::types },
        pub_export_macro: true,
        export_macro_name: "export_device",
    });
}

pub(crate) fn find<'a>(options: &'a types::Options, key: &str) -> Option<&'a types::Value> {
    options.iter().find(|(name, _)| name == key).map(|(_, value)| value)
}

impl From<Error> for types::Error {
    fn from(error: Error) -> Self {
        Self { kind: error.kind.into(), message: error.message }
    }
}

impl From<types::Error> for Error {
    fn from(error: types::Error) -> Self {
        let kinds = ["bad-option", "unsupported", "corrupt", "unavailable"];
        let kind = kinds.into_iter().find(|kind| *kind == error.kind).unwrap_or("failed");
        Self { kind, message: error.message }
    }
}

pub(crate) fn lift_layout(layout: types::Layout) -> Layout {
    let named = Element::NUMBERS.iter().find(|element| element.name() == layout.element);
    Layout {
        element: named.copied().unwrap_or(Element::Opaque(layout.element_size as usize)),
        // The host keeps blocks well within 32 bits.
        shape: layout.shape.iter().map(|&extent| extent as usize).collect(),
    }
}

pub(crate) fn lower_layout(layout: Layout) -> types::Layout {
    types::Layout {
        element: layout.element.name().into(),
        element_size: layout.element.size() as u32,
        shape: layout.shape.iter().map(|&extent| extent as u64).collect(),
    }
}

/// Converts a list of options between two enums that have the same cases.
macro_rules! convert_options {
    ($options:expr, $from:ty => $to:ty) => {{
        type From = $from;
        type To = $to;
        let convert = |value| match value {
            From::Flag(value) => To::Flag(value),
            From::Int(value) => To::Int(value),
            From::Real(value) => To::Real(value),
            From::Text(value) => To::Text(value),
            From::Bytes(value) => To::Bytes(value),
        };
        $options.into_iter().map(|(name, value)| (name, convert(value))).collect()
    }};
}

pub(crate) fn lift_options(options: types::Options) -> Values {
    convert_options!(options, types::Value => Value)
}

pub(crate) fn lower_options(options: Values) -> types::Options {
    convert_options!(options, Value => types::Value)
}
