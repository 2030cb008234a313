//! `h5zwasm:threads/pool`.

use super::{GuestError, pool};
use crate::sandbox::instance::StoreState;

impl pool::Host for StoreState {
    fn width(&mut self) -> wasmtime::Result<u32> {
        Ok(self.context()?.imports.threads.width() as u32)
    }

    fn run_all(
        &mut self,
        shared: Vec<u8>,
        jobs: Vec<Vec<u8>>,
    ) -> wasmtime::Result<Vec<Result<Vec<u8>, GuestError>>> {
        let context = self.context()?;
        let results = self.discounting(context.discount(), || context.run_all(&shared, jobs))?;
        Ok(results.into_iter().map(|result| result.map_err(Into::into)).collect())
    }
}
