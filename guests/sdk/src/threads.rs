//! A parallel map, on the host's threads.

use crate::Result;

/// Work that can run beside its caller, on other instances. These share no memory, so arguments
/// and results are bytes. Name the type in [`export!`](crate::export), after `worker =`.
///
/// ```
/// use h5zwasm_sdk::{Result, Worker};
///
/// struct Count;
///
/// impl Worker for Count {
///     fn run(text: &[u8], letter: &[u8]) -> Result<Vec<u8>> {
///         Ok(vec![text.iter().filter(|byte| letter.contains(byte)).count() as u8])
///     }
/// }
///
/// assert_eq!(Count::map(b"banana", [b"a", b"n"]), [Ok(vec![3]), Ok(vec![2])]);
/// ```
pub trait Worker {
    /// Does one job. The result must depend on the arguments alone.
    fn run(shared: &[u8], job: &[u8]) -> Result<Vec<u8>>;

    /// Runs up to 4,096 jobs in parallel, and returns their results in order. In a native build
    /// they run one after another.
    ///
    /// The host runs blocks in parallel anyway. This is for work within one block, and it copies
    /// `shared` once for each job.
    fn map<J: Into<Vec<u8>>>(
        shared: &[u8],
        jobs: impl IntoIterator<Item = J>,
    ) -> Vec<Result<Vec<u8>>> {
        let jobs: Vec<Vec<u8>> = jobs.into_iter().map(Into::into).collect();
        #[cfg(target_arch = "wasm32")]
        let results = crate::wit::bindings::h5zwasm::threads::pool::run_all(shared, &jobs)
            .into_iter()
            .map(|result| Ok(result?));
        #[cfg(not(target_arch = "wasm32"))]
        let results = jobs.iter().map(|job| Self::run(shared, job));
        results.collect()
    }
}
