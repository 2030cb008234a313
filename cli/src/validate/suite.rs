//! What the checks share: running a test over cases, and reporting the one that fails.

use std::path::PathBuf;

use h5zwasm::Result;
use h5zwasm::probe::Probe;

use super::Arguments;
use super::cases::Case;
use super::report::{Check, Verdict};
use super::shrink::shrink;
use super::trial::{Fault, Outcome, Stop};
use crate::data::npy;
use crate::files;
use crate::output::{quoted, shown};

/// A test of one case, which starts from new instances.
pub type Test<'a> = &'a dyn Fn(&Case) -> Outcome;

pub struct Suite<'a> {
    pub probe: &'a Probe,
    pub arguments: &'a Arguments,
    pub name: &'a str,
}

impl Suite<'_> {
    /// How many of the cases pass, or else the verdict on the first that fails.
    pub fn sweep<'c>(
        &self,
        check: Check,
        cases: impl IntoIterator<Item = &'c Case>,
        test: Test,
    ) -> Result<usize, Verdict> {
        cases.into_iter().try_fold(0, |passed, case| match test(case) {
            Ok(()) => Ok(passed + 1),
            Err(Stop::Declined(_)) => Ok(passed),
            Err(Stop::Fault(fault)) => Err(self.blame(check, case, fault, test)),
        })
    }

    /// Makes a failing case as small as it can be, and saves it.
    pub fn blame(&self, check: Check, case: &Case, fault: Fault, test: Test) -> Verdict {
        let (case, fault) = shrink(case.clone(), fault, test);
        self.save(check, &case, &fault, true)
    }

    /// If the case doesn't fail `alone`, the command that replays it runs the whole suite.
    pub fn save(&self, check: Check, case: &Case, fault: &Fault, alone: bool) -> Verdict {
        let mut verdict = Verdict::fail(format_args!("{case}: {}", fault.message));
        let Arguments { file, spec, data, against, replay, save, .. } = self.arguments;
        if replay.is_some() {
            return verdict;
        }
        let folder =
            save.clone().unwrap_or_else(|| PathBuf::from(format!("{}.failures", self.name)));
        let input = folder.join(format!("{}.npy", check.name()));
        let mut saved = npy::write(&input, &case.layout, &case.data);
        if let Some(stream) = &fault.stream {
            let path = input.with_extension("stream");
            saved = saved.and_then(|()| files::write(&path, stream).map(drop));
            verdict.notes.push(format!("Damaged stream: {}", shown(&path)));
        }
        if let Err(error) = saved {
            return Verdict { notes: vec![error.to_string()], ..verdict };
        }

        let old = ("--against", against.as_ref().filter(|_| check == Check::Against).map(quoted));
        let options = if alone {
            [
                ("--spec", Some(quoted(case.setting.spec().to_string()))),
                ("--replay", Some(quoted(&input))),
                old,
            ]
        } else {
            [("--spec", spec.as_ref().map(quoted)), ("--data", data.as_ref().map(quoted)), old]
        };
        let options =
            options.into_iter().filter_map(|(name, value)| Some(format!(" {name} {}", value?)));
        verdict.replay =
            Some(format!("h5zwasm validate {}{}", quoted(file), options.collect::<String>()));
        verdict.input = Some(shown(&input));
        verdict
    }
}

/// About `count` cases from all over the list. A prime step doesn't fall in with its loops.
pub fn spread<'a, T>(cases: &[&'a T], count: usize) -> impl Iterator<Item = &'a T> {
    let is_prime = |step: &usize| (2..*step).all(|factor| !step.is_multiple_of(factor));
    let step = ((cases.len() / count).max(1)..).find(is_prime).unwrap_or(1);
    cases.iter().copied().step_by(step)
}
