//! The field coder: fast lossless coding of arrays of 32-bit integers that vary smoothly.
//!
//! It is linear predictive coding in up to three dimensions, and serves `auto` and level 1 of
//! `quant`. A block goes through these steps:
//!
//! 1. [`rows`] folds it into planes of rows, and takes differences along the rows up to three
//!    times.
//! 2. `stencil` predicts each word as a weighted sum of eight "taps", which are words of earlier
//!    rows. `fit` finds the weights for each block by least squares.
//! 3. [`numbers`] splits each prediction error into low bits, which are stored as they are, and a
//!    small digit, which `tans` codes with tabled asymmetric numeral systems (tANS).
//!
//! Places in [`holes`] are skipped. No tap lies in the word's own row, so a whole row is predicted
//! with SIMD in either direction. Level 2 of `quant` gives that up for a better ratio.
//!
//! All that the decoder repeats is done in integers that wrap, so any weights give the words back.
//! `docs/streams.md` specifies the stream under "Fields".

pub mod bits;
pub mod bytes;
mod fit;
pub mod holes;
pub mod numbers;
mod regression;
pub mod rows;
mod stencil;
mod table;
mod tans;

use std::ops::Range;

use h5zwasm_predict::Word;
use h5zwasm_sdk::Result;

use bytes::{Reader, damaged, put_signed};
use fit::Words;
use holes::{Gaps, between};
use rows::{MAX_LANE, Rows, Sums};
use stencil::{CLASSES, History, POINT, Scale, Weights};

/// The words in one turn of a SIMD loop: a vector of 16-bit taps. Buffers have so many words to
/// spare at their end, so that no loop needs a scalar tail.
const SLACK: usize = 8;
/// How many times differences may be taken along the rows. The stream format fixes it. With holes,
/// the encoder takes them at most once.
const MAX_ORDER: u8 = 3;
/// About how many words the decoder hands over at a time: enough to pay for the call, and few
/// enough to be still in the L1 cache. It doesn't affect the stream.
const BATCH: usize = 1024;

/// The predictor's parameters, which are stored in front of the errors.
struct Predictor {
    rows: Rows,
    /// How many times differences are taken along the rows before the prediction.
    order: u8,
    scale: Scale,
    weights: [Weights; CLASSES],
}

impl Predictor {
    /// The predictor that looks best, and the differences that it works on.
    fn choose(rows: Rows, mut words: Vec<u32>, holes: &[bool]) -> (Self, Vec<u32>) {
        let last = rows.depth.min(CLASSES) - 1;
        let fit = |words: &[u32], order: u8| {
            let words = Words { rows, words, holes, are_differences: order > 0 };
            let ((scale, mut cost), mut weights) = (words.scale(), [Weights::default(); CLASSES]);
            if rows.height > 1 {
                (weights[last], cost) = words.fit(last, scale);
            }
            (Self { rows, order, scale, weights }, cost)
        };
        let (mut best, mut least) = fit(&words, 0);
        for order in 1..=if holes.is_empty() { MAX_ORDER } else { 1 } {
            let differences = rows.subtract(&words);
            let (predictor, cost) = fit(&differences, order);
            if cost >= least {
                break;
            }
            (best, least, words) = (predictor, cost, differences);
        }
        let chosen = Words { rows, words: &words, holes, are_differences: best.order > 0 };
        for class in 0..if best.weights[last] == Weights::default() { 0 } else { last } {
            best.weights[class] = chosen.fit(class, best.scale).0;
        }
        (best, words)
    }

    /// How many classes of planes have stored weights.
    fn classes(rows: &Rows) -> usize {
        if rows.height > 1 { rows.depth.min(CLASSES) } else { 0 }
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend([self.order, self.scale.shift as u8]);
        put_signed(out, self.scale.centre as i32);
        self.weights[..Self::classes(&self.rows)].iter().for_each(|weights| weights.write(out));
    }

    fn read(reader: &mut Reader, rows: Rows) -> Result<Self> {
        let [order, shift] = reader.array()?;
        let scale = Scale { centre: reader.signed()? as u32, shift: shift.into() };
        if order > MAX_ORDER || scale.shift > POINT {
            return Err(damaged());
        }
        let mut weights = [Weights::default(); CLASSES];
        for weights in &mut weights[..Self::classes(&rows)] {
            *weights = Weights::read(reader)?;
        }
        Ok(Self { rows, order, scale, weights })
    }

    /// Whether the first row, which has no taps, takes differences of its own.
    fn first_row_differs(&self) -> bool {
        self.order == 0 && self.rows.height > 1
    }

    /// The state for predicting rows. None if the weights are all zero, as for noise: each
    /// prediction is then the centre.
    fn history(&self) -> Option<History> {
        let is_used = self.weights != [Weights::default(); CLASSES];
        is_used.then(|| History::new(self.rows, self.scale, &self.weights))
    }

    /// Ends a row of the history. A difference across a hole tells nothing of those around it, so
    /// taps see zero there.
    #[inline(always)]
    fn end_row(&self, history: &mut History, gaps: &[Range<usize>]) {
        for gap in gaps.iter().filter(|_| self.order > 0) {
            match &mut history.row()[gap.end..] {
                [tap, ..] if self.rows.lane == 1 => *tap = 0,
                taps => taps.iter_mut().take(self.rows.lane).for_each(|tap| *tap = 0),
            }
        }
        history.advance();
    }
}

/// Codes a block's words, except those in its [`holes`].
pub fn encode(mut words: Vec<u32>, shape: &[usize], holes: &[Range<usize>]) -> Vec<u8> {
    let rows = Rows::new(shape);
    let Rows { width, lane, .. } = rows;
    // A hole repeats the word that it would be the difference from.
    let (mut gaps, mut held) = (Gaps::new(holes), Sums::default());
    let mut marks = vec![false; if holes.is_empty() { 0 } else { words.len() }];
    holes.iter().for_each(|run| marks[run.clone()].fill(true));
    words.extend([0; SLACK]);
    for (start, (_, y)) in (0..marks.len()).step_by(width).zip(rows.each()) {
        repeat(&mut words[start..], gaps.within(start, width), lane, held.before(y));
        held.keep(y, &words[start..]);
    }
    words.truncate(words.len() - SLACK);
    let (predictor, mut words) = Predictor::choose(rows, words, &marks);
    let mut stream = Vec::with_capacity(words.len());
    predictor.write(&mut stream);

    let (mut history, mut gaps) = (predictor.history(), Gaps::new(holes));
    words.extend([0; SLACK]);
    let (mut errors, mut len) = (vec![0; words.len() + 4 * SLACK], 0);
    for (start, row) in (0..).step_by(width).zip(rows.each()) {
        let (out, gaps) = (&mut errors[len..], gaps.within(start, width));
        match &mut history {
            Some(history) if start > 0 => history.predict::<true>(row, &words[start..], out),
            _ if start == 0 && predictor.first_row_differs() => {
                let first = Rows { depth: 1, height: 1, ..rows };
                out[..width].copy_from_slice(&first.subtract(&words[..width]));
            }
            _ => add(&words[start..][..width], predictor.scale.centre.wrapping_neg(), out),
        }
        if let Some(history) = &mut history {
            if start == 0 {
                history.set_row(&words);
            }
            predictor.end_row(history, gaps);
        }
        let mut kept = gaps.first().map_or(width, |gap| gap.start);
        for run in between(gaps, width).skip(1) {
            out.copy_within(run.clone(), kept);
            kept += run.len();
        }
        len += kept;
    }
    errors.truncate(len);
    numbers::encode(&mut stream, errors);
    stream
}

/// Undoes [`encode`]. `deliver` gets the words piece by piece, each with the place where it starts.
pub fn decode(
    mut reader: Reader,
    shape: &[usize],
    holes: &[Range<usize>],
    deliver: &mut dyn FnMut(usize, &[u32]),
) -> Result<()> {
    let (rows, count) = (Rows::new(shape), shape.iter().product::<usize>());
    let Rows { width, lane, .. } = rows;
    let predictor = Predictor::read(&mut reader, rows)?;
    let mut numbers = numbers::Decoder::new(&mut reader, count - total(holes))?;
    reader.finish()?;
    let (mut history, mut sums) =
        (predictor.history(), vec![Sums::default(); predictor.order.into()]);
    let (mut batch, mut len) = (vec![0; BATCH + width + SLACK], 0);
    let mut spaced = vec![0; if holes.is_empty() { 0 } else { width + SLACK }];
    let (mut gaps, mut held) = (Gaps::new(holes), Sums::default());
    for (start, row) in (0..).step_by(width).zip(rows.each()) {
        let gaps = gaps.within(start, width);
        let mut errors = numbers.take(width - total(gaps));
        if !gaps.is_empty() {
            for run in between(gaps, width).filter(|run| !run.is_empty()) {
                spaced[run.clone()].copy_from_slice(&errors[..run.len()]);
                errors = &errors[run.len()..];
            }
            errors = &spaced;
        }
        let out = &mut batch[len..][..width + SLACK];
        match &mut history {
            Some(history) if start > 0 => history.predict::<false>(row, errors, out),
            _ if start == 0 && predictor.first_row_differs() => {
                out.copy_from_slice(errors);
                Sums::default().add_up(&rows, 0, out);
            }
            _ => add(errors, predictor.scale.centre, out),
        }
        match predictor.order {
            0 => repeat(out, gaps, lane, held.before(row.1)),
            _ => gaps.iter().for_each(|gap| out[gap.clone()].fill(0)),
        }
        if let Some(history) = &mut history {
            if !gaps.is_empty() || start == 0 {
                history.set_row(out);
            }
            predictor.end_row(history, gaps);
        }
        held.keep(row.1, out);
        sums.iter_mut().for_each(|sums| sums.add_up(&rows, row.1, out));
        len += width;
        if len >= BATCH || start + width == count {
            deliver(start + width - len, &batch[..len]);
            len = 0;
        }
    }
    numbers.finish()
}

#[inline(always)]
fn total(runs: &[Range<usize>]) -> usize {
    runs.iter().map(|run| run.end - run.start).sum()
}

#[inline(never)]
fn add(words: &[u32], term: u32, out: &mut [u32]) {
    out.iter_mut().zip(words).for_each(|(it, word)| *it = word.plus(term));
}

/// Gives each place in the gaps of a row the word on its left. A row's first `lane` places have
/// none, and take theirs from `before`.
#[inline(always)]
fn repeat(row: &mut [u32], gaps: &[Range<usize>], lane: usize, before: [u32; MAX_LANE]) {
    let left = |row: &[u32], x: usize| if x < lane { before[x] } else { row[x - lane] };
    for gap in gaps {
        match (lane, left(row, gap.start)) {
            (1, word) => row[gap.clone()].fill(word),
            _ => gap.clone().for_each(|x| row[x] = left(row, x)),
        }
    }
}
