//! The one error type.

use std::fmt;

use crate::text::printable;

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

    #[doc(hidden)]
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    #[doc(hidden)]
    pub fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    #[doc(hidden)]
    pub fn corrupt(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    #[doc(hidden)]
    pub fn failed(message: impl fmt::Display) -> Self {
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
