//! What a runtime may use, and the environment variables that say so.

use std::env;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use h5zwasm_format::text::excerpt;
use h5zwasm_platform::paths;

use crate::base::log;
use crate::capabilities::cuda::Named;
use crate::capabilities::threads::MAX_THREADS;

/// Each is set for the processes of one launcher: Open MPI, Hydra, PMIx, MVAPICH, Cray's two, Flux.
const LAUNCHER_VARIABLES: [&str; 7] = [
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "MV2_COMM_WORLD_RANK",
    "ALPS_APP_PE",
    "PALS_RANKID",
    "FLUX_TASK_RANK",
];

/// How a [`crate::Runtime`] works. None of this changes the bytes that it writes.
///
/// [`Self::from_env`] gives what the filter uses. The default settings ignore the environment: they
/// search only the folders that you name, keep no compiled code, and use all CPUs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The folder of the stock compressors.
    pub plugin_folder: Option<PathBuf>,
    /// The folders that are searched for compressors before `plugin_folder`.
    ///
    /// With `None`, those in `H5ZWASM_PATH` are searched before it, and those in `HDF5_PLUGIN_PATH`
    /// after it. Both variables are read at each search.
    pub folders: Option<Vec<PathBuf>>,
    /// Where compiled code may be kept, best first.
    pub cache_folders: Vec<PathBuf>,
    /// How many threads work on a call, counting the caller's, unless [`crate::Resources`] say.
    pub threads: NonZero<usize>,
    /// The CPU time for each call of an untrusted compressor. By default it grows with the block.
    pub timeout: Option<Duration>,
    /// Whether to write /tmp/perf-PID.map, from which `perf` takes the names of guests' functions.
    pub perf_map: bool,
    /// The folder of the filter's own library, beside which precompiled code may lie.
    #[doc(hidden)]
    pub library_folder: Option<PathBuf>,
    /// The compressors that get CUDA devices.
    pub(crate) cuda: Named,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            plugin_folder: None,
            folders: Some(Vec::new()),
            cache_folders: Vec::new(),
            threads: cpu_count(),
            timeout: None,
            perf_map: false,
            library_folder: None,
            cuda: Named::default(),
        }
    }
}

impl Settings {
    /// The settings that the environment asks for. A bad value gets a warning and is ignored.
    pub fn from_env(plugin_folder: Option<PathBuf>) -> Self {
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.trim().is_empty());
        let seconds =
            |text: &str| Duration::try_from_secs_f64(text.parse().ok().filter(|s| *s > 0.0)?).ok();
        Self {
            plugin_folder,
            folders: None,
            cache_folders: cache_folders(),
            threads: thread_count(&variable, cpu_count()),
            timeout: parsed(&variable, "H5ZWASM_TIMEOUT", "a positive number of seconds", seconds),
            perf_map: variable("H5ZWASM_PERF_MAP").is_some_and(|value| value.trim() == "1"),
            library_folder: None,
            cuda: parsed(
                &variable,
                "H5ZWASM_CUDA",
                "names of compressors, such as quant",
                Named::parse,
            )
            .unwrap_or_default(),
        }
    }

    /// The same for h5zwasm's own programs, which trust the folder of the filter with native code.
    #[doc(hidden)]
    pub fn of_install(library_folder: Option<PathBuf>) -> Self {
        Self { library_folder: library_folder.clone(), ..Self::from_env(library_folder) }
    }
}

/// The CPUs that the affinity mask and the cgroup's quota leave to this process.
fn cpu_count() -> NonZero<usize> {
    std::thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN)
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

fn parsed<T>(
    variable: Variables,
    name: &str,
    wanted: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Option<T> {
    let text = variable(name)?;
    let value = parse(text.trim());
    if value.is_none() {
        let text = excerpt(&text, 40);
        log::warn_once(name, format_args!("ignoring {name}=\"{text}\", which should be {wanted}"));
    }
    value
}

fn thread_count(variable: Variables, cpus: NonZero<usize>) -> NonZero<usize> {
    let count =
        |text: &str| text.parse().ok().filter(|count: &NonZero<usize>| count.get() <= MAX_THREADS);
    if let Some(count) =
        parsed(variable, "H5ZWASM_NTHREADS", "a whole number from 1 to 1024", count)
    {
        return count;
    }
    // OpenMP takes a list, with the outermost level first. Its faults are not ours to report.
    let openmp =
        variable("OMP_NUM_THREADS").and_then(|list| list.split(',').next()?.trim().parse().ok());
    // Batch scripts have no step, and interactive shells have a reserved number near 2^32.
    let srun = variable("SLURM_STEP_ID")
        .is_some_and(|step| step.parse::<i32>().is_ok_and(|step| step >= 0));
    let launched = srun || LAUNCHER_VARIABLES.iter().any(|name| variable(name).is_some());
    match openmp {
        Some(count) => cpus.min(count),
        None if launched => NonZero::<usize>::MIN,
        None => cpus,
    }
}

fn cache_folders() -> Vec<PathBuf> {
    match env::var_os("H5ZWASM_CACHE_DIR").filter(|folder| !folder.is_empty()) {
        Some(folder) => std::path::absolute(folder).into_iter().collect(),
        None => paths::cache_folders("h5zwasm"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn threads_on_16_cpus(variables: &[(&str, &str)]) -> usize {
        let variable =
            |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
        thread_count(&variable, NonZero::new(16).unwrap()).get()
    }

    #[test]
    fn our_variable_beats_openmp_which_beats_the_launcher() {
        assert_eq!(threads_on_16_cpus(&[]), 16);
        assert_eq!(threads_on_16_cpus(&[("PMI_RANK", "0")]), 1);
        assert_eq!(threads_on_16_cpus(&[("PMI_RANK", "0"), ("OMP_NUM_THREADS", "4,2")]), 4);
        assert_eq!(
            threads_on_16_cpus(&[("OMP_NUM_THREADS", "4"), ("H5ZWASM_NTHREADS", " 24 ")]),
            24
        );
    }

    #[test]
    fn openmp_does_not_raise_the_count_above_the_cpus() {
        assert_eq!(threads_on_16_cpus(&[("OMP_NUM_THREADS", "128")]), 16);
    }

    #[test]
    fn only_a_real_slurm_step_is_a_launch() {
        assert_eq!(threads_on_16_cpus(&[("SLURM_STEP_ID", "0")]), 1);
        assert_eq!(threads_on_16_cpus(&[("SLURM_STEP_ID", "4294967290")]), 16);
        assert_eq!(threads_on_16_cpus(&[("SLURM_JOB_ID", "7"), ("SLURM_PROCID", "0")]), 16);
    }

    #[test]
    fn bad_values_are_ignored() {
        for bad in ["0", "-1", "two", "1.5", "99999"] {
            assert_eq!(
                threads_on_16_cpus(&[("H5ZWASM_NTHREADS", bad), ("OMP_NUM_THREADS", "3")]),
                3
            );
        }
    }
}
