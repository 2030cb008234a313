//! `h5zwasm tune`.

mod candidates;
mod character;
mod chunks;
mod information;
mod largest;
mod plot;
mod search;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use glob::Pattern;
use h5zwasm::{Result, Runtime, Spec};
use h5zwasm_conventions::Decision;
use serde::Serialize;

use crate::conventions::{self, Selection};
use crate::hdf5::{Dataset, File, Storage};
use crate::measure::measure_for;
use crate::output::{self, print, print_json, printable, problem, quoted, table};
use crate::{data, files, linked};
use character::Character;
use information::Information;
use search::{Goal, Trial};

pub const EXAMPLES: &str = "\
With no bound it tries lossless pipelines. With one it tries error-bounded compressors, but on
integers, coordinates, flags and indexes only if you name the dataset.

Examples:
  h5zwasm tune run.h5
  h5zwasm tune run.nc temperature --abs 0.01
  h5zwasm tune run.nc --lossy
  h5zwasm tune run.nc temperature --information 0.99
  h5zwasm tune run.h5 /entry/data/data --psnr 60 --plot trade-offs.svg";

const NO_INFORMATION: &str =
    "lossless, as it has no floats whose bits tell much about their neighbours";
/// Of each dataset.
const SAMPLE_BYTES: usize = 8 << 20;

#[derive(Args)]
pub struct Arguments {
    /// An HDF5 or netCDF file, or a folder of them
    file: PathBuf,
    /// The dataset to tune for [default: the five largest]
    dataset: Option<String>,
    /// Let each value be off by this much
    #[arg(long, value_name = "ERROR", group = "bound", value_parser = positive, allow_negative_numbers = true)]
    abs: Option<f64>,
    /// The same, as a part of each chunk's range
    #[arg(long, value_name = "PART", group = "bound", value_parser = positive, allow_negative_numbers = true)]
    rel: Option<f64>,
    /// Find the loosest bound that keeps this peak signal-to-noise ratio
    #[arg(long, value_name = "DB", group = "bound", value_parser = positive, allow_negative_numbers = true)]
    psnr: Option<f64>,
    /// Round to the bits that hold this part of the real information, such as 0.99
    #[arg(long, value_name = "PART", group = "bound", value_parser = part, allow_negative_numbers = true)]
    information: Option<f64>,
    /// Show size against error over a range of bounds, and say which kind of bound suits the data
    #[arg(long, group = "bound")]
    lossy: bool,
    /// Draw ratio against speed
    #[arg(long, value_name = "FILE.svg", value_parser = files::ending_in(".svg"))]
    plot: Option<PathBuf>,
    /// Print JSON instead of a table, with all that was tried
    #[arg(long)]
    json: bool,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|it: &f64| *it > 0.0 && it.is_finite())
        .ok_or("it must be a positive number")
}

fn part(text: &str) -> Result<f64, &'static str> {
    positive(text)
        .ok()
        .filter(|it| *it <= 1.0)
        .ok_or("it must be above 0 and at most 1, as is 0.99")
}

/// The trials on one dataset, with the highest ratio first.
#[derive(Serialize)]
struct Tuning {
    path: String,
    sample_bytes: usize,
    #[serde(skip)]
    is_lossy: bool,
    /// Why it stays exact, though a bound is given.
    note: Option<String>,
    trials: Vec<Trial>,
    /// The spec for the command that is printed.
    proposed: String,
    information: Option<Information>,
    character: Option<Character>,
    /// Better chunks than those that it has.
    chunks: Option<chunks::Advice>,
}

#[derive(Serialize)]
struct Report<'a> {
    threads: usize,
    datasets: &'a [Tuning],
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<()> {
    let Arguments { file: path, abs, rel, psnr, information, lossy, .. } = arguments;
    let goal = (abs.map(Goal::Abs).or(rel.map(Goal::Rel)).or(psnr.map(Goal::Psnr)))
        .or(information.map(Goal::Information))
        .unwrap_or(if *lossy { Goal::Survey } else { Goal::Exact });
    let name = arguments.dataset.as_ref().map(|name| format!("/{}", name.trim_start_matches('/')));
    let tunings = largest::each(path, name.as_deref(), |dataset, name, selection| {
        tune(runtime, dataset, name, goal, selection)
    })?;
    if arguments.json {
        print_json(&Report { threads: runtime.threads(), datasets: &tunings })?;
    } else {
        print(tunings.iter().flat_map(Tuning::to_text))?;
        let is_many = name.is_none() && (path.is_dir() || linked::is_master(path));
        let follow = match &name {
            Some(name) if !path.is_dir() && lies_elsewhere(path, name)? => " --follow",
            _ => "",
        };
        let rule = |it: &Tuning| {
            let glob = if is_many { without_naming(&it.path) } else { it.path.clone() };
            format!(" --rule {}", quoted(format!("{glob}={}", it.proposed)))
        };
        let rules: String = tunings.iter().map(rule).collect();
        let purpose = match goal {
            Goal::Survey => "Only you know what error will do. For a moderate one",
            _ => "For the smallest file",
        };
        print([
            format!("Speeds are in memory, with threads: {}. {purpose}:", runtime.threads()),
            printable(&format!("  h5zwasm repack {} OUT{rules}{follow}", quoted(path))),
        ])?;
    }
    arguments.plot.iter().try_for_each(|path| files::write(path, plot::draw(&tunings)?).map(drop))
}

/// Whether a rule with this path has to be followed to other datasets, or into another file.
fn lies_elsewhere(path: &Path, name: &str) -> Result<bool> {
    let file = File::open_any(path)?;
    let dataset = Dataset::new(file.object(name)?)?;
    Ok(dataset.storage == Storage::Virtual || dataset.object.file()?.path()? != file.path()?)
}

/// A glob for just this path that has a wildcard, so that `repack` spares what other files have
/// there if that is no field.
fn without_naming(path: &str) -> String {
    match path.char_indices().rfind(|(_, letter)| letter.is_alphanumeric()) {
        Some((at, letter)) => {
            let [before, after] =
                [&path[..at], &path[at + letter.len_utf8()..]].map(Pattern::escape);
            format!("{before}[{letter}]{after}")
        }
        None => format!("{}*", Pattern::escape(path)),
    }
}

fn tune(
    runtime: &Runtime,
    dataset: &Dataset,
    path: &str,
    goal: Goal,
    selection: Selection,
) -> Result<Tuning> {
    let sample = data::sample(dataset, path, SAMPLE_BYTES)?;
    let chunk: Vec<_> = sample.chunks[0].0.shape().iter().map(|extent| *extent as u64).collect();
    let fit =
        |spec: &Spec, selection| conventions::fit(runtime, dataset, &[], spec, &chunk, selection);
    // Whether a dataset is spared doesn't depend on the compressor or the bound.
    let decisions = candidates::specs(runtime, true).into_iter().filter(|_| goal != Goal::Exact);
    let mut decisions = decisions.map(|spec| fit(&spec.with_option("abs", "1"), selection));
    let refusal = decisions.clone().next().transpose()?;
    let decision =
        decisions.find(|it| !matches!(it, Ok(Decision::Unfit(_)))).transpose()?.or(refusal);
    let note = match (decision, selection) {
        (Some(Decision::Unfit(reason)), Selection::Named) => return Err(problem(reason)),
        (Some(Decision::Unfit(reason)), _) => Some(format!("lossless, as {reason}")),
        (Some(Decision::Spared(reason)), _) => Some(format!("lossless, as {reason}")),
        _ => None,
    };
    let information = match goal {
        Goal::Information(part) if note.is_none() => {
            // Its own chunks may cut the last axis short.
            Information::of(&data::sample_in(dataset, None, path, SAMPLE_BYTES)?, part)
        }
        _ => None,
    };
    let lacks_information = matches!(goal, Goal::Information(_)) && information.is_none();
    let note = note.or(lacks_information.then(|| NO_INFORMATION.into()));
    let goal = if note.is_some() { Goal::Exact } else { goal };
    let variable = conventions::variable(dataset)?;
    let character = (goal == Goal::Survey).then(|| Character::of(&sample, &variable));
    let specs = match (&information, &character) {
        (Some(information), _) => candidates::rounding(runtime, information.keepbits),
        (_, Some(character)) => candidates::ladder(character),
        _ => candidates::specs(runtime, goal != Goal::Exact),
    };
    let moderate = specs.first().filter(|_| goal == Goal::Survey).map(Spec::to_string);
    let stored = |spec: &Spec| match fit(spec, Selection::Named)? {
        Decision::Lossy(fitted) => Ok(fitted.spec),
        Decision::Unfit(reason) => Err(problem(reason)),
        _ => Ok(spec.clone()),
    };
    let trials = search::trials(runtime, &sample, variable.scale(), &stored, (goal, specs))?;
    // If that can't be kept, a survey falls back on its tightest bound.
    let proposed = match moderate {
        Some(spec) if trials.iter().any(|it| it.spec == spec) => spec,
        Some(_) => trials[trials.len() - 1].spec.clone(),
        None => trials[0].spec.clone(),
    };
    let chunks = chunks::advise(dataset).map(|mut advice| {
        let ratio = || {
            let sample = data::sample_in(dataset, Some(&advice.shape), path, SAMPLE_BYTES)?;
            let spec = stored(&proposed.parse()?)?;
            measure_for(runtime, &spec, &sample, Duration::ZERO).map(|it| it.ratio())
        };
        advice.ratio = ratio().ok();
        advice
    });
    Ok(Tuning {
        note,
        path: path.into(),
        sample_bytes: sample.chunks.iter().map(|(_, data)| data.len()).sum(),
        is_lossy: goal != Goal::Exact,
        trials,
        proposed,
        information,
        character,
        chunks,
    })
}

impl Tuning {
    fn to_text(&self) -> Vec<String> {
        let head = ["spec", "ratio", "encode MB/s", "decode MB/s", "max error", "PSNR (dB)"];
        let row = |it: &Trial| {
            [
                it.spec.clone(),
                format!("{:.2}", it.ratio),
                format!("{:.0}", it.encode_mb_per_s),
                format!("{:.0}", it.decode_mb_per_s),
                it.max_error.map_or("exact".into(), output::number),
                it.psnr.map_or("-".into(), |psnr| format!("{psnr:.1}")),
            ]
        };
        let rows = [head.map(String::from)]
            .into_iter()
            .chain(self.trials.iter().filter(|it| it.is_best).map(row));
        let rows: Vec<_> =
            rows.map(|row| row[..if self.is_lossy { 6 } else { 4 }].to_vec()).collect();
        let note = self.note.as_ref().map(|note| printable(&format!("It stays {note}.")));
        let title = format!(
            "{}: the best of {} {} specs, on {}",
            printable(&self.path),
            self.trials.len(),
            if self.is_lossy { "lossy" } else { "lossless" },
            output::size(self.sample_bytes as u64)
        );
        let information = self.information.as_ref().map(|Information { total, keepbits, .. }| {
            format!("A value has {total:.1} bits of real information. Keeping that part takes {keepbits} bits of the mantissa.")
        });
        let notes = note
            .into_iter()
            .chain(information)
            .chain(self.character.iter().flat_map(Character::advice));
        let notes = notes.chain(self.chunks.as_ref().map(|it| it.to_text(&self.path)));
        [vec![title], table(&rows, 1), notes.collect(), vec![String::new()]].concat()
    }
}
