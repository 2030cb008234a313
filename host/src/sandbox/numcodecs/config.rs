//! A codec's JSON Schema as options for specs, and a spec's options as the codec's configuration.

use std::collections::BTreeMap;

use h5zwasm_format::spec::is_name;
use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Error, Layout, Result};
use serde_json::{Map, Value as Json};

use crate::sandbox::{Domain, OptionInfo, Options, Value, value};

/// The most parts of a schema that are looked at, since its references may go in circles.
const MAX_PARTS: usize = 1000;

/// How a known codec takes an absolute error bound.
struct Bound {
    id: &'static str,
    /// The key that chooses the mode, and its value.
    mode: [&'static str; 2],
    /// The key of the bound.
    key: &'static str,
    /// The least and the greatest bound that it can hold.
    range: [f64; 2],
}

const ANY: [f64; 2] = [0.0, f64::MAX];
const SINGLE: [f64; 2] = [f32::MIN_POSITIVE as f64, f32::MAX as f64];
const BOUNDS: [Bound; 5] = [
    Bound { id: "ebcc.rs", mode: ["residual", "absolute"], key: "error", range: SINGLE },
    Bound { id: "sperr.rs", mode: ["mode", "pwe"], key: "pwe", range: ANY },
    Bound { id: "sz3.rs", mode: ["eb_mode", "abs"], key: "eb_abs", range: ANY },
    Bound { id: "zfp.rs", mode: ["mode", "fixed-accuracy"], key: "tolerance", range: ANY },
    Bound { id: "zfp-classic.rs", mode: ["mode", "fixed-accuracy"], key: "tolerance", range: ANY },
];

/// What a setting says about the values that come back.
pub enum Loss {
    None,
    Bounded,
    Unknown,
}

pub struct Configurator {
    schema: Json,
    /// The codec's own options, each with whether its text is JSON.
    own: BTreeMap<String, (OptionInfo, bool)>,
    bound: Option<&'static Bound>,
}

impl Configurator {
    pub fn new(id: &str, schema: &str) -> Result<Self> {
        let schema: Json = serde_json::from_str(schema)
            .map_err(|error| Error::unavailable(format_args!("its schema is no JSON: {error}")))?;
        // Each mode of a codec has a part of its own, and several may have the same property.
        let mut properties = BTreeMap::<&str, Vec<&Json>>::new();
        for part in parts(&schema, vec![&schema]) {
            for (name, property) in part["properties"].as_object().into_iter().flatten() {
                properties.entry(name).or_default().push(property);
            }
        }
        properties.retain(|name, _| is_name(name) && !matches!(*name, "abs" | "lossless"));
        let is_required = |name: &str| {
            schema["required"].as_array().is_some_and(|all| all.contains(&name.into()))
        };
        let describe = |(name, forms): (&str, _)| {
            let forms = parts(&schema, forms);
            let help = forms.iter().find_map(|it| it["description"].as_str()?.split("\n\n").next());
            let (domain, is_json) =
                domain_of(&forms).map_or((Domain::Text(Vec::new()), true), |it| (it, false));
            let option = option(name, help.unwrap_or_default(), domain);
            (name.into(), (OptionInfo { required: is_required(name), ..option }, is_json))
        };
        let own = properties.into_iter().map(describe).collect();
        Ok(Self { own, bound: BOUNDS.iter().find(|bound| bound.id == id), schema })
    }

    /// The version of the codec's format, if the schema tells.
    pub fn version(&self) -> &str {
        self.schema["properties"]["_version"]["default"].as_str().unwrap_or("unversioned")
    }

    /// SZ3 and zfp take four axes, and the other known codecs gain nothing from more.
    pub fn max_rank(&self) -> usize {
        if self.bound.is_some() { 4 } else { Layout::MAX_RANK }
    }

    pub fn options(&self) -> Vec<OptionInfo> {
        let abs = self.bound.map(|Bound { range: [min, max], .. }| {
            let max = Some(*max).filter(|max| *max < f64::MAX);
            option("abs", "The greatest error of any value", Domain::Real(Some(*min), max))
        });
        let lossless =
            option("lossless", "Says that it loses nothing, which is checked", Domain::Flag);
        abs.into_iter().chain([lossless]).chain(self.own.values().map(|it| it.0.clone())).collect()
    }

    /// The configuration for options that have been checked against [`Self::options`].
    pub fn configure(&self, options: &Options) -> Result<(String, Loss)> {
        let mut config = Map::new();
        for (name, value) in options {
            let Some((_, is_json)) = self.own.get(name) else { continue };
            let value = match value {
                Value::Flag(flag) => Json::from(*flag),
                Value::Int(int) => Json::from(*int),
                Value::Real(real) => Json::from(*real),
                // A bare word stands for a string, where the schema allows those among others.
                Value::Text(text) if *is_json && let Ok(json) = text.parse() => json,
                Value::Text(text) => Json::from(&**text),
                Value::Bytes(_) => continue,
            };
            config.insert(name.clone(), value);
        }
        let is_lossless = value::find(options, "lossless") == Some(&Value::Flag(true));
        let loss = match (value::find(options, "abs"), self.bound) {
            (Some(&Value::Real(abs)), Some(&Bound { mode: [mode, name], key, .. })) => {
                let rival = [mode, key].into_iter().find(|it| config.contains_key(*it));
                if let Some(rival) = rival.or(is_lossless.then_some("lossless")) {
                    return Err(Error::invalid(format_args!(
                        "it takes an error bound or `{rival}`, not both"
                    )));
                }
                config.extend([(mode.into(), name.into()), (key.into(), abs.into())]);
                Loss::Bounded
            }
            _ if is_lossless => Loss::None,
            _ => Loss::Unknown,
        };
        Ok((Json::from(config).to_string(), loss))
    }
}

/// What a codec has told of its configuration, without the id, which it would refuse to take back.
pub fn without_id(config: &str) -> Result<String> {
    let mut config: Map<String, Json> = serde_json::from_str(config)
        .map_err(|error| Error::failed(format_args!("its configuration is no JSON: {error}")))?;
    config.remove("id");
    Ok(Json::from(config).to_string())
}

fn option(name: &str, help: &str, domain: Domain) -> OptionInfo {
    let help = excerpt(&help.split_whitespace().collect::<Vec<_>>().join(" "), 200);
    OptionInfo { name: name.into(), help, domain, default: None, required: false }
}

/// These parts of a schema, with all that they refer to or are combined from.
fn parts<'a>(schema: &'a Json, mut found: Vec<&'a Json>) -> Vec<&'a Json> {
    let mut next = 0;
    while let Some(&part) = found.get(next).filter(|_| found.len() < MAX_PARTS) {
        let target = part["$ref"].as_str().and_then(|it| schema.pointer(it.strip_prefix('#')?));
        let lists = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| part[key].as_array());
        found.extend(target.into_iter().chain(lists.flatten()));
        next += 1;
    }
    found
}

/// The domain of a property, if all its forms have one plain type. The codec checks the limits.
fn domain_of(forms: &[&Json]) -> Option<Domain> {
    let typed: Vec<_> = forms.iter().filter(|form| !form["type"].is_null()).collect();
    let kind = typed.first()?["type"].as_str()?;
    Some(match kind {
        _ if typed.iter().any(|form| form["type"] != kind) => return None,
        "boolean" => Domain::Flag,
        "integer" => Domain::Int(None, None),
        "number" => Domain::Real(None, None),
        "string" => {
            let listed = |form: &&&Json| match (form["const"].as_str(), form["enum"].as_array()) {
                (Some(word), _) => Some(vec![word.to_owned()]),
                (_, words) => words?.iter().map(|word| word.as_str().map(Into::into)).collect(),
            };
            let choices: Option<Vec<Vec<String>>> = typed.iter().map(listed).collect();
            Domain::Text(choices.unwrap_or_default().concat())
        }
        _ => return None,
    })
}
