//! The Rust API of direct chunk I/O, on the HDF5 that `./dev` installs.
#![allow(unsafe_code, reason = "the test calls libhdf5 itself")]

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null;

use h5zwasm::{ErrorKind, Resources, Settings};
use h5zwasm_hdf5::direct::{Axis, Dataset, Region};
use h5zwasm_hdf5::{FILTER_ID, Params};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Creates an empty dataset of rows of 1000 bytes. Returns an address in HDF5, its id, and its
/// type.
fn create(path: &CStr, class: *const c_void) -> (*const c_void, i64, i64) {
    let library = CString::new(format!("{ROOT}/.dev/hdf5-2.2/lib/libhdf5.so")).unwrap();
    let words = Params::new("lz4".parse().unwrap()).to_words().unwrap();
    // SAFETY: each function is called as HDF5's headers declare it.
    unsafe {
        let library = libc::dlopen(library.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null(), "run this through ./dev test");
        let find = |name: &CStr| libc::dlsym(library, name.as_ptr());
        macro_rules! call {
            ($name:literal($($value:expr => $type:ty),*)) => {
                std::mem::transmute::<*mut c_void, extern "C" fn($($type),*) -> i64>(find($name))($($value),*)
            };
        }
        call!(c"H5Zregister"(class => *const c_void));
        let [byte, creation] = [c"H5T_NATIVE_UCHAR_g", c"H5P_CLS_DATASET_CREATE_ID_g"]
            .map(|name| *find(name).cast::<i64>());
        let list = call!(c"H5Pcreate"(creation => i64));
        call!(c"H5Pset_chunk"(list => i64, 2 => i32, &[4, 300] => &[u64; 2]));
        call!(c"H5Pset_filter"(list => i64, FILTER_ID.into() => i32, 0 => u32, words.len() => usize, words.as_ptr() => *const u32));
        let space = call!(c"H5Screate_simple"(2 => i32, &[0, 1000] => &[u64; 2], &[u64::MAX, 1000] => &[u64; 2]));
        let file =
            call!(c"H5Fcreate"(path.as_ptr() => *const c_char, 2 => u32, 0 => i64, 0 => i64));
        let name = c"data".as_ptr();
        let id = call!(c"H5Dcreate2"(file => i64, name => *const c_char, byte => i64, space => i64, 0 => i64, list => i64, 0 => i64));
        (find(c"H5Dread").cast_const(), id, byte)
    }
}

#[test]
fn append_write_and_read() -> h5zwasm::Result<()> {
    let (runtime, class) =
        h5zwasm_hdf5::embed(&Settings::from_env(Some(format!("{ROOT}/dist/plugin").into())));
    let mut resources = Resources::default();
    resources.set(None, "pressio:nthreads", Some("3"))?;
    runtime.set_grant(runtime.grant(resources)?);
    let folder = tempfile::tempdir().unwrap();
    let path = CString::new(folder.path().join("a.h5").to_str().unwrap()).unwrap();
    let (hdf5, id, byte) = create(&path, class);
    // SAFETY: this is the only thread, and bytes hold no pointers.
    let open = |hdf5| unsafe { Dataset::new(hdf5, id) };
    assert!(open(null()).is_err());

    let mut data: Vec<u8> = (0..10_000).map(|at| (at / 77) as u8).collect();
    let mut writer = open(hdf5)?.into_writer()?;
    writer.append(byte, 10, &data)?;
    assert_eq!(writer.frames(), 10);
    writer.close()?;

    let dataset = open(hdf5)?;
    let column = Region(vec![Axis::range(0, 10), Axis { start: 0, step: 500, count: 2 }]);
    dataset.write(byte, &column, &[255; 20])?;
    data.iter_mut().step_by(500).for_each(|value| *value = 255);
    let mut back = vec![0; data.len()];
    dataset.read(byte, &Region::whole(&dataset.shape()?), &mut back)?;
    assert_eq!(back, data);
    assert_eq!(dataset.read(byte, &column, &mut back).unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(h5zwasm::counters()["direct.chunks_written"], 12 + 6);
    Ok(())
}
