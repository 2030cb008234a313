//! Turning the bounds of a spec, which are in physical units, into bounds on the stored values.

use h5zwasm_format::spec::{Argument, Stage, items};
use h5zwasm_format::{Error, Result, Spec};

use crate::spelling::spell;
use crate::{Change, Compressors, Variable, rounded_down};

/// The digits of a bound that has been worked out.
const DIGITS: usize = 6;
/// A bound that packing misses only by the rounding of this comparison still holds.
const SLACK: f64 = 1.0 + 1e-9;

pub(crate) struct Conversion<'a> {
    pub variable: &'a Variable,
    pub compressors: &'a dyn Compressors,
}

/// Why a spec's bounds can't be converted.
pub(crate) enum Obstacle {
    /// They mean nothing for the stored values. A lossless spec would do.
    Unfit(String),
    /// Not even a lossless spec would keep them.
    UsedUp(Error),
}

impl Conversion<'_> {
    /// Converts the bounds of the first stage, and those of its children.
    pub fn spec(&self, spec: &mut Spec) -> Result<(), Obstacle> {
        let stage = &mut spec.stages[0];
        let change = self.variable.change();
        self.tolerance(stage, change)?;
        self.others(stage, change).map_err(Obstacle::UsedUp)?;
        self.thresholds(stage);
        self.metrics(stage)?;
        let is_opt = stage.name == "opt";
        stage.options.iter_mut().try_for_each(|(name, argument)| match argument {
            Argument::Child(child) if !(is_opt && name == "metric") => self.spec(child),
            _ => Ok(()),
        })
    }

    /// A metric sees the stored values, and only these two are known to have no unit and no origin.
    fn metrics(&self, stage: &Stage) -> Result<(), Obstacle> {
        let (factor, offset) = (self.variable.factor(), self.variable.offset());
        let is_changed = |metric: &&Stage| match &*metric.name {
            "dssim" | "pearson" => factor < 0.0,
            _ => factor != 1.0 || offset != 0.0,
        };
        let listed = stage.metrics("metric").ok().filter(|_| stage.name == "opt");
        listed.iter().flatten().find(is_changed).map_or(Ok(()), |Stage { name, .. }| {
            Err(Obstacle::Unfit(format!("a limit on `{name}` can't be kept on packed values")))
        })
    }

    /// The number of one of the host's options.
    fn hosts(&self, stage: &Stage, option: &str) -> Option<f64> {
        let word = stage.word(option).filter(|_| !self.compressors.declares(&stage.name, option));
        word?.parse().ok()
    }

    /// `abs`, `pw_rel` and `digits`. A value may use the looser of two, so one that can't be kept
    /// is left out if the other can.
    fn tolerance(&self, stage: &mut Stage, change: Change) -> Result<(), Obstacle> {
        let variable = self.variable;
        let (abs, digits) =
            (stage.word("abs").and_then(|it| it.parse().ok()), self.hosts(stage, "digits"));
        let is_plain = variable.factor() == 1.0 && variable.offset() == 0.0;
        if is_plain && change.abs == 0.0 && !variable.is_to_be_rounded() {
            return Ok(());
        }
        // The digits of a stored value are not those of the physical one, so this is the strictest
        // part that they can stand for.
        let part = self.hosts(stage, "pw_rel").or(digits.map(|digits| 0.5 * libm::exp10(-digits)));
        let name = if digits.is_some() { "digits" } else { "pw_rel" };
        let left = |part: f64| {
            Some((part - change.relative) / (1.0 + change.relative)).filter(|it| *it > 0.0)
        };
        let kept = [
            ("abs", abs.and_then(|abs| self.stored_abs(abs, change))),
            ("pw_rel", part.and_then(left).filter(|_| variable.offset() == 0.0)),
        ];
        let asked = [abs.map(|_| "abs"), part.map(|_| name)];
        if let (Some(option), [(_, None), (_, None)]) = (asked[0].or(asked[1]), kept) {
            let bound = format!("{option}={}", stage.word(option).unwrap_or_default());
            return Err(match abs.is_none() && part.and_then(left).is_some() {
                true => Obstacle::Unfit(format!(
                    "`{bound}` can't be kept on values that are stored with an `add_offset`; use `abs`"
                )),
                false => Obstacle::UsedUp(variable.used_up(&bound)),
            });
        }
        let is_replaced = |option: &str| asked.contains(&Some(option));
        let at = stage.options.iter().position(|it| is_replaced(&it.0)).unwrap_or(0);
        stage.options.retain(|it| !is_replaced(&it.0));
        let word = |(name, value): (&str, Option<f64>)| {
            Some((name.into(), Argument::Word(rounded_down(value?, DIGITS))))
        };
        stage.options.splice(at..at, kept.into_iter().filter_map(word));
        Ok(())
    }

    fn stored_abs(&self, abs: f64, change: Change) -> Option<f64> {
        let scale = self.variable.scale();
        if !self.variable.is_to_be_rounded() {
            return Some((abs - change.abs) / scale).filter(|left| *left > 0.0);
        }
        // Half a step is set aside even where the values lie on the steps, for the rounding of
        // readers that unpack in f32. Between integers, a bound of 0.5 keeps them exact.
        let steps = abs / scale - (change.abs / scale).max(0.5);
        (abs * SLACK >= change.abs).then_some(steps.floor().max(0.5))
    }

    /// The bounds that have no unit, but of which an encoding uses up a part.
    fn others(&self, stage: &mut Stage, change: Change) -> Result<()> {
        if change.abs == 0.0 {
            return Ok(());
        }
        let own = |compressor, option| {
            stage.word(option).filter(|_| stage.name == compressor)?.parse::<f64>().ok()
        };
        // The change may also widen the range at both ends.
        let of_range = |part: f64| {
            Some((part - change.of_range()) / (1.0 + 2.0 * change.of_range()))
                .filter(|it| *it > 0.0)
        };
        let decibels = |psnr: f64| {
            Some((-2000.0 * libm::log10(of_range(libm::exp10(-psnr / 20.0))?)).ceil() / 100.0)
        };
        // With one more bit, rounding takes only half of what the bits allow.
        let bits = |bits: f64| {
            (change.relative <= libm::exp2(-bits - 2.0)).then_some((bits + 1.0).min(52.0))
        };
        let tightened = [
            ("rel", self.hosts(stage, "rel").map(of_range)),
            ("psnr", own("opt", "psnr").map(decibels)),
            ("bits", own("bitround", "bits").map(bits)),
        ];
        for (option, value) in tightened {
            let Some(value) = value else { continue };
            let used_up = || {
                self.variable
                    .used_up(&format!("{option}={}", stage.word(option).unwrap_or_default()))
            };
            let value = value.ok_or_else(used_up)?;
            stage.set(option, Argument::Word(rounded_down(value, DIGITS)));
        }
        Ok(())
    }

    /// A threshold that lies beyond the stored type can't be crossed, and is left out.
    fn thresholds(&self, stage: &mut Stage) {
        let (variable, is_hosts) =
            (self.variable, !self.compressors.declares(&stage.name, "threshold"));
        let Some((list, element)) = stage
            .word("threshold")
            .filter(|_| is_hosts && variable.is_packed())
            .zip(variable.element)
        else {
            return;
        };
        let stored = |text: &str| variable.nearest(variable.stored(text.parse().ok()?));
        let list: Vec<_> = items(list).filter_map(stored).map(|it| spell(element, &it)).collect();
        match list.is_empty() {
            true => stage.options.retain(|it| it.0 != "threshold"),
            false => stage.set("threshold", Argument::Word(list.join(","))),
        }
    }
}
