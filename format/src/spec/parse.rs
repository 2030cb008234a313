//! Reading a spec, with errors that give the position.

use std::fmt::Display;

use super::{Argument, Spec, Stage};
use crate::text::excerpt;
use crate::{Error, Result};

const MAX_TEXT: usize = 4096;
const MAX_NAME: usize = 64;
const MAX_STAGES: usize = 16;
/// How deep pipelines may nest.
pub const MAX_DEPTH: usize = 8;

/// Whether this is a compressor's or an option's name, in canonical form.
pub fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| is_name_char(c) && !c.is_ascii_uppercase())
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

pub(super) fn is_word_char(c: char) -> bool {
    is_name_char(c) || c == '.' || c == '+'
}

/// Pasted text also brings byte order marks and zero-width spaces.
fn is_space(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}' || c == '\u{200b}'
}

pub(super) fn parse(text: &str) -> Result<Spec> {
    if text.len() > MAX_TEXT {
        let len = text.len();
        return Err(Error::invalid(format_args!(
            "the spec has {len} bytes, and the limit is {MAX_TEXT}"
        )));
    }
    let mut parser = Parser { text, rest: text, follows_list: false };
    let spec = parser.chain(1)?;
    match parser.peek() {
        None => Ok(spec),
        Some(_) => Err(parser.expected("`|` or the end")),
    }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    /// Whether the last option is one that takes a list, which people tend not to quote.
    follows_list: bool,
}

impl<'a> Parser<'a> {
    fn chain(&mut self, depth: usize) -> Result<Spec> {
        if depth > MAX_DEPTH {
            return Err(self.error(format_args!("pipelines nest at most {MAX_DEPTH} deep")));
        }
        let mut stages = vec![self.stage(depth)?];
        while self.eat('|') {
            if stages.len() == MAX_STAGES {
                return Err(self.error(format_args!("a pipeline has at most {MAX_STAGES} stages")));
            }
            stages.push(self.stage(depth)?);
        }
        Ok(Spec { stages })
    }

    fn stage(&mut self, depth: usize) -> Result<Stage> {
        let mut stage = Stage { name: self.name("a compressor's name")?, options: Vec::new() };
        if !self.eat('(') {
            return Ok(stage);
        }
        while !self.eat(')') {
            let start = self.rest;
            let name = self.name("an option's name or `)`")?;
            if stage.options.iter().any(|(earlier, _)| *earlier == name) {
                self.rest = start;
                return Err(self.error(format_args!("the option `{name}` is given twice")));
            }
            if !self.eat('=') {
                return Err(self.expected("`=` (options are written as name=value)"));
            }
            self.follows_list = matches!(&*name, "fill" | "threshold");
            stage.options.push((name, self.argument(depth)?));
            if !self.eat(',') && self.peek() != Some(')') {
                return Err(self.expected("`,` or `)`"));
            }
        }
        Ok(stage)
    }

    fn argument(&mut self, depth: usize) -> Result<Argument> {
        if self.eat('[') {
            let child = self.chain(depth + 1)?;
            return if self.eat(']') {
                Ok(Argument::Child(child))
            } else {
                Err(self.expected("`]`, or `|` before a further stage or metric"))
            };
        }
        if let Some(quote) = ['"', '\''].into_iter().find(|&quote| self.eat(quote)) {
            let word = self.take_while(|c| c != quote && !c.is_control());
            self.rest =
                self.rest.strip_prefix(quote).ok_or_else(|| self.expected("a closing quote"))?;
            return Ok(Argument::Word(word.into()));
        }
        match self.take_while(is_word_char) {
            "" => Err(self.expected("a value")),
            word => Ok(Argument::Word(word.into())),
        }
    }

    fn name(&mut self, what: &str) -> Result<String> {
        if !self.peek().is_some_and(|c| c.is_ascii_alphanumeric()) {
            return Err(self.expected(what));
        }
        let start = self.rest;
        let name = self.take_while(is_name_char).to_ascii_lowercase();
        if !is_name(&name) {
            self.rest = start;
            return Err(self.error(format_args!("a name has at most {MAX_NAME} characters")));
        }
        Ok(name)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// The next character that is no space.
    fn peek(&mut self) -> Option<char> {
        self.take_while(is_space);
        self.rest.chars().next()
    }

    fn eat(&mut self, wanted: char) -> bool {
        let found = self.peek() == Some(wanted);
        if found {
            self.rest = &self.rest[wanted.len_utf8()..];
        }
        found
    }

    fn expected(&mut self, what: &str) -> Error {
        let found = match self.peek() {
            None => "the end".into(),
            Some(c) if c.is_ascii() => format!("`{c}`"),
            Some(c) => format!("`{c}` (U+{:04X})", u32::from(c)),
        };
        let hint =
            if self.follows_list { ". A list goes in quotes, as in threshold=\"0,1\"" } else { "" };
        self.error(format_args!("expected {what}, but found {found}{hint}"))
    }

    fn error(&mut self, problem: impl Display) -> Error {
        self.peek();
        let position = self.text[..self.text.len() - self.rest.len()].chars().count() + 1;
        let text = excerpt(self.text, 200);
        Error::invalid(format_args!(
            "syntax error at position {position} of the spec \"{text}\": {problem}"
        ))
    }
}
