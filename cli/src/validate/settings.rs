//! Which options to try.

use h5zwasm::probe::{Domain, Setting, Value};
use h5zwasm::{Info, OptionInfo, Result};

/// An integer option with no more values than this gets them all tried.
const FEW: i128 = 12;

/// The given setting, with an ordinary value for each required option that it lacks.
pub fn base(info: &Info, given: &Setting) -> Result<Setting> {
    let mut base = given.clone();
    for option in open_options(info, given).filter(|option| option.required) {
        if let Some(value) = values(option).first() {
            base = base.with(&option.name, value);
        }
    }
    base.options_for(info)
        .map_err(|error| error.within("give options that it takes, with --spec"))?;
    Ok(base)
}

/// Each option that isn't given goes through its range in turn. Then all go to their ends at once.
pub fn variations(info: &Info, given: &Setting, base: &Setting) -> Vec<Setting> {
    let (mut all, mut ends) = (vec![base.clone()], [base.clone(), base.clone()]);
    for option in open_options(info, given) {
        let values = values(option);
        all.extend(values.iter().map(|value| base.clone().with(&option.name, value)));
        for (end, value) in ends.iter_mut().zip([values.get(1).or(values.first()), values.last()]) {
            *end = value.iter().fold(end.clone(), |end, value| end.with(&option.name, value));
        }
    }
    all.extend(ends);
    // Settings that come to the same options count once.
    let mut seen = Vec::new();
    all.retain(|setting| {
        let bound = setting.options_for(info).map(|bound| format!("{bound:?}"));
        bound.is_ok_and(|bound| {
            !seen.contains(&bound) && {
                seen.push(bound);
                true
            }
        })
    });
    all.split_off(1)
}

fn open_options<'a>(info: &'a Info, given: &Setting) -> impl Iterator<Item = &'a OptionInfo> {
    let is_given = |name: &str| given.has(name) || name == "abs" && given.has("rel");
    info.options.iter().filter(move |option| !is_given(&option.name))
}

/// An ordinary value, and then others from the lowest to the highest.
fn values(option: &OptionInfo) -> Vec<String> {
    match (&option.domain, &option.default) {
        (Domain::Flag, _) => ["false", "false", "true"].map(String::from).into(),
        (Domain::Pipeline, _) => vec!["[shuffle|lz4]".into()],
        (Domain::Metrics, _) => vec!["[pearson(min=0.999)]".into()],
        (Domain::Text(choices), _) => choices.first().into_iter().chain(choices).cloned().collect(),
        (&Domain::Int(min, max), default) => {
            let usual = if let Some(Value::Int(default)) = default { *default } else { 8 };
            let usual = i128::from(usual.max(min.unwrap_or(i64::MIN)).min(max.unwrap_or(i64::MAX)));
            let (min, max) =
                (min.map_or(usual - 100, Into::into), max.map_or(usual + 100, Into::into));
            let others: Vec<_> = if max - min < FEW {
                (min..=max).collect()
            } else {
                let near = [min, min + 1, (min + usual) / 2, usual - 1, usual + 1];
                near.into_iter().chain([(usual + max) / 2, max - 1, max]).collect()
            };
            [usual].iter().chain(&others).map(i128::to_string).collect()
        }
        (&Domain::Real(min, max), default) => {
            let usual = if let Some(Value::Real(default)) = default { *default } else { 0.01 };
            let usual = usual.max(min.unwrap_or(f64::MIN)).min(max.unwrap_or(f64::MAX));
            let all = [Some(usual), min, Some(usual / 100.0), Some(usual * 100.0), max];
            all.into_iter().flatten().map(|value| format!("{value:?}")).collect()
        }
    }
}
