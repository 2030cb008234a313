//! Building with cargo.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs};

use h5zwasm::Result;
use serde_json::Value;

use super::tool;
use crate::output::problem;
use crate::sdk;

const TARGET: &str = "wasm32-unknown-unknown";

/// Returns the modules that the project has made.
pub fn build(project: &Path, more: &[String]) -> Result<Vec<PathBuf>> {
    check_toolchain(project)?;
    let manifest = fs::read_to_string(project.join("Cargo.toml")).unwrap_or_default();
    if manifest.contains(&format!("path = \"{}\"", sdk::RUST_FOLDER))
        && !project.join(sdk::RUST_FOLDER).exists()
    {
        sdk::write_rust(project)?;
    }

    let mut cargo = tool::command("cargo");
    cargo.current_dir(project).stdout(Stdio::piped());
    cargo.args([
        "build",
        "--release",
        "--target",
        TARGET,
        "--message-format=json-render-diagnostics",
    ]);
    cargo
        .arg(format!("--config=target.{TARGET}.rustflags=['-Ctarget-feature=+simd128']"))
        .args(more);
    // For crates that contain C. They would otherwise take CC, which makes native code.
    let compiler = "CC_wasm32_unknown_unknown";
    cargo.env(compiler, env::var_os(compiler).unwrap_or("clang".into()));
    let messages = tool::run(&mut cargo, "cargo")?;

    let messages = serde_json::Deserializer::from_slice(&messages).into_iter::<Value>();
    let files = messages.flatten().filter_map(|message| message["filenames"].as_array().cloned());
    let paths = files.flatten().filter_map(|file| file.as_str().map(PathBuf::from));
    Ok(paths.filter(|path| path.extension().is_some_and(|it| it == "wasm")).collect())
}

fn check_toolchain(project: &Path) -> Result<()> {
    let conda = format!("conda install -c conda-forge rust rust-std-{TARGET}");
    if !tool::is_installed("cargo") {
        return Err(problem(format_args!(
            "this needs Rust, and there is no cargo on the PATH. Install it from https://rustup.rs \
             and run `rustup target add {TARGET}`, or else run `{conda}`"
        )));
    }
    let mut rustc = tool::command(env::var_os("RUSTC").unwrap_or("rustc".into()));
    let folder =
        tool::ask(rustc.current_dir(project).args(["--print=target-libdir", "--target", TARGET]));
    if folder.is_some_and(|folder| !Path::new(&folder).is_dir()) {
        return Err(problem(format_args!(
            "this Rust lacks the target {TARGET}. Run `rustup target add {TARGET}`, or else `{conda}`"
        )));
    }
    Ok(())
}
