//! Messages that can't be returned to a caller. They go to standard error, or to the program's
//! sink.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::panic::Location;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};

use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Error, ErrorKind, Result};
use h5zwasm_platform::PerProcess;
use h5zwasm_platform::process::write_stderr;

/// How many topics each kind of message gets, so that a damaged file can't flood a job's log.
const MAX_TOPICS: usize = 1000;
/// How many of its own lines a compressor gets to show, unless the level is `info` or higher.
const MAX_GUEST_LINES: usize = 20;

/// How much a message matters. Each level is more talkative than those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogLevel {
    /// Something has failed, and no caller could be told.
    Error,
    /// Something has gone wrong at no cost to the data.
    Warning,
    /// What happens about once for each compressor or dataset.
    Info,
    /// What happens for each chunk.
    Debug,
}

type LogSink = Box<dyn Fn(LogLevel, &str) + Send + Sync>;
static SINK: OnceLock<LogSink> = OnceLock::new();

/// Sends this process's messages to `sink` instead of standard error. `H5ZWASM_LOG` still says
/// which.
///
/// Any thread may call the sink, which must not panic or call this crate. A process has one sink,
/// so a second call fails.
pub fn set_log_sink(sink: impl Fn(LogLevel, &str) + Send + Sync + 'static) -> Result<()> {
    SINK.set(Box::new(sink))
        .map_err(|_| Error::new(ErrorKind::Invalid, "there is a log sink already"))
}

/// Whether `H5ZWASM_LOG` asks for messages of this level.
fn is_shown(at: LogLevel) -> bool {
    Some(at) <= level()
}

fn level() -> Option<LogLevel> {
    static LEVEL: PerProcess<Option<LogLevel>> = PerProcess::empty();
    *LEVEL.get_or_init(|| {
        let text = std::env::var("H5ZWASM_LOG").unwrap_or_default();
        Some(match text.trim().to_ascii_lowercase().as_str() {
            "off" => return None,
            "error" => LogLevel::Error,
            "" | "warn" | "warning" => LogLevel::Warning,
            "info" => LogLevel::Info,
            "debug" | "trace" => LogLevel::Debug,
            _ => {
                let message = format_args!(
                    "ignoring H5ZWASM_LOG=\"{}\", which should be off, error, warn, info or debug",
                    excerpt(&text, 40)
                );
                deliver(LogLevel::Warning, None, message);
                LogLevel::Warning
            }
        })
    })
}

/// `guest` is the name of the compressor that has printed the message, if one has.
fn deliver(at: LogLevel, guest: Option<&str>, message: impl Display) {
    let text = match guest {
        Some(name) => format!("`{name}` says: {message}"),
        None => message.to_string(),
    };
    let label = match at {
        _ if guest.is_some() => "",
        LogLevel::Error => "error: ",
        LogLevel::Warning => "warning: ",
        LogLevel::Info => "info: ",
        LogLevel::Debug => "debug: ",
    };
    match SINK.get() {
        Some(sink) => sink(at, &text),
        None => write_stderr(&format!("h5zwasm: {label}{text}\n")),
    }
}

fn say(at: LogLevel, message: impl Display) {
    if is_shown(at) {
        deliver(at, None, message);
    }
}

/// Prints an error.
pub fn error(message: impl Display) {
    say(LogLevel::Error, message);
}

/// Prints an error, unless this process has printed the same one before.
#[track_caller]
pub fn error_once(message: impl Display) {
    say_once(LogLevel::Error, &message.to_string(), message);
}

/// Prints a warning, unless this process has already given this kind of warning on `topic`.
#[track_caller]
pub fn warn_once(topic: &str, message: impl Display) {
    say_once(LogLevel::Warning, topic, message);
}

/// Notes something, unless this process has noted the same before.
#[track_caller]
pub fn info_once(message: impl Display) {
    say_once(LogLevel::Info, &message.to_string(), message);
}

/// Notes something that happens about once for each compressor or dataset.
pub fn info(message: impl Display) {
    say(LogLevel::Info, message);
}

/// Says why the program is about to wait. A terminal is told so even at the default level.
pub fn wait(message: impl Display) {
    if is_shown(LogLevel::Info) {
        deliver(LogLevel::Info, None, message);
    } else if is_shown(LogLevel::Warning) && SINK.get().is_none() && io::stderr().is_terminal() {
        write_stderr(&format!("h5zwasm: {message}...\n"));
    }
}

/// Notes something that happens for each chunk.
pub fn debug(message: impl Display) {
    say(LogLevel::Debug, message);
}

/// Each place in the code that calls this is one kind of message, and has topics of its own. So a
/// flood of one kind silences no other.
#[track_caller]
fn say_once(at: LogLevel, topic: &str, message: impl Display) {
    static KINDS: PerProcess<Mutex<HashMap<&Location, HashSet<String>>>> = PerProcess::empty();
    if !is_shown(at) {
        return;
    }
    let mut kinds =
        KINDS.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner);
    let topics = kinds.entry(Location::caller()).or_default();
    if topics.len() >= MAX_TOPICS && is_shown(LogLevel::Info) {
        topics.clear();
    }
    if topics.len() > MAX_TOPICS || topics.contains(topic) {
        return;
    }
    topics.insert(topic.into());
    let is_last = topics.len() > MAX_TOPICS;
    drop(kinds);
    say(at, message);
    if is_last {
        let notice = format_args!(
            "there have been over {MAX_TOPICS} messages like the last, and no more of that kind are \
             shown. H5ZWASM_LOG=info shows all"
        );
        say(at, notice);
    }
}

/// What one compressor prints.
pub(crate) struct GuestLog {
    name: String,
    lines: AtomicUsize,
}

impl GuestLog {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), lines: AtomicUsize::new(0) }
    }

    pub fn write(&self, text: &[u8]) {
        if !is_shown(LogLevel::Warning) {
            return;
        }
        for line in String::from_utf8_lossy(text).lines() {
            let before = self.lines.fetch_add(1, Relaxed);
            if before < MAX_GUEST_LINES || is_shown(LogLevel::Info) {
                deliver(LogLevel::Warning, Some(&self.name), excerpt(line, 1000));
            } else if before == MAX_GUEST_LINES {
                deliver(
                    LogLevel::Warning,
                    Some(&self.name),
                    "(more, which H5ZWASM_LOG=info shows)",
                );
            }
        }
    }
}
