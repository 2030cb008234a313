//! Frames that are put together on a device.

use std::ops::Range;
use std::sync::Arc;

use h5zwasm_format::frame::checked_body;
use h5zwasm_format::wire::CHECKSUM_LEN;
use h5zwasm_format::{Error, Result};

use crate::capabilities::cuda::{Copies, Data, Device, DeviceQueue, Owner, checksums};

/// Frames start at multiples of this, so that their checksums can be read by words.
const ALIGNMENT: usize = 16;

/// The frames of one batch, one after the other.
pub struct Frames {
    pub(super) data: Data,
    /// For each chunk. None leaves it to the CPU.
    pub(super) places: Vec<Option<Range<usize>>>,
    /// Whether any of them holds a stream of the compressor's.
    pub(super) has_streams: bool,
}

impl Frames {
    /// Each chunk's range of the bytes, or none if the CPU must encode it.
    pub fn places(&self) -> Vec<Option<Range<usize>>> {
        self.places.clone()
    }

    /// The bytes, which are brought to the host unless they are there.
    pub fn on_host(&mut self) -> Result<&[u8]> {
        self.data.on_host()
    }

    /// A frame that its own checksum doesn't fit could never be read.
    pub(super) fn check_sums(&mut self) -> Result<()> {
        let bytes = self.data.on_host()?;
        let is_sound = |place: &Range<usize>| checked_body(&bytes[place.clone()]).is_ok();
        let are_sound = self.places.iter().flatten().all(is_sound);
        are_sound
            .then_some(())
            .ok_or_else(|| Error::failed("a frame has come from the device damaged"))
    }

    /// Their device, and their address on it. That holds as long as they live.
    pub fn on_device(&mut self) -> Result<(&'static Device, u64)> {
        let memory = self.data.on_device()?;
        Ok((memory.device, memory.address(0, 0)?))
    }
}

/// A frame in pieces: its head, and the address and length of each block on the device.
pub(super) struct Parts {
    pub head: Vec<u8>,
    pub spans: Vec<(u64, usize)>,
    pub has_streams: bool,
}

/// Queues the work that joins each frame's parts, and ends it with its checksum. Frames that
/// `stay` on the device go from there to the disk.
pub(super) fn assemble(
    queue: &Arc<DeviceQueue>,
    all: &[Option<Parts>],
    stay: bool,
) -> Result<Frames> {
    let mut end = 0_usize;
    let place = |parts: &Option<Parts>| {
        let (Parts { head, spans, .. }, start) = (parts.as_ref()?, end.next_multiple_of(ALIGNMENT));
        end = start + head.len() + spans.iter().map(|span| span.1).sum::<usize>() + CHECKSUM_LEN;
        Some(start..end)
    };
    let places: Vec<_> = all.iter().map(place).collect();
    let heads: Vec<u8> = all.iter().flatten().flat_map(|parts| &parts.head).copied().collect();
    let data =
        if stay { Data::for_storage(queue, end) } else { Data::blank(queue, end, Owner::Host) };
    let (mut data, mut copies) = (data?, Copies::default());
    let (base, mut head) = (data.address()?, Data::of(queue, &heads)?.address()?);
    let mut bodies = Vec::new();
    for (parts, place) in all.iter().flatten().zip(places.iter().flatten()) {
        let mut to = base + place.start as u64;
        bodies.push((to, place.len() - CHECKSUM_LEN));
        for &(from, len) in [(head, parts.head.len())].iter().chain(&parts.spans) {
            copies.bytes(to, from, len);
            to += len as u64;
        }
        head += parts.head.len() as u64;
    }
    copies.run(queue)?;
    let (sums, mut ends) = (checksums(queue, &bodies)?.address()?, Copies::default());
    for (&(start, len), sum) in bodies.iter().zip((sums..).step_by(CHECKSUM_LEN)) {
        ends.bytes(start + len as u64, sum, CHECKSUM_LEN);
    }
    ends.run(queue)?;
    Ok(Frames { data, places, has_streams: all.iter().flatten().any(|parts| parts.has_streams) })
}
