//! A verification as one web page that needs no other file. The macro escapes all text in it.

mod charts;
mod maps;
mod plane;

use std::path::Path;

use h5zwasm::{Result, Runtime, log};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Arguments;
use super::provenance::filtering_since;
use super::report::{Accuracy, Entry, Fault, Report, Tally};
use crate::filtering::Filtering;
use crate::hdf5::{Dataset, File, Node};
use crate::output::{count, printable, shown};
use crate::{conventions, files};
use plane::Plane;

const STYLE: &str = include_str!("style.css");

pub fn write(
    path: &Path,
    arguments: &Arguments,
    tally: &Tally,
    sections: impl IntoIterator<Item = Markup>,
) -> Result<()> {
    // The page is for publishing, so it doesn't tell where the files lie.
    let name = |path: &Path| shown(path.file_name().unwrap_or(path.as_os_str()).as_ref());
    let (copy, original) = (name(&arguments.file), arguments.against.as_deref().map(name));
    let (class, verdict) = match tally {
        Tally { faults: faults @ 1.., .. } => {
            ("bad", format!("It has {}.", count(*faults, "fault")))
        }
        Tally { unchecked: 1.., .. } => ("bad", "Some of it could not be checked.".into()),
        Tally { unjudged: 1.., .. } => ("open", "Some errors were held to no bound.".into()),
        _ => ("good", "Every guarantee holds.".into()),
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { "Verification of " (copy) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { "Verification of " (copy) }
                p.verdict.(class) { (verdict) }
                p {
                    "h5zwasm " (env!("CARGO_PKG_VERSION")) " has compared " (count(tally.datasets, "dataset"))
                    " with their originals in " q { (original.unwrap_or_default()) } ". A guarantee that is a plain \
                    number is the greatest error of any value. No value reaches, leaves or crosses one \
                    that it " q { "keeps" } ". The tables cover all valid values, \
                    in physical units. Where a number has changed, they give it before and after. The \
                    figures show one plane of a dataset, with its first row at the bottom and missing \
                    values in grey."
                }
                @for section in sections { (section) }
            }
        }
    };
    files::write(path, page.into_string()).map(drop)
}

/// The part for a file that couldn't be looked into.
pub fn failure(path: &Path, cause: &str) -> Markup {
    html! { section { h2 { (shown(path)) } p.bad { (printable(cause)) } } }
}

/// The part for one file.
pub fn section(path: &Path, report: &Report) -> Markup {
    let standing = |entry: &Entry| {
        let mut faults =
            report.findings.iter().filter(|it| it.path == entry.path).map(|it| it.fault);
        match (faults.clone().any(|it| it != Fault::Unchecked), faults.next(), entry.caveat()) {
            (true, ..) => ("bad", "no".into()),
            (_, Some(_), _) => ("bad", "not checked".into()),
            (.., caveat) if !caveat.is_empty() => ("open", caveat),
            _ if entry.accuracy.is_none() => ("", "-".into()),
            _ => ("good", "yes".to_owned()),
        }
    };
    html! {
        section {
            h2 { (shown(path)) }
            @for finding in &report.findings {
                p.bad { (printable(&format!("{}: {}: {}", finding.fault.name(), finding.path, finding.cause))) }
            }
            @if !report.entries.is_empty() {
                div.scrolling { table {
                    tr { th { "dataset" } th { "guarantee" } th { "held" } @for it in Accuracy::HEADINGS { th.number { (it) } } }
                    @for entry in &report.entries {
                        @let (class, held) = standing(entry);
                        @let errors = entry.errors();
                        tr {
                            td { (printable(&entry.path)) }
                            td { (printable(&entry.guarantee)) }
                            td.(class) { (printable(&held)) }
                            @for cell in errors.map(|it| it.cells()).unwrap_or_default() { td.number { (cell) } }
                        }
                    }
                } }
            }
            @for entry in &report.entries {
                @if let Some(figures) = &entry.figures { h3 { (printable(&entry.path)) } (figures) }
            }
        }
    }
}

/// Gives an entry what only the page shows. A dataset that can't be opened has a finding already.
pub fn illustrate(
    runtime: &Runtime,
    entry: &mut Entry,
    (file, node): (&File, &Node),
    original: Option<(&File, &Node)>,
) {
    let Ok(new) = file.dataset_at(node.address) else { return };
    let variable = conventions::variable(&new).unwrap_or_default();
    let old = original.map(|(file, twin)| file.dataset_at(twin.address));
    let filtering = old.iter().flatten().find_map(|old| filtering_since(runtime, &new, old).ok());
    let filtering = filtering.unwrap_or_else(|| Filtering::of(runtime, &new));
    entry.guarantee = filtering.guarantee(new.storage, &variable);
    let (Some(old), Some(_)) = (old, entry.errors()) else { return };
    match old.and_then(|old| figures(&old, &new)) {
        Ok(figures) => entry.figures = Some(figures),
        Err(error) => {
            log::warn_once(node.path(), format_args!("no figures for {}: {error}", node.path()))
        }
    }
}

/// The original, the error's map and histogram, and the spectra, for one plane of a dataset.
fn figures(old: &Dataset, new: &Dataset) -> Result<Markup> {
    let plane = Plane::of(old, new)?;
    let all = [
        ("Original", maps::original(&plane)?),
        ("Error", maps::error(&plane)?),
        ("Histogram of the errors", charts::histogram(&plane)?),
        ("Power spectra", charts::spectra(&plane)?),
    ];
    Ok(html! {
        p.place { (plane.place) }
        div.figures { @for (title, picture) in all { figure { figcaption { (title) } (picture) } } }
    })
}
