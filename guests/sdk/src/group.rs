//! The MPI ranks that an application lends to a compressor.

use crate::Result;
#[cfg(target_arch = "wasm32")]
use crate::wit::bindings::h5zwasm::mpi::group as host;

/// This rank's place among those that run `encode` together, with the same arguments.
///
/// A stage gets them by declaring the trait "collective". What rank 0 returns is stored, and must
/// not depend on the number of ranks. All must make the same calls in the same order, or all fail.
///
/// With no group, and in `plan`, `decode`, jobs and native builds, there is one rank.
///
/// ```
/// let group = h5zwasm_sdk::Group::here();
/// let share: u8 = (1..=4).skip(group.rank).step_by(group.size).sum();
/// assert_eq!(group.all_gather(&[share])?.concat().iter().sum::<u8>(), 10);
/// # Ok::<(), h5zwasm_sdk::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Group {
    /// From 0.
    pub rank: usize,
    /// The number of ranks.
    pub size: usize,
    /// The ranks of one worker group call [`Child::encode`](crate::Child::encode) together. The
    /// child runs once, on those ranks, and all get the result.
    pub worker_group: usize,
    /// By default each rank is one.
    pub worker_groups: usize,
}

impl Group {
    /// The group of this call.
    pub fn here() -> Self {
        let place = host::here();
        Self {
            rank: place.rank as usize,
            size: place.size as usize,
            worker_group: place.worker_group as usize,
            worker_groups: place.worker_groups as usize,
        }
    }

    /// Gives all ranks the `data` of `root`.
    pub fn broadcast(&self, root: usize, data: &[u8]) -> Result<Vec<u8>> {
        host::broadcast(root as u32, data).map_err(Into::into)
    }

    /// Gives all ranks the `data` of each, in order. The lengths may differ.
    pub fn all_gather(&self, data: &[u8]) -> Result<Vec<Vec<u8>>> {
        host::all_gather(data).map_err(Into::into)
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod host {
    pub struct Place {
        pub rank: u32,
        pub size: u32,
        pub worker_group: u32,
        pub worker_groups: u32,
    }

    pub struct NoSuchRank;

    impl From<NoSuchRank> for crate::Error {
        fn from(_: NoSuchRank) -> Self {
            Self::failed("there is no such rank")
        }
    }

    pub fn here() -> Place {
        Place { rank: 0, size: 1, worker_group: 0, worker_groups: 1 }
    }

    pub fn broadcast(root: u32, data: &[u8]) -> Result<Vec<u8>, NoSuchRank> {
        (root == 0).then(|| data.into()).ok_or(NoSuchRank)
    }

    pub fn all_gather(data: &[u8]) -> Result<Vec<Vec<u8>>, NoSuchRank> {
        Ok(vec![data.into()])
    }
}
