//! All that the options and the file of rules ask for.

use std::cell::OnceCell;
use std::collections::HashMap;

use h5zwasm::{Result, Runtime, Spec, log};

use super::plan::{Plan, Planner};
use super::replica::within;
use super::rule_file::RuleFile;
use super::rules::{self, Choice, Chunking, Rule};
use super::survey::Survey;
use super::{Arguments, Form};
use crate::hdf5::{Address, File, Node};
use crate::progress::Progress;
use crate::standing::Standing;

pub struct Request {
    default: Choice,
    rules: Vec<Rule<Choice>>,
    chunkings: Vec<Rule<Chunking>>,
    is_portable: bool,
    has_provenance: bool,
}

impl Request {
    /// The command line goes before the file.
    pub fn new(runtime: &Runtime, arguments: &Arguments) -> Result<Self> {
        let kept = arguments.rule_file.as_ref().map(|path| RuleFile::read(runtime, path));
        let kept = kept.transpose()?.unwrap_or_default();
        let is_lossy = |choice: &Choice| choice.is_lossy(runtime);
        let default = match (&arguments.spec, arguments.to) {
            (Some(text), _) => text.parse()?,
            (None, Some(Form::Gzip)) => kept.default.filter(is_lossy).unwrap_or(Choice::Gzip),
            (None, Some(Form::None)) => Choice::None,
            (None, None) => kept.default.unwrap_or(Choice::Spec(Spec::default())),
        };
        let rules = arguments.rules.iter().map(|text| Rule::with_selector("--rule", text));
        let mut rules = rules.collect::<Result<Vec<Rule<Choice>>>>()?;
        let chunkings =
            arguments.chunks.iter().map(|it| Rule::with_optional_selector("--chunks", it));
        let chunkings =
            chunkings.chain(kept.chunkings.into_iter().map(Ok)).collect::<Result<_>>()?;
        rules.iter().map(|it| &it.value).chain([&default]).try_for_each(|it| it.check(runtime))?;
        rules.extend(kept.rules);
        // With no loss anywhere, a rule's spec is an exception to `--to`.
        let has_loss = || rules.iter().map(|it| &it.value).chain([&default]).any(is_lossy);
        let is_portable =
            matches!(arguments.to, Some(Form::Gzip)) && (arguments.spec.is_some() || has_loss());
        Ok(Self {
            default,
            rules,
            chunkings,
            is_portable,
            has_provenance: !arguments.no_provenance,
        })
    }

    /// One may spell out a path that leads through further links to a group.
    pub fn globs(&self) -> Vec<&str> {
        let chunkings = self.chunkings.iter().filter_map(Rule::path);
        self.rules.iter().filter_map(Rule::path).chain(chunkings).collect()
    }

    /// A plan for each dataset.
    pub fn plans(
        &self,
        runtime: &Runtime,
        file: &File,
        survey: &Survey,
        standing: Option<&Standing>,
    ) -> Result<HashMap<Address, Plan>> {
        let Self { ref default, ref rules, ref chunkings, is_portable, has_provenance } = *self;
        let (tree, listed) = (&survey.tree, OnceCell::new());
        let planner = Planner {
            runtime,
            file,
            tree,
            default,
            rules,
            chunkings,
            is_portable,
            has_provenance,
            listed,
            standing,
        };
        let nodes = tree.datasets();
        let progress = Progress::of_steps(nodes.len());
        let plan = |node: &Node| {
            let plan = progress
                .part(node.path(), 1, || planner.plan(node, &file.dataset_at(node.address)?));
            Ok((node.address, plan.map_err(within(node))?))
        };
        nodes.into_iter().map(plan).collect()
    }

    /// Fails if a rule on the command line has had no use.
    pub fn check_used(&self) -> Result<()> {
        rules::check_used(&self.rules, "")?;
        rules::check_used(&self.chunkings, " of its rank that gets new filters")
    }

    /// Counts the rules as used whose names pass the test.
    pub fn note_use(&self, is_used: impl Fn(&String) -> bool) {
        self.rules.iter().for_each(|rule| rule.note_use(&is_used));
        self.chunkings.iter().for_each(|rule| rule.note_use(&is_used));
    }

    pub fn warn_of_unused(&self) {
        for rule in self.unused() {
            log::warn_once(&rule, format_args!("{rule} has applied to no dataset in this run"));
        }
    }

    /// The names of all rules that have had no use so far.
    pub fn unused(&self) -> Vec<String> {
        rules::unused(&self.rules).chain(rules::unused(&self.chunkings)).collect()
    }
}
