//! The processes that work on the files. Each gets a path on a line, and answers with a line.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;
use std::{env, thread};

use h5zwasm::Result;
use h5zwasm_platform::paths;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Item, Outcome};
use crate::output::{problem, shown};
use crate::progress::Progress;

/// It sets an answer apart from what a native plugin may print.
const MARK: &str = "\u{1}answer ";
/// A file with so many bytes for each thread keeps them all busy by itself.
const BYTES_PER_THREAD: u64 = 32 << 20;

type Answer<T> = Result<Outcome<T>, String>;

/// The life of a worker. `work` gets each path from the top folder.
pub fn serve<T: Serialize>(mut work: impl FnMut(&Path) -> Result<Outcome<T>>) -> Result<()> {
    Progress::hide_all();
    io::stdin().lines().try_for_each(|line| {
        let path: Vec<u8> = serde_json::from_str(&line.map_err(problem)?).map_err(problem)?;
        let answer: Answer<T> = work(&paths::from_bytes(&path)).map_err(|it| it.to_string());
        let answer = serde_json::to_string(&answer).map_err(problem)?;
        writeln!(io::stdout(), "\n{MARK}{answer}").map_err(problem)
    })
}

/// The `files` must have the largest first. Large ones get all threads in turn, and small ones share them.
pub fn run<T: Send + DeserializeOwned>(
    mut files: Vec<Item>,
    threads: usize,
) -> Vec<(Item, Answer<T>)> {
    let progress = Progress::of_bytes(files.iter().map(|it| it.len).fold(0, u64::saturating_add));
    let small =
        files.split_off(files.partition_point(|it| it.len >= threads as u64 * BYTES_PER_THREAD));
    let mut answers = Vec::new();
    for (count, files) in [(1, files), (threads.min(small.len()), small)] {
        let queue = Mutex::new(files.into_iter());
        let next = || queue.lock().expect("nothing panics under it").next();
        let feed = || {
            let (mut worker, mut answers) = (None, Vec::new());
            while let Some(item) = next() {
                progress.name(&shown(&item.path));
                let answer = ask(&mut worker, threads / count, &item.path);
                progress.add(item.len);
                answers.push((item, answer));
            }
            worker.map(Worker::end);
            answers
        };
        thread::scope(|scope| {
            let feeders: Vec<_> = (0..count).map(|_| scope.spawn(feed)).collect();
            answers.extend(feeders.into_iter().flat_map(|it| it.join().expect("it doesn't panic")));
        });
    }
    answers
}

/// A worker that dies costs only the file that it was on.
fn ask<T: DeserializeOwned>(slot: &mut Option<Worker>, threads: usize, path: &Path) -> Answer<T> {
    let worker = slot.take().map_or_else(|| Worker::start(threads), Ok);
    let mut worker = worker.map_err(|error| format!("can't start a process for it: {error}"))?;
    match worker.ask(path) {
        Some(answer) => {
            *slot = Some(worker);
            answer
        }
        None => Err(format!("the process that worked on it has ended, with {}", worker.end())),
    }
}

struct Worker {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Worker {
    fn start(threads: usize) -> io::Result<Self> {
        // The flag goes right behind the subcommand, where no `--` can precede it.
        let mut arguments = env::args_os().skip(1);
        let mut child = Command::new(env::current_exe()?)
            .args(arguments.next())
            .arg("--worker")
            .args(arguments)
            .env("H5ZWASM_NTHREADS", threads.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        Ok(Self { answers: BufReader::new(child.stdout.take().expect("it is piped")), child })
    }

    fn ask<T: DeserializeOwned>(&mut self, path: &Path) -> Option<Answer<T>> {
        let line = serde_json::to_string(paths::to_bytes(path)).ok()? + "\n";
        self.child.stdin.as_mut()?.write_all(line.as_bytes()).ok()?;
        let mut lines = (&mut self.answers).split(b'\n').map_while(io::Result::ok);
        let line = lines.find(|line| line.starts_with(MARK.as_bytes()))?;
        serde_json::from_slice(&line[MARK.len()..]).ok()
    }

    /// Closes its input, and tells how it has ended.
    fn end(mut self) -> String {
        self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}
