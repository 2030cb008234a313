//! `opt`: searches, chunk by chunk, for the best setting that meets a standard of quality.
//!
//! It treats each child compressor as a black box with one numeric option, usually its error bound.
//! A trial encodes the chunk with one value, decodes it and measures it. The best value lies where
//! a constraint is just met, so this is root finding. `docs/opt.md` is the manual.
//!
//! - [`quality`] and [`ks`] turn PSNR, the greatest error, the Kolmogorov-Smirnov test and
//!   the scores of metrics into one measure of how far a trial misses.
//! - [`goal`] says which outcome is better.
//! - [`variant`] adds a search for each combination of any further options.
//! - [`search`] chooses the next values to try, along an [`axis`].
//! - [`trial`] runs them, on threads and MPI ranks.
//!
//! The search goes in rounds. Which settings a round tries depends only on the results of the
//! rounds before, so ranks and threads change how long it takes and never what it finds, unless the
//! objective is speed.
//!
//! The stream is a child's frame, and then a [`record`] of what was found.

mod axis;
mod goal;
mod ks;
mod quality;
mod record;
mod search;
mod trial;
mod variant;

use goal::{Candidate, Goal};
use h5zwasm_sdk::{
    Block, Child, Choice, Compressor, Element, Error, Info, Layout, Metrics, Options, Result, Stage,
};
use quality::Reference;
use search::Search;
use trial::{Trial, Trials};
use variant::{Variant, Vary};

/// The largest chunk. A job must hold the chunk, its sorted values, a decoded copy and a stream
/// within a guest's 4 GiB.
const MAX_CHUNK_BYTES: usize = 256 << 20;
/// The most bytes that the host's frame adds to the stream. They are taken off
/// the size that `ratio` allows.
const OVERHEAD: f64 = 48.0;

#[derive(Choice, Clone, Copy, PartialEq)]
enum Objective {
    Ratio,
    Speed,
}

#[derive(Options)]
struct Settings {
    /// The least peak signal-to-noise ratio, in dB
    #[option(min = 0.0, max = 400.0)]
    psnr: Option<f64>,
    /// The least p-value of the two-sample Kolmogorov-Smirnov test
    #[option(min = 0.0, max = 1.0)]
    ks: Option<f64>,
    /// The greatest error of any value
    #[option(min = 0.0)]
    abs: Option<f64>,
    /// Metrics, each with the `min` or `max` to meet
    metric: Option<Metrics>,
    /// The ratio to reach, with the least error
    #[option(min = 1.0)]
    ratio: Option<f64>,
    /// What decides between children
    #[option(default = Objective::Ratio)]
    objective: Objective,
    /// The children's options to search over, such as "abs, level"
    #[option(default = "abs")]
    vary: String,
    /// The least value of the one that is searched
    min: Option<f64>,
    /// Its greatest value
    max: Option<f64>,
    /// The settings to try at once, for each child
    #[option(default = 4, min = 3, max = 64)]
    width: usize,
    /// One to try
    #[option(default = "quant")]
    a: Child,
    /// Another
    b: Option<Child>,
    /// Another
    c: Option<Child>,
    /// Another
    d: Option<Child>,
    /// Another
    e: Option<Child>,
    /// Another
    f: Option<Child>,
    /// A lossless one, for where no setting does better
    #[option(default = "auto")]
    fallback: Child,
    #[option(host = "fill")]
    fill: Option<Vec<u8>>,
}

impl Settings {
    fn variants(&self) -> Result<Vec<Variant>> {
        let Self { a, b, c, d, e, f, abs, psnr, ratio, .. } = self;
        let children: Vec<_> =
            [a].into_iter().chain([b, c, d, e, f].into_iter().flatten()).collect();
        let favours_psnr = abs.is_none() && psnr.or(*ratio).is_some();
        Vary::parse(&self.vary, [self.min, self.max])?.variants(&children, favours_psnr)
    }
}

struct Opt;

impl Compressor for Opt {
    type Options = Settings;
    const FORMAT: u32 = 2;

    fn describe() -> Info {
        let summary = "Searches each chunk for the best setting that meets a standard of quality";
        Info::new("opt", env!("CARGO_PKG_VERSION"), summary).elements(Element::NUMBERS)
    }

    fn plan(options: &Settings, input: &Layout) -> Result<Stage> {
        let Settings { psnr, ks, abs, ratio, metric, .. } = options;
        if [psnr, ks, abs, ratio].iter().all(|it| it.is_none()) && metric.is_none() {
            return Err(Error::bad_option(
                "it needs `psnr`, `ks`, `abs`, `metric` or `ratio`, as in opt(psnr=60)",
            ));
        }
        if [psnr, ks].contains(&&Some(0.0)) {
            return Err(Error::bad_option("any result meets a `psnr` or `ks` of 0; ask for more"));
        }
        if input.byte_len() > MAX_CHUNK_BYTES {
            return Err(Error::unsupported("it measures whole chunks, of at most 256 MiB"));
        }
        for variant in options.variants()? {
            let setting = variant.setting(variant.axis().map_or(f64::NAN, |axis| axis.sample()));
            variant::with_setting(variant.letter, &setting).plan(input, Stage::default())?;
        }
        if options.fallback.plan(input, Stage::default())?.has_trait(Stage::LOSSY) {
            return Err(Error::bad_option("its `fallback` must be lossless"));
        }
        let promise = if abs.is_some() {
            &[Stage::ERROR_BOUNDED, Stage::SELF_GUARDING, Stage::KEEPS_ZERO][..]
        } else {
            &[Stage::LOSSY]
        };
        // The host plans again for the whole chunk, so the limit above is applied to that.
        let traits = [Stage::WHOLE_CHUNK, Stage::COLLECTIVE].iter().chain(promise);
        Ok(traits.fold(Stage::default(), |stage, name| stage.with_trait(name)))
    }

    fn encode(options: &Settings, block: Block) -> Result<Vec<u8>> {
        let Settings { psnr, ks, abs, ratio, objective, width, .. } = *options;
        let mut reference = Reference::new(&block, options.fill.as_deref(), psnr, ks, abs)?;
        reference.limits.has_metrics = options.metric.is_some().into();
        let goal = match ratio {
            Some(ratio) => Goal::Size((block.bytes().len() as f64 / ratio - OVERHEAD).max(1.0)),
            None => Goal::Smallest,
        };
        let mut variants = options.variants()?;
        if options.metric.is_some() && quality::is_beyond_doubles(&block, options.fill.as_deref()) {
            variants.clear();
        }
        variants.push(Variant::fallback());
        let start = |(index, variant): (usize, &Variant)| {
            let Reference { first_guess, magnitude, .. } = reference;
            Search::new(index, variant.axis().map(|axis| axis.for_data(first_guess, magnitude)))
        };
        let mut searches: Vec<_> = variants.iter().enumerate().map(start).collect();
        let mut trials =
            Trials::new(block, reference, &variants, goal, objective == Objective::Speed);
        loop {
            // In a search for speed, a child's size can't rule it out.
            let to_beat = search::winner(&searches, goal).filter(|_| objective == Objective::Ratio);
            let next = |child: &Search| child.next(goal, width, to_beat.as_ref(), ks.is_some());
            let round: Vec<Candidate> = searches.iter().flat_map(next).collect();
            if round.is_empty() {
                break;
            }
            let outcomes = trials.run(&round)?;
            searches.iter_mut().for_each(|child| child.learn(&outcomes));
        }
        let (fallback, children) = searches.split_last().expect("it was added above");
        let winner = match objective {
            Objective::Ratio => search::winner(&searches, goal),
            Objective::Speed => search::fastest(children, goal),
        };
        trials.stream_of(&winner.unwrap_or(fallback.first()))
    }

    fn decode(output: &Layout, format: u32, stream: Vec<u8>) -> Result<Block> {
        let (letter, frame) =
            record::winner(format, &stream).ok_or(Error::corrupt("the stream is cut short"))?;
        variant::child(letter).decode(output, frame)
    }
}

h5zwasm_sdk::export!(Opt, worker = Trial);
