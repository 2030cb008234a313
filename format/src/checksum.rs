//! CRC-32C.

/// The CRC-32C of the parts, one after the other.
#[cfg(not(target_family = "wasm"))]
pub fn crc32c(parts: &[&[u8]]) -> u32 {
    use crc_fast::CrcAlgorithm::Crc32Iscsi;
    if let [only] = parts {
        return crc_fast::checksum(Crc32Iscsi, only) as u32;
    }
    let mut digest = crc_fast::Digest::new(Crc32Iscsi);
    parts.iter().for_each(|part| digest.update(part));
    digest.finalize() as u32
}

/// The CRC-32C of a message that ends with `bytes`, given that of all before them.
#[cfg(not(target_family = "wasm"))]
pub fn crc32c_after(before: u32, bytes: &[u8]) -> u32 {
    let algorithm = crc_fast::CrcAlgorithm::Crc32Iscsi;
    let mut digest = crc_fast::Digest::new_with_init_state(algorithm, (!before).into());
    digest.update(bytes);
    digest.finalize() as u32
}

#[cfg(target_family = "wasm")]
pub use by_folding::crc32c;

/// WebAssembly has no instruction for a CRC, and crc-fast's tables for that case take 700 kB.
///
/// The CRC's polynomial divides x^209 + x^144 + x^54 + x^39 + x^14 + 1, and so also the same in
/// x^128. Adding that to a message clears one word of 16 bytes, changes five later ones, and leaves
/// the CRC as it was. So a message folds into its last 209 words with nothing but XOR.
#[cfg(any(test, target_family = "wasm"))]
mod by_folding {
    const WORD: usize = 16;
    const SPAN: usize = 209 * WORD;
    /// How far ahead a word lands.
    const DISTANCES: [usize; 5] = [65 * WORD, 155 * WORD, 170 * WORD, 195 * WORD, SPAN];
    /// No byte of a run of this length depends on another.
    const RUN: usize = DISTANCES[0];
    const POLYNOMIAL: u32 = 0x82f6_3b78;

    /// What a byte adds to the state, with from none to seven bytes behind it.
    static TABLES: [[u32; 256]; 8] = {
        let (mut tables, mut at) = ([[0; 256]; 8], 0);
        while at < 8 * 256 {
            let (behind, byte) = (at / 256, at % 256);
            let (mut state, mut bit) = (byte as u32, 0);
            while bit < 8 * (behind + 1) {
                (state, bit) = (state >> 1 ^ (POLYNOMIAL * (state & 1)), bit + 1);
            }
            (tables[behind][byte], at) = (state, at + 1);
        }
        tables
    };

    /// The CRC-32C of the parts, one after the other.
    pub fn crc32c(parts: &[&[u8]]) -> u32 {
        let update = |state, part: &&[u8]| match part.len() < 2 * SPAN {
            true => by_table(state, part),
            false => folded(state, part),
        };
        !parts.iter().fold(!0, update)
    }

    fn by_table(state: u32, bytes: &[u8]) -> u32 {
        let (words, rest) = bytes.as_chunks();
        let state = words.iter().fold(state, |state, word| {
            let bytes = (u64::from_le_bytes(*word) ^ u64::from(state)).to_le_bytes();
            (0..8).fold(0, |sum, at| sum ^ TABLES[7 - at][usize::from(bytes[at])])
        });
        rest.iter()
            .fold(state, |state, byte| state >> 8 ^ TABLES[0][usize::from(state as u8 ^ byte)])
    }

    fn folded(state: u32, bytes: &[u8]) -> u32 {
        // The bytes that were last cleared, as they stood then. Those before `end` are in use.
        let (mut window, mut end) = ([0; SPAN + 16 * RUN], SPAN);
        let (body, tail) = bytes.split_at(bytes.len() - SPAN);
        let mut first = state.to_le_bytes();
        for run in body.chunks(RUN) {
            if end + RUN > window.len() {
                window.copy_within(end - SPAN..end, 0);
                end = SPAN;
            }
            let (before, out) = window.split_at_mut(end);
            let [a, b, c, d, e] = DISTANCES.map(|distance| &before[end - distance..][..run.len()]);
            for (at, byte) in out[..run.len()].iter_mut().enumerate() {
                *byte = run[at] ^ a[at] ^ b[at] ^ c[at] ^ d[at] ^ e[at];
            }
            out.iter_mut().zip(std::mem::take(&mut first)).for_each(|(byte, it)| *byte ^= it);
            end += run.len();
        }
        let mut last = tail.to_vec();
        for distance in DISTANCES {
            last.iter_mut().zip(&window[end - distance..end]).for_each(|(byte, it)| *byte ^= it);
        }
        by_table(0, &last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_castagnoli() {
        assert_eq!(crc32c(&[b"123456789"]), 0xe306_9283);
        assert_eq!(crc32c(&[b"1234", b"", b"56789"]), 0xe306_9283);
        assert_eq!(crc32c_after(crc32c_after(0, b"1234"), b"56789"), 0xe306_9283);
    }

    #[test]
    fn folding_gives_the_same() {
        let bytes: Vec<u8> =
            (0..70_000_u64).map(|at| ((at * at * 0x9e37_79b9) >> 24) as u8).collect();
        for len in (0..99).chain(6600..7800).chain((7800..bytes.len()).step_by(997)) {
            let (head, rest) = bytes[..len].split_at(len % 7);
            assert_eq!(by_folding::crc32c(&[head, rest]), crc32c(&[head, rest]), "{len}");
        }
    }
}
