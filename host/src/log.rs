//! Messages on standard error, for callers that can't return them.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

use h5zwasm_platform::PerProcess;
use h5zwasm_platform::process::write_stderr;

/// How many topics a process speaks about, so that a damaged file can't flood a job's log.
const MAX_TOPICS: usize = 1000;

/// Prints an error.
pub fn error(message: impl Display) {
    write_stderr(&format!("h5zwasm: error: {message}\n"));
}

/// Prints a warning, unless this process has already spoken on `topic`.
pub fn warn_once(topic: &str, message: impl Display) {
    if is_new(topic) {
        write_stderr(&format!("h5zwasm: warning: {message}\n"));
    }
}

/// Whether this is the process's first mention of `topic`.
pub fn is_new(topic: &str) -> bool {
    static TOPICS: PerProcess<Mutex<BTreeSet<String>>> = PerProcess::empty();
    let mut topics =
        TOPICS.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner);
    topics.len() < MAX_TOPICS && !topics.contains(topic) && topics.insert(topic.into())
}
