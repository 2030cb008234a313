//! Telling from names and attributes that a dataset is no measured field, and so must stay exact.
//!
//! Taking data for a coordinate only costs space, so in doubt these rules say that it is one.

use std::collections::BTreeSet;
use std::fmt;

use crate::Variable;

/// These attributes list datasets that place other data in space or time, or that weigh it.
const LISTINGS: [&str; 13] = [
    "coordinates",
    "bounds",
    "climatology",
    "formula_terms",
    "cell_measures",
    "grid_mapping",
    "coordinate_interpolation",
    "interpolation_parameters",
    "bounds_tie_points",
    "nodes",
    "axes",
    "depends_on",
    "_index",
];
/// So do those with these endings, such as UGRID's `face_coordinates`.
const ENDINGS_OF_LISTINGS: [&str; 2] = ["_coordinates", "_connectivity"];

/// These attributes mark the dataset that has them as a coordinate.
const MARKS_OF_COORDINATES: [&str; 4] =
    ["axis", "_CoordinateAxisType", "transformation_type", "cartesian_axis"];
const MARKS_OF_FLAGS: [&str; 3] = ["flag_values", "flag_masks", "flag_meanings"];
/// CF's ragged arrays, gathering and meshes.
const MARKS_OF_INDEXES: [&str; 5] =
    ["compress", "instance_dimension", "sample_dimension", "cf_role", "start_index"];

/// Besides those that end in `_coordinate`.
const STANDARD_NAMES: [&str; 13] = [
    "latitude",
    "longitude",
    "time",
    "grid_latitude",
    "grid_longitude",
    "forecast_reference_time",
    "forecast_period",
    "altitude",
    "height",
    "depth",
    "cell_area",
    "ocean_volume",
    "model_level_number",
];
/// The words for latitude and longitude in a dataset's own name.
const PLACES: [&str; 6] = ["lat", "lon", "lats", "lons", "latitude", "longitude"];
/// Models put one of these letters before `lat`, `lon` or `long` for each of their grids.
const GRID_LETTERS: &str = "cgprtuvxy";

/// Why a dataset stays exact unless the user names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It is neither floating-point nor about to be packed.
    NoFloat,
    /// Its name or an attribute says so.
    Coordinate,
    /// Its units count from a date.
    Times,
    /// Its attributes say so.
    Flags,
    /// Its name or an attribute says so.
    Index,
    /// Its values are sorted or evenly spaced.
    LikeAxis,
    /// Its values are a few whole numbers.
    LikeFlags,
    /// It holds complex numbers, whose phase a bound on the parts doesn't keep.
    Complex,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoFloat => "it isn't floating-point",
            Self::Coordinate => "it is a coordinate",
            Self::Times => "it holds times",
            Self::Flags => "it holds flags",
            Self::Index => "it is part of an index",
            Self::LikeAxis => "it is sorted or evenly spaced, like an axis",
            Self::LikeFlags => "it holds only a few whole numbers, like flags",
            Self::Complex => "it holds complex numbers",
        })
    }
}

/// Whether an attribute's value lists coordinates.
pub fn is_listing(attribute: &str) -> bool {
    LISTINGS.contains(&attribute) || ENDINGS_OF_LISTINGS.iter().any(|it| attribute.ends_with(it))
}

/// The names that a file's attributes give to coordinates. A name counts in every group.
#[derive(Default)]
pub struct Listed(pub BTreeSet<String>);

impl Listed {
    /// Takes note of any object's attribute. Only one that [is a listing](is_listing) needs its
    /// text.
    pub fn add(&mut self, attribute: &str, text: &str) {
        if is_listing(attribute) {
            let words = text.split([' ', ',', ':', '[', ']', '"', '\'', '\t', '\r', '\n']);
            self.0.extend(words.chain([text]).map(|word| last_name(word).into()));
        }
        // NeXus has one of these for each axis.
        self.0.extend(attribute.strip_suffix("_indices").map(Into::into));
    }

    /// Whether the dataset with these paths is among them.
    pub fn contains(&self, paths: &[String]) -> bool {
        paths.iter().any(|path| self.0.contains(last_name(path)))
    }
}

/// The name that a path ends with.
pub fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The reason that needs no look at the values, if there is one.
pub(crate) fn reason(variable: &Variable) -> Option<Reason> {
    let has_any = |marks: &[&str]| marks.iter().any(|mark| variable.has(mark));
    // Values that are yet to be packed or rounded are floats for now.
    let is_float = variable.element.is_some_and(|it| it.is_float() || variable.is_to_be_rounded());
    let reasons = [
        (variable.is_coordinate(), Reason::Coordinate),
        (has_any(&MARKS_OF_FLAGS), Reason::Flags),
        (!is_float, Reason::NoFloat),
        (variable.is_complex, Reason::Complex),
        (variable.text("units").to_ascii_lowercase().contains(" since "), Reason::Times),
        (has_any(&MARKS_OF_INDEXES) || variable.paths.iter().any(|it| is_index(it)), Reason::Index),
    ];
    reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
}

impl Variable {
    /// Whether its name or an attribute says that it places other data in space or time.
    pub fn is_coordinate(&self) -> bool {
        let [standard_name, units] =
            ["standard_name", "units"].map(|it| self.text(it).trim().to_ascii_lowercase());
        let direction =
            units.strip_prefix("degree").map(|it| it.trim_start_matches(['s', '_', ' ']));
        self.is_listed
            || self.paths.iter().any(|path| is_name_of_coordinate(last_name(path)))
            || MARKS_OF_COORDINATES.iter().any(|mark| self.has(mark))
            || self.text("CLASS") == "DIMENSION_SCALE"
            || STANDARD_NAMES.contains(&&*standard_name)
            || standard_name.ends_with("_coordinate")
            || matches!(direction, Some("north" | "east" | "south" | "west" | "n" | "e"))
    }
}

/// Such as `lat2d`, `grid_center_lat`, `lonCell`, `XLONG_U` and `time_bnds`.
fn is_name_of_coordinate(name: &str) -> bool {
    let mut spaced = String::new();
    for (letter, before) in name.chars().zip(" ".chars().chain(name.chars())) {
        spaced.extend((letter.is_uppercase() && before.is_lowercase()).then_some(' '));
        spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
    }
    let words: Vec<_> = spaced.split_whitespace().collect();
    let is_place = |word: &&str| {
        let rest = word.strip_prefix(|letter| GRID_LETTERS.contains(letter));
        PLACES.contains(word) || matches!(rest, Some("lat" | "lon" | "long"))
    };
    words.iter().any(is_place) || matches!(words[..], ["time" | "long"] | [.., "bnds" | "bounds"])
}

/// Whether a path leads to an index of PyTables, the labels of pandas' frames, or the structure of
/// a sparse matrix.
fn is_index(path: &str) -> bool {
    let plain = last_name(path).replace(|letter: char| letter.is_ascii_digit(), "");
    let numbered = ["axis", "block_items"].contains(&&*plain) && plain != last_name(path);
    path.split('/').rev().skip(1).any(|group| group.starts_with("_i_"))
        || numbered
        || [
            "index",
            "_index",
            "indices",
            "indptr",
            "axis_level",
            "index_level",
            "block_items_level",
        ]
        .contains(&&*plain)
}
