//! Text for the system's shells.

/// Whether people here type into PowerShell, and not into a POSIX shell.
pub const IS_POWERSHELL: bool = cfg!(windows);

/// The extension that a script needs.
pub const SCRIPT_SUFFIX: &str = if cfg!(windows) { ".cmd" } else { "" };
/// What stands for the script's own folder, within double quotes.
pub const SCRIPT_FOLDER: &str = if cfg!(windows) { "%~dp0." } else { "${0%/*}" };

/// One word for a POSIX shell.
pub fn posix_word(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:+,@".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// One word for PowerShell. It is in ASCII, as PowerShell reads a program's output in an old code
/// page, and takes several other characters for quotes.
pub fn powershell_word(word: &str) -> String {
    let unit = |unit: u16| match u8::try_from(unit).map(char::from) {
        Ok(special @ ('"' | '$' | '`')) => format!("`{special}"),
        Ok(plain @ ' '..='~') => plain.into(),
        _ => format!("$([char]{unit:#x})"),
    };
    format!("\"{}\"", word.encode_utf16().map(unit).collect::<String>())
}

/// The text of a script that runs `command` with its own arguments added.
pub fn wrapper_script(command: &str) -> String {
    match cfg!(windows) {
        true => format!("@{command} %*\r\n"),
        false => format!("#!/bin/sh\nexec {command} \"$@\"\n"),
    }
}
