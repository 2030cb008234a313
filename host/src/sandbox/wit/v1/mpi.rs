//! `h5zwasm:mpi/group`.

use super::GuestError;
use super::generated::h5zwasm::mpi::group::{Host, Place};
use crate::sandbox::imports::{Alone, RankPlace, Ranks};
use crate::sandbox::instance::StoreState;

impl StoreState {
    fn ranks(&self) -> &dyn Ranks {
        self.context.as_ref().map_or(&Alone, |context| &*context.imports.ranks)
    }
}

impl Host for StoreState {
    fn here(&mut self) -> Place {
        let RankPlace { rank, size, worker_group, worker_groups } = self.ranks().place();
        let [rank, size, worker_group, worker_groups] =
            [rank, size, worker_group, worker_groups].map(|number| number as u32);
        Place { rank, size, worker_group, worker_groups }
    }

    fn broadcast(&mut self, root: u32, data: Vec<u8>) -> Result<Vec<u8>, GuestError> {
        Ok(self.ranks().broadcast(root, data)?)
    }

    fn all_gather(&mut self, data: Vec<u8>) -> Result<Vec<Vec<u8>>, GuestError> {
        Ok(self.ranks().all_gather(data, self.memory_cap())?)
    }
}
