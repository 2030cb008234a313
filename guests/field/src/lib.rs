//! A fast coder for arrays of integers that vary smoothly, for `quant` and `auto`.
//!
//! It takes differences along the rows, predicts those from earlier rows with weights that are fitted
//! to the block, and codes the errors. All that the decoder repeats is done in integers that wrap, so
//! any weights give the words back. `docs/streams.md` specifies the stream.

pub mod bits;
pub mod bytes;
mod fit;
pub mod numbers;
pub mod rows;
mod stencil;
mod table;
mod tans;

use std::ops::Range;

use h5zwasm_predict::Word;
use h5zwasm_sdk::Result;

use bytes::{Reader, damaged, put_signed};
use fit::Words;
use rows::{Rows, Sums, runs};
use stencil::{CLASSES, History, POINT, Scale, Weights};

/// The words of one turn of a loop. Buffers have so many to spare.
pub const SLACK: usize = 8;
/// How often differences may be taken. With holes, it is once.
const MAX_ORDER: u8 = 3;
/// The decoder hands over about so many words at a time.
const BATCH: usize = 1024;

/// What is stored in front of the errors.
struct Predictor {
    rows: Rows,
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
        (0..last).for_each(|class| best.weights[class] = chosen.fit(class, best.scale).0);
        (best, words)
    }

    /// The classes of planes that have weights.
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

    /// A difference across a hole tells nothing of those around it, so taps see zero there.
    #[inline(always)]
    fn forget_jumps(&self, history: &mut History, gaps: &[Range<usize>]) {
        for gap in gaps.iter().filter(|_| self.order > 0) {
            history.row()[gap.end..].iter_mut().take(self.rows.lane).for_each(|tap| *tap = 0);
        }
    }
}

/// Finds the runs of holes among some places.
#[inline(always)]
fn find_gaps(gaps: &mut Vec<Range<usize>>, holes: &[bool], places: Range<usize>) {
    if let Some(holes) = holes.get(places) {
        gaps.clear();
        gaps.extend(runs(holes));
    }
}

/// The code of a block's words. `holes` marks those that don't matter, or is empty.
pub fn encode(mut words: Vec<u32>, shape: &[usize], holes: &[bool]) -> Vec<u8> {
    let rows = Rows::new(shape);
    let width = rows.width;
    // A hole repeats the word that it would be the difference from.
    for (index, (row, holes)) in rows.each().zip(holes.chunks(width)).enumerate() {
        for x in runs(holes).flatten() {
            let at = index * width + x;
            words[at] = rows.back(row, x).map_or(0, |back| words[at - back]);
        }
    }
    let (predictor, mut words) = Predictor::choose(rows, words, holes);
    let mut stream = Vec::with_capacity(words.len());
    predictor.write(&mut stream);

    let mut history = History::new(rows, predictor.scale, &predictor.weights);
    words.extend([0; SLACK]);
    let (mut errors, mut len, mut gaps) = (vec![0; words.len() + 4 * SLACK], 0, Vec::new());
    for (start, row) in (0..).step_by(width).zip(rows.each()) {
        let out = &mut errors[len..];
        if start > 0 {
            history.predict::<true>(row, &words[start..], out);
        } else {
            history.set_row(&words);
            if predictor.first_row_differs() {
                out[..width].copy_from_slice(
                    &Rows { depth: 1, height: 1, ..rows }.subtract(&words[..width]),
                );
            } else {
                let centre = predictor.scale.centre;
                out.iter_mut().zip(&words[..width]).for_each(|(it, word)| *it = word.minus(centre));
            }
        }
        find_gaps(&mut gaps, holes, start..start + width);
        predictor.forget_jumps(&mut history, &gaps);
        history.advance();
        let mut kept = gaps.first().map_or(width, |gap| gap.start);
        for (index, gap) in gaps.iter().enumerate() {
            let end = gaps.get(index + 1).map_or(width, |next| next.start);
            out.copy_within(gap.end..end, kept);
            kept += end - gap.end;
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
    holes: &[bool],
    deliver: &mut dyn FnMut(usize, &[u32]),
) -> Result<()> {
    let rows = Rows::new(shape);
    let Rows { width, lane, .. } = rows;
    let (predictor, count) = (Predictor::read(&mut reader, rows)?, shape.iter().product::<usize>());
    let mut numbers =
        numbers::Decoder::new(&mut reader, count - runs(holes).map(|it| it.len()).sum::<usize>())?;
    let (mut history, mut sums) = (
        History::new(rows, predictor.scale, &predictor.weights),
        vec![Sums::default(); predictor.order.into()],
    );
    let (mut batch, mut len) = (vec![0; BATCH + width + SLACK], 0);
    let mut spaced = vec![0; if holes.is_empty() { 0 } else { width + SLACK }];
    let (mut gaps, mut held) = (Vec::new(), Sums::default());
    for (start, row) in (0..).step_by(width).zip(rows.each()) {
        find_gaps(&mut gaps, holes, start..start + width);
        let errors = if gaps.is_empty() {
            numbers.take(width)
        } else {
            space_out(&mut numbers, &gaps, &mut spaced)
        };
        let out = &mut batch[len..][..width + SLACK];
        if start > 0 {
            history.predict::<false>(row, errors, out);
        } else if predictor.first_row_differs() {
            out.copy_from_slice(errors);
            Sums::default().add_up(&rows, 0, out);
        } else {
            out.iter_mut()
                .zip(errors)
                .for_each(|(it, error)| *it = error.plus(predictor.scale.centre));
        }
        if !gaps.is_empty() || start == 0 {
            let before = held.before(row.1);
            for gap in &gaps {
                match predictor.order {
                    0 => gap
                        .clone()
                        .for_each(|x| out[x] = if x < lane { before[x] } else { out[x - lane] }),
                    _ => out[gap.clone()].fill(0),
                }
            }
            history.set_row(out);
            predictor.forget_jumps(&mut history, &gaps);
        }
        held.keep(row.1, out);
        history.advance();
        sums.iter_mut().for_each(|sums| sums.add_up(&rows, row.1, out));
        len += width;
        if len >= BATCH || start + width == count {
            deliver(start + width - len, &batch[..len]);
            len = 0;
        }
    }
    Ok(())
}

/// The errors of a row, with zeros in its gaps.
fn space_out<'a>(
    numbers: &mut numbers::Decoder,
    gaps: &[Range<usize>],
    row: &'a mut [u32],
) -> &'a [u32] {
    let (width, mut from) = (row.len() - SLACK, 0);
    let mut errors = numbers.take(width - gaps.iter().map(|gap| gap.len()).sum::<usize>());
    for gap in gaps.iter().chain([&(width..width)]) {
        row[from..gap.start].copy_from_slice(&errors[..gap.start - from]);
        row[gap.clone()].fill(0);
        (errors, from) = (&errors[gap.start - from..], gap.end);
    }
    row
}
