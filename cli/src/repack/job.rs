//! Repacking one file.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;
use std::{fs, io};

use h5zwasm::{Error, Result, Runtime};
use h5zwasm_platform::files::Stamp;

use super::plan::Plan;
use super::relinking::Names;
use super::replica::{Replica, within};
use super::report::{Entry, Report};
use super::request::Request;
use super::staging::Staged;
use super::survey::Survey;
use super::transfer::Transfer;
use super::{Arguments, carrying, places, provenance};
use crate::files::failed;
use crate::filtering::Filtering;
use crate::hdf5::{Address, Dataset, File, Node, Storage};
use crate::output::{problem, shown};
use crate::progress::Progress;
use crate::standing::Standing;

/// The other files that are repacked with one.
#[derive(Clone, Copy)]
pub enum Company<'a> {
    None,
    /// All under this folder.
    Folder(&'a Path),
    /// A master and its data files.
    Linked,
}

pub struct Job<'a> {
    pub runtime: &'a Runtime,
    pub request: &'a Request,
    pub arguments: &'a Arguments,
    pub input: &'a Path,
    pub output: &'a Path,
    pub names: &'a Names,
    /// What masters say about its datasets.
    pub standing: Option<&'a Standing>,
    pub company: Company<'a>,
}

impl Job<'_> {
    /// Plans it, and writes nothing.
    pub fn rehearse(&self) -> Result<()> {
        self.plan(&File::open_any(self.input)?).map(drop).map_err(|error| self.within(error))
    }

    pub fn run(&self) -> Result<Report> {
        let Self { runtime, input, output, .. } = *self;
        let &Arguments { embed, force, .. } = self.arguments;
        let (stamp, from) = (Stamp::of(input), File::open_any(input)?);
        places::check_output(input, output, force)?;
        let metadata = fs::metadata(input).map_err(failed("read", input))?;
        let staged = Staged::beside(output, &metadata).map_err(failed("write", output))?;

        let repack = || {
            let (survey, plans) = self.plan(&from)?;
            let replica = Replica::new(&from, staged.path(), &survey, &plans, self.names)?;
            let (carried, data): (Vec<_>, _) =
                survey.tree.datasets().into_iter().partition(|node| node.is_compressor());
            // What can't be embedded is refused before the long part.
            copy(runtime, &from, &replica, &carried, &plans)?;
            let embedded = carrying::settle(runtime, [&from, &replica.to], &plans, embed)?;
            let entries = copy(runtime, &from, &replica, &data, &plans)?;
            replica.to.close()?;
            copy_user_block(input, from.user_block_len()?, staged.file()).map_err(problem)?;
            if Stamp::of(input) != stamp {
                return Err(problem("another program has changed it meanwhile"));
            }
            Ok((entries, embedded))
        };
        let (entries, embedded) =
            (staged.while_syncing(repack).map_err(failed("write", output))?)
                .map_err(|error| self.within(error))?;
        let len = staged.file().metadata().map_err(failed("write", output))?.len();
        if let Company::Folder(_) = self.company {
            let date = metadata.modified().and_then(|time| staged.file().set_modified(time));
            date.map_err(failed("write", output))?;
        }
        staged.publish(force).map_err(failed("write", output))?;

        Ok(Report::new(entries, embedded, [metadata.len(), len]))
    }

    fn plan(&self, from: &File) -> Result<(Survey, HashMap<Address, Plan>)> {
        let Self { runtime, request, input, output, standing, company, .. } = *self;
        let mut survey = Survey::of(runtime, from)?;
        survey.tree.add_aliases(&request.globs());
        standing.inspect(|it| it.add_paths_to(&mut survey.tree));
        let top = if let Company::Folder(top) = company { Some(top) } else { None };
        survey.other_files.retain(|name| !self.names.has(name));
        places::check_other_files(input, output, &survey.other_files, top)?;
        let plans = request.plans(runtime, from, &survey, standing)?;
        if let Company::None = company {
            request.check_used()?;
            request.warn_of_unused();
        }
        Ok((survey, plans))
    }

    fn within(&self, error: Error) -> Error {
        error.within(format_args!("can't repack {}", shown(self.input)))
    }
}

fn copy(
    runtime: &Runtime,
    from: &File,
    replica: &Replica,
    nodes: &[&Node],
    plans: &HashMap<Address, Plan>,
) -> Result<Vec<Entry>> {
    let sizes = nodes.iter().map(|node| plans[&node.address].bytes);
    let progress = Progress::of_bytes(sizes.fold(0, u64::saturating_add));
    let copy = |node: &Node, plan: &Plan| {
        let old = from.dataset_at(node.address)?;
        // Asked for a virtual twin's extent, HDF5 would open its sources for writing.
        let is_virtual = old.storage == Storage::Virtual;
        let twin = (!is_virtual).then(|| Dataset::new(replica.twin(node.address)?)).transpose()?;
        let new = twin.as_ref().unwrap_or(&old);
        let loss = plan.loss.as_ref();
        let transfer = Transfer { runtime, from: &old, to: new, loss, progress: &progress };
        transfer.run(plan.change.is_none(), |values| replica.redirect(values, node))?;
        plan.provenance.iter().try_for_each(|it| provenance::add(new, it))?;
        let Filtering { names, spec, .. } = Filtering::of(runtime, new);
        Ok(Entry {
            path: node.path().into(),
            filters: names,
            spec: spec.map(|spec| spec.to_string()),
            applied: plan.loss.as_ref().map(ToString::to_string),
            chunk_shape: new.chunk.clone(),
            changed: plan.change.is_some(),
            lossy: plan.is_lossy,
            input_bytes: old.stored_len()?,
            output_bytes: new.stored_len()?,
            notes: plan.notes.clone(),
            small_chunks: plan.small_chunks,
        })
    };
    let entry = |node: &Node| {
        let plan = &plans[&node.address];
        progress.part(node.path(), plan.bytes, || copy(node, plan)).map_err(within(node))
    };
    nodes.iter().copied().map(entry).collect()
}

fn copy_user_block(input: &Path, len: u64, mut output: &fs::File) -> io::Result<()> {
    io::copy(&mut fs::File::open(input)?.take(len), &mut output).map(drop)
}
