//! Each capability when it is granted, denied and unavailable. None of this needs HDF5.
//!
//! The guests are those of `tests/guests`, which `./dev test` builds.

use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, fs, thread};

use h5zwasm::{
    Array, Communicator, Element, ErrorKind, Group, Layout, LogLevel, Pipeline, Resources, Result,
    Runtime, Settings, counters, probe, set_log_sink,
};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const IS_ALONE: &str = "H5ZWASM_TEST_IS_ALONE";
/// The guest `ranks` misbehaves on blocks that start with this byte.
const POISON: u8 = 0xbd;

static LOG: Mutex<Vec<(LogLevel, String)>> = Mutex::new(Vec::new());

/// Runs the calling test again in a process of its own, after the shell commands of `set_up`. The
/// log, the counters, the limits and the CUDA driver all belong to a process.
fn alone(set_up: &str, test: impl FnOnce() -> Result<()>) {
    if env::var_os(IS_ALONE).is_some() {
        set_log_sink(|level, text| LOG.lock().unwrap().push((level, text.into()))).unwrap();
        return test().unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new("sh")
        .args(["-ec", &format!("{set_up}\nexec \"$0\" --exact \"$1\"")])
        .args([env::current_exe().unwrap(), thread::current().name().unwrap().into()])
        .envs([(IS_ALONE, "1"), ("ROOT", ROOT), ("H5ZWASM_LOG", "warn")])
        .current_dir(&folder)
        .output()
        .unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(stdout.contains("1 passed") && stderr.is_empty(), "{stdout}{stderr}");
}

fn runtime(threads: usize) -> Runtime {
    let mut settings = Settings::default();
    settings.folders = Some(vec![format!("{ROOT}/target/test-guests").into()]);
    settings.plugin_folder = Some(format!("{ROOT}/dist/plugin").into());
    settings.cache_folders = vec![format!("{ROOT}/.dev/cache").into()];
    settings.threads = threads.try_into().unwrap();
    Runtime::new(settings)
}

fn granting(runtime: Runtime, key: &str, value: &str) -> Result<Runtime> {
    let mut resources = Resources::default();
    resources.set(None, key, Some(value))?;
    runtime.set_grant(runtime.grant(resources)?);
    Ok(runtime)
}

/// One block that compresses well.
fn chunk() -> Vec<u8> {
    (0..1 << 16).map(|at: u32| (at / 99) as u8).collect()
}

fn pipeline(runtime: &Runtime, spec: &str) -> Result<Pipeline> {
    let array = Array::new(Layout::new(Element::U8, [chunk().len()])?);
    let pipeline = runtime.pipeline(runtime.complete(&spec.parse()?)?, array.into());
    pipeline.check().map(|()| pipeline)
}

/// The chunk's frame, which is checked by decoding it.
fn round_trip(runtime: &Runtime, spec: &str) -> Result<Vec<u8>> {
    let pipeline = pipeline(runtime, spec)?;
    let frame = probe::encode_strictly(&pipeline, &chunk())?.to_vec();
    assert_eq!(pipeline.open(&frame)?.decode()?, chunk());
    Ok(frame)
}

/// Takes the warnings so far, which include what guests have printed.
fn warnings() -> Vec<String> {
    let mut log = LOG.lock().unwrap();
    assert!(log.iter().all(|(level, _)| *level == LogLevel::Warning), "{log:?}");
    let mut texts: Vec<_> = log.drain(..).map(|(_, text)| text).collect();
    texts.sort();
    texts
}

#[test]
fn runtimes_search_only_their_own_folders() {
    alone("export H5ZWASM_PATH=$ROOT/dist/plugin", || {
        let spec = "lz4".parse()?;
        runtime(1).check(&spec)?;
        let error = Runtime::new(Settings::default()).check(&spec).unwrap_err();
        assert!(error.to_string().contains("Searched: none"), "{error}");
        assert!(set_log_sink(|_, _| ()).is_err());
        Runtime::new(Settings::from_env(None)).check(&spec)
    });
}

mod threads {
    use super::*;

    const SPEC: &str = "jobs(child=[lz4],count=16)";

    fn workers() -> usize {
        let name = |task: fs::DirEntry| fs::read_to_string(task.path().join("comm")).ok();
        let names = fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(name);
        names.filter(|name| name.trim() == "h5zwasm-worker").count()
    }

    #[test]
    fn granted() {
        alone("", || {
            let on_one = round_trip(&runtime(1), SPEC)?;
            let runtime = granting(runtime(1), "pressio:nthreads", "3")?;
            assert_eq!(round_trip(&runtime, SPEC)?, on_one);
            assert!((1..=2).contains(&workers()), "{}", workers());
            Ok(())
        });
    }

    #[test]
    fn denied() {
        alone("", || {
            let runtime = granting(runtime(4), "/jobs:pressio:nthreads", "1")?;
            round_trip(&runtime, SPEC).map(|_| assert_eq!(workers(), 0))
        });
    }

    #[test]
    fn unavailable() {
        alone("ulimit -v 3000000", || {
            let runtime = runtime(1024);
            assert!(runtime.threads() < 100, "{}", runtime.threads());
            round_trip(&runtime, SPEC).map(|frame| assert!(frame.len() < chunk().len() / 4))
        });
    }
}

mod children {
    use super::*;

    #[test]
    fn granted() {
        alone("", || {
            let frame = round_trip(&runtime(1), "jobs(child=[zstd])")?;
            assert!(frame.len() < chunk().len() / 4);
            assert_eq!(counters()["stage.zstd.encode.calls"], 1);
            Ok(())
        });
    }

    /// This guest has its child encode while it decodes.
    #[test]
    fn denied() {
        alone("", || {
            let error = round_trip(&runtime(1), "ranks(fault=borrow)").unwrap_err();
            assert!(error.to_string().contains("its children can only decode"), "{error}");
            Ok(())
        });
    }

    #[test]
    fn unavailable() {
        alone("", || {
            let error = round_trip(&runtime(1), "jobs(child=[absent])").unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unavailable);
            assert!(error.to_string().contains("`absent` is not installed"), "{error}");
            Ok(())
        });
    }
}

mod mpi {
    use super::*;

    const SPEC: &str = "ranks(say=true)";
    const ALONE: &str = "`ranks` says: 0 of 1 in 0 of 1";

    /// A mock of a communicator whose other rank never comes to serve.
    struct Deserted;

    impl Communicator for Deserted {
        fn place(&self) -> (usize, usize) {
            (0, 2)
        }

        fn is_usable(&self) -> bool {
            true
        }

        fn meet(&self, _: Option<Duration>) -> Result<bool> {
            Ok(false)
        }

        fn broadcast(&self, _: usize, _: &mut [u8]) -> Result<()> {
            panic!("this would hang")
        }

        fn all_gather(&self, _: &[u8], _: &[usize], _: &mut [u8]) -> Result<()> {
            panic!("this would hang")
        }

        fn split(&self, _: usize) -> Result<Box<dyn Communicator>> {
            panic!("this would hang")
        }
    }

    #[test]
    fn granted() {
        alone("", || {
            let runtime = runtime(1);
            let frame = probe::on_ranks(&runtime, 3, 1, || round_trip(&runtime, SPEC))??;
            let said = [0, 1, 2].map(|rank| format!("`ranks` says: {rank} of 3 in 0 of 1"));
            assert_eq!(warnings(), said);
            round_trip(&runtime, SPEC).map(|on_one| assert_eq!(frame, on_one))
        });
    }

    #[test]
    fn granted_to_a_rank_that_fails() {
        alone("", || {
            let (runtime, poisoned) = (runtime(1), [&[POISON], &chunk()[1..]].concat());
            let pipeline = pipeline(&runtime, "ranks(fault=trap)")?;
            let encode = || pipeline.encode(&poisoned).map(|frame| frame.to_vec());
            let frame = probe::on_ranks(&runtime, 3, 1, encode)??;
            assert_eq!(counters()["encode.fallbacks"], 1);
            pipeline.open(&frame)?.decode().map(|back| assert_eq!(back, poisoned))
        });
    }

    #[test]
    fn denied() {
        alone("", || round_trip(&runtime(1), SPEC).map(|_| assert_eq!(warnings(), [ALONE])));
    }

    #[test]
    fn unavailable() {
        alone("", || {
            let (runtime, mut resources) = (runtime(1), Resources::default());
            let group = |_: &str| Ok(Group::new(Box::new(Deserted)));
            resources.set_with(None, "distributed:mpi_comm", Some("0"), group)?;
            runtime.grant(resources)?.apply(|| round_trip(&runtime, SPEC))?;
            let warnings = warnings();
            assert_eq!(warnings[0], ALONE);
            assert!(warnings[1].contains("its leader compresses alone"), "{warnings:?}");
            Ok(())
        });
    }
}

mod cuda {
    use super::*;

    const SPEC: &str = "offload(act=count)";
    const KEY: &str = "/offload:cuda:devices";

    /// Commands that put the mock of NVIDIA's driver in place, with so many devices.
    fn mock_driver(devices: usize) -> String {
        format!(
            r#"${{CC:-cc}} -shared -fPIC -I"$ROOT/.dev/cuda/targets/x86_64-linux/include" \
                   "$ROOT/tests/mocks/cuda/driver.c" -o libcuda.so.1 -ldl -pthread
               export LD_LIBRARY_PATH="$PWD" MOCK_DEVICES={devices}"#
        )
    }

    #[test]
    fn granted() {
        alone(&mock_driver(2), || {
            round_trip(&granting(runtime(1), KEY, "all")?, SPEC)?;
            round_trip(&granting(runtime(1), KEY, "1")?, SPEC)?;
            assert_eq!(warnings(), ["`offload` says: 1 devices", "`offload` says: 2 devices"]);
            Ok(())
        });
    }

    #[test]
    fn denied() {
        alone(&mock_driver(2), || {
            round_trip(&runtime(1), SPEC)?;
            assert_eq!(warnings(), ["`offload` says: 0 devices"]);
            assert!(round_trip(&runtime(1), "offload(act=peek)").is_err());
            Ok(())
        });
    }

    #[test]
    fn unavailable() {
        alone(&mock_driver(0), || {
            round_trip(&granting(runtime(1), KEY, "all")?, SPEC)?;
            assert!(warnings().contains(&"`offload` says: 0 devices".into()));
            let error = round_trip(&granting(runtime(1), KEY, "all,require")?, SPEC).unwrap_err();
            assert!(error.to_string().contains("CUDA is required"), "{error}");
            Ok(())
        });
    }
}
