//! Text for the terminal, and JSON for programs.

use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use h5zwasm::{Error, ErrorKind, Result};
pub use h5zwasm_conventions::rounded;
use h5zwasm_platform::shell;
use serde::Serialize;

/// An error that the user can mend.
pub fn problem(message: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// Prints lines on standard output. A reader that has left is no error.
pub fn print(lines: impl IntoIterator<Item = impl Display>) -> Result<()> {
    match lines.into_iter().try_for_each(|line| writeln!(io::stdout(), "{line}")) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(problem(format_args!("can't write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Prints a report with its keys in alphabetical order. Released keys never change.
///
/// JSON allows the control codes from 127 up in strings, so those are escaped here.
pub fn print_json(report: &impl Serialize) -> Result<()> {
    let value = serde_json::to_value(report).map_err(problem)?;
    let mut text = String::new();
    for c in format!("{value:#}").chars() {
        if c != '\n' && c.is_control() {
            text += &format!("\\u{:04x}", c as u32);
        } else {
            text.push(c);
        }
    }
    print([text])
}

/// Lines up columns: the first `left` to the left, and the others to the right.
pub fn table(rows: &[Vec<String>], left: usize) -> Vec<String> {
    table_with_notes(rows, left..usize::MAX)
}

/// The same, where only the columns of `numbers` go to the right.
pub fn table_with_notes(rows: &[Vec<String>], numbers: Range<usize>) -> Vec<String> {
    let rows: Vec<Vec<_>> =
        rows.iter().map(|row| row.iter().map(|it| printable(it)).collect()).collect();
    // One very long name doesn't widen every line.
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count().min(100)).max();
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).filter_map(width).collect();
    let cell = |(column, text): (usize, &String)| {
        let width = widths[column];
        if numbers.contains(&column) { format!("{text:>width$}") } else { format!("{text:width$}") }
    };
    let line = |row: &Vec<String>| row.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ");
    rows.iter().map(|row| line(row).trim_end().into()).collect()
}

/// Text that can't drive a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "?")
}

/// A path that can't drive a terminal.
pub fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// One word for the shell that people use on this system.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    let is_plain = shell::posix_word(&word) == word && !word.contains([',', '@']);
    match shell::IS_POWERSHELL && !is_plain {
        true => shell::powershell_word(&word),
        false => shell::posix_word(&word),
    }
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The start of a list, and how long the rest is.
pub fn some_of(items: &[String]) -> String {
    let first = printable(&items[..items.len().min(3)].join(", "));
    if items.len() > 3 { format!("{first} and {} more", items.len() - 3) } else { first }
}

pub fn size(bytes: u64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.into_iter().find(|(unit, _)| bytes as f64 >= *unit) {
        Some((unit, name)) => format!("{:.1} {name}", bytes as f64 / unit),
        None => format!("{bytes} B"),
    }
}

pub fn ratio(bytes: u64, stored: u64) -> String {
    if stored == 0 { "-".into() } else { format!("{:.2}", bytes as f64 / stored as f64) }
}

pub fn shape(extents: &[u64]) -> String {
    let extents: Vec<_> = extents.iter().map(u64::to_string).collect();
    if extents.is_empty() { "scalar".into() } else { extents.join("x") }
}

/// To four digits.
pub fn number(value: f64) -> String {
    rounded(value, 4)
}
