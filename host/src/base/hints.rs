//! Guessing what a user meant by a name that doesn't exist.

/// " Did you mean `x`?" for the candidate nearest to `name`, or nothing if all are far from it.
pub(crate) fn did_you_mean<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> String {
    candidates
        .into_iter()
        .map(|candidate| (strsim::damerau_levenshtein(name, candidate), candidate))
        .filter(|(distance, candidate)| 2 * distance <= name.len().max(candidate.len()) + 1)
        .min()
        .map_or_else(String::new, |(_, nearest)| format!(" Did you mean `{nearest}`?"))
}
