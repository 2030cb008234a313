//! Building C and C++ with zig, whose one download holds clang, a linker, and libraries for WASI.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use h5zwasm::{Result, log};
use h5zwasm_platform::files::make_executable;
use h5zwasm_platform::shell::{SCRIPT_FOLDER, SCRIPT_SUFFIX, wrapper_script};

use super::{cuda, tool};
use crate::output::{problem, shown};
use crate::{files, sdk};

/// Without `-O`, zig would build its libraries a second time, for debugging.
const FLAGS: &str = "-target wasm32-wasi -mexec-model=reactor -msimd128 -O2 \
                     -Wno-unused-command-line-argument";
const LIBRARY: &str = "libh5zwasm_compressor.a";

/// Builds the files in a folder and under its `src`, and returns the module.
pub fn build(project: &Path, more: &[String]) -> Result<PathBuf> {
    let mut sources = [files_in(project, 0), files_in(&project.join("src"), 16)].concat();
    let kernels = cuda::source_among(&sources)?;
    sources.retain(|path| is_cpp(path).is_some());
    if sources.is_empty() {
        return Err(problem(format_args!(
            "{} has no Cargo.toml, CMakeLists.txt, or C or C++ file. `h5zwasm new NAME` starts a project",
            shown(project)
        )));
    }
    let sdk = prepare(project, kernels.as_deref())?;
    let listed = fs::read(project.join("compile_flags.txt")).unwrap_or_default();
    let listed = String::from_utf8_lossy(&listed);
    let lines = listed.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    let flags: Vec<_> =
        lines.filter(|line| !line.is_empty()).chain(more.iter().map(|it| &**it)).collect();
    let compiler = |cpp: bool| {
        let mut command = with_zig(project, script(&sdk, if cpp { "c++" } else { "cc" }));
        // One list serves both languages, so each takes only its own standard.
        let fits = |flag: &&&str| !flag.starts_with("-std=") || flag.contains("++") == cpp;
        command
            .current_dir(project)
            .args(["-O3", "-I.", "-Iinclude"])
            .args(flags.iter().filter(fits));
        command
    };

    let folder = project.join(sdk::BUILD_FOLDER);
    let mut objects = Vec::new();
    for (index, source) in sources.iter().enumerate() {
        let (object, source) =
            (folder.join(format!("{index}.o")), source.strip_prefix(project).unwrap_or(source));
        let mut compile = compiler(is_cpp(source) == Some(true));
        tool::run(
            compile.arg("-c").arg(Path::new(".").join(source)).arg("-o").arg(&object),
            "compiling",
        )?;
        objects.push(object);
    }
    let module = folder.join("module.wasm");
    let mut link = compiler(sources.iter().any(|source| is_cpp(source) == Some(true)));
    tool::run(link.args(objects).arg(sdk.join(LIBRARY)).arg("-o").arg(&module), "linking")?;
    Ok(module)
}

/// Returns the modules that the project has made.
pub fn build_with_cmake(
    project: &Path,
    target: Option<&str>,
    more: &[String],
) -> Result<Vec<PathBuf>> {
    let generator = [("ninja", "Ninja"), ("make", "Unix Makefiles")]
        .into_iter()
        .find(|(program, _)| tool::is_installed(program));
    let (true, Some((_, generator))) = (tool::is_installed("cmake"), generator) else {
        return Err(problem(
            "this needs cmake, and ninja or make, on the PATH. Run `pip install cmake ninja`, or \
             else `conda install -c conda-forge cmake ninja`",
        ));
    };
    let sdk = prepare(project, None)?;
    let folder = project.join(sdk::BUILD_FOLDER).join("cmake");
    // CMake refuses a folder that has been moved or copied.
    let cache = fs::read_to_string(folder.join("CMakeCache.txt"));
    if cache.is_ok_and(|cache| {
        let mut named =
            cache.lines().filter_map(|it| it.strip_prefix("CMAKE_CACHEFILE_DIR:INTERNAL="));
        !named.any(|it| Path::new(it) == folder)
    }) {
        fs::remove_dir_all(&folder).map_err(files::failed("remove", &folder))?;
    }
    let mut configure = with_zig(project, "cmake");
    configure.arg("-S").arg(project).arg("-B").arg(&folder);
    if !folder.join("CMakeCache.txt").exists() {
        configure.args(["-G", generator, "-DCMAKE_BUILD_TYPE=Release", "--toolchain"]);
        configure.arg(sdk.join("toolchain.cmake"));
    }
    tool::run(configure.args(more), "configuring with CMake")?;

    // Linking again is quick, and then no module is left from an earlier target or an earlier SDK.
    let modules = || {
        let all = files_in(&folder, 16).into_iter();
        all.filter(|path| path.extension().is_some_and(|it| it == "wasm")).collect::<Vec<_>>()
    };
    modules()
        .iter()
        .try_for_each(|old| fs::remove_file(old).map_err(files::failed("remove", old)))?;
    let jobs = thread::available_parallelism().map_or(1, usize::from);
    let mut build = with_zig(project, "cmake");
    build.arg("--build").arg(&folder).arg(format!("-j{jobs}"));
    let what = if target.is_some() {
        "building"
    } else {
        "building all targets (--target NAME builds one)"
    };
    tool::run(build.args(target.iter().flat_map(|target| ["--target", target])), what)?;
    Ok(modules())
}

/// Writes the SDK with scripts that stand for the tools, builds its library, and returns its
/// folder.
fn prepare(project: &Path, kernels: Option<&Path>) -> Result<PathBuf> {
    let zig = find_zig()?;
    let sdk = project.join(sdk::BUILD_FOLDER).join("sdk");
    let mut changed = sdk::write_c(project, kernels.is_some())?;
    let mut glue = "glue.c";
    if let Some(source) = kernels {
        changed |= cuda::compile(source, project, &sdk)?;
        glue = "glue_cuda.c";
    }
    let flags = format!("{FLAGS} \"-I{SCRIPT_FOLDER}/include\"");
    for (name, flags) in [("cc", &*flags), ("c++", &flags), ("ar", ""), ("ranlib", "")] {
        let script = script(&sdk, name);
        changed |= files::write(&script, wrapper_script(&format!("{zig} {name} {flags}")))?;
        make_executable(&script).map_err(files::failed("change", &script))?;
    }
    if changed || !sdk.join(LIBRARY).exists() {
        // If a step below fails, the next build must not take an old library for a new one.
        _ = fs::remove_file(sdk.join(LIBRARY));
        let step = |name: &str, arguments: &[&str]| {
            tool::run(
                with_zig(project, script(&sdk, name)).current_dir(&sdk).args(arguments),
                "building the SDK",
            )
        };
        let mut objects = vec!["h5zwasm_wit_component_type.o".to_owned()];
        let mut sources = [glue, "call.c", "h5zwasm_wit.c", "throw.cpp"].map(String::from).to_vec();
        for part in sdk::C_PARTS {
            sources.extend([format!("{part}.c"), format!("{part}_wit.c")]);
            objects.push(format!("{part}_wit_component_type.o"));
        }
        for source in &sources {
            let (compiler, object) =
                (if source.ends_with(".c") { "cc" } else { "c++" }, format!("{source}.o"));
            let warnings = if source.ends_with("_wit.c") { "-w" } else { "-Wextra" };
            step(
                compiler,
                &["-Wall", warnings, "-fno-strict-aliasing", "-c", source, "-o", &object],
            )?;
            objects.push(object);
        }
        let objects = objects.iter().map(String::as_str);
        step("ar", &["rcs", LIBRARY].into_iter().chain(objects).collect::<Vec<_>>())?;
    }
    Ok(sdk)
}

/// A command that may run zig, whose cache then lies in the project's own build folder. With the
/// cache on another file system than its output, zig 0.15 can abort.
fn with_zig(project: &Path, program: impl AsRef<OsStr>) -> Command {
    let mut command = tool::command(program);
    command.env("ZIG_LOCAL_CACHE_DIR", project.join(sdk::BUILD_FOLDER).join("zig-cache"));
    command
}

fn script(sdk: &Path, tool: &str) -> PathBuf {
    sdk.join([tool, SCRIPT_SUFFIX].concat())
}

/// The command for zig, as a shell takes it.
fn find_zig() -> Result<&'static str> {
    let answers = |line: &&str| {
        let words: Vec<_> = line.split(' ').collect();
        tool::ask(tool::command(words[0]).args(&words[1..]).arg("version"))
            .inspect(|version| {
                if !version.starts_with("0.15.") {
                    log::warn_once(
                        "zig",
                        format_args!("this is zig {version}, and only 0.15 is tested"),
                    );
                }
            })
            .is_some()
    };
    ["zig", "python-zig", "python3 -m ziglang"].into_iter().find(answers).ok_or_else(|| {
        problem(
            "C and C++ are compiled with zig, and there is none on the PATH. Run `pip install \
             'ziglang==0.15.*'`, or else `conda install -c conda-forge zig=0.15`",
        )
    })
}

/// None for a file that is neither C nor C++.
fn is_cpp(path: &Path) -> Option<bool> {
    match path.extension()?.to_str()? {
        "c" => Some(false),
        "cc" | "cpp" | "cxx" => Some(true),
        _ => None,
    }
}

/// The files down to `depth` folders below, in order. Hidden ones and CMake's own are left out.
fn files_in(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let (name, path) = (entry.file_name(), entry.path());
        if name.as_encoded_bytes().starts_with(b".") || name == "CMakeFiles" {
            continue;
        }
        match (path.is_dir(), depth) {
            (false, _) => found.push(path),
            (true, 1..) => found.extend(files_in(&path, depth - 1)),
            (true, 0) => {}
        }
    }
    found.sort();
    found
}
