//! The two forms of H5Z-ZFP's `cd_values`.
//!
//! A request is a mode's number, an unused word and the mode's settings. What is stored is a word
//! of versions and then zfp's own header, which holds the type, the extents and the mode.

use h5zwasm_registered::word;
use h5zwasm_sdk::{Chunk, Element, Error, Result};
use zfp_rs::{
    ZfpBitStream, ZfpConfig, ZfpDimensionality, ZfpFieldMetadata, ZfpHeaderMask, ZfpScalarType,
    ZfpStreamAlignment,
};

/// The version of zfp's stream format.
const CODEC: u32 = 5;
/// The stored word of versions: zfp 1.0.1, its format, and H5Z-ZFP 1.1.1, whose bytes we write.
const VERSIONS: u32 = 0x1010 << 16 | CODEC << 12 | 0x111;
/// H5Z-ZFP 1.1.0, the first version that stores the version of zfp's format.
const FIRST_WITH_CODEC: u32 = 0x110;
/// The first word of zfp's header.
const MAGIC: u32 = u32::from_le_bytes([b'z', b'f', b'p', CODEC as u8]);

pub struct Params {
    pub field: ZfpFieldMetadata,
    pub config: ZfpConfig,
    /// A big-endian machine has made the dataset, so its values are big-endian too.
    pub big_endian: bool,
}

impl Params {
    pub fn read(cd_values: &[u32]) -> Result<Self> {
        let (versions, big_endian) = (word(cd_values, 0), word(cd_values, 1) == MAGIC.swap_bytes());
        let codec = versions >> 12 & 15;
        if versions & 0xfff >= FIRST_WITH_CODEC && codec > CODEC {
            return Err(Error::unsupported(format_args!(
                "the dataset has version {codec} of zfp's format, and this reads up to {CODEC}"
            )));
        }
        let to_bytes = if big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
        let bytes: Vec<u8> = cd_values.iter().skip(1).copied().flat_map(to_bytes).collect();
        let header = ZfpBitStream::from_bytes(&bytes)
            .map_err(Error::failed)?
            .read_header(ZfpHeaderMask::FULL);
        let (field, config) = (header.ok().filter(|header| header.bits_read <= 8 * bytes.len()))
            .and_then(|header| header.metadata.zip(header.config))
            .ok_or(Error::corrupt("the filter's parameters hold no zfp header"))?;
        Ok(Self { field, config, big_endian })
    }

    /// The bytes of a chunk.
    pub fn len(&self) -> u64 {
        let extents = self.field.dims.iter().map(|extent| *extent.max(&1) as u64);
        extents.product::<u64>() * self.field.scalar_type.size() as u64
    }
}

/// The `cd_values` to store, from a request or from those that another dataset has stored.
pub fn stored(cd_values: &[u32], chunk: &Chunk) -> Result<Vec<u32>> {
    let field = field_of(chunk)?;
    let with_rate = |rate| {
        ZfpConfig::fixed_rate(rate, field.scalar_type, rank(&field)?, ZfpStreamAlignment::Unaligned)
            .map_err(Error::bad_option)
    };
    let [mode, magic, a, b, c, d] = std::array::from_fn(|index| word(cd_values, index));
    let real = f64::from_bits(u64::from(b) << 32 | u64::from(a));
    let config = match mode {
        _ if cd_values.is_empty() => ZfpConfig::new(),
        _ if [MAGIC, MAGIC.swap_bytes()].contains(&magic) => {
            let old = Params::read(cd_values)?;
            old.config.rate(rank(&old.field)?).map_or(Ok(old.config), with_rate)?
        }
        1 => with_rate(real)?,
        2 => ZfpConfig::fixed_precision(a),
        3 => ZfpConfig::fixed_accuracy(real),
        4 => ZfpConfig::expert(a, b, c, d.cast_signed()).map_err(Error::bad_option)?,
        5 => ZfpConfig::reversible(),
        _ => return Err(Error::bad_option("the mode must be from 1 to 5")),
    };
    // The header can't hold all expert settings, and like H5Z-ZFP we take the nearest.
    let config = ZfpConfig::from_mode_bits(config.mode_bits()).unwrap_or(config);
    // zfp's header has at most 148 bits, which make three words of 64.
    let mut header = ZfpBitStream::new(24).map_err(Error::failed)?;
    let bits =
        header.write_header(&config, &field, ZfpHeaderMask::FULL).map_err(Error::unsupported)?;
    header.flush();
    let words = header.as_bytes().as_chunks().0.iter().copied().map(u32::from_le_bytes);
    Ok([VERSIONS].into_iter().chain(words.take(bits.div_ceil(32))).collect())
}

fn rank(field: &ZfpFieldMetadata) -> Result<ZfpDimensionality> {
    let rank = field.dims.iter().filter(|extent| **extent > 0).count() as u32;
    rank.try_into().map_err(Error::unsupported)
}

fn field_of(chunk: &Chunk) -> Result<ZfpFieldMetadata> {
    let scalar_type = match chunk.layout.element {
        _ if chunk.big_endian => return Err(Error::unsupported("it takes no big-endian numbers")),
        Element::I32 | Element::U32 => ZfpScalarType::I32,
        Element::I64 | Element::U64 => ZfpScalarType::I64,
        Element::F32 => ZfpScalarType::F32,
        Element::F64 => ZfpScalarType::F64,
        _ => return Err(Error::unsupported("it takes only numbers of 4 or 8 bytes")),
    };
    let mut extents: Vec<_> =
        chunk.layout.shape.iter().rev().copied().filter(|it| *it > 1).collect();
    if !(1..=4).contains(&extents.len()) {
        return Err(Error::unsupported("a chunk must be longer than 1 along 1 to 4 axes"));
    }
    extents.resize(4, 0);
    Ok(ZfpFieldMetadata { scalar_type, dims: std::array::from_fn(|axis| extents[axis]) })
}
