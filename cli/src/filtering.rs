//! What a dataset's filters are, what they promise, and which of them are missing.

use h5zwasm::{Error, ErrorKind, Registered, Result, Runtime, Spec};
use h5zwasm_hdf5::{FILTER_ID, Params, embedded};

use crate::hdf5::{Dataset, Filter, is_available};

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

    /// How far a value can move, among others that span `range`.
    pub fn reach(self, range: f64) -> f64 {
        match self {
            Self::None => 0.0,
            Self::Abs(abs) => abs,
            Self::Rel(rel) => rel * range,
            Self::Unbounded | Self::Unknown => f64::INFINITY,
        }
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
    /// The missing files that the dataset's own file carries.
    pub carried: Vec<String>,
}

impl Filtering {
    pub fn of(runtime: &Runtime, dataset: &Dataset) -> Self {
        let [names, missing, carried] = Default::default();
        let mut this = Self { names, spec: None, loss: Loss::None, missing, carried };
        for filter in &dataset.filters {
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
        if !this.missing.is_empty() {
            let carried = dataset.object.file().map(|file| file.carried()).unwrap_or_default();
            let files = carried.iter().map(|identity| format!("{}.wasm", identity.name));
            this.carried = files.filter(|file| this.missing.contains(file)).collect();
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
        let Filter { id, name, words, .. } = filter;
        // Many filters have a web address behind their name.
        let short: String =
            name.split([';', ':', '(']).next().unwrap_or("").trim().chars().take(24).collect();
        let (name, loss) = match *id {
            Filter::DEFLATE => (format!("gzip({})", words.first().unwrap_or(&0)), Loss::None),
            Filter::SHUFFLE => ("shuffle".into(), Loss::None),
            Filter::FLETCHER32 => ("fletcher32".into(), Loss::None),
            Filter::SZIP => ("szip".into(), Loss::None),
            Filter::NBIT => ("nbit".into(), Loss::None),
            // For integers, with as many bits as they need.
            Filter::SCALEOFFSET if words.starts_with(&[2, 0]) => ("scaleoffset".into(), Loss::None),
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
        if !is_available(*id) {
            self.missing.push(format!("filter-{id}.wasm or the plugin for {name}"));
        }
        self.names.push(name);
        loss
    }

    /// Fails if the values can't be read here.
    pub fn check(&self) -> Result<()> {
        let can_run = |what: &&String| self.carried.contains(what) && embedded::is_allowed();
        let lacking = self.missing.iter().filter(|what| !can_run(what));
        match lacking.map(|what| self.describe(what)).collect::<Vec<_>>().join(" and ") {
            all if all.is_empty() => Ok(()),
            all => Err(Error::new(ErrorKind::Unavailable, format_args!("it needs {all}"))),
        }
    }

    /// One of the things that are missing, with the way to use the file's own.
    pub fn describe(&self, missing: &String) -> String {
        match self.carried.contains(missing) {
            true => {
                format!("{missing} (the file carries it, and H5ZWASM_EMBEDDED=allow runs that)")
            }
            false => missing.clone(),
        }
    }

    pub fn text(&self) -> String {
        if self.names.is_empty() { "-".into() } else { self.names.join(" + ") }
    }
}
