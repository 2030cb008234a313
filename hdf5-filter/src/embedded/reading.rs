//! Decoding with a file's own compressors, where they are not installed.

use std::slice;
use std::sync::Arc;

use h5zwasm::embedded::{Decoders, missing};
use h5zwasm::{Direction, Error, ErrorKind, Result, log};

use super::store::Store;
use crate::boundary::CBuffer;
use crate::codec::{OurCodec, code_for_hdf5};
use crate::hdf5::{File, Hdf5};
use crate::state::State;
use crate::unknown_dataset::UnknownDataset;

/// Whether files' own compressors may run. The variable is read each time, so that a program can
/// set it once it has seen the error.
pub fn is_allowed() -> bool {
    let text = std::env::var("H5ZWASM_EMBEDDED").unwrap_or_default();
    match text.trim().to_ascii_lowercase().as_str() {
        "allow" => true,
        "" | "deny" => false,
        _ => {
            let message =
                format!("ignoring H5ZWASM_EMBEDDED={text:?}, which should be allow or deny");
            log::warn_once("H5ZWASM_EMBEDDED", message);
            false
        }
    }
}

fn lacking(codec: &OurCodec) -> Vec<&str> {
    codec.pipeline().map_or(Vec::new(), |it| missing(&State::get().runtime, it.spec()))
}

/// The codec for a dataset of this file.
pub fn codec_in(file: &File, words: &[u32]) -> Arc<OurCodec> {
    let usual = State::get().codec(words);
    let own = codec_for(slice::from_ref(file), words, &lacking(&usual));
    own.map_or(usual, Arc::new)
}

/// Decodes a chunk for HDF5, which doesn't say what file it is from. It is from one that has a
/// dataset with these `cd_values` open.
pub fn decode_for_caller(
    usual: &OurCodec,
    stored: &[u8],
    dataset: UnknownDataset,
) -> Result<CBuffer> {
    let UnknownDataset { caller, words, .. } = dataset;
    let decode = |codec: &OurCodec| code_for_hdf5(codec, Direction::Decode, stored, dataset);
    decode(usual).or_else(|error| {
        let names = lacking(usual);
        if names.is_empty() {
            return Err(error);
        }
        let find = |io: crate::hdf5::Io| {
            io.quietly(|| {
                let files = Hdf5::files_using(io, words);
                (!files.is_empty()).then(|| codec_for(&files, words, &names))
            })
        };
        match Hdf5::calling_from(caller).and_then(Hdf5::io).and_then(find) {
            Some(Some(codec)) => decode(&codec),
            Some(None) => Err(error),
            // The file is a virtual dataset's source, or open under MPI.
            None => Err(Error::new(
                error.kind(),
                format_args!("{error}. If the file carries it, `h5zwasm extract` writes it out"),
            )),
        }
    })
}

/// None if the files carry none of these compressors.
fn codec_for(files: &[File], words: &[u32], names: &[&str]) -> Option<OurCodec> {
    if names.is_empty() {
        return None;
    }
    let (runtime, mut decoders) = (&State::get().runtime, Decoders::default());
    let stores: Vec<_> = files.iter().map(|file| Store::of(file).ok()).collect();
    let shown = |at: usize| files[at].name().unwrap_or_default().display().to_string();
    for name in names {
        let builds = |at: usize| stores[at].as_ref().map_or(Vec::new(), |it| it.builds_of(name));
        let Some(at) = (0..files.len()).find(|at| !builds(*at).is_empty()) else { continue };
        let (identity, file) = (builds(at)[0], shown(at));
        let obstacle = if !is_allowed() {
            "To run it from there, in the sandbox, set H5ZWASM_EMBEDDED=allow".into()
        } else if builds(at).len() > 1 {
            "It has several builds of it, so none is used".into()
        } else if let Some(other) = (0..files.len()).find(|other| builds(*other) != [identity]) {
            format!(
                "It is not used while {} is open too, which needs that name and doesn't carry the \
                 same build; close one of them",
                shown(other)
            )
        } else {
            let context = format!("can't load `{name}` from {file}");
            let store = stores[at].as_ref()?;
            decoders.add(runtime, identity, &context, || store.read(identity));
            continue;
        };
        let message = format_args!(
            "the compressor `{name}` is not installed, but {file} carries it. {obstacle}. \
             `h5zwasm extract` writes it out, for you to install"
        );
        decoders.refuse(name, Error::new(ErrorKind::Unavailable, message));
    }
    (!decoders.is_empty()).then(|| OurCodec::new(&decoders.into_runtime(runtime), words))
}
