//! What a spec promises, told without running its compressors.

use h5zwasm_conventions::{Compressors, Promise, Variable};
use h5zwasm_format::spec::Stage;
use h5zwasm_format::{Contents, Error, Params, Result, Spec};

/// The stock compressors that change no value themselves.
const LOSSLESS: [&str; 9] =
    ["auto", "best", "bitshuffle", "deflate", "delta", "lz4", "pco", "shuffle", "zstd"];
/// The others, with the options by which `opt` may vary them.
const LOSSY: [(&str, &[&str]); 7] = [
    ("bitround", &["bits"]),
    ("multires", &["abs"]),
    ("opt", &[]),
    ("quant", &["abs", "level"]),
    ("sperr", &["abs"]),
    ("sz3", &["abs"]),
    ("zfp", &["abs", "rate", "precision"]),
];

struct Stock;

impl Compressors for Stock {
    fn is_lossy(&self, spec: &Spec) -> Result<bool> {
        // Only a first stage can be lossy.
        let stage: &Stage = &spec.stages[0];
        match &*stage.name {
            "best" => stage.children().try_fold(false, |any, it| Ok(any | self.is_lossy(it.1)?)),
            "zfp" if stage.options.is_empty() => Ok(false),
            name if LOSSLESS.contains(&name) => Ok(false),
            name if LOSSY.iter().any(|it| it.0 == name) => Ok(true),
            _ => Err(Error::unavailable("it is no stock compressor")),
        }
    }

    fn declares(&self, compressor: &str, option: &str) -> bool {
        LOSSY.iter().any(|(name, options)| *name == compressor && options.contains(&option))
    }
}

/// In the words of `h5zwasm inspect`.
pub fn of(params: &Params, scale_factor: &str, add_offset: &str) -> String {
    // A lossy spec is only ever applied to an array.
    let Some(Contents::Array(array)) = &params.contents else { return "exact".into() };
    let mut variable = Variable { element: Some(array.layout.element()), ..Variable::default() };
    for (name, text) in [("scale_factor", scale_factor), ("add_offset", add_offset)] {
        variable.attributes.extend((!text.is_empty()).then(|| (name.into(), vec![text.into()])));
    }
    let promise = Promise::of(&params.spec, &Stock);
    match Stock.is_lossy(&params.spec) {
        Ok(false) => "exact".into(),
        Err(_) if !promise.is_bounded() => "unknown".into(),
        _ => promise.describe(&variable),
    }
}
