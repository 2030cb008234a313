//! Compiles CUDA C to PTX, in the same way for the build, the command and the host.
//!
//! NVRTC needs no GPU. It is loaded from a path, which cudarc's bindings for it can't do.
#![allow(unsafe_code, reason = "NVRTC is a C library")]

mod search;

use std::error::Error;
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::{env, fs};

use libloading::Library;

/// A fused multiply-add rounds once where the CPU rounds twice, which would change the bytes.
/// Turing is the oldest architecture that every NVRTC from 11 to 13 knows. Generic lambdas need the
/// last.
const OPTIONS: [&str; 4] = [
    "--fmad=false",
    "--gpu-architecture=compute_75",
    "--std=c++17",
    "--device-as-default-execution-space",
];

type Program = *mut c_void;
type Texts = *const *const c_char;
type Failure = Box<dyn Error>;

/// The compiler.
pub struct Nvrtc {
    library: Library,
    /// NVRTC opens this one by its bare name, and so finds it only if it is loaded.
    _builtins: Option<Library>,
    path: PathBuf,
}

impl Nvrtc {
    /// Loads the first that is found, or says how to get one.
    pub fn find() -> Result<Self, String> {
        // SAFETY: the start-up code of NVIDIA's libraries asks nothing of their caller.
        let load = |path: &Path| unsafe { Library::new(path) }.ok();
        let open = |path: PathBuf| {
            let _builtins = search::builtins_beside(&path).and_then(|path| load(&path));
            Some(Self { library: load(&path)?, _builtins, path })
        };
        search::candidates().into_iter().find_map(open).ok_or_else(search::remedy)
    }

    /// The file, or the name under which the loader has found it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the PTX, or the compiler's messages. They call the source `name`.
    pub fn compile(&self, name: &str, source: &str, includes: &[&Path]) -> Result<String, String> {
        self.run(name, source, includes).map_err(|error| error.to_string())
    }

    fn run(&self, name: &str, source: &str, includes: &[&Path]) -> Result<String, Failure> {
        let (name, source) = (CString::new(name)?, CString::new(source)?);
        let includes = includes.iter().map(|folder| format!("-I{}", folder.display()));
        let options = OPTIONS.map(String::from).into_iter().chain(includes).map(CString::new);
        let options = options.collect::<Result<Vec<_>, _>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();

        type Create = unsafe extern "C" fn(
            *mut Program,
            *const c_char,
            *const c_char,
            c_int,
            Texts,
            Texts,
        ) -> c_int;
        type Compile = unsafe extern "C" fn(Program, c_int, Texts) -> c_int;
        type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;
        // SAFETY: nvrtc.h gives the functions these types, and each text is a C string.
        unsafe {
            let create = self.library.get::<Create>("nvrtcCreateProgram")?;
            let compile = self.library.get::<Compile>("nvrtcCompileProgram")?;
            let destroy = self.library.get::<Destroy>("nvrtcDestroyProgram")?;
            let mut program = null_mut();
            if create(&raw mut program, source.as_ptr(), name.as_ptr(), 0, null(), null()) != 0 {
                return Err("NVRTC can't start".into());
            }
            let result = match compile(program, options.len() as c_int, options.as_ptr()) {
                0 => self.text(program, "nvrtcGetPTX"),
                _ => self.text(program, "nvrtcGetProgramLog").and_then(|log| Err(log.into())),
            };
            destroy(&raw mut program);
            result
        }
    }

    /// # Safety
    ///
    /// The program must be open, and `getter` one of the functions that have a `Size` twin.
    unsafe fn text(&self, program: Program, getter: &str) -> Result<String, Failure> {
        type Get<T> = unsafe extern "C" fn(Program, *mut T) -> c_int;
        let mut len = 0;
        // SAFETY: the caller promises this, and the buffer has the length that NVRTC has named.
        let bytes = unsafe {
            self.library.get::<Get<usize>>(format!("{getter}Size"))?(program, &raw mut len);
            let mut bytes = vec![0; len + 1];
            self.library.get::<Get<u8>>(getter)?(program, bytes.as_mut_ptr());
            bytes
        };
        Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').into())
    }
}

/// For build scripts: compiles a file to `kernels.ptx` in `OUT_DIR`. With no NVRTC that is empty.
/// It may include the files beside it.
///
/// # Panics
///
/// If the source doesn't compile.
pub fn build(source: &str) {
    let beside = Path::new(source).parent().expect("it is a file");
    println!("cargo::rerun-if-changed={}", beside.display());
    println!("cargo::rerun-if-env-changed={}", search::VARIABLE);
    let ptx = match Nvrtc::find() {
        Ok(nvrtc) => {
            let text = fs::read_to_string(source).expect("the kernels' source is there");
            nvrtc.compile(source, &text, &[beside]).unwrap_or_else(|messages| panic!("{messages}"))
        }
        Err(remedy) => {
            println!("cargo::warning=building without CUDA kernels: {remedy}");
            // No such file exists, so the next build looks for NVRTC again.
            if h5zwasm_platform::HAS_MPI_AND_CUDA {
                println!("cargo::rerun-if-changed={source}.missing");
            }
            String::new()
        }
    };
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo runs this"));
    fs::write(folder.join("kernels.ptx"), ptx).expect("cargo's folder is writable");
}
