//! An entropy coder for bytes: tabled asymmetric numeral systems (tANS), as in Finite State
//! Entropy.
//!
//! A decoding step is one look-up by the state, which gives a byte, how many bits to read, and the
//! base of the next state. Four interleaved states share one sequence of bits. ANS decodes in the
//! opposite order of encoding, so the encoder works from the last byte to the first.

use h5zwasm_sdk::Result;

use crate::bits::{BitReader, BitWriter, ones, padded};
use crate::bytes::{Reader, put_number, sound};
use crate::table::{MAX_PRECISION, Table};

/// How many states take turns, so that a CPU can overlap their look-ups. Four steps of up to 12
/// bits fit one load of a [`BitReader`]. The stream format fixes it.
pub const WAYS: usize = 4;
const MAX_STATES: usize = 1 << MAX_PRECISION;

/// The byte of each state. The stride, which is that of Finite State Entropy, scatters each byte's
/// states evenly. It is odd, and so visits every state once.
fn scatter(table: &Table) -> Vec<u8> {
    let len = 1 << table.precision;
    let (mut bytes, mut at) = ([0; MAX_STATES], 0);
    for (byte, frequency) in (0..=u8::MAX).zip(table.frequencies) {
        for _ in 0..frequency {
            bytes[at % MAX_STATES] = byte;
            at = (at + len / 2 + len / 8 + 3) & (len - 1);
        }
    }
    bytes[..len].into()
}

/// Appends the table and the code of some bytes, which consist of digits of `width` bits.
pub fn encode(out: &mut Vec<u8>, bytes: &[u8], width: u32) {
    let Some(&first) = bytes.first() else { return };
    let mut head = BitWriter::new(1024);
    let table = Table::write(&mut head, bytes, width);
    let (head, len) = (head.finish(), 1 << table.precision);

    // Here a state has `len` added. Each byte has the states that lead to it side by side.
    let (mut starts, mut rules, mut sum) = ([0; 256], [[0_u32; 2]; 256], 0_u32);
    for (byte, frequency) in table.frequencies.into_iter().enumerate().filter(|it| it.1 > 0) {
        let most = table.precision - frequency.ilog2();
        let rule = [(most << 16).wrapping_sub(frequency << most), sum.wrapping_sub(frequency)];
        (starts[byte], rules[byte]) = (sum as usize, rule);
        sum += frequency;
    }
    let mut earlier = [0_u16; MAX_STATES];
    for (state, byte) in (len..).zip(scatter(&table)) {
        earlier[starts[usize::from(byte)] % MAX_STATES] = state;
        starts[usize::from(byte)] += 1;
    }

    let mut code = Backwards::new(2 * bytes.len() + 32);
    let (mut states, (groups, rest)) = ([u32::from(len); WAYS], bytes.as_chunks::<WAYS>());
    let last = std::array::from_fn(|at| *rest.get(at).unwrap_or(&first));
    for groups in [&[last][..rest.len().min(1)], groups] {
        for group in groups.iter().rev() {
            for (state, byte) in states.iter_mut().zip(group).rev() {
                let [threshold, offset] = rules[usize::from(*byte)];
                let bits = state.wrapping_add(threshold) >> 16;
                code.put(u64::from(*state) & ones(bits), bits);
                let index = (*state >> bits).wrapping_add(offset);
                *state = earlier[index as usize % MAX_STATES].into();
            }
            code.flush();
        }
    }
    for state in states.into_iter().rev() {
        code.put((state - u32::from(len)).into(), table.precision);
    }
    let code = code.finish();
    put_number(out, head.len() + code.len());
    out.extend(head);
    out.extend(code);
}

/// A bit writer that fills its buffer from the end, so that the decoder can read forwards.
struct Backwards {
    bytes: Vec<u8>,
    end: usize,
    pending: u64,
    pending_bits: u32,
}

impl Backwards {
    fn new(len: usize) -> Self {
        Self { bytes: vec![0; len], end: len, pending: 0, pending_bits: 0 }
    }

    #[inline(always)]
    fn put(&mut self, value: u64, bits: u32) {
        self.pending = self.pending << bits | value;
        self.pending_bits += bits;
    }

    #[inline(always)]
    fn flush(&mut self) {
        let top = self.pending << 1 << (63 - self.pending_bits);
        self.bytes[self.end - 8..][..8].copy_from_slice(&top.to_le_bytes());
        self.end -= self.pending_bits as usize / 8;
        self.pending_bits &= 7;
    }

    /// Puts a one in front, and zeros up to a whole byte.
    #[inline(always)]
    fn finish(mut self) -> Vec<u8> {
        self.put(1, 1);
        self.flush();
        self.bytes.split_off(self.end - usize::from(self.pending_bits > 0))
    }
}

/// Undoes [`encode`]. `out` has room for the bytes, rounded up to whole groups of [`WAYS`].
pub fn decode(reader: &mut Reader, out: &mut [[u8; WAYS]]) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let code = padded(reader.string()?);
    let mut reader = BitReader::new(&code);
    let table = Table::read(&mut reader)?;
    // A step has the count of bits to read, the byte, and the state that those bits are added to.
    let (mut steps, mut next) = ([0; MAX_STATES], table.frequencies);
    for (step, byte) in steps.iter_mut().zip(scatter(&table)) {
        let count = next[usize::from(byte)];
        next[usize::from(byte)] += 1;
        let bits = table.precision - (count | 1).ilog2();
        *step = ((count << bits) - (1 << table.precision)) << 16 | u32::from(byte) << 8 | bits;
    }
    reader.skip(reader.peek().trailing_zeros() + 1);
    let states = [(); WAYS].map(|()| reader.take(table.precision) as u32);
    run(&steps, states, reader, out)
}

#[inline(never)]
fn run(
    steps: &[u32; MAX_STATES],
    mut states: [u32; WAYS],
    mut reader: BitReader,
    out: &mut [[u8; WAYS]],
) -> Result<()> {
    for group in out {
        let (mut bits, mut sum) = (reader.peek(), 0_u32);
        for (state, byte) in states.iter_mut().zip(group) {
            let step = steps[*state as usize % MAX_STATES];
            *byte = (step >> 8) as u8;
            // A shift looks only at the low bits of its count.
            *state = (step >> 16) + (bits as u32 & (1_u32.wrapping_shl(step) - 1));
            bits = bits.wrapping_shr(step);
            sum = sum.wrapping_add(step);
        }
        reader.skip(sum & 0xff);
    }
    // The encoder started from these states.
    sound(states.into_iter().fold(0, |any, state| any | state) == 0).and(reader.finish())
}
