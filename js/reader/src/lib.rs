//! The crates of the format and the conventions, as a WebAssembly module for js/src/reader.ts.
//!
//! Each function takes its arguments from memory that `allocate` has given. It calls `reply` for
//! each part of its result, or else `refuse` with a message.

mod guarantee;
mod stages;

use std::alloc::{self, Layout as Allocation};
use std::slice;

use h5zwasm_format::embedded::{Identity, check_size};
use h5zwasm_format::frame::Frame;
use h5zwasm_format::packet::Packet;
use h5zwasm_format::spec::Stage;
use h5zwasm_format::text::excerpt;
use h5zwasm_format::verbatim::Verbatim;
use h5zwasm_format::{Array, Contents, Element, Error, Layout, Params, Result, words_of};

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    safe fn reply(start: *const u8, len: usize);
    safe fn refuse(start: *const u8, len: usize);
}

fn send(part: impl AsRef<[u8]>) {
    reply(part.as_ref().as_ptr(), part.as_ref().len());
}

/// Runs `work` on `N` arguments, each of which is a start and a length in `list`.
///
/// # Safety
///
/// `list` and all that it names must stay unchanged during the call.
unsafe fn answer<const N: usize>(
    list: *const [[usize; 2]; N],
    work: impl FnOnce([&[u8]; N]) -> Result<()>,
) {
    let at = std::ptr::with_exposed_provenance;
    // SAFETY: the caller promises this.
    let arguments = unsafe { (*list).map(|[start, len]| slice::from_raw_parts(at(start), len)) };
    if let Err(error) = work(arguments) {
        let message = error.to_string();
        refuse(message.as_ptr(), message.len());
    }
}

fn text_of(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(Error::invalid)
}

/// Room for `len` bytes, which must be more than none. It is null if there is no memory.
#[unsafe(no_mangle)]
unsafe extern "C" fn allocate(len: usize) -> *mut u8 {
    // SAFETY: the size is not zero.
    Allocation::from_size_align(len, 8)
        .map_or(std::ptr::null_mut(), |it| unsafe { alloc::alloc(it) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn release(start: *mut u8, len: usize) {
    // SAFETY: `allocate` has given this memory, for the same length.
    unsafe { alloc::dealloc(start, Allocation::from_size_align_unchecked(len, 8)) }
}

/// Defines a function for JavaScript, whose arguments are bytes.
macro_rules! export {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident),*) $body:block)*) => {$(
        $(#[$doc])*
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(list: *const u8) {
            let work = |[$($argument),*]: [&[u8]; _]| $body;
            // SAFETY: reader.ts makes the list, and releases it only afterwards.
            unsafe { answer(list.cast(), work) }
        }
    )*};
}

export! {
    /// The spec, its compressors, and the most bytes of a chunk. For an array, its layout follows.
    fn parameters(cd_values) {
        let Params { spec, contents, .. } = Params::from_words(&words_of(cd_values))?;
        send(spec.to_string());
        send(spec.names().join(" "));
        send(contents.as_ref().map_or(0, Contents::max_len).to_string());
        if let Some(Contents::Array(Array { layout, big_endian, .. })) = contents.map(|it| it.without_members()) {
            send(layout.element().name());
            send(layout.element().size().to_string());
            send(format!("{:?}", layout.shape()));
            send(big_endian.to_string());
        }
        Ok(())
    }

    /// What a dataset's spec promises. The other two are its attributes as text, or empty.
    fn promise(cd_values, scale_factor, add_offset) {
        let params = Params::from_words(&words_of(cd_values))?;
        send(guarantee::of(&params, text_of(scale_factor)?, text_of(add_offset)?));
        Ok(())
    }

    /// The chunk. A second reply says that no checksum has vouched for its type and shape.
    fn decode_chunk(cd_values, stored) {
        let words = words_of(cd_values);
        if let Some(chunk) = Verbatim::new(&words).read(stored)? {
            send(chunk);
            return Ok(());
        }
        let Params { spec, contents, .. } = Params::from_words(&words)?;
        let contents = contents
            .ok_or_else(|| Error::corrupt("the filter's parameters don't describe the chunks"))?;
        let frame = Frame::read(stored, &spec, &contents)?;
        send(stages::decode(&frame, &spec, &contents)?);
        if frame.decoded_checksum.is_none() {
            send([]);
        }
        Ok(())
    }

    /// For a compressor that is at work. `stage` is what `decode_stage` was given, and `element`
    /// has the size and then the name.
    fn decode_child(stage, child, element, shape, stored) {
        let address = words_of(stage)[0] as usize;
        // SAFETY: that call has not returned yet, so the stage is still borrowed.
        let stage = unsafe { &*std::ptr::with_exposed_provenance::<Stage>(address) };
        let name = text_of(child)?;
        let (_, spec) = stage.children().find(|it| it.0 == name).ok_or_else(|| {
            Error::invalid(format_args!("the spec gives it no child `{}`", excerpt(name, 80)))
        })?;
        let element = Element::from_name(text_of(&element[4..])?, words_of(&element[..4])[0] as usize)
            .ok_or_else(|| Error::invalid("there is no such element"))?;
        let extent = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes).try_into().unwrap_or(usize::MAX);
        let shape: Vec<usize> = shape.as_chunks().0.iter().map(extent).collect();
        let contents = Array::new(Layout::new(element, shape)?).into();
        Frame::read(stored, spec, &contents)
            .and_then(|frame| stages::decode(&frame, spec, &contents))
            .map(send)
            .map_err(|error| error.within(format_args!("its child `{name}`")))
    }

    /// The `cd_values`, the note, and the length of the frame at its end.
    fn open_packet(packet) {
        let Packet { words, note, frame } = Packet::read(packet)?;
        send(words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
        send(note);
        send(frame.len().to_string());
        Ok(())
    }

    /// The name of the compressor that a dataset of this name holds, if it is such a name.
    fn embedded_name(dataset) {
        if let Some(identity) = Identity::parse(text_of(dataset)?) {
            send(identity.name);
        }
        Ok(())
    }

    /// Refuses a length, as text, that is too great for an embedded compressor.
    fn check_embedded_len(len) {
        check_size(text_of(len)?.parse().unwrap_or(u64::MAX))
    }

    /// Refuses a compressor that doesn't have the hash in its dataset's name.
    fn check_embedded(dataset, wasm) {
        Identity::parse(text_of(dataset)?).ok_or_else(|| Error::corrupt("it has no hash"))?.check(wasm)
    }
}
