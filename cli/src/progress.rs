//! A progress bar on standard error, if that is a terminal.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use indicatif::{ProgressBar, ProgressStyle};

use crate::output::printable;

static IS_HIDDEN: AtomicBool = AtomicBool::new(false);

/// It disappears when it is dropped.
pub struct Progress(ProgressBar);

impl Progress {
    /// For a process whose parent shows the progress.
    pub fn hide_all() {
        IS_HIDDEN.store(true, Relaxed);
    }

    pub fn of_bytes(total: u64) -> Self {
        Self::new(total, "{bar:24} {percent:>3}% {decimal_bytes_per_sec:>12} {eta:>4} {wide_msg}")
    }

    pub fn of_steps(total: usize) -> Self {
        Self::new(total as u64, "{bar:24} {pos}/{len} {wide_msg}")
    }

    fn new(total: u64, template: &str) -> Self {
        if IS_HIDDEN.load(Relaxed) {
            return Self(ProgressBar::hidden());
        }
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        Self(ProgressBar::new(total).with_style(style))
    }

    /// Says what is being worked on.
    pub fn name(&self, name: &str) {
        self.0.set_message(printable(name));
    }

    pub fn add(&self, amount: u64) {
        self.0.inc(amount);
    }

    /// Runs a part of the work, which counts for `amount` however much of that it adds itself.
    pub fn part<T>(&self, name: &str, amount: u64, work: impl FnOnce() -> T) -> T {
        let end = self.0.position().saturating_add(amount);
        self.name(name);
        let result = work();
        self.0.set_position(end);
        result
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
