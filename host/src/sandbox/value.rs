//! The typed options that a compressor is given, and the open lists in which it answers.

/// An option's value.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the kinds are named as in the WIT interface")]
pub enum Value {
    Flag(bool),
    Int(i64),
    Real(f64),
    Text(String),
    Bytes(Vec<u8>),
}

/// Values by name, in order. A name may occur more than once.
pub type Options = Vec<(String, Value)>;

/// The first value under `key`.
pub fn find<'a>(options: &'a Options, key: &str) -> Option<&'a Value> {
    options.iter().find(|(name, _)| name == key).map(|(_, value)| value)
}

/// The positive integer under `key`.
pub fn count(options: &Options, key: &str) -> Option<usize> {
    if let Some(&Value::Int(int @ 1..)) = find(options, key) {
        usize::try_from(int).ok()
    } else {
        None
    }
}
