//! From untrusted bytes to a frame whose every length has been checked.

use super::{
    BOXES_TAG, Block, CODEBOOKS_TAG, CONSTANT, Codebook, Coding, Cut, Frame, GRID_TAG, Grid,
    PATCHES_TAG, RAW, Step, TRAILER_TAG, VERSION, flag, max_stream_len,
};
use crate::wire::{Reader, crc32c, wrong_checksum};
use crate::{Contents, Error, Layout, Result, Spec};

/// A frame's bytes without the checksum at their end, if that is right.
pub fn checked_body(frame: &[u8]) -> Result<&[u8]> {
    match frame.split_last_chunk() {
        Some((body, checksum)) if crc32c(&[body]).to_le_bytes() == *checksum => Ok(body),
        _ => Err(wrong_checksum("the chunk")),
    }
}

impl<'a> Frame<'a> {
    /// Reads a frame that a pipeline with this spec made of such contents.
    pub fn read(bytes: &'a [u8], spec: &Spec, contents: &Contents) -> Result<Self> {
        Self::read_body(checked_body(bytes)?, spec, contents)
    }

    /// The same, from what [`checked_body`] has returned.
    pub fn read_body(body: &'a [u8], spec: &Spec, contents: &Contents) -> Result<Self> {
        if let Some(version) = body.first().filter(|version| **version != VERSION) {
            return Err(Error::corrupt(format_args!(
                "the chunk has frame version {version}, and this h5zwasm reads version {VERSION}; upgrade h5zwasm"
            )));
        }
        parse(Reader::new(body), contents, spec.stages.len())
            .map_err(|error| error.within("the chunk can't be read"))
    }
}

fn parse<'a>(mut reader: Reader<'a>, contents: &Contents, stages: usize) -> Result<Frame<'a>> {
    let (_version, flags) = (reader.byte()?, reader.byte()?);
    if flags & !flag::ALL != 0 {
        return Err(Error::corrupt(format_args!(
            "its flags {flags:#04x} are unknown; upgrade h5zwasm"
        )));
    }
    let has = |flag: u8| flags & flag != 0;

    let len = reader.number()?;
    let layout = contents.layout_for(len).ok_or_else(|| {
        Error::corrupt(format_args!(
            "it holds {len} bytes, but the dataset's chunks hold {}",
            contents.max_len()
        ))
    })?;
    let mut cut = if has(flag::CUT) {
        Cut::Slabs { axis: reader.number()?, pieces: reader.number()? }
    } else {
        Cut::WHOLE
    };
    let decoded_checksum = has(flag::DECODED_CHECKSUM).then(|| reader.word()).transpose()?;
    let [trailer, patches, step, codebooks, boxes] =
        if has(flag::SECTIONS) { sections(&mut reader)? } else { [None; 5] };
    if let Some(mut boxes) = boxes.map(Reader::new) {
        cut = Cut::Boxes(layout.shape().iter().map(|_| boxes.number()).collect::<Result<_>>()?);
        if has(flag::CUT) || !boxes.rest().is_empty() {
            return Err(Error::corrupt("it has more than one cut"));
        }
    }
    cut.check(&layout)?;
    let trailer = trailer.unwrap_or_default();
    let mut strings = [patches, codebooks].map(|section| section.map(Reader::new));
    let grid = |bytes: &[u8]| {
        let step =
            bytes.try_into().map(f64::from_le_bytes).ok().filter(|it| it.is_normal() && *it > 0.0);
        step.map(|step| Grid { step }).ok_or_else(|| Error::corrupt("its grid has no valid step"))
    };
    let grid = step.map(grid).transpose()?;
    if layout.byte_len() + trailer.len() != len {
        return Err(Error::corrupt("its trailer has the wrong length"));
    }

    // Each entry takes a byte or more, so a false count of blocks soon runs out of input.
    let mut table = Vec::new();
    for block in cut.blocks(&layout) {
        table.push(entry(&mut reader, &block, stages)?);
    }
    if has(flag::PADDED) && reader.byte()? != 0 {
        return Err(Error::corrupt("its padding is not zero"));
    }
    let block = |(coding, len)| {
        let [patches, codebook] =
            strings.each_mut().map(|it| it.as_mut().map_or(Ok(&[][..]), Reader::string));
        let (patches, codebook) = (patches?, Some(codebook?).filter(|it| !it.is_empty()));
        if (!patches.is_empty() || codebook.is_some()) && !matches!(coding, Coding::Encoded(_)) {
            return Err(Error::corrupt(
                "a block that is exact has exact values or a codebook besides",
            ));
        }
        let codebook = codebook.map(|it| Codebook::read(it, layout.element())).transpose()?;
        Ok(Block { coding, stored: reader.take(len)?, codebook, patches: patches.into() })
    };
    let blocks = table.into_iter().map(block).collect::<Result<_>>()?;
    if !reader.rest().is_empty() || strings.iter().flatten().any(|it| !it.rest().is_empty()) {
        return Err(Error::corrupt("bytes follow its last block"));
    }
    Ok(Frame { layout, cut, blocks, trailer, grid, decoded_checksum })
}

/// Reads the sections, and returns the trailer, the patches, the grid's step, the codebooks and
/// the cut into boxes.
fn sections<'a>(reader: &mut Reader<'a>) -> Result<[Option<&'a [u8]>; 5]> {
    let mut found = [None; 5];
    for _ in 0..reader.number()? {
        let tag = reader.number()?;
        let slot = [TRAILER_TAG, PATCHES_TAG, GRID_TAG, CODEBOOKS_TAG, BOXES_TAG]
            .iter()
            .position(|known| *known == tag);
        let slot = slot.ok_or_else(|| {
            Error::corrupt(format_args!("its section {tag} is unknown; upgrade h5zwasm"))
        })?;
        if found[slot].replace(reader.string()?).is_some() {
            return Err(Error::corrupt(format_args!("it has section {tag} twice")));
        }
    }
    Ok(found)
}

/// A block's coding and its stored length.
fn entry(reader: &mut Reader, block: &Layout, stages: usize) -> Result<(Coding, usize)> {
    match reader.number()? {
        RAW => return Ok((Coding::Raw, block.byte_len())),
        CONSTANT => return Ok((Coding::Constant, block.element().size())),
        kind if kind == CONSTANT + stages => {}
        _ => return Err(Error::corrupt("a block was not written by the dataset's pipeline")),
    }
    let mut step = || {
        let format = reader
            .number()?
            .try_into()
            .map_err(|_| Error::corrupt("a format number is too large"))?;
        Ok(Step { format, input: reader.layout(Some(block.shape()))? })
    };
    let steps: Vec<Step> = (0..stages).map(|_| step()).collect::<Result<_>>()?;
    let stored_len = reader.number()?;
    let mut lens = steps.iter().map(|step| step.input.byte_len()).chain([stored_len]);
    if lens.next() != Some(block.byte_len())
        || lens.any(|len| len > max_stream_len(block.byte_len()))
    {
        return Err(Error::corrupt("a block has an impossible length"));
    }
    Ok((Coding::Encoded(steps), stored_len))
}
