//! What a dataset's filters are, what they promise, and which of them are missing.

use h5zwasm::{ErrorKind, Registered, Result, Runtime, Spec};
use h5zwasm_hdf5::{FILTER_ID, Params};

use crate::hdf5::Filter;

/// How far a value that is read may be from the one that was written, in stored units.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    None,
    Abs(f64),
    /// As a part of each chunk's range.
    Rel(f64),
    Unbounded,
    /// It takes a filter or a compressor that can't be asked.
    Unknown,
}

impl Loss {
    /// The bound that a spec states.
    pub fn bound_of(spec: &Spec) -> Option<Self> {
        let number = |name| spec.option(name)?.parse().ok();
        number("abs").map(Self::Abs).or(number("rel").map(Self::Rel))
    }

    pub fn is_lossy(self) -> bool {
        !matches!(self, Self::None | Self::Unknown)
    }
}

pub struct Filtering {
    /// For each filter in order. That for ours is its spec.
    pub names: Vec<String>,
    pub spec: Option<Spec>,
    pub loss: Loss,
    /// The files to install, or else what stands in the way of reading.
    pub missing: Vec<String>,
}

impl Filtering {
    pub fn of(runtime: &Runtime, filters: &[Filter]) -> Self {
        let mut this =
            Self { names: Vec::new(), spec: None, loss: Loss::None, missing: Vec::new() };
        for filter in filters {
            let loss = match filter.id {
                FILTER_ID => this.add_ours(runtime, filter),
                _ => this.add_other(runtime, filter),
            };
            this.loss = match (this.loss, loss) {
                (Loss::None, loss) | (loss, Loss::None) => loss,
                (Loss::Unknown, Loss::Unknown) => Loss::Unknown,
                _ => Loss::Unbounded,
            };
        }
        this
    }

    fn add_ours(&mut self, runtime: &Runtime, filter: &Filter) -> Loss {
        let Params { spec, contents, .. } = match Params::from_words(&filter.words) {
            Ok(params) => params,
            Err(error) => {
                self.names.push("h5zwasm".into());
                self.missing.push(format!("parameters that can be read ({error})"));
                return Loss::Unknown;
            }
        };
        for name in spec.names() {
            let loaded = name.parse().and_then(|alone| runtime.check(&alone));
            let file = format!("{name}.wasm");
            if loaded.is_err_and(|it| it.kind() == ErrorKind::Unavailable)
                && !self.missing.contains(&file)
            {
                self.missing.push(file);
            }
        }
        // With no description of its chunks, the filter has stored them as they are.
        let is_lossy =
            contents.map_or(Ok(false), |it| runtime.pipeline(spec.clone(), it).is_lossy());
        self.names.push(spec.to_string());
        match (is_lossy, Loss::bound_of(self.spec.insert(spec))) {
            (Ok(false), _) => Loss::None,
            (_, Some(bound)) => bound,
            (Ok(true), None) => Loss::Unbounded,
            (Err(_), None) => Loss::Unknown,
        }
    }

    fn add_other(&mut self, runtime: &Runtime, filter: &Filter) -> Loss {
        let Filter { id, name, words } = filter;
        // Many filters have a web address behind their name.
        let short: String =
            name.split([';', ':', '(']).next().unwrap_or("").trim().chars().take(24).collect();
        let (name, loss) = match *id {
            Filter::DEFLATE => (format!("gzip({})", words.first().unwrap_or(&0)), Loss::None),
            Filter::SHUFFLE => ("shuffle".into(), Loss::None),
            Filter::FLETCHER32 => ("fletcher32".into(), Loss::None),
            Filter::SZIP => ("szip".into(), Loss::None),
            Filter::NBIT => ("nbit".into(), Loss::None),
            Filter::SCALEOFFSET => ("scaleoffset".into(), Loss::Unbounded),
            _ => (
                if short.is_empty() {
                    format!("filter {id}")
                } else {
                    format!("filter {id} ({short})")
                },
                match Registered::new(runtime, *id).is_lossy() {
                    Ok(true) => Loss::Unbounded,
                    Ok(false) => Loss::None,
                    Err(_) => Loss::Unknown,
                },
            ),
        };
        if !filter.is_available() {
            self.missing.push(format!("filter-{id}.wasm or the plugin for {name}"));
        }
        self.names.push(name);
        loss
    }

    /// Fails if the values can't be read here.
    pub fn check(&self) -> Result<()> {
        if self.missing.is_empty() {
            return Ok(());
        }
        Err(h5zwasm::Error::new(
            ErrorKind::Unavailable,
            format_args!("it needs {}", self.missing.join(" and ")),
        ))
    }

    pub fn text(&self) -> String {
        if self.names.is_empty() { "-".into() } else { self.names.join(" + ") }
    }
}
