//! Makes a codec of numcodecs-wasm work as a compressor.
//!
//! Such a codec turns one array into another, under a configuration in JSON. It says nothing about
//! loss or about the types that it takes, and needs its configuration to decode as well.

mod config;

use std::sync::Arc;

use h5zwasm_format::frame::max_stream_len;
use h5zwasm_format::number::Number;
use h5zwasm_format::numcodecs::{FORMAT, Stream};
use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Error, ErrorKind, Layout, Result, with_number};
use wasmtime::Store;
use wasmtime::component::ResourceAny;

use super::instance::{MAX_RESULT_BYTES, StoreState};
use super::instances::{Call, Instances};
use super::wit::numcodecs::{self as wit, CodecError};
use super::{Info, Options, Planned, Request, Trait, Value};
use crate::base::Direction;
use config::{Configurator, Loss};

/// Most of these codecs are transforms, which gain from a wide view.
const BLOCK_BYTES: usize = 4 << 20;
/// The longest side of the sample that shows whether a codec takes a block. EBCC needs so much.
const SAMPLE_SIDE: usize = 32;

pub struct Adapter {
    /// The id that the codec gives itself.
    id: String,
    configurator: Configurator,
}

impl Adapter {
    pub fn new(name: &str, instances: &Arc<Instances>) -> Result<(Info, Self)> {
        let (id, schema) = instances.call(Call::new(Direction::Encode, 0), |guest, store| {
            let id = guest.numcodec().call_codec_id(&mut *store)?;
            Ok(Ok((excerpt(&id, 80), guest.numcodec().call_codec_config_schema(store)?)))
        })?;
        let configurator = Configurator::new(&id, &schema)?;
        let summary = format!("The codec {id} of numcodecs-wasm");
        let info = Info {
            options: configurator.options(),
            elements: wit::ELEMENTS.iter().map(|element| element.name().into()).collect(),
            max_rank: configurator.max_rank(),
            ..Info::plain(name, configurator.version(), &summary)
        };
        Ok((info, Self { id, configurator }))
    }

    /// Encodes a sample, as there is no other way to learn what the codec refuses.
    pub fn plan(
        &self,
        instances: &Arc<Instances>,
        options: &Options,
        input: &Layout,
    ) -> Result<Planned> {
        // The bound is meant for the data, and may be far too tight for the sample.
        let eased = options.iter().map(|(name, value)| {
            (name.clone(), if name == "abs" { Value::Real(0.5) } else { value.clone() })
        });
        let options = &eased.collect();
        let attempt = |input: &Layout| {
            let (data, cap) = (&ramp(input), max_stream_len(input.byte_len()));
            self.encode(instances, &Request { options, input, data, cap })
        };
        let sides = input.shape().iter().rev().enumerate();
        let sides = sides.map(|(axis, side)| if axis < 2 { SAMPLE_SIDE } else { 2 }.min(*side));
        let sample = Layout::new(input.element(), sides.rev().collect::<Vec<_>>())?;
        match attempt(&sample) {
            // It may be just the sample's shape that the codec refuses.
            Err(error) if error.kind() == ErrorKind::Invalid && sample != *input => attempt(input),
            result => result,
        }?;
        let traits: &[_] = match self.configurator.configure(options)?.1 {
            Loss::None => &[],
            Loss::Bounded => &[Trait::ErrorBounded, Trait::CubeBlocks],
            Loss::Unknown => &[Trait::Lossy],
        };
        let traits = traits.iter().copied().collect();
        Ok(Planned { format: FORMAT, traits, output: None, block_size: Some(BLOCK_BYTES) })
    }

    pub fn encode(&self, instances: &Arc<Instances>, request: &Request) -> Result<Vec<u8>> {
        let (config, _) = self.configurator.configure(request.options)?;
        let (call, array) = (
            Call::new(Direction::Encode, request.data.len()),
            wit::lower(request.input, request.data),
        );
        let (config, encoded) = with_codec(instances, call, &config, |guest, store, codec| {
            // This has the defaults and the codec's version too, which its decoder checks.
            let config = guest.codec().call_get_config(&mut *store, codec)?;
            let encoded = guest.codec().call_encode(store, codec, &array)?;
            Ok(config.and_then(|config| Ok((config, encoded?))))
        })?;
        let (config, (layout, data)) = (config::without_id(&config)?, wit::lift(&encoded)?);
        let stream = Stream { codec: &self.id, config: &config, layout, data: &data }.to_bytes();
        if stream.len() > request.cap {
            let (len, cap) = (stream.len(), request.cap);
            return Err(Error::failed(format_args!(
                "it returned {len} bytes and its cap is {cap}"
            )));
        }
        Ok(stream)
    }

    pub fn decode(
        &self,
        instances: &Arc<Instances>,
        output: &Layout,
        format: u32,
        stream: &[u8],
    ) -> Result<Vec<u8>> {
        let other = |writer: &str| {
            let id = &self.id;
            Error::unavailable(format_args!(
                "its file holds the codec {id}, and {writer} wrote this"
            ))
        };
        if format != FORMAT {
            return Err(other("another compressor of this name"));
        }
        let call = Call::new(Direction::Decode, output.byte_len().max(stream.len()));
        let Stream { codec, config, layout, data } = Stream::read(stream)?;
        if codec != self.id {
            return Err(other(&excerpt(codec, 80)));
        }
        let (encoded, wanted) = (wit::lower(&layout, data), wit::prototype(output));
        let decoded = with_codec(instances, call, config, |guest, store, codec| {
            guest.codec().call_decode_into(store, codec, &encoded, &wanted)
        })?;
        match wit::lift(&decoded)? {
            (layout, block)
                if block.len() == output.byte_len()
                    && wit::prototype(&layout).dtype == wanted.dtype =>
            {
                Ok(block)
            }
            (layout, _) => {
                Err(Error::failed(format_args!("it returned {layout} instead of {output}")))
            }
        }
    }
}

/// Runs `work` on a codec with this configuration, which lives for the one call.
fn with_codec<T>(
    instances: &Arc<Instances>,
    call: Call,
    config: &str,
    work: impl Fn(
        &wit::Guest,
        &mut Store<StoreState>,
        ResourceAny,
    ) -> wasmtime::Result<Result<T, CodecError>>,
) -> Result<T> {
    let kind = if call.direction == Direction::Encode { "unsupported" } else { "corrupt" };
    instances.call(call, |guest, store| {
        store.set_hostcall_fuel(MAX_RESULT_BYTES + max_stream_len(call.block_len));
        let codec = match guest.numcodec().codec().call_from_config(&mut *store, config)? {
            Ok(codec) => codec,
            Err(error) => return Ok(Err(error.of_kind(kind))),
        };
        let result = work(guest.numcodec(), store, codec)?;
        codec.resource_drop(store)?;
        Ok(result.map_err(|error| error.of_kind(kind)))
    })
}

/// A block of small positive numbers, which any codec for its type should take.
fn ramp(layout: &Layout) -> Vec<u8> {
    let mut block = vec![1; layout.byte_len()];
    with_number!(layout.element(), T => {
        for (place, value) in block.chunks_exact_mut(T::SIZE).zip((1..100_u8).cycle()) {
            place.copy_from_slice(<T as Number>::from_f64(value.into()).bytes().as_ref());
        }
    }, else {});
    block
}
