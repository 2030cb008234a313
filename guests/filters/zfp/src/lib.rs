//! Registered filter 32013, H5Z-ZFP: a chunk is zfp's stream, whose header is in the `cd_values`.

mod params;

use h5zwasm_registered::{damaged, padded, room};
use h5zwasm_sdk::{Chunk, Error, RegisteredFilter, Result};
use zfp_rs::{ZfpBitStream, ZfpField, ZfpFieldMut, ZfpScalar, ZfpScalarType};

use params::Params;

struct Zfp;

macro_rules! with_type {
    ($params:expr, $function:ident, $bytes:expr) => {
        match $params.field.scalar_type {
            ZfpScalarType::I32 => $function::<i32>(&$params, $bytes),
            ZfpScalarType::I64 => $function::<i64>(&$params, $bytes),
            ZfpScalarType::F32 => $function::<f32>(&$params, $bytes),
            ZfpScalarType::F64 => $function::<f64>(&$params, $bytes),
        }
    };
}

fn swap_if_big_endian<T>(params: &Params, values: &mut [u8]) {
    if params.big_endian {
        values.chunks_mut(size_of::<T>()).for_each(<[u8]>::reverse);
    }
}

fn encode<T: ZfpScalar>(params: &Params, mut data: Vec<u8>) -> Result<Vec<u8>> {
    if data.len() as u64 != params.len() {
        return Err(Error::unsupported("an earlier filter has changed the chunk's length"));
    }
    swap_if_big_endian::<T>(params, &mut data);
    // The allocator aligns all memory to 8 bytes.
    let values = bytemuck::cast_slice::<_, T>(&data);
    let field = ZfpField::new(values, params.field.dims).map_err(Error::failed)?;
    let room = params.config.maximum_size(T::SCALAR_TYPE, params.field.dims);
    let room = room.ok_or(Error::unsupported("the chunk is too large"))?;
    let mut bits = ZfpBitStream::new(room).map_err(Error::failed)?;
    bits.compress(&params.config, &field).map_err(Error::failed)?;
    Ok(padded(bits.as_bytes().into(), data.len(), &[0]))
}

fn decode<T: ZfpScalar>(params: &Params, stream: Vec<u8>) -> Result<Vec<u8>> {
    // Each block of up to 256 values takes at least a bit.
    if params.len() / size_of::<T>() as u64 / 256 > 8 * stream.len() as u64 {
        return Err(damaged("it is too short for its shape"));
    }
    let (mut chunk, len) = room(params.len())?;
    chunk.resize(len, 0);
    let values = bytemuck::cast_slice_mut::<_, T>(&mut chunk);
    let mut field = ZfpFieldMut::new(values, params.field.dims).map_err(Error::failed)?;
    let mut bits = ZfpBitStream::from_bytes(&stream).map_err(Error::failed)?;
    bits.decompress(&params.config, &mut field).map_err(damaged)?;
    swap_if_big_endian::<T>(params, &mut chunk);
    Ok(chunk)
}

impl RegisteredFilter for Zfp {
    const ID: u16 = 32013;
    const NAME: &str = "H5Z-ZFP-1.1.1 (ZFP-1.0.1)";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "zfp, as H5Z-ZFP writes it";
    const LOSSY: bool = true;

    fn set_local(cd_values: Vec<u32>, chunk: &Chunk) -> Result<Vec<u32>> {
        params::stored(&cd_values, chunk)
    }

    fn chunk_size(cd_values: &[u32]) -> Option<u64> {
        Params::read(cd_values).ok().map(|params| params.len())
    }

    fn encode(cd_values: &[u32], data: Vec<u8>) -> Result<Vec<u8>> {
        let params = Params::read(cd_values)?;
        with_type!(params, encode, data)
    }

    fn decode(cd_values: &[u32], stream: Vec<u8>, _: Option<usize>) -> Result<Vec<u8>> {
        let params = Params::read(cd_values)?;
        with_type!(params, decode, stream)
    }
}

h5zwasm_sdk::export_filter!(Zfp);
