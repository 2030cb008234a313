//! Making text from files, users and compressors safe to print.

/// The text with its control codes escaped, so that it is one line and can't drive a terminal.
pub fn printable(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { result.extend(c.escape_default()) } else { result.push(c) }
    }
    result
}

/// The first `limit` characters of a text, made [`printable`], and "..." if there are more.
pub fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    }
}
