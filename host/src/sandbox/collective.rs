//! The host functions by which a compressor reaches the other ranks of its group.

use h5zwasm_format::Error;

use super::instance::StoreState;
use super::wit::GuestError;
use super::wit::group::{Host, Place};

impl Host for StoreState {
    fn here(&mut self) -> Place {
        let place = self.session().map_or([0, 1, 0, 1], |session| session.place());
        let [rank, size, worker_group, worker_groups] = place.map(|number| number as u32);
        Place { rank, size, worker_group, worker_groups }
    }

    fn broadcast(&mut self, root: u32, data: Vec<u8>) -> Result<Vec<u8>, GuestError> {
        Ok(match self.session() {
            Some(session) => session.broadcast(root, data),
            None if root == 0 => Ok(data),
            None => Err(Error::failed(format_args!("there is no rank {root}"))),
        }?)
    }

    fn all_gather(&mut self, data: Vec<u8>) -> Result<Vec<Vec<u8>>, GuestError> {
        match self.session() {
            Some(session) => Ok(session.all_gather(&data, self.memory_cap())?),
            None => Ok(vec![data]),
        }
    }
}
