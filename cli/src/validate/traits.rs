//! Whether what `plan` promises is true.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use h5zwasm::probe::{self, Probe, Trait, Value};
use h5zwasm_format::number::Number;
use h5zwasm_format::with_number;

use super::cases::Case;
use super::report::{Check, Verdict};
use super::round_trip::difference;
use super::suite::Suite;
use super::trial::{Outcome, Stop, Trial, fault};
use super::values::{Values, show};

pub fn check(suite: &Suite, cases: &[&Case]) -> Verdict {
    let (declared, beyond_reach) = (RefCell::new(BTreeSet::new()), Cell::new(0));
    let unknown = RefCell::new(BTreeSet::new());
    let shown = |name: &str| name.escape_debug().take(40).collect::<String>();
    let test = |case: &Case| {
        let probe = suite.probe.fresh();
        let trial = Trial::plan(&probe, case)?;
        let mut declared = declared.borrow_mut();
        declared.extend(trial.planned.traits.names().map(shown));
        unknown.borrow_mut().extend(trial.planned.traits.unknown().iter().map(|name| shown(name)));
        declared.extend((!trial.is_lossy()).then(|| "lossless".into()));
        declared.extend(trial.planned.output.as_ref().map(|_| "a fixed output".into()));
        if !trial.is_lossy() && trial.planned.output.is_none() {
            return Ok(());
        }
        let (stream, back) = trial.run(&probe)?;
        if let Some(output) =
            trial.planned.output.as_ref().filter(|it| it.byte_len() != stream.len())
        {
            return fault(format_args!(
                "plan promises an output of {} bytes, but encode returns {}",
                output.byte_len(),
                stream.len()
            ));
        }
        if trial.planned.has(Trait::SelfGuarding) {
            return stable(&probe, case, &trial, &back)
                .and_then(|()| guards_itself(&probe, trial, back));
        }
        match within_bound(&trial, &back) {
            // Few lossy codecs can span a type's whole range, and the host makes up for that.
            Err(_) if matches!(case.values, Values::Random | Values::Extremes) => {
                beyond_reach.set(beyond_reach.get() + 1);
                Ok(())
            }
            outcome => outcome.and_then(|()| stable(&probe, case, &trial, &back)),
        }
    };
    if let Err(verdict) = suite.sweep(Check::Traits, cases.iter().copied(), &test) {
        return verdict;
    }
    let declared: Vec<_> = declared.into_inner().into_iter().collect();
    let unknown = unknown.into_inner().into_iter();
    let misses = format!(
        "It misses the bound in {} blocks of extreme values. The host stores such values exactly.",
        beyond_reach.get()
    );
    Verdict::pass(declared.join(", "))
        .noting(unknown.map(|name| format!("This h5zwasm doesn't know `{name}`, and ignores it.")))
        .noting((beyond_reach.get() > 0).then_some(misses))
}

fn within_bound(trial: &Trial, back: &[u8]) -> Outcome {
    let (Some(abs), element) = (trial.abs, trial.view.element()) else { return Ok(()) };
    let pairs = trial.data.chunks_exact(element.size()).zip(back.chunks_exact(element.size()));
    let missed = with_number!(element, T => {
        pairs.enumerate().find(|(_, (value, back))| !T::read(value).is_within(T::read(back), abs))
    }, else None);
    missed.map_or(Ok(()), |(at, (value, back))| {
        let (value, back) = (show(element, value), show(element, back));
        fault(format_args!(
            "it claims to be error-bounded, but element {at} is {back} instead of {value}, which \
             misses abs={abs:?}"
        ))
    })
}

/// Holds it to all that the host would do for it: first with no fill value, and then with one that
/// is in the block, and with one that it would decode a valid value to.
fn guards_itself(probe: &Probe, mut trial: Trial, mut back: Vec<u8>) -> Outcome {
    let Some(abs) = trial.abs else {
        return fault("it claims to be self-guarding, but not error-bounded");
    };
    let (element, size) = (trial.view.element(), trial.view.element().size());
    for fill in [None, Some(trial.data[..size].to_vec()), Some(back[back.len() - size..].to_vec())]
    {
        if let Some(fill) = &fill {
            trial.configured.options.retain(|option| option.0 != "host:fill");
            trial.configured.options.push(("host:fill".into(), Value::Bytes(fill.clone())));
            back = trial.run(probe)?.1;
        }
        let keeps_zero = trial.planned.has(Trait::KeepsZero);
        if let Some(at) =
            probe::first_miss(&trial.view, abs, fill.as_deref(), keeps_zero, &trial.data, &back)
        {
            let [value, back] =
                [&*trial.data, &back].map(|block| show(element, &block[at * size..][..size]));
            let fill = fill.map_or("no fill value".into(), |fill| {
                format!("the fill value {}", show(element, &fill))
            });
            return fault(format_args!(
                "it claims to be self-guarding, but with abs={abs:?} and {fill}, element {at} is {back} instead of {value}"
            ));
        }
    }
    Ok(())
}

/// Rewrites the decoded block as it is, and then with its second half replaced, as an append does.
fn stable(probe: &Probe, case: &Case, trial: &Trial, back: &[u8]) -> Outcome {
    if !trial.planned.has(Trait::RewriteStable) {
        return Ok(());
    }
    let (element, other) = (trial.view.element(), case.with(Values::Noisy).data);
    for kept in [back.len(), case.count() / 2 * element.size()] {
        let stream = match trial.encode_other(probe, &[&back[..kept], &other[kept..]].concat()) {
            Err(Stop::Declined(_)) => continue,
            stream => stream?,
        };
        if let Some(change) = difference(element, &back[..kept], &trial.decode(probe, &stream)?) {
            return fault(format_args!(
                "it claims to be rewrite-stable, but after a rewrite {change}"
            ));
        }
    }
    Ok(())
}
