//! The specs that are worth a try, from what the installed compressors say about themselves.

use std::collections::BTreeSet;

use h5zwasm::probe::{Domain, Value};
use h5zwasm::{Info, Installed, Runtime, Spec};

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
