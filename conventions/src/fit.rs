//! Deciding whether a dataset gets a lossy spec, and adding what must stay exact to it.

use h5zwasm_format::spec::items;
use h5zwasm_format::{Element, ErrorKind, Result, Spec, number};

use crate::bounds::{Conversion, Obstacle};
use crate::spelling::spell;
use crate::{Compressors, Piece, Reason, Variable, roles, sample};

/// A fill value this large is out of reach of any data under an absolute bound.
const HUGE: f64 = 1e30;

/// What becomes of a dataset under a spec.
#[derive(Debug, PartialEq)]
pub enum Decision {
    /// The spec loses nothing here, and is used as it is.
    Lossless,
    /// It gets the spec in this form.
    Lossy(Fitted),
    /// It stays exact, since the user hasn't named it.
    Spared(Reason),
    /// The spec can't be used on it, for this reason.
    Unfit(String),
}

/// A lossy spec for one dataset's stored values.
#[derive(Debug, PartialEq)]
pub struct Fitted {
    /// With the dataset's fill values and thresholds.
    pub spec: Spec,
    /// With only what the user has asked for.
    asked: Spec,
    /// What the user has asked for that holds only for the values as their encoding leaves them.
    pub warning: Option<String>,
}

impl Fitted {
    /// Whether values that are stored under this spec would gain nothing but error from a second
    /// pass.
    pub fn is_met_by(&self, old: &Spec, complete: impl Fn(&Spec) -> Result<Spec>) -> Result<bool> {
        let plain = |spec: &Spec| spec.without_option("fill").without_option("host-fill");
        let fills = |spec: &Spec| -> Vec<f64> {
            spec.option("fill")
                .into_iter()
                .flat_map(items)
                .filter_map(|it| it.parse().ok())
                .collect()
        };
        let has_fills =
            fills(&self.asked).iter().all(|fill| fill.is_nan() || fills(old).contains(fill));
        let specs = [complete(&self.spec)?, complete(&self.asked)?];
        Ok(has_fills && specs.iter().any(|it| plain(it) == plain(old)))
    }
}

/// Decides on one dataset. One that `is_named` gets a lossy spec whatever it holds.
///
/// `read` is called only if the values matter. It returns the boxes that it has read, which should
/// be [`crate::pieces_of`] the shape, and their values. An error means that not even a lossless
/// spec would give the user what they have asked for.
pub fn decide(
    spec: &Spec,
    variable: &Variable,
    is_named: bool,
    compressors: &dyn Compressors,
    read: impl FnOnce() -> Result<(Vec<Piece>, Vec<f64>)>,
) -> Result<Decision> {
    let reason = roles::reason(variable).filter(|_| !is_named);
    variable.check_encoding()?;
    let conversion = Conversion { variable, compressors };
    let mut asked = spec.clone();
    let converted = conversion.spec(&mut asked);
    // Thresholds in physical units need not be values of the stored type.
    let tried = if converted.is_ok() { &asked } else { &spec.without_option("threshold") };
    match (verdict(compressors, tried)?, reason, converted) {
        // Not even storing it without loss would keep the bound.
        (.., Err(Obstacle::UsedUp(error))) if variable.change().abs > 0.0 => return Err(error),
        (Ok(false), ..) => return Ok(Decision::Lossless),
        (_, Some(reason), _) => return Ok(Decision::Spared(reason)),
        (Err(cause), ..) | (.., Err(Obstacle::Unfit(cause))) => return Ok(Decision::Unfit(cause)),
        (.., Err(Obstacle::UsedUp(error))) => return Err(error),
        (Ok(true), None, Ok(())) => {}
    }
    let (Some(element), None) = (variable.element, obstacle(variable)) else {
        return Ok(Decision::Unfit(obstacle(variable).unwrap_or("it holds no numbers".into())));
    };
    if !is_named {
        let (pieces, values) = read()?;
        if let Some(reason) = sample::reason(variable, &pieces, values) {
            return Ok(Decision::Spared(reason));
        }
    }
    let warning = spec.option("threshold").and_then(|list| variable.blurs_threshold(list));
    let spec = with_marks(&asked, variable, element, compressors);
    Ok(verdict(compressors, &spec)?
        .map_or_else(Decision::Unfit, |_| Decision::Lossy(Fitted { spec, asked, warning })))
}

/// Whether the spec is lossy, or else why it doesn't take the dataset.
fn verdict(compressors: &dyn Compressors, spec: &Spec) -> Result<Result<bool, String>> {
    match compressors.is_lossy(spec) {
        Err(error) if error.kind() == ErrorKind::Invalid => Ok(Err(error.to_string())),
        answer => answer.map(Ok),
    }
}

/// Why no bound on the stored values would hold for the physical ones.
fn obstacle(variable: &Variable) -> Option<String> {
    if variable.is_reinterpreted() {
        return Some("no bound can be kept on values that `_Unsigned` gives another type".into());
    }
    let scale = variable.number("scale_factor").filter(|scale| !scale.is_normal())?;
    Some(format!("the scale_factor is {scale}, so a bound has no meaning"))
}

fn with_marks(
    spec: &Spec,
    variable: &Variable,
    element: Element,
    compressors: &dyn Compressors,
) -> Spec {
    let name = &spec.stages[0].name;
    // A spec names the fill values because `nccopy` drops HDF5's own. But older tools take only
    // short specs, so one is left out if it is safe in such a copy too.
    let is_absolute = ["pw_rel", "digits"].iter().all(|it| spec.option(it).is_none())
        && ["abs", "rel"].iter().any(|it| spec.option(it).is_some());
    let is_safe = |marker: &Vec<u8>| {
        is_absolute
            && variable.fill.as_ref() == Some(marker)
            && number::value(element, marker).abs() >= HUGE
    };
    let mut markers = variable.markers();
    markers.retain(|marker| !is_safe(marker));

    let mut spec = spec.clone();
    for (option, values) in [("fill", markers), ("threshold", variable.thresholds())] {
        let option =
            if compressors.declares(name, option) { &format!("host-{option}") } else { option };
        let mut list: Vec<String> =
            spec.option(option).into_iter().flat_map(items).map(Into::into).collect();
        let given = list.len();
        for value in values {
            if list.iter().all(|text| number::parse(element, text).as_ref() != Some(&value)) {
                list.push(spell(element, &value));
            }
        }
        if list.len() > given {
            spec = spec.with_option(option, &list.join(","));
        }
    }
    spec
}
