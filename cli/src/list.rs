//! `h5zwasm list`.

use h5zwasm::{Installed, Runtime};

use crate::output::shown;

pub fn report(runtime: &Runtime) -> Vec<String> {
    let mut lines: Vec<String> = runtime.installed().iter().flat_map(describe).collect();
    if lines.is_empty() {
        lines
            .push("No compressors were found. Set H5ZWASM_PATH to a folder of .wasm files.".into());
    }
    for folder in runtime.folders() {
        let remark = if folder.is_dir() { "" } else { " (no such folder)" };
        lines.push(format!("Searched: {}{remark}", shown(&folder)));
    }
    lines.push(format!("Threads: {}", runtime.threads()));
    lines
}

fn describe(compressor: &Installed) -> Vec<String> {
    let Installed { name, path, trusted, .. } = compressor;
    let mut lines = match &compressor.info {
        Ok(info) => {
            let trust = if *trusted {
                "trusted"
            } else {
                "untrusted, so it has deadlines and its output is read back"
            };
            let mut lines = vec![format!("{name} {}: {}", info.version, info.summary)];
            lines.extend(
                info.options
                    .iter()
                    .map(|option| format!("  {}= {} ({option})", option.name, option.help)),
            );
            lines.push(format!("  from {} ({trust})", shown(path)));
            lines
        }
        Err(error) => vec![format!("{name}: UNUSABLE"), format!("  {error}")],
    };
    lines.extend(compressor.shadows.iter().map(|path| format!("  hides {}", shown(path))));
    lines.push(String::new());
    lines
}
