//! Whether the JavaScript package can run a component.
//!
//! No JavaScript engine runs components, so js/src/component.ts takes out the one core module that
//! holds the compressor, and calls it by the names that wit-bindgen gives. These are its conditions.

use wasmparser::{CanonicalFunction, CanonicalOption, ExternalKind, Parser, Payload, TypeRef};

/// The interfaces whose functions that package answers, or lets fail as the host would.
const KNOWN: [&str; 4] = ["h5zwasm:", "wasi:", "wasi_snapshot_preview1", "[export]"];

/// A component that runs there.
pub struct Fit {
    /// Whether it imports WASI 0.2 with no adapter. There such a call fails.
    pub calls_wasi_directly: bool,
}

#[derive(Default)]
struct Module<'a> {
    imports: Vec<(&'a str, &'a str, bool)>,
    exports: Vec<(&'a str, ExternalKind)>,
}

impl Module<'_> {
    fn decodes(&self) -> bool {
        let is_decode = |name: &str| {
            name.starts_with("h5zwasm:plugin/compressor@") && name.ends_with("#decode")
        };
        self.exports.iter().any(|(name, _)| is_decode(name))
    }
}

/// Examines a valid component. The error says what stands in the way.
pub fn fit_for_javascript(component: &[u8]) -> Result<Fit, String> {
    let (modules, has_other_strings) = survey(component).map_err(|error| error.to_string())?;
    let [module] = &modules.iter().filter(|it| it.decodes()).collect::<Vec<_>>()[..] else {
        return Err(
            "it has no single core module that exports `decode` by wit-bindgen's name".into()
        );
    };
    for needed in [("memory", ExternalKind::Memory), ("cabi_realloc", ExternalKind::Func)] {
        if !module.exports.contains(&needed) {
            return Err(format!("its core module doesn't export `{}`", needed.0));
        }
    }
    let is_known = |from: &str| KNOWN.iter().any(|start| from.starts_with(start));
    if let Some((from, name, _)) = module.imports.iter().find(|it| !it.2 || !is_known(it.0)) {
        return Err(format!("its core module takes `{name}` from another one, `{from}`"));
    }
    if has_other_strings {
        return Err("its strings are not UTF-8".into());
    }
    Ok(Fit { calls_wasi_directly: module.imports.iter().any(|it| it.0.starts_with("wasi:")) })
}

/// The core modules at the top level, and whether a function takes strings in another encoding.
fn survey(component: &[u8]) -> wasmparser::Result<(Vec<Module<'_>>, bool)> {
    let (mut modules, mut has_other_strings, mut depth) = (Vec::<Module>::new(), false, 0);
    for payload in Parser::new(0).parse_all(component) {
        match (payload?, depth, modules.last_mut()) {
            (Payload::Version { .. }, ..) => depth += 1,
            (Payload::End(_), ..) => depth -= 1,
            (Payload::ModuleSection { .. }, 1, _) => modules.push(Module::default()),
            (Payload::ImportSection(imports), 2, Some(module)) => {
                for import in imports.into_imports() {
                    let it = import?;
                    module.imports.push((it.module, it.name, matches!(it.ty, TypeRef::Func(_))));
                }
            }
            (Payload::ExportSection(exports), 2, Some(module)) => {
                for export in exports {
                    module.exports.push(export.map(|it| (it.name, it.kind))?);
                }
            }
            (Payload::ComponentCanonicalSection(functions), 1, _) => {
                for function in functions {
                    if let CanonicalFunction::Lift { options, .. } = function? {
                        let other = [CanonicalOption::UTF16, CanonicalOption::CompactUTF16];
                        has_other_strings |= options.iter().any(|it| other.contains(it));
                    }
                }
            }
            _ => {}
        }
    }
    Ok((modules, has_other_strings))
}
