//! Decoding a frame with the compressors that JavaScript runs.

use h5zwasm_format::frame::{Decoder, Frame, Step};
use h5zwasm_format::{Contents, Error, Result, Spec};

const MAX_MESSAGE_LEN: usize = 1024;

/// A start and a length.
#[repr(C)]
struct Span(*mut u8, usize);

/// What `decode_stage` in js/src/reader.ts reads.
#[repr(C)]
struct Request {
    /// The address of the stage, for the calls of its children.
    stage: usize,
    format: u32,
    element_size: usize,
    name: Span,
    element: Span,
    shape: Span,
    stream: Span,
    output: Span,
    message: Span,
}

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    /// Fills the output and returns 0, or else writes a message and returns its length.
    fn decode_stage(request: *const Request) -> usize;
    safe fn reset();
}

fn room_for(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| Error::no_memory(len))?;
    Ok(bytes)
}

pub fn decode(frame: &Frame, spec: &Spec, contents: &Contents) -> Result<Vec<u8>> {
    let len = frame.decoded_len();
    let mut chunk = room_for(len)?;
    frame.decode_into(
        spec,
        contents,
        &InJavaScript(spec),
        &mut chunk.spare_capacity_mut()[..len],
    )?;
    // SAFETY: on success all `len` bytes have been written.
    unsafe { chunk.set_len(len) };
    Ok(chunk)
}

struct InJavaScript<'a>(&'a Spec);

impl Decoder for InJavaScript<'_> {
    fn decode_stage<T>(
        &self,
        index: usize,
        step: &Step,
        stream: &[u8],
        mut take: impl FnMut(&[u8]) -> T,
    ) -> Result<T> {
        let (stage, element, len) =
            (&self.0.stages[index], step.input.element(), step.input.byte_len());
        let shape: Vec<u8> =
            step.input.shape().iter().flat_map(|extent| (*extent as u64).to_le_bytes()).collect();
        let (mut output, mut message) = (room_for(len)?, [0; MAX_MESSAGE_LEN]);
        let span = |bytes: &[u8]| Span(bytes.as_ptr().cast_mut(), bytes.len());
        let request = Request {
            stage: std::ptr::from_ref(stage).expose_provenance(),
            format: step.format,
            element_size: element.size(),
            name: span(stage.name.as_bytes()),
            element: span(element.name().as_bytes()),
            shape: span(&shape),
            stream: span(stream),
            output: Span(output.as_mut_ptr(), len),
            message: Span(message.as_mut_ptr(), MAX_MESSAGE_LEN),
        };
        // SAFETY: all that the request names outlives the call, which writes only to the last two.
        match unsafe { decode_stage(&raw const request) } {
            // SAFETY: it has filled the output.
            0 => unsafe { output.set_len(len) },
            written => return Err(Error::failed(String::from_utf8_lossy(&message[..written]))),
        }
        Ok(take(&output))
    }

    fn reset(&self) {
        reset();
    }
}
