//! How a compressor says no.

use std::fmt;

/// The result of any step of a compressor.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a sentence that reaches the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub(crate) kind: &'static str,
    pub(crate) message: String,
}

impl Error {
    /// An option, or a combination of them, is wrong.
    pub fn bad_option(message: impl fmt::Display) -> Self {
        Self { kind: "bad-option", message: message.to_string() }
    }

    /// The compressor can't take this type, shape or stream format.
    pub fn unsupported(message: impl fmt::Display) -> Self {
        Self { kind: "unsupported", message: message.to_string() }
    }

    /// The stream is not one that `encode` wrote.
    pub fn corrupt(message: impl fmt::Display) -> Self {
        Self { kind: "corrupt", message: message.to_string() }
    }

    /// Anything else.
    pub fn failed(message: impl fmt::Display) -> Self {
        Self { kind: "failed", message: message.to_string() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
