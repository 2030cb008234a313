//! One call of a collective stage, as the leader sends it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use h5zwasm_format::wire::{Reader, put_layout, put_number, put_string};
use h5zwasm_format::{Array, Error, Layout, Result, Spec};

use super::Splits;
use crate::base::lock;
use crate::capabilities::StageNode;
use crate::sandbox::{Options, Request, Value};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Beyond this many, a rank forgets the nodes that it has served.
const MAX_NODES: usize = 64;

/// What it takes to make the stage's node again on another rank.
pub(crate) struct Setup {
    /// The spec at the root of the tree.
    pub root: String,
    pub path: String,
    /// The stage alone, with its children.
    pub stage: Spec,
    /// A hash of all the stage's compressors, which must be the same on every rank.
    pub digest: Vec<u8>,
    /// The array that the stage sees, if it is the first.
    pub array: Option<Array>,
}

/// The nodes that a rank has served, by their setup. Each keeps its children's plans.
#[derive(Default)]
pub(crate) struct NodeCache(Mutex<HashMap<Vec<u8>, Arc<dyn StageNode>>>);

impl NodeCache {
    pub fn clear(&self) {
        lock(&self.0).clear();
    }

    pub fn get(&self, job: &Job, make: impl FnOnce() -> Arc<dyn StageNode>) -> Arc<dyn StageNode> {
        let mut nodes = lock(&self.0);
        if nodes.len() >= MAX_NODES {
            nodes.clear();
        }
        Arc::clone(nodes.entry(job.key.into()).or_insert_with(make))
    }
}

pub(crate) struct Job<'a> {
    /// The bytes of the setup.
    key: &'a [u8],
    pub setup: Setup,
    pub splits: Splits,
    options: Options,
    input: Layout,
    cap: usize,
    data: &'a [u8],
}

impl<'a> Job<'a> {
    pub fn write(setup: &Setup, splits: &Splits, request: &Request) -> Vec<u8> {
        let (mut key, mut out) = (Vec::new(), Vec::new());
        for text in [&setup.root, &setup.path, &setup.stage.to_string()] {
            put_string(&mut key, text.as_bytes());
        }
        put_string(&mut key, &setup.digest);
        if let Some(array) = &setup.array {
            put_layout(&mut key, &array.layout, None);
            key.extend(array.fill.iter().flatten());
        }
        put_string(&mut out, VERSION.as_bytes());
        put_string(&mut out, &key);
        put_number(&mut out, splits.len());
        for (path, count) in splits {
            put_string(&mut out, path.as_bytes());
            put_number(&mut out, *count);
        }
        put_options(&mut out, request.options);
        put_layout(&mut out, request.input, None);
        put_number(&mut out, request.cap);
        out.extend_from_slice(request.data);
        out
    }

    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let reader = &mut Reader::new(bytes);
        if reader.string()? != VERSION.as_bytes() {
            return Err(Error::unavailable("the leader has another version of h5zwasm"));
        }
        let key = reader.string()?;
        let inner = &mut Reader::new(key);
        let (root, path, stage) = (text(inner)?, text(inner)?, text(inner)?.parse()?);
        let digest = inner.string()?.into();
        let mut array =
            (!inner.rest().is_empty()).then(|| inner.layout(None)).transpose()?.map(Array::new);
        if let Some(array) = &mut array {
            array.fill = Some(inner.rest().to_vec()).filter(|fill| !fill.is_empty());
        }
        let splits = (0..reader.number()?).map(|_| Ok((text(reader)?, reader.number()?)));
        Ok(Self {
            key,
            setup: Setup { root, path, stage, digest, array },
            splits: splits.collect::<Result<_>>()?,
            options: options(reader)?,
            input: reader.layout(None)?,
            cap: reader.number()?,
            data: reader.rest(),
        })
    }

    pub fn request(&self) -> Request<'_> {
        Request { options: &self.options, input: &self.input, data: self.data, cap: self.cap }
    }
}

fn text(reader: &mut Reader) -> Result<String> {
    Ok(String::from_utf8_lossy(reader.string()?).into())
}

fn put_options(out: &mut Vec<u8>, options: &Options) {
    put_number(out, options.len());
    for (name, value) in options {
        let (kind, bytes): (u8, &[u8]) = match value {
            Value::Flag(flag) => (0, &[u8::from(*flag)]),
            Value::Int(int) => (1, &int.to_le_bytes()),
            Value::Real(real) => (2, &real.to_le_bytes()),
            Value::Text(text) => (3, text.as_bytes()),
            Value::Bytes(bytes) => (4, bytes),
        };
        put_string(out, name.as_bytes());
        out.push(kind);
        put_string(out, bytes);
    }
}

fn options(reader: &mut Reader) -> Result<Options> {
    let count = reader.number()?;
    let option = |_| {
        let (name, kind, bytes) = (text(reader)?, reader.byte()?, reader.string()?);
        let word = bytes.try_into().unwrap_or_default();
        let value = match kind {
            0 => Value::Flag(bytes == [1]),
            1 => Value::Int(i64::from_le_bytes(word)),
            2 => Value::Real(f64::from_le_bytes(word)),
            3 => Value::Text(String::from_utf8_lossy(bytes).into()),
            _ => Value::Bytes(bytes.into()),
        };
        Ok((name, value))
    };
    (0..count).map(option).collect()
}
