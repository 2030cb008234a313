//! Repacking a master file together with its data files.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, iter};

use h5zwasm::{Error, Result, Runtime, log};
use h5zwasm_platform::files::{FileId, create_folder_as_private_as};

use super::job::{Company, Job};
use super::report::Report;
use super::request::Request;
use super::{Arguments, places, relinking};
use crate::files::failed;
use crate::linked::{self, Member};
use crate::output::{problem, shown};
use crate::standing::Standings;
use crate::verify;

pub fn run(runtime: &Runtime, request: &Request, arguments: &Arguments) -> Result<Report> {
    let Arguments { input, output, follow, force, .. } = arguments;
    places::check_output(input, output, *force)?;
    fs::metadata(linked::in_real_folder(output).with_file_name(""))
        .map_err(failed("write", output))?;
    let members = linked::members(input);
    let within = |error: Error| error.within(format_args!("can't repack {}", shown(input)));
    let copies = relinking::arrange(&members, output).map_err(within)?;
    check_places(&members, copies.iter().map(|it| &*it.0)).map_err(within)?;
    let mut standings = Standings::default();
    standings.add(&members, &request.globs(), *follow);
    let jobs: Vec<_> = iter::zip(&members, &copies)
        .map(|(Member { path: input, .. }, (output, names))| {
            let (standing, company) = (standings.of(input), Company::Linked);
            Job { runtime, request, arguments, input, output, names, standing, company }
        })
        .collect();

    // All that can be refused is refused before the first file is written.
    jobs.iter().try_for_each(Job::rehearse)?;
    request.check_used().map_err(within)?;
    request.warn_of_unused();
    let is_done = |job: &Job| is_done(job, *force);
    let done = jobs[1..].iter().map(is_done).collect::<Result<Vec<_>>>()?;
    linked::warn_of_missing(&members);

    // The master comes last, so that its name means that all is there.
    let mut reports = Vec::new();
    for ((job, member), _) in iter::zip(&jobs[1..], &members[1..]).zip(done).filter(|it| !it.1) {
        make_folders(job.input, job.output, output)?;
        reports.push((&*member.name, job.output, job.run()?));
    }
    Ok(jobs[0].run()?.with_data_files(reports))
}

fn check_places<'a>(members: &[Member], copies: impl Iterator<Item = &'a Path>) -> Result<()> {
    let inputs: HashSet<_> = members.iter().filter_map(|it| FileId::of(&it.path)).collect();
    let mut taken = HashSet::new();
    for copy in copies {
        if FileId::of(copy).is_some_and(|it| inputs.contains(&it)) {
            return Err(problem(format_args!(
                "it refers to {}, which therefore can't be replaced",
                shown(copy)
            )));
        }
        if !taken.insert(copy) {
            return Err(problem(format_args!(
                "two copies would be called {}; give OUT another name",
                shown(copy)
            )));
        }
    }
    Ok(())
}

/// An earlier run may have left a data file, or several masters may share it. But a namesake from
/// another scan must not pass for it.
fn is_done(job: &Job, force: bool) -> Result<bool> {
    let Job { runtime, input, output, .. } = *job;
    places::check_output(input, output, true)?;
    if force || output.symlink_metadata().is_err() {
        return Ok(false);
    }
    let (name, original) = (shown(output), shown(input));
    if !verify::is_copy(runtime, output, input) {
        return Err(problem(format_args!(
            "{name} exists, and is no copy of {original}; --force replaces it"
        )));
    }
    let message = format_args!("{name} is a copy of {original} already, and stays as it is");
    log::warn_once(
        &name,
        format_args!("{message}, whatever its options were; --force does it again"),
    );
    Ok(true)
}

/// Makes the folders between the master's copy and a data file's, as private as their models.
fn make_folders(input: &Path, output: &Path, master: &Path) -> Result<()> {
    let top = master.parent().unwrap_or(master);
    let pairs = iter::zip(input.ancestors(), output.ancestors()).skip(1);
    let pairs: Vec<_> = pairs.take_while(|(_, new)| *new != top).collect();
    pairs.into_iter().rev().try_for_each(|(old, new)| {
        let model = fs::metadata(old).map_err(failed("read", old))?;
        create_folder_as_private_as(new, &model).map_err(failed("make", new))
    })
}
