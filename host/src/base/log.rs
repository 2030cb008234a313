//! Messages on standard error, for callers that can't return them.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::panic::Location;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use h5zwasm_format::text::excerpt;
use h5zwasm_platform::PerProcess;
use h5zwasm_platform::process::write_stderr;

/// How many topics each kind of message gets, so that a damaged file can't flood a job's log.
const MAX_TOPICS: usize = 1000;
/// How many of its own lines a compressor gets to show, unless the level is `info` or higher.
const MAX_GUEST_LINES: usize = 20;

/// How much is said. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Off,
    Error,
    Warning,
    Info,
    Debug,
}

fn level() -> Level {
    static LEVEL: PerProcess<Level> = PerProcess::empty();
    *LEVEL.get_or_init(|| {
        let text = std::env::var("H5ZWASM_LOG").unwrap_or_default();
        match text.trim().to_ascii_lowercase().as_str() {
            "off" => Level::Off,
            "error" => Level::Error,
            "" | "warn" | "warning" => Level::Warning,
            "info" => Level::Info,
            "debug" | "trace" => Level::Debug,
            _ => {
                write_stderr(&format!(
                    "h5zwasm: warning: ignoring H5ZWASM_LOG=\"{}\", which should be off, error, \
                     warn, info or debug\n",
                    excerpt(&text, 40)
                ));
                Level::Warning
            }
        }
    })
}

fn say(at: Level, label: &str, message: impl Display) {
    if at <= level() {
        write_stderr(&format!("h5zwasm: {label}: {message}\n"));
    }
}

/// Prints an error.
pub fn error(message: impl Display) {
    say(Level::Error, "error", message);
}

/// Prints an error, unless this process has printed the same one before.
#[track_caller]
pub fn error_once(message: impl Display) {
    say_once(Level::Error, "error", &message.to_string(), message);
}

/// Prints a warning, unless this process has already given this kind of warning on `topic`.
#[track_caller]
pub fn warn_once(topic: &str, message: impl Display) {
    say_once(Level::Warning, "warning", topic, message);
}

/// Notes something, unless this process has noted the same before.
#[track_caller]
pub fn info_once(message: impl Display) {
    say_once(Level::Info, "info", &message.to_string(), message);
}

/// Notes something that happens about once for each compressor or dataset.
pub fn info(message: impl Display) {
    say(Level::Info, "info", message);
}

/// Notes something that happens for each chunk.
pub fn debug(message: impl Display) {
    say(Level::Debug, "debug", message);
}

/// Each place in the code that calls this is one kind of message, and has topics of its own. So a
/// flood of one kind silences no other.
#[track_caller]
fn say_once(at: Level, label: &str, topic: &str, message: impl Display) {
    static KINDS: PerProcess<Mutex<HashMap<&Location, HashSet<String>>>> = PerProcess::empty();
    if at > level() {
        return;
    }
    let mut kinds =
        KINDS.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner);
    let topics = kinds.entry(Location::caller()).or_default();
    if topics.len() >= MAX_TOPICS && level() >= Level::Info {
        topics.clear();
    }
    if topics.len() > MAX_TOPICS || topics.contains(topic) {
        return;
    }
    topics.insert(topic.into());
    let is_last = topics.len() > MAX_TOPICS;
    drop(kinds);
    say(at, label, message);
    if is_last {
        let notice = format_args!(
            "there have been over {MAX_TOPICS} messages like the last, and no more of that kind are \
             shown. H5ZWASM_LOG=info shows all"
        );
        say(at, label, notice);
    }
}

/// What one compressor prints.
pub(crate) struct GuestLog {
    label: String,
    lines: AtomicUsize,
}

impl GuestLog {
    pub fn new(name: &str) -> Self {
        Self { label: format!("`{name}` says"), lines: AtomicUsize::new(0) }
    }

    pub fn write(&self, text: &[u8]) {
        for line in String::from_utf8_lossy(text).lines() {
            let before = self.lines.fetch_add(1, Relaxed);
            if before < MAX_GUEST_LINES || level() >= Level::Info {
                say(Level::Warning, &self.label, excerpt(line, 1000));
            } else if before == MAX_GUEST_LINES {
                say(Level::Warning, &self.label, "(more, which H5ZWASM_LOG=info shows)");
            }
        }
    }
}
