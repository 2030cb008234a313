//! The specs that are worth a try, from what the installed compressors say about themselves.

use std::collections::BTreeSet;

use h5zwasm::probe::{Domain, Value};
use h5zwasm::{Info, Installed, Runtime, Spec};
use h5zwasm_conventions::rounded_down;

use super::character::Character;

/// These only prepare data for a compressor that takes it as bytes.
const SHUFFLES: [&str; 2] = ["shuffle", "bitshuffle"];

/// The specs that need no option, or with `bounded` those that need only a bound.
pub fn specs(runtime: &Runtime, bounded: bool) -> Vec<Spec> {
    let mut texts = Vec::new();
    for installed in runtime.installed().into_iter().filter(Installed::is_compressor) {
        let (Ok(info), name) = (&installed.info, installed.name.as_str()) else { continue };
        let takes_bound = info.options.iter().any(|option| option.name == "abs");
        let needs_more =
            info.options.iter().any(|it| it.required && !(bounded && it.name == "abs"));
        if needs_more || bounded && !takes_bound || SHUFFLES.contains(&name) {
            continue;
        }
        let takes_bytes = info.elements.iter().all(|element| element == "u8");
        let fronts: &[_] = if takes_bytes { &SHUFFLES } else { &[] };
        for stage in levels(info).map(|it| format!("{name}(level={it})")).chain([name.into()]) {
            texts.extend(fronts.iter().map(|front| format!("{front}|{stage}")));
            texts.push(stage);
        }
    }
    texts.iter().filter_map(|text| text.parse().ok()).collect()
}

/// The lossless specs, each behind a rounding to so many bits.
pub fn rounding(runtime: &Runtime, bits: usize) -> Vec<Spec> {
    // The shuffles and `auto` are those that gain from trailing zeros.
    let gains = |it: &Spec| it.stages.len() > 1 || matches!(&*it.stages[0].name, "auto" | "pco");
    let lossless = specs(runtime, false).into_iter().filter(gains);
    lossless.filter_map(|it| format!("bitround(bits={bits})|{it}").parse().ok()).collect()
}

/// Specs over a range of bounds. The first has a moderate one, of the kind that suits the field.
pub fn ladder(character: &Character) -> Vec<Spec> {
    let spec = |name: &str, option: &str, bound: f64| {
        let spec = name.parse::<Spec>().ok()?.with_option(option, &rounded_down(bound, 1));
        let kept = character.threshold().map(|list| spec.with_option("threshold", &list));
        Some(kept.unwrap_or(spec))
    };
    let parts = [1e-2, 1e-1, 1e-3].into_iter().filter(|_| character.needs_pw_rel());
    let range = if character.range > 0.0 { character.range } else { 1.0 };
    let absolute = [1e-3, 1e-1, 1e-2, 1e-4, 1e-5].map(|part| spec("multires", "abs", part * range));
    parts.map(|part| spec("quant", "pw_rel", part)).chain(absolute).flatten().collect()
}

/// Besides the default: all of a few levels, or else a fast one and a strong one.
fn levels(info: &Info) -> impl Iterator<Item = i64> + use<> {
    let option = info.options.iter().find(|option| option.name == "level");
    let mut levels = BTreeSet::new();
    if let Some((&Domain::Int(Some(min), Some(max)), &Some(Value::Int(usual)))) =
        option.map(|it| (&it.domain, &it.default))
    {
        match max.abs_diff(min) {
            ..=3 => levels.extend(min..=max),
            _ => levels.extend([
                1_i64.min(max).max(min),
                usual.midpoint(usual.midpoint(max)).saturating_add(1).min(max),
            ]),
        }
        levels.remove(&usual);
    }
    levels.into_iter()
}
