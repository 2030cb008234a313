//! Joins a [`Compressor`] to the generated bindings. It is public for `export!` alone.

use std::marker::PhantomData;
use std::sync::Once;

use crate::cuda::{Batch, BlockAt, Buffer, DeviceCompressor, Queue};
use crate::derived::Declaration;
use crate::wit::bindings::exports::h5zwasm::plugin::compressor as wit;
use crate::wit::bindings::h5zwasm::plugin::{log, types};
use crate::wit::device_bindings::exports::h5zwasm::cuda::device_compressor as batches;
use crate::wit::filter_bindings::exports::h5zwasm::compat::registered_filter as filter;
use crate::wit::metric_bindings::exports::h5zwasm::metric::metric;
use crate::wit::{find, lift_layout, lift_options, lower_layout, lower_options, worker_bindings};
use crate::{
    Block, Chunk, Comparison, Compressor, Error, Metric, Options, RegisteredFilter, Worker,
};

pub struct Adapter<C>(PhantomData<C>);

impl<C: Compressor> wit::Guest for Adapter<C> {
    fn describe() -> wit::Info {
        report_panics();
        let info = C::describe();
        let option = |option: Declaration| wit::OptionInfo {
            name: option.name.into(),
            kind: option.kind.into(),
            help: option.help.into(),
            more: lower_options(option.more),
        };
        wit::Info {
            name: info.name,
            version: info.version,
            summary: info.summary,
            elements: info.elements.iter().map(|element| element.name().into()).collect(),
            options: C::Options::declare().into_iter().map(option).collect(),
            more: count("max-rank", info.max_rank.map(Into::into)),
        }
    }

    fn plan(options: types::Options, input: types::Layout) -> Result<wit::Stage, types::Error> {
        report_panics();
        let stage = C::plan(&Options::read(&lift_options(options))?, &lift_layout(input))?;
        Ok(wit::Stage {
            format: stage.format.unwrap_or(C::FORMAT),
            traits: stage.traits,
            output: stage.output.map(lower_layout),
            more: count("block-size", stage.block_size),
        })
    }

    fn encode(
        options: types::Options,
        input: types::Layout,
        data: Vec<u8>,
    ) -> Result<Vec<u8>, types::Error> {
        report_panics();
        let block = Block::from_bytes(&lift_layout(input), data)?;
        Ok(C::encode(&Options::read(&lift_options(options))?, block)?)
    }

    fn decode(output: types::Layout, format: u32, data: Vec<u8>) -> Result<Vec<u8>, types::Error> {
        report_panics();
        if format > C::FORMAT {
            let known = C::FORMAT;
            let message = format!(
                "the data has stream format {format}, and this version reads up to {known}; \
                 install a newer one"
            );
            return Err(Error::unsupported(message).into());
        }
        Ok(C::decode(&lift_layout(output), format, data)?.into_bytes())
    }
}

impl<W: Worker> worker_bindings::exports::h5zwasm::threads::worker::Guest for Adapter<W> {
    fn run(shared: Vec<u8>, job: Vec<u8>) -> Result<Vec<u8>, types::Error> {
        report_panics();
        Ok(W::run(&shared, &job)?)
    }
}

impl<C: DeviceCompressor> batches::Guest for Adapter<C> {
    fn encode(
        options: types::Options,
        queue: &Queue,
        blocks: Vec<batches::Block>,
        values: &Buffer,
        streams: &Buffer,
    ) -> Result<Vec<Option<u64>>, types::Error> {
        report_panics();
        let batch = Batch { queue, blocks: lift_blocks(blocks), values, streams };
        Ok(C::encode_batch(&Options::read(&lift_options(options))?, &batch)?)
    }

    fn decode(
        format: u32,
        queue: &Queue,
        blocks: Vec<batches::Block>,
        values: &Buffer,
        streams: &Buffer,
    ) -> Result<Vec<bool>, types::Error> {
        report_panics();
        if format > C::FORMAT {
            return Ok(vec![false; blocks.len()]);
        }
        Ok(C::decode_batch(format, &Batch { queue, blocks: lift_blocks(blocks), values, streams })?)
    }
}

fn lift_blocks(blocks: Vec<batches::Block>) -> Vec<BlockAt> {
    let lift = |batches::Block { layout, offset, stream_offset, stream_size }| BlockAt {
        layout: lift_layout(layout),
        offset,
        stream_offset,
        stream_size,
    };
    blocks.into_iter().map(lift).collect()
}

impl<F: RegisteredFilter> filter::Guest for Adapter<F> {
    fn describe() -> filter::Info {
        filter::Info {
            id: F::ID,
            name: F::NAME.into(),
            version: F::VERSION.into(),
            summary: F::SUMMARY.into(),
            more: vec![("lossy".into(), types::Value::Flag(F::LOSSY))],
        }
    }

    fn set_local(
        cd_values: Vec<u32>,
        chunk: types::Layout,
        more: types::Options,
    ) -> Result<Vec<u32>, types::Error> {
        report_panics();
        let big_endian = matches!(find(&more, "host:big-endian"), Some(types::Value::Flag(true)));
        let base_size = size(&more, "host:base-size").unwrap_or(chunk.element_size as usize);
        Ok(F::set_local(cd_values, &Chunk { layout: lift_layout(chunk), big_endian, base_size })?)
    }

    fn chunk_size(cd_values: Vec<u32>) -> Option<u64> {
        report_panics();
        F::chunk_size(&cd_values)
    }

    fn encode(cd_values: Vec<u32>, data: Vec<u8>) -> Result<Vec<u8>, types::Error> {
        report_panics();
        Ok(F::encode(&cd_values, data)?)
    }

    fn decode(
        cd_values: Vec<u32>,
        data: Vec<u8>,
        more: types::Options,
    ) -> Result<Vec<u8>, types::Error> {
        report_panics();
        Ok(F::decode(&cd_values, data, size(&more, "host:size"))?)
    }
}

impl<M: Metric> metric::Guest for Adapter<M> {
    fn describe() -> metric::Info {
        report_panics();
        let option = |Declaration { name, kind, help, more }| metric::OptionInfo {
            name: name.into(),
            kind: kind.into(),
            help: help.into(),
            more: lower_options(more),
        };
        metric::Info {
            name: M::NAME.into(),
            version: M::VERSION.into(),
            summary: M::SUMMARY.into(),
            options: M::Options::declare().into_iter().map(option).collect(),
            more: Vec::new(),
        }
    }

    fn plan(options: types::Options, block: types::Layout) -> Result<(), types::Error> {
        report_panics();
        Ok(M::plan(&Options::read(&lift_options(options))?, &lift_layout(block))?)
    }

    fn measure(
        options: types::Options,
        block: types::Layout,
        original: Vec<f64>,
        decoded: Vec<f64>,
        valid: Vec<bool>,
    ) -> Result<f64, types::Error> {
        report_panics();
        let block = Comparison { layout: lift_layout(block), original, decoded, valid };
        Ok(M::measure(&Options::read(&lift_options(options))?, block)?)
    }
}

fn size(options: &types::Options, key: &str) -> Option<usize> {
    let Some(types::Value::Int(size)) = find(options, key) else { return None };
    (*size).try_into().ok()
}

/// Sends a panic's message and place to the host, which would otherwise see a bare trap.
fn report_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| std::panic::set_hook(Box::new(|panic| log::write(&panic.to_string()))));
}

fn count(key: &str, count: Option<u32>) -> types::Options {
    count.map(|count| (key.into(), types::Value::Int(count.into()))).into_iter().collect()
}
