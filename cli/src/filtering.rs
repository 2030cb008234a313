//! What a dataset's filters are, what they promise, and which of them are missing.

use h5zwasm::{Contents, Error, ErrorKind, Pipeline, Registered, Result, Runtime, Spec, probe};
use h5zwasm_conventions::{Promise, Variable};
use h5zwasm_hdf5::{CompressorsFor, FILTER_ID, Params, embedded};

use crate::conventions;
use crate::hdf5::{Dataset, Filter, Storage, is_available};

/// Whether a value that is read may differ from the one that was written.
#[derive(Clone, PartialEq)]
pub enum Loss {
    None,
    /// It may, as far as this promise allows. An empty one allows anything.
    Some(Promise),
    /// It takes a filter or a compressor that can't be asked.
    Unknown,
}

impl Loss {
    fn unbounded() -> Self {
        Self::Some(Promise::default())
    }

    pub fn is_lossy(&self) -> bool {
        matches!(self, Self::Some(_))
    }
}

pub struct Filtering {
    /// For each filter in order. That for ours is its spec.
    pub names: Vec<String>,
    pub spec: Option<Spec>,
    /// That of the spec, unless its chunks have no description.
    pub pipeline: Option<Pipeline>,
    pub loss: Loss,
    /// The files to install, or else what stands in the way of reading.
    pub missing: Vec<String>,
    /// The missing files that the dataset's own file carries.
    pub carried: Vec<String>,
    /// Whether only its attributes tell of the loss.
    pub is_stated: bool,
}

impl Filtering {
    pub fn of(runtime: &Runtime, dataset: &Dataset) -> Self {
        let [names, missing, carried] = Default::default();
        let mut this = Self {
            names,
            spec: None,
            pipeline: None,
            loss: Loss::None,
            missing,
            carried,
            is_stated: false,
        };
        for filter in &dataset.filters {
            let loss = match filter.id {
                FILTER_ID => this.add_ours(runtime, filter),
                _ => this.add_other(runtime, filter),
            };
            this.loss = match (this.loss.clone(), loss) {
                (Loss::None, loss) | (loss, Loss::None) => loss,
                (Loss::Unknown, Loss::Unknown) => Loss::Unknown,
                _ => Loss::unbounded(),
            };
        }
        if !this.missing.is_empty() {
            let carried = dataset.object.file().map(|file| file.carried()).unwrap_or_default();
            let files = carried.iter().map(|identity| format!("{}.wasm", identity.name));
            this.carried = files.filter(|file| this.missing.contains(file)).collect();
        }
        this
    }

    /// Adds the promises of the specs that a dataset's attributes state.
    pub fn with_stated(mut self, runtime: &Runtime, dataset: &Dataset, specs: Vec<Spec>) -> Self {
        if specs.is_empty() || dataset.datatype.number_or_part().is_none() {
            return self;
        }
        let Ok(array) = conventions::array(dataset, &dataset.tiling().cell) else { return self };
        for spec in specs {
            let stated = Promise::of(&spec, &CompressorsFor { runtime, array: array.clone() });
            match &mut self.loss {
                Loss::Some(Promise { limits, .. }) => {
                    let new = stated.limits.into_iter().filter(|it| !limits.contains(it));
                    limits.extend(new.collect::<Vec<_>>());
                }
                _ => {
                    self.pipeline = Some(runtime.pipeline(spec, array.clone().into()));
                    (self.loss, self.is_stated) = (Loss::Some(stated), true);
                }
            }
        }
        self
    }

    /// The same for a reader, who is told the last loss: that of the filters, if they have one.
    pub fn or_stated(self, runtime: &Runtime, dataset: &Dataset, variable: &Variable) -> Self {
        let mut specs = variable.stated_specs();
        specs.truncate(usize::from(self.loss == Loss::None));
        self.with_stated(runtime, dataset, specs)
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
            let loaded = probe::find(runtime, name).and_then(|_| runtime.check(&name.parse()?));
            let file = format!("{name}.wasm");
            if loaded.is_err_and(|it| it.kind() == ErrorKind::Unavailable)
                && !self.missing.contains(&file)
            {
                self.missing.push(file);
            }
        }
        // With no description of its chunks, the filter has stored them as they are.
        self.pipeline = contents.clone().map(|it| runtime.pipeline(spec.clone(), it));
        let is_lossy = self.pipeline.as_ref().map_or(Ok(false), Pipeline::is_lossy);
        let promise = match contents {
            Some(Contents::Array(array)) => Promise::of(&spec, &CompressorsFor { runtime, array }),
            _ => Promise::default(),
        };
        self.names.push(spec.to_string());
        self.spec = Some(spec);
        match is_lossy {
            Ok(false) => Loss::None,
            Err(_) if !promise.is_bounded() => Loss::Unknown,
            _ => Loss::Some(promise),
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
            Filter::SCALEOFFSET => ("scaleoffset".into(), Loss::unbounded()),
            _ => (
                if short.is_empty() {
                    format!("filter {id}")
                } else {
                    format!("filter {id} ({short})")
                },
                match Registered::new(runtime, *id).is_lossy() {
                    Ok(true) => Loss::unbounded(),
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

    /// What it promises for a variable, in words.
    pub fn guarantee(&self, storage: Storage, variable: &Variable) -> String {
        match &self.loss {
            Loss::None if storage.is_elsewhere() => "-".into(),
            Loss::None => "exact".into(),
            Loss::Some(promise) => promise.describe(variable),
            Loss::Unknown => "unknown".into(),
        }
    }

    pub fn text(&self) -> String {
        if self.names.is_empty() { "-".into() } else { self.names.join(" + ") }
    }
}
