//! The one error type.

use std::fmt;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A spec or an argument is wrong, or doesn't suit the data.
    Invalid,
    /// A compressor is not installed, or its file can't be used.
    Unavailable,
    /// Stored data is damaged, or of a later format.
    Corrupt,
    /// A compressor failed or broke a rule.
    Failed,
    /// A compressor used up its CPU time.
    Timeout,
    /// The process has run out of memory.
    Memory,
    /// Reading or writing a file has failed.
    Io,
    /// The caller has asked to stop.
    Interrupted,
    /// All data is stored, but a compressor has failed, so some of it is not compressed.
    StoredRaw,
}

/// A failure, with a message for the user that names the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error with this message. Control codes in it are escaped, since parts of messages come
    /// from files and guests.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: printable(&message.to_string()) }
    }

    /// An allocation of `len` bytes has failed.
    pub fn no_memory(len: usize) -> Self {
        Self::new(ErrorKind::Memory, format_args!("there is no memory for {len} bytes"))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn corrupt(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    pub(crate) fn failed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// Puts `context` and a colon in front.
    pub fn within(self, context: impl fmt::Display) -> Self {
        Self::new(self.kind, format_args!("{context}: {self}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// The text with its control codes escaped, so that it is one line and can't drive a terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { result.extend(c.escape_default()) } else { result.push(c) }
    }
    result
}

/// At most `limit` characters of foreign text, fit to print.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    }
}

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
