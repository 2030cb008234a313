//! The conformance suite for sandboxed versions of registered filters.

mod cases;

use std::time::Instant;

use h5zwasm::probe::{self, SandboxedFilter};
use h5zwasm::{ErrorKind, Result, Runtime};
use h5zwasm_hdf5::FILTER_ID;

use super::report::{Check, Report, Verdict};
use super::suite::spread;
use super::{Arguments, damage, description, memory};
use crate::data::Sample;
use crate::files;
use crate::output::{problem, shown};
pub use cases::CdValues;
use cases::{Case, Written};

pub const CD_VALUES_HELP: &str = "For a sandboxed filter: the filter parameters to check it with. Repeat it for several. [default: none]";

/// How many cases each of the slower checks takes.
const FEW: usize = 40;
const SMALL_BYTES: usize = 16 << 10;

/// A case that has made its round trip.
type Sound<'a> = (&'a Case, Written);

pub fn examine(
    runtime: &Runtime,
    arguments: &Arguments,
    sandboxed: &SandboxedFilter,
    samples: &[Sample],
    mut report: Report,
) -> Result<Report> {
    if arguments.spec.is_some() || arguments.replay.is_some() || arguments.save.is_some() {
        return Err(problem(
            "a sandboxed filter takes --cd-values, and no --spec, --replay or --save",
        ));
    }
    let load_old = |path| {
        probe::sandboxed_filter(runtime, &files::stem(path), &files::read_wasm(path)?).ok_or_else(
            || problem(format_args!("{} is no sandboxed filter that loads", shown(path))),
        )
    };
    let old = arguments.against.as_deref().map(load_old).transpose()?;

    let (version, imports) = sandboxed.interfaces();
    report.add(Check::Component, Verdict::pass(format_args!("h5zwasm:compat@{version}")));
    report.add(Check::Name, name(sandboxed, arguments));
    report.add(Check::Capabilities, description::capabilities(imports));

    let none = [CdValues::default()];
    let requests = if arguments.cd_values.is_empty() { &none } else { &arguments.cd_values[..] };
    let cases = Case::all(requests, samples);
    let mut add =
        |check, outcome: Result<Verdict>| report.add(check, outcome.unwrap_or_else(Verdict::fail));
    match round_trips(sandboxed, &cases, requests.len()) {
        Ok((sound, verdict)) => {
            add(Check::RoundTrip, Ok(verdict));
            let small: Vec<_> = sound.iter().filter(|it| it.0.data.len() <= SMALL_BYTES).collect();
            add(Check::NoState, isolation(sandboxed, &small));
            add(Check::Damage, damaged_input(sandboxed, &small));
            add(Check::Memory, leaks(sandboxed, &small));
        }
        Err(error) => add(Check::RoundTrip, Err(error)),
    }
    if let Some(old) = old {
        add(Check::Against, against(sandboxed, &old, &cases));
    }
    Ok(report)
}

fn name(sandboxed: &SandboxedFilter, arguments: &Arguments) -> Verdict {
    let SandboxedFilter { id, filter_name, info, .. } = sandboxed;
    let file = arguments.file.file_name().unwrap_or_default();
    if [0, FILTER_ID].contains(id) {
        Verdict::fail(format_args!("no sandboxed filter may have the id {id}"))
    } else if !file.eq_ignore_ascii_case(format!("{}.wasm", info.name)) {
        Verdict::fail(format_args!(
            "it implements filter {id}; rename the file to {}.wasm",
            info.name
        ))
    } else {
        Verdict::pass(format_args!(
            "{} {}, which datasets call \"{filter_name}\"",
            info.name, info.version
        ))
    }
}

fn round_trips<'a>(
    sandboxed: &SandboxedFilter,
    cases: &'a [Case],
    requests: usize,
) -> Result<(Vec<Sound<'a>>, Verdict)> {
    let (mut sound, mut notes) = (Vec::new(), Vec::new());
    for cases in cases.chunks(cases.len() / requests) {
        let (before, mut refusal) = (sound.len(), None);
        for case in cases {
            match case.run(sandboxed).map_err(|error| error.within(case))? {
                Ok(written) => sound.push((case, written)),
                Err(error) => _ = refusal.get_or_insert_with(|| error.within(case)),
            }
        }
        match refusal {
            Some(error) if sound.len() == before => {
                return Err(error.within("it refuses every chunk, so try other --cd-values. First"));
            }
            Some(error) => notes.push(format!("It refuses some, such as {error}")),
            None => {}
        }
    }
    let same = sound.iter().find(|(case, written)| written.stream.len() == case.data.len());
    notes.extend(same.map(|(case, _)| {
        format!("HDF5 can lose track of a chunk that keeps its length, as with {case}.")
    }));
    let how = if sandboxed.is_lossy { "at their length, as it is lossy" } else { "bit for bit" };
    let verdict = Verdict::pass(format_args!("{} chunks come back {how}", sound.len()));
    Ok((sound, verdict.noting(notes)))
}

/// The round trips have shared their instances, and these have new ones.
fn isolation(sandboxed: &SandboxedFilter, sound: &[&Sound]) -> Result<Verdict> {
    for (case, written) in spread(sound, FEW) {
        if !matches!(case.run(&sandboxed.fresh()), Ok(Ok(again)) if again == *written) {
            return Err(problem(format_args!("{case}: the result depends on an earlier call")));
        }
    }
    Ok(Verdict::pass("no call depends on an earlier one"))
}

fn damaged_input(sandboxed: &SandboxedFilter, sound: &[&Sound]) -> Result<Verdict> {
    let (start, [mut refused, mut failed, mut decoded]) = (Instant::now(), [0; 3]);
    for (case, Written { words, stream, .. }) in spread(sound, FEW / 2) {
        let sandboxed = sandboxed.fresh();
        for (damage, stream) in
            damage::damaged(stream).take_while(|_| start.elapsed() < damage::PATIENCE)
        {
            match sandboxed.decode(words, &stream, Some(case.data.len()), |_| ()) {
                Ok(()) => decoded += 1,
                Err(error) if error.kind() == ErrorKind::Timeout => {
                    return Err(error
                        .within(format_args!("{case}: decode loops on damaged input ({damage})")));
                }
                Err(error) if error.kind() == ErrorKind::Failed => failed += 1,
                Err(_) => refused += 1,
            }
        }
    }
    Ok(Verdict::pass(format_args!(
        "all end in time: {refused} refused, {failed} failed, {decoded} decoded"
    )))
}

fn leaks(sandboxed: &SandboxedFilter, sound: &[&Sound]) -> Result<Verdict> {
    let sandboxed = sandboxed.fresh();
    memory::stays_level(|| {
        for (case, _) in spread(sound, FEW / 4) {
            case.run(&sandboxed)?.map_err(|error| error.within(case))?;
        }
        Ok(sandboxed.memory())
    })
}

fn against(sandboxed: &SandboxedFilter, old: &SandboxedFilter, cases: &[Case]) -> Result<Verdict> {
    let mut count = 0;
    for case in cases {
        // What the old build couldn't read itself was never stored.
        let Written { words, stream, back } = match case.run(old) {
            Ok(Ok(written)) => written,
            Err(error) if error.kind() == ErrorKind::Timeout => break,
            _ => continue,
        };
        let read =
            sandboxed.decode(&words, &stream, Some(back.len()), |found| case.compare(&back, found));
        read.flatten().map_err(|error| {
            error.within(format_args!("{case}: it can't read what the old build wrote"))
        })?;
        count += 1;
    }
    if count == 0 {
        return Err(problem("the old build wrote no chunk to compare"));
    }
    Ok(Verdict::pass(format_args!(
        "it reads all {count} chunks that version {} wrote",
        old.info.version
    )))
}
