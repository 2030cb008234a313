//! Sharing files out between the processes of `mpiexec` or `srun`, which need not talk for that.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::env;

use super::Item;

/// The variables with a rank and the number of ranks: Open MPI's, Hydra's, MVAPICH's, Flux's and
/// Slurm's. Slurm's come last, as the others inherit them. A batch script itself has no step.
const VARIABLES: [[&str; 2]; 5] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"],
    ["FLUX_TASK_RANK", "FLUX_JOB_SIZE"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
];
/// Any file takes about as long as so many more bytes would.
const BYTES_PER_FILE: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Rank {
    pub index: usize,
    pub count: usize,
}

impl Rank {
    pub fn from_env() -> Self {
        let read = |names: [&str; 2]| {
            let [index, count] = names.map(|name| env::var(name).ok()?.parse().ok());
            Some(Self { index: index?, count: count? }).filter(|it| it.index < it.count)
        };
        VARIABLES.into_iter().find_map(read).unwrap_or(Self { index: 0, count: 1 })
    }

    pub fn is_first(self) -> bool {
        self.index == 0
    }

    pub fn is_alone(self) -> bool {
        self.count == 1
    }

    /// Words to put before a summary, which say that it covers only a share.
    pub fn label(self) -> String {
        if self.is_alone() {
            String::new()
        } else {
            format!("Rank {} of {}: ", self.index, self.count)
        }
    }

    /// Its files, the largest first. Each goes to the rank that has least so far.
    pub fn share_of(self, mut files: Vec<Item>) -> Vec<Item> {
        files.sort_by(|a, b| (b.len, &a.path).cmp(&(a.len, &b.path)));
        let ranks = 0..self.count.min(files.len());
        let mut loads: BinaryHeap<_> = ranks.map(|rank| Reverse((0_u64, rank))).collect();
        files.retain(|file| {
            let Reverse((load, rank)) = &mut *loads.peek_mut().expect("there is a rank");
            *load = load.saturating_add(file.len + BYTES_PER_FILE);
            *rank == self.index
        });
        files
    }
}
