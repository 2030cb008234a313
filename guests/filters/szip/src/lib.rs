//! Registered filter 4, szip, whose coding is the adaptive Rice coding of CCSDS 121.0.
//!
//! A chunk is its length in four bytes, and then its scan lines. Each line is padded to whole blocks
//! of samples, and each block has one of a few codes. With prediction, a line's first sample is
//! stored as it is, and each other as its difference from the one before.
//!
//! The parameters are some flags, the samples of a block, the bits of a pixel and the pixels of a line.

mod decode;
mod encode;

use h5zwasm_registered::{cut_short, damaged, padded, room};
use h5zwasm_sdk::{Chunk, Error, RegisteredFilter, Result};
use h5zwasm_transpose::bytes::{from_planes, to_planes};

/// Bits of the first parameter.
const BIG_ENDIAN: u32 = 16;
const PREDICTED: u32 = 32;
/// HDF5 sets up no longer scan line.
const MAX_LINE: u32 = 4096;
/// This count of zero blocks stands for the rest of a segment.
const TO_SEGMENT_END: usize = 5;
const SEGMENT_BLOCKS: usize = 64;

#[derive(Clone, Copy)]
struct Params {
    /// The bits of a sample.
    bits: u32,
    /// The samples of a block.
    block: usize,
    /// The samples of a line, before it is padded.
    line: usize,
    /// Pixels of 32 and 64 bits are coded as so many planes of bytes.
    planes: usize,
    is_predicted: bool,
    is_big_endian: bool,
}

impl Params {
    fn read(cd_values: &[u32]) -> Result<Self> {
        let &[flags, block @ 2..=64, pixel_bits @ (1..=32 | 64), line @ 1..=MAX_LINE] = cd_values
        else {
            return Err(Error::bad_option("it takes the four parameters that HDF5 has set up"));
        };
        if block % 2 != 0 {
            return Err(Error::bad_option("a block must have an even number of pixels"));
        }
        let (bits, planes) = if pixel_bits >= 32 { (8, pixel_bits / 8) } else { (pixel_bits, 1) };
        let [block, line, planes] = [block, line, planes].map(|it| it as usize);
        let [is_predicted, is_big_endian] = [PREDICTED, BIG_ENDIAN].map(|flag| flags & flag != 0);
        Ok(Self { bits, block, line, planes, is_predicted, is_big_endian })
    }

    /// The bytes of a sample.
    fn size(self) -> usize {
        self.bits.div_ceil(8).next_power_of_two() as usize
    }

    fn greatest(self) -> u32 {
        u32::MAX >> (32 - self.bits)
    }

    /// The bits that name a block's code.
    fn id_bits(self) -> u32 {
        match self.bits {
            ..=8 => 3,
            9..=16 => 4,
            _ => 5,
        }
    }

    /// The blocks of a line.
    fn blocks(self) -> usize {
        self.line.div_ceil(self.block)
    }
}

struct Szip;

impl RegisteredFilter for Szip {
    const ID: u16 = 4;
    const NAME: &str = "szip";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "HDF5's szip, for parallel reading and writing";

    /// HDF5 sets up its own filters, so this only checks what that has made.
    fn set_local(cd_values: Vec<u32>, chunk: &Chunk) -> Result<Vec<u32>> {
        let params = Params::read(&cd_values)?;
        match params.size() * params.planes == chunk.layout.element.size() {
            true => Ok(cd_values),
            false => Err(Error::unsupported("its pixels have another size than the elements")),
        }
    }

    fn encode(cd_values: &[u32], data: Vec<u8>) -> Result<Vec<u8>> {
        let (params, len) = (Params::read(cd_values)?, data.len());
        if !len.is_multiple_of(params.size() * params.planes) {
            return Err(Error::unsupported("an earlier filter has left no whole pixels"));
        }
        let data = if params.planes > 1 { to_planes(params.planes, &data) } else { data };
        Ok(padded(encode::lines(params, &data, len.to_le_bytes().into())?, len, &[0]))
    }

    fn decode(cd_values: &[u32], stream: Vec<u8>, _: Option<usize>) -> Result<Vec<u8>> {
        let params = Params::read(cd_values)?;
        let (len, lines) = stream.split_first_chunk().ok_or_else(cut_short)?;
        let (mut data, len) = room(u32::from_le_bytes(*len).into())?;
        if !len.is_multiple_of(params.size() * params.planes) {
            return Err(damaged("it has no whole pixels"));
        }
        decode::lines(params, lines, len, &mut data)
            .ok_or_else(|| damaged("a line can't be decoded"))?;
        Ok(if params.planes > 1 { from_planes(params.planes, &data) } else { data })
    }
}

h5zwasm_sdk::export_filter!(Szip);
