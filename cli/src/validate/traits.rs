//! Whether what `plan` promises is true.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use h5zwasm::Element;
use h5zwasm::probe::{self, Probe, Trait, Value};
use h5zwasm_format::number::Number;
use h5zwasm_format::with_number;

use super::cases::Case;
use super::report::{Check, Verdict};
use super::round_trip::difference;
use super::suite::Suite;
use super::trial::{Outcome, Stop, Trial, fault};
use super::values::{Values, show, to_f64};

/// How many roundings may add up in one value.
const ROUNDINGS: f64 = 8.0;

pub fn check(suite: &Suite, cases: &[&Case]) -> Verdict {
    let (declared, beyond_reach) = (RefCell::new(BTreeSet::new()), Cell::new(0));
    let (unknown, rounded) = (RefCell::new(BTreeSet::new()), Cell::new(0));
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
        gives_decoded(&probe, &trial, &stream, &back)?;
        if trial.planned.has(Trait::SelfGuarding) {
            return stable(&probe, case, &trial, &back)
                .and_then(|()| guards_itself(&probe, trial, back));
        }
        match within_bound(&trial, &back, 0.0) {
            Err(_) if within_bound(&trial, &back, rounding(&trial)).is_ok() => {
                rounded.set(rounded.get() + 1);
                stable(&probe, case, &trial, &back)
            }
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
    let near_misses = format!(
        "It misses the bound by rounding in {} blocks. The host stores such values exactly.",
        rounded.get()
    );
    Verdict::pass(declared.join(", "))
        .noting(unknown.map(|name| format!("This h5zwasm doesn't know `{name}`, and ignores it.")))
        .noting((beyond_reach.get() > 0).then_some(misses))
        .noting((rounded.get() > 0).then_some(near_misses))
}

/// By how much rounding can make a codec miss its bound. A transform spreads the rounding of a
/// block's greatest value over the others.
fn rounding(trial: &Trial) -> f64 {
    let (element, abs) = (trial.view.element(), trial.abs.unwrap_or(0.0));
    let values = trial.data.chunks_exact(element.size()).filter_map(|it| to_f64(element, it));
    let greatest = values.fold(abs, |greatest, value| greatest.max(value.abs()));
    let (precision, least_step) = match element {
        Element::F16 => (1.0 / 1024.0, 1.0 / f64::from(1 << 24)),
        Element::F32 => (f32::EPSILON.into(), f32::from_bits(1).into()),
        Element::F64 => (f64::EPSILON, 0.0),
        // A value within the bound may be rounded to an integer beyond it.
        _ => (f64::EPSILON, 0.5),
    };
    // Many codecs hold the bound itself in an f32.
    ROUNDINGS * (precision * greatest + f64::from(f32::EPSILON) * abs) + least_step
}

fn within_bound(trial: &Trial, back: &[u8], slack: f64) -> Outcome {
    let (Some(abs), element) = (trial.abs, trial.view.element()) else { return Ok(()) };
    let pairs = trial.data.chunks_exact(element.size()).zip(back.chunks_exact(element.size()));
    let missed = with_number!(element, T => {
        pairs.enumerate().find(|(_, (value, back))| !T::read(value).is_within(T::read(back), abs + slack))
    }, else None);
    missed.map_or(Ok(()), |(at, (value, back))| {
        let (value, back) = (show(element, value), show(element, back));
        fault(format_args!(
            "it claims to be error-bounded, but element {at} is {back} instead of {value}, which \
             misses abs={abs:?}"
        ))
    })
}

fn gives_decoded(probe: &Probe, trial: &Trial, stream: &[u8], back: &[u8]) -> Outcome {
    if !trial.planned.has(Trait::GivesDecoded) {
        return Ok(());
    }
    let mut configured = trial.configured.clone();
    configured.options.push((probe::GIVE_DECODED.into(), Value::Flag(true)));
    let output =
        probe.encode(&configured, &trial.planned, &trial.view, &trial.data).unwrap_or_default();
    let problem = match output.strip_prefix(stream).filter(|given| given.len() == back.len()) {
        Some(given) => difference(trial.view.element(), back, given),
        None => Some("it doesn't return its usual stream and one block".into()),
    };
    problem
        .map_or(Ok(()), |it| fault(format_args!("it claims to give the decoded block, but {it}")))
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
