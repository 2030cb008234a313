//! The generated bindings for numcodecs-wasm, and conversions between their arrays and our blocks.

use h5zwasm_format::number::Number;
use h5zwasm_format::{Element, Error, Layout, Result};

use super::v1::GuestError;

mod generated {
    #![allow(
        missing_docs,
        unsafe_code,
        clippy::all,
        clippy::restriction,
        reason = "wasmtime generates this code"
    )]
    wasmtime::component::bindgen!({ path: "src/sandbox/wit/numcodecs.wit", world: "numcodec" });
}

pub use generated::exports::numcodecs::abc::codec::{AnyArray, Error as CodecError, Guest};
use generated::exports::numcodecs::abc::codec::{AnyArrayData, AnyArrayDtype, AnyArrayPrototype};
pub use generated::{Numcodec, NumcodecIndices};

impl CodecError {
    /// As one of our guests' errors, with its causes.
    pub fn of_kind(self, kind: &str) -> GuestError {
        // A wrong configuration comes drawn, with a mark before the cause and its place behind it.
        let cause = self.message.rsplit_once("^ ").map_or(&*self.message, |it| it.1);
        let cause = cause.rsplit_once(" at line ").map_or(cause, |it| it.0);
        let sentences: Vec<_> = [cause.into()].into_iter().chain(self.chain).collect();
        GuestError { kind: kind.into(), message: sentences.join(": ") }
    }
}

fn extents(layout: &Layout) -> Vec<u32> {
    layout.shape().iter().map(|&extent| extent as u32).collect()
}

fn numbers<T: Number>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks_exact(T::SIZE).map(T::read).collect()
}

fn bytes<T: Number>(numbers: &[T]) -> Vec<u8> {
    let mut bytes = vec![0; size_of_val(numbers)];
    let places = bytes.chunks_exact_mut(T::SIZE).zip(numbers);
    places.for_each(|(place, number)| place.copy_from_slice(number.bytes().as_ref()));
    bytes
}

macro_rules! arrays {
    ($($case:ident)*) => {
        /// The types that its arrays can have.
        pub const ELEMENTS: &[Element] = &[$(Element::$case),*];

        /// Any other type goes as bytes.
        pub fn lower(layout: &Layout, block: &[u8]) -> AnyArray {
            let (data, shape) = match layout.element() {
                $(Element::$case => (AnyArrayData::$case(numbers(block)), extents(layout)),)*
                _ => return lower(&Layout::bytes(block.len()), block),
            };
            AnyArray { data, shape }
        }

        /// The type and shape that [`lower`] gives to such a block.
        pub fn prototype(layout: &Layout) -> AnyArrayPrototype {
            let dtype = match layout.element() {
                $(Element::$case => AnyArrayDtype::$case,)*
                _ => return prototype(&Layout::bytes(layout.byte_len())),
            };
            AnyArrayPrototype { dtype, shape: extents(layout) }
        }

        pub fn lift(array: &AnyArray) -> Result<(Layout, Vec<u8>)> {
            let (element, block) = match &array.data {
                $(AnyArrayData::$case(numbers) => (Element::$case, bytes(numbers)),)*
            };
            let shape = Vec::from_iter(array.shape.iter().map(|&extent| extent as usize));
            match Layout::new(element, shape) {
                Ok(layout) if layout.byte_len() == block.len() => Ok((layout, block)),
                _ => Err(Error::failed("it returned an array that is empty or doesn't fit its shape")),
            }
        }
    };
}
arrays!(U8 I8 U16 I16 U32 I32 U64 I64 F32 F64);
