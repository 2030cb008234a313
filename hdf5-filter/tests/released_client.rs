//! A client of the first release's documented Rust items. Never edit it: if it stops compiling, so do
//! users' programs.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use h5zwasm::{
    Array, Communicator, Contents, Element, Encoded, Error, ErrorKind, Grant, Group, Info,
    Installed, Layout, Opened, OptionInfo, Pipeline, Resources, Result, Runtime, Settings, Spec,
};
use h5zwasm_hdf5::direct::{Axis, Dataset, Region, Writer};
use h5zwasm_hdf5::{FILTER_ID, Params};

fn runtime() -> Runtime {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../dist/plugin");
    let mut settings = Settings::from_env(Some(PathBuf::from(folder)));
    (settings.threads, settings.timeout) =
        (NonZero::new(2).unwrap(), Some(Duration::from_secs(99)));
    let _: (&Option<PathBuf>, &Vec<PathBuf>, bool) =
        (&settings.plugin_folder, &settings.cache_folders, settings.perf_map);
    Runtime::new(settings)
}

#[test]
fn a_chunk_comes_back() -> Result<()> {
    let (runtime, spec) = (runtime(), "shuffle|lz4".parse::<Spec>()?);
    runtime.check(&spec)?;
    let mut array = Array::new(Layout::new(Element::U32, [10, 100])?);
    (array.big_endian, array.fill, array.trailer) = (true, Some(vec![0; 4]), 0);
    let pipeline: Pipeline = runtime.pipeline(runtime.complete(&spec)?, Contents::Array(array));
    pipeline.check()?;
    assert!(!pipeline.is_lossy()? && pipeline.is_rewrite_stable()?);
    assert_eq!(
        (pipeline.spec().names(), pipeline.contents().max_len()),
        (vec!["shuffle", "lz4"], 4000)
    );

    let chunk: Vec<u8> = (0..1000_u32).flat_map(u32::to_be_bytes).collect();
    let encoded: Encoded = pipeline.encode(&chunk)?;
    encoded.write_to(&mut vec![MaybeUninit::uninit(); encoded.byte_len()]);
    assert_eq!(encoded.failure(), None::<&Error>);
    let frame: Vec<u8> = encoded.to_vec();
    let opened: Opened = pipeline.open(&frame)?;
    opened.decode_into(&mut vec![MaybeUninit::uninit(); opened.decoded_len()])?;
    assert_eq!(opened.decode()?, chunk);
    let counters: BTreeMap<String, u64> = h5zwasm::counters();
    assert!(counters["encode.chunks"] > 0);
    Ok(())
}

#[test]
fn layouts_parameters_and_errors() -> Result<()> {
    let element = Element::from_name("f32", 4).unwrap();
    assert_eq!((element.name(), element.size(), element.is_number()), ("f32", 4, true));
    let layout = Layout::new(Element::Opaque(Element::MAX_SIZE), vec![1; Layout::MAX_RANK])?;
    assert_eq!((layout.element().size(), layout.shape().len()), (layout.byte_len(), 32));
    assert_eq!(
        Contents::BytesUpTo(Layout::MAX_BYTES).layout_for(7),
        Some(Layout::new(Element::U8, [7])?)
    );

    let mut params = Params::new(Spec::default());
    params.contents = Some(Array::new(layout).into());
    assert_eq!(Params::from_words(&params.to_words()?)?.spec, params.spec);
    assert_eq!((FILTER_ID, Params::MAX_WORDS), (42617, 256));

    let error: Box<dyn std::error::Error> = Error::new(ErrorKind::Io, "b").within("a").into();
    assert_eq!((error.to_string(), Error::no_memory(1).kind()), ("a: b".into(), ErrorKind::Memory));
    Ok(())
}

struct OneRank;

impl Communicator for OneRank {
    fn place(&self) -> (usize, usize) {
        (0, 1)
    }

    fn is_usable(&self) -> bool {
        true
    }

    fn meet(&self, _: Option<Duration>) -> Result<bool> {
        Ok(true)
    }

    fn broadcast(&self, _: usize, _: &mut [u8]) -> Result<()> {
        Ok(())
    }

    fn all_gather(&self, own: &[u8], _: &[usize], all: &mut [u8]) -> Result<()> {
        all.copy_from_slice(own);
        Ok(())
    }

    fn split(&self, _: usize) -> Result<Box<dyn Communicator>> {
        Ok(Box::new(Self))
    }
}

#[test]
fn resources_and_groups() -> Result<()> {
    let (runtime, spec, mut resources) = (runtime(), "lz4".parse::<Spec>()?, Resources::default());
    let group: Arc<Group> = Group::new(Box::new(OneRank));
    resources.set(Some(&spec), "pressio:nthreads", Some("1"))?;
    resources.set_with(None, "distributed:mpi_comm", Some("0"), |_| Ok(Arc::clone(&group)))?;
    let grant: Grant = runtime.grant(resources)?;
    grant.check(&spec)?;
    assert!(grant.explain(&spec)?.contains("lz4"));
    assert_eq!(grant.apply(|| runtime.grant_in_force().get(Some(&spec), "pressio:nthreads"))?, "1");
    assert_eq!(grant.resources().groups().count(), group.size());
    runtime.set_grant(grant);
    assert!(runtime.threads() > 0 && !runtime.folders().is_empty());
    assert!(group.is_leader() && group.is_usable());
    group.leave(&runtime)
}

/// Using these would take HDF5, or compile every compressor.
#[expect(dead_code, reason = "it only has to compile")]
fn signatures(
    dataset: Dataset,
    installed: &Installed,
    info: &Info,
    option: &OptionInfo,
) -> Result<()> {
    let _: &'static Runtime = h5zwasm_hdf5::runtime();
    let _: Vec<Installed> = runtime().installed();
    let Installed { name, path, shadows, trusted, filter_id, .. } = installed.clone();
    let _: (String, PathBuf, Vec<PathBuf>, bool, Option<u16>) =
        (name, path, shadows, trusted, filter_id);
    let _: (&Result<Info>, &Vec<OptionInfo>, &Vec<String>) =
        (&installed.info, &info.options, &info.elements);
    let _: ([&String; 3], usize) = ([&info.name, &info.version, &info.summary], info.max_rank);
    let _: ([&String; 3], bool) =
        ([&option.name, &option.help, &option.to_string()], option.required);

    let _: unsafe fn(*const c_void, i64) -> Result<Dataset> = Dataset::new;
    dataset.read(0_i64, &Region::whole(&dataset.shape()?), &mut [0_u8])?;
    dataset.write(
        0_i64,
        &Region(vec![Axis::range(0, 1), Axis { start: 0, step: 2, count: 1 }]),
        &[0_u8],
    )?;
    let mut writer: Writer = dataset.into_writer()?;
    writer.append(0_i64, writer.frames(), &[0_u8])?;
    writer.flush()?;
    writer.close()
}
