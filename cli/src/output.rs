//! Text for the terminal.

use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use h5zwasm::{Error, ErrorKind, Result};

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

/// Lines up columns: the first `left` to the left, and the others to the right.
pub fn table(rows: &[Vec<String>], left: usize) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let cell = |(column, text): (usize, &String)| {
        let width = width(column).unwrap_or(0);
        if column < left { format!("{text:width$}") } else { format!("{text:>width$}") }
    };
    let line = |row: &Vec<String>| row.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ");
    rows.iter().map(|row| line(row).trim_end().into()).collect()
}

/// A path that can't drive a terminal.
pub fn shown(path: &Path) -> String {
    path.to_string_lossy().replace(char::is_control, "?")
}

/// One word for a POSIX shell.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:+,@".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
