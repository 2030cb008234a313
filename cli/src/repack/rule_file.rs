//! Rules that are kept in a TOML file.

use std::io;
use std::path::Path;
use std::str::FromStr;

use h5zwasm::{Error, Result, Runtime};
use h5zwasm_platform::files::open_regular;
use serde::Deserialize;
use toml::Spanned;

use super::rules::{Choice, Chunking, Rule, Selector};
use crate::files::failed;
use crate::output::{problem, shown};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    spec: Option<Spanned<String>>,
    chunks: Option<Spanned<String>>,
    #[serde(default)]
    rule: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: Option<String>,
    standard_name: Option<String>,
    units: Option<String>,
    spec: Option<Spanned<String>>,
    chunks: Option<Spanned<String>>,
}

#[derive(Default)]
pub struct RuleFile {
    pub default: Option<Choice>,
    pub rules: Vec<Rule<Choice>>,
    pub chunkings: Vec<Rule<Chunking>>,
}

struct Source<'a> {
    path: &'a Path,
    text: String,
}

impl Source<'_> {
    /// The line that has the byte at `offset`.
    fn place(&self, offset: usize) -> String {
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        format!("{}, line {line}", shown(self.path))
    }

    fn parse<T: FromStr<Err = Error>>(
        &self,
        value: &Option<Spanned<String>>,
        check: impl Fn(&T) -> Result<()>,
    ) -> Result<Option<T>> {
        let parse = |value: &Spanned<String>| {
            let parsed = value.get_ref().parse().and_then(|it| check(&it).map(|()| it));
            parsed.map_err(|error| error.within(self.place(value.span().start)))
        };
        value.as_ref().map(parse).transpose()
    }
}

impl RuleFile {
    pub fn read(runtime: &Runtime, path: &Path) -> Result<Self> {
        // Each worker reads it again, so a pipe won't do.
        let text = open_regular(path).and_then(|(file, _)| io::read_to_string(file));
        let text = text.map_err(failed("read", path))?;
        let source = Source { path, text };
        let contents: Contents = toml::from_str(&source.text).map_err(|error| {
            problem(error.message()).within(source.place(error.span().map_or(0, |it| it.start)))
        })?;
        let choice = |text| source.parse(text, |it: &Choice| it.check(runtime));
        let chunking = |text| source.parse(text, |_: &Chunking| Ok(()));

        let mut this = Self { default: choice(&contents.spec)?, ..Self::default() };
        for entry in &contents.rule {
            let (place, entry) = (source.place(entry.span().start), entry.get_ref());
            let Entry { name, standard_name, units, spec, chunks } = entry;
            let selector = Selector::new([name, standard_name, units].map(Option::as_deref));
            let lacking = match (selector == Selector::default(), spec, chunks) {
                (true, ..) => Some("`name`, `standard_name` or `units`"),
                (_, None, None) => Some("`spec` or `chunks`"),
                _ => None,
            };
            if let Some(lacking) = lacking {
                return Err(problem(format_args!("{place}: a rule needs {lacking}")));
            }
            let origin = |key| format!("the `{key}` of the rule at {place},");
            this.rules
                .extend(choice(spec)?.map(|it| Rule::kept(origin("spec"), selector.clone(), it)));
            this.chunkings
                .extend(chunking(chunks)?.map(|it| Rule::kept(origin("chunks"), selector, it)));
        }
        let origin = format!("the `chunks` of {}", shown(path));
        let for_all = chunking(&contents.chunks)?;
        this.chunkings.extend(for_all.map(|it| Rule::kept(origin, Selector::default(), it)));
        Ok(this)
    }
}
