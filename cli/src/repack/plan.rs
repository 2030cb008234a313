//! Deciding on each dataset's filters and chunks, before anything is written.

use std::cell::OnceCell;

use h5zwasm::{Pipeline, Result, Runtime, Spec};
use h5zwasm_conventions::{Decision, Fitted, Listed, Pass, Provenance, Variable};
use h5zwasm_hdf5::{CompressorsFor, FILTER_ID, Params};

use super::rules::{self, Choice, Chunking, Rule, Subject};
use crate::conventions::{self, Selection};
use crate::filtering::{Filtering, Loss};
use crate::hdf5::{Dataset, File, Filter, GOOD_CHUNK_BYTES, Node, Storage, Tree};
use crate::output::{self, problem, quoted};
use crate::standing::Standing;
use crate::tiling::{Hyperslab, Tiling};

/// Only HDF5 2 could read larger ones.
const MAX_CHUNK_BYTES: u64 = u32::MAX as u64;
/// Below this, an index of chunks costs more than compression saves.
const MIN_DATASET_BYTES: u64 = 8 << 10;
/// Below this, so does a chunk's header.
const MIN_CHUNK_BYTES: u64 = 128;
const GZIP_LEVEL: u32 = 4;

#[derive(Default)]
pub struct Plan {
    /// The new chunks and filters. With none, the dataset is stored as it was.
    pub change: Option<(Vec<u64>, Vec<Filter>)>,
    /// Where this departs from what was asked for, or what the user should know.
    pub notes: Vec<String>,
    pub is_lossy: bool,
    /// The spec to apply to the values before its filters get them.
    pub loss: Option<Spec>,
    pub provenance: Option<Provenance>,
    /// Whether `--chunks` has no say.
    is_kept: bool,
    /// Of the values that are to be moved.
    pub bytes: u64,
    /// How many stored chunks it keeps that `--chunks auto` would merge.
    pub small_chunks: u64,
}

pub struct Planner<'a> {
    pub runtime: &'a Runtime,
    pub file: &'a File,
    pub tree: &'a Tree,
    pub default: &'a Choice,
    pub rules: &'a [Rule<Choice>],
    pub chunkings: &'a [Rule<Chunking>],
    /// Whether specs give only their loss, and gzip stores the result.
    pub is_portable: bool,
    pub has_provenance: bool,
    /// The coordinates that the file lists. Only a lossy spec needs them.
    pub listed: OnceCell<Result<Listed>>,
    pub standing: Option<&'a Standing>,
}

impl Plan {
    fn keep(note: Option<&str>) -> Self {
        Self { notes: note.into_iter().map(Into::into).collect(), is_kept: true, ..Self::default() }
    }
}

impl Planner<'_> {
    pub fn plan(&self, node: &Node, dataset: &Dataset) -> Result<Plan> {
        let (bytes, plan) = (dataset.written_len()?, self.choose(node, dataset)?);
        let keeps_chunks =
            plan.change.as_ref().is_none_or(|it| Some(&it.0) == dataset.chunk.as_ref());
        let could_merge = !plan.is_kept && keeps_chunks && dataset.merged_chunk().is_some();
        let small_chunks = if could_merge { bytes / dataset.chunk_len() } else { 0 };
        Ok(Plan { bytes, small_chunks, ..plan })
    }

    fn choose(&self, node: &Node, dataset: &Dataset) -> Result<Plan> {
        // A decoder that went through a compressor could need itself.
        if node.is_compressor() {
            return Ok(Plan::keep(None));
        }
        let subject =
            Subject { object: &dataset.object, paths: &node.paths, fronts: self.fronts(node) };
        let rule = rules::find(self.rules, subject, |_| true)?;
        let choice = rule.map_or(self.default, |rule| &rule.value);
        let is_named = rule.is_some_and(|rule| rule.names(&node.paths));
        let (old, has_values) = (Filtering::of(self.runtime, dataset), dataset.stored_len()? > 0);
        let is_plain = dataset.datatype.is_self_contained();
        if has_values && (*choice != Choice::Keep || !is_plain) {
            let way_out = format!("; --rule {} copies it", quoted(format!("{}=keep", node.path())));
            let way_out = if is_plain { &way_out } else { "" };
            old.check().map_err(|error| problem(format_args!("{error}{way_out}")))?;
        }
        if dataset.has_external_addresses() {
            let note = "moved into the file, as its external file holds addresses in the old one";
            return Ok(Plan::keep(Some(note)));
        }
        if *choice == Choice::Keep || dataset.is_bare_dimension()? {
            return Ok(Plan::keep(None));
        }
        let form = match choice {
            Choice::Spec(_) if self.is_portable => &Choice::Gzip,
            _ => choice,
        };
        if let Some(reason) = why_unchangeable(dataset, form) {
            return Ok(Plan::keep(is_named.then_some(reason)));
        }

        let rank = dataset.shape.len();
        let suits =
            |chunking: &Chunking| !matches!(chunking, Chunking::Shape(it) if it.len() != rank);
        let asked = rules::find(self.chunkings, subject, suits)?;
        let is_moot =
            |it: &Chunking| matches!(it, Chunking::Auto) && dataset.merged_chunk().is_none();
        let asked = asked.map(|rule| &rule.value).filter(|it| !is_moot(it));
        let chunk = chunk_shape(dataset, asked)?;
        if asked.is_none() && dataset.filters.is_empty() {
            let is_small = match dataset.chunk {
                Some(_) => dataset.chunk_len() < MIN_CHUNK_BYTES,
                None => !has_values || dataset.byte_len() < MIN_DATASET_BYTES,
            };
            if *choice == Choice::None || is_small && !is_named {
                return Ok(Plan::default());
            }
        }

        let (mut plan, mut stored) = (Plan::default(), Spec::default());
        if let (Choice::Spec(spec), true) = (choice, is_plain) {
            match self.fit(node, dataset, spec, &chunk, is_named)? {
                Decision::Lossless => stored = spec.clone(),
                Decision::Lossy(fitted) => {
                    stored = fitted.spec.clone();
                    // A virtual dataset's packing is not its source's, which states its own units.
                    let is_scaled = self.fronts(node).iter().any(Variable::is_packed);
                    let spec = if is_scaled && !conventions::variable(dataset)?.is_packed() {
                        &stored
                    } else {
                        spec
                    };
                    plan = self.lossy(dataset, old, &chunk, spec, &fitted)?;
                }
                Decision::Unfit(reason) if is_named => return Err(problem(reason)),
                Decision::Unfit(reason) => plan.notes.push(format!("lossless, as {reason}")),
                Decision::Spared(reason) => plan.notes.push(format!("lossless, as {reason}")),
            }
        }
        let filters = match form {
            _ if plan.is_kept => return Ok(plan),
            Choice::Keep | Choice::None => Vec::new(),
            Choice::Gzip => {
                let shuffle = (is_plain && dataset.datatype.size > 1)
                    .then(|| Filter::new(Filter::SHUFFLE, []));
                shuffle.into_iter().chain([Filter::new(Filter::DEFLATE, [GZIP_LEVEL])]).collect()
            }
            Choice::Spec(_) => vec![Filter::new(FILTER_ID, Params::new(stored).to_words()?)],
        };
        Ok(Plan { change: Some((chunk, filters)), ..plan })
    }

    /// The plan for a dataset that gets a lossy spec, but for its chunks and filters.
    fn lossy(
        &self,
        dataset: &Dataset,
        old: Filtering,
        chunk: &[u64],
        spec: &Spec,
        fitted: &Fitted,
    ) -> Result<Plan> {
        let Self { runtime, is_portable, .. } = *self;
        let variable = conventions::variable(dataset)?;
        let old = old.or_stated(runtime, dataset, &variable);
        let last = if old.is_stated && is_portable {
            old.pipeline.as_ref().map(Pipeline::spec)
        } else {
            old.spec.as_ref()
        };
        let last = last.filter(|_| dataset.chunk.as_deref() == Some(chunk));
        let is_met = last
            .map_or(Ok(false), |it| fitted.is_met_by(it, |it| runtime.complete(it)))?
            && !has_unfiltered_chunks(dataset)?;
        if is_met && !is_portable {
            return Ok(Plan::keep(Some("copied, as it has this spec already")));
        }
        let earlier = if let Loss::Some(it) = &old.loss { Some(it) } else { None };
        let note = match earlier {
            _ if is_met => Some("no further loss, as it has this spec already".into()),
            Some(_) if old.is_stated => {
                Some("the error adds to the one that its attributes state".into())
            }
            Some(_) => Some(format!("the error adds to that of {}", old.text())),
            None => None,
        };
        let earlier = earlier.filter(|_| !is_met && !old.is_stated);
        let pass = Pass { spec, fitted, is_portable: is_portable && !is_met, earlier };
        let compressors = CompressorsFor { runtime, array: conventions::array(dataset, chunk)? };
        let is_untold = !is_met || variable.notes_of_precision().is_empty();
        Ok(Plan {
            notes: note.into_iter().collect(),
            is_lossy: !is_met,
            loss: pass.is_portable.then(|| fitted.spec.clone()),
            provenance: (self.has_provenance && is_untold)
                .then(|| Provenance::of(&variable, &pass, &compressors)),
            ..Plan::default()
        })
    }

    fn fronts(&self, node: &Node) -> &[Variable] {
        self.standing.map_or(&[], |it| it.fronts(node.address))
    }

    fn fit(
        &self,
        node: &Node,
        dataset: &Dataset,
        spec: &Spec,
        chunk: &[u64],
        is_named: bool,
    ) -> Result<Decision> {
        let fit = |selection| {
            conventions::fit(self.runtime, dataset, self.fronts(node), spec, chunk, selection)
        };
        match fit(Selection::Named)? {
            decision if is_named || decision == Decision::Lossless => Ok(decision),
            _ => {
                let listed = self.listed.get_or_init(|| {
                    let mut listed = conventions::listed(self.file, self.tree)?;
                    listed
                        .0
                        .extend(self.standing.iter().flat_map(|it| it.listed.0.iter().cloned()));
                    Ok(listed)
                });
                fit(Selection::Among(&node.paths, listed.as_ref().map_err(Clone::clone)?))
            }
        }
    }
}

fn why_unchangeable(dataset: &Dataset, choice: &Choice) -> Option<&'static str> {
    let is_foreign = |filter: &Filter| filter.id > Filter::SCALEOFFSET;
    let is_way_out = !matches!(choice, Choice::Spec(_)) && dataset.filters.iter().any(is_foreign);
    match dataset.storage {
        Storage::Virtual | Storage::External => Some("its values lie elsewhere"),
        _ if dataset.shape.is_empty() || dataset.greatest_shape.contains(&0) => {
            Some("it is no array")
        }
        _ if !dataset.datatype.is_self_contained() && !is_way_out => {
            Some("no filter reaches variable-length data and references")
        }
        _ => None,
    }
}

fn has_unfiltered_chunks(dataset: &Dataset) -> Result<bool> {
    let mut masks = 0;
    dataset.visit_chunks(&mut |_, mask, _| masks |= mask).map(|()| masks != 0)
}

fn chunk_shape(dataset: &Dataset, asked: Option<&Chunking>) -> Result<Vec<u64>> {
    let size = dataset.datatype.size as u64;
    let of_size = |bytes: u64| Tiling::with_cells_of(&dataset.shape, bytes / size).cell;
    let mut chunk = match (asked, &dataset.chunk) {
        (None, Some(own)) => return Ok(own.clone()),
        (None, None) => of_size(GOOD_CHUNK_BYTES),
        (Some(Chunking::Auto), _) => {
            dataset.merged_chunk().expect("`choose` asks only if there is one")
        }
        (Some(Chunking::Size(bytes)), _) => of_size(*bytes),
        (Some(Chunking::Shape(shape)), _) => shape.clone(),
    };
    if chunk.len() != dataset.shape.len() {
        let (shape, chunk) = (output::shape(&dataset.shape), output::shape(&chunk));
        return Err(problem(format_args!(
            "chunks of {chunk} don't have the rank of its shape, {shape}"
        )));
    }
    chunk.iter_mut().zip(&dataset.greatest_shape).for_each(|(one, all)| *one = (*one).min(*all));
    if Hyperslab::whole(&chunk).len().saturating_mul(size) > MAX_CHUNK_BYTES {
        return Err(problem(format_args!(
            "chunks of {} would have 4 GiB or more",
            output::shape(&chunk)
        )));
    }
    Ok(chunk)
}
