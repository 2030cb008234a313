//! A WASI 0.2 with nothing behind it, so that components from ordinary toolchains load.
//!
//! Functions are defined from the types that the component itself imports, so every interface of
//! every 0.2 release links. `wasmtime-wasi` would bring real system calls within a guest's reach,
//! and a thread pool that doesn't survive a fork.

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Linker, Resource, ResourceType, Type, Val};
use wasmtime::{Result, StoreContextMut, bail, ensure};

use super::instance::StoreState;

/// It is no part of WASI 0.2, and comes with any version or none.
pub const LOGGING: &str = "wasi:logging/logging";
/// Each takes a little of the host's memory.
const MAX_HANDLES: usize = 10_000;
const MAX_RANDOM_BYTES: u64 = 64 << 10;
/// How much a guest may print at once.
const WRITE_PERMIT: u64 = 4096;

/// Stands for every resource. None of them has any state.
struct Handle;

/// What a guest has drawn from this WASI.
#[derive(Default)]
pub struct Drawn {
    handles: usize,
    nanoseconds: u64,
    random: u64,
}

impl Drawn {
    /// Each call sees the same random numbers, so that they can't make its result vary.
    pub fn start_call(&mut self) {
        self.random = 0;
    }

    /// SplitMix64.
    fn random(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ self.random >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }
}

/// Defines all of the interface that a component imports as `name`.
pub fn close(linker: &mut Linker<StoreState>, name: &str, import: &ComponentItem) -> Result<()> {
    let ComponentItem::ComponentInstance(items) = import else { bail!("`{name}` is no interface") };
    let engine = linker.engine().clone();
    let interface = name.split('@').next().unwrap_or(name);
    let mut instance = linker.instance(name)?;
    for (item, export) in items.exports(&engine) {
        match export.ty {
            ComponentItem::Resource(_) => {
                instance.resource(item, ResourceType::host::<Handle>(), |mut store, _| {
                    let handles = &mut store.data_mut().wasi.handles;
                    *handles = handles.saturating_sub(1);
                    Ok(())
                })?;
            }
            ComponentItem::ComponentFunc(_) => {
                let (interface, function) = (interface.to_owned(), item.to_owned());
                instance.func_new(item, move |mut store, ty, arguments, results| {
                    arguments.iter().try_for_each(|argument| release(&mut store, argument))?;
                    let ty = ty.results().next();
                    let value = answer(&mut store, &interface, &function, arguments, ty)?;
                    results.iter_mut().zip(value).for_each(|(result, value)| *result = value);
                    Ok(())
                })?;
            }
            _ => {}
        }
    }
    Ok(())
}

type Store<'a, 'b> = &'a mut StoreContextMut<'b, StoreState>;

fn answer(
    store: Store,
    interface: &str,
    function: &str,
    arguments: &[Val],
    result: Option<Type>,
) -> Result<Option<Val>> {
    let state = store.data_mut();
    let function = function.strip_prefix("[method]").unwrap_or(function);
    let ok = |value: Option<Val>| Val::Result(Ok(value.map(Box::new)));
    Ok(Some(match (interface, function, arguments) {
        (LOGGING, "log", [Val::Enum(level), _, Val::String(message)]) if result.is_none() => {
            if !matches!(&**level, "trace" | "debug" | "info") {
                state.print(format!("{}\n", message.trim_end()).as_bytes());
            }
            return Ok(None);
        }
        ("wasi:cli/exit", ..) => bail!("it called exit"),
        ("wasi:io/streams", "output-stream.check-write", _) => ok(Some(Val::U64(WRITE_PERMIT))),
        ("wasi:io/streams", _, rest) if function.starts_with("output-stream.") => {
            if let [_, Val::List(bytes)] = rest {
                let byte = |value: &Val| if let Val::U8(byte) = value { *byte } else { b'?' };
                state.print(&bytes.iter().map(byte).collect::<Vec<_>>());
            }
            match result {
                Some(Type::Result(result)) if result.ok().is_none() => ok(None),
                other => return other.map(|ty| nothing(store, &ty)).transpose(),
            }
        }
        // Whatever a guest waits for is ready at once.
        ("wasi:io/poll", "pollable.ready", _) => Val::Bool(true),
        ("wasi:io/poll", "poll", [Val::List(all)]) => {
            Val::List((0..all.len() as u32).map(Val::U32).collect())
        }
        // It creeps on, so that a loop which watches it ends.
        ("wasi:clocks/monotonic-clock", "now", _) => {
            state.wasi.nanoseconds += 1000;
            Val::U64(state.wasi.nanoseconds)
        }
        (_, "get-random-u64" | "get-insecure-random-u64", _) => Val::U64(state.wasi.random()),
        (_, "get-random-bytes" | "get-insecure-random-bytes", &[Val::U64(len)]) => {
            ensure!(len <= MAX_RANDOM_BYTES, "it asked for over 64 KiB of random bytes at once");
            Val::List((0..len).map(|_| Val::U8(state.wasi.random() as u8)).collect())
        }
        _ => return result.map(|ty| nothing(store, &ty)).transpose(),
    }))
}

/// The value of a type that gives nothing away: empty, zero, or a refusal.
fn nothing(store: Store, ty: &Type) -> Result<Val> {
    const REFUSALS: [&str; 4] = ["access-denied", "access", "closed", "HTTP-request-denied"];
    Ok(match ty {
        Type::Bool => Val::Bool(false),
        Type::U32 => Val::U32(0),
        Type::U64 => Val::U64(0),
        Type::S32 => Val::S32(0),
        Type::String => Val::String(String::new()),
        Type::List(_) => Val::List(Vec::new()),
        Type::Option(_) => Val::Option(None),
        Type::Tuple(tuple) => {
            Val::Tuple(tuple.types().map(|ty| nothing(store, &ty)).collect::<Result<_>>()?)
        }
        Type::Record(record) => Val::Record(
            (record.fields().map(|field| Ok((field.name.into(), nothing(store, &field.ty)?))))
                .collect::<Result<_>>()?,
        ),
        Type::Result(result) => {
            Val::Result(Err(result.err().map(|ty| nothing(store, &ty)).transpose()?.map(Box::new)))
        }
        Type::Enum(cases) if let Some(name) = cases.names().find(|it| REFUSALS.contains(it)) => {
            Val::Enum(name.into())
        }
        Type::Variant(all)
            if let Some(case) = all.cases().find(|it| REFUSALS.contains(&it.name)) =>
        {
            Val::Variant(case.name.into(), None)
        }
        Type::Own(_) => {
            let handles = &mut store.data_mut().wasi.handles;
            *handles += 1;
            ensure!(*handles <= MAX_HANDLES, "it holds over {MAX_HANDLES} WASI handles");
            Val::Resource(Resource::<Handle>::new_own(0).try_into_resource_any(store)?)
        }
        _ => bail!("it called a WASI function that the sandbox can't answer"),
    })
}

/// Lets go of the handles in an argument, as wasmtime requires before the call returns.
fn release(store: Store, argument: &Val) -> Result<()> {
    match argument {
        Val::Resource(handle) => handle.try_into_resource::<Handle>(store).map(drop),
        Val::List(all) | Val::Tuple(all) => all.iter().try_for_each(|one| release(store, one)),
        Val::Option(Some(inner)) => release(store, inner),
        _ => Ok(()),
    }
}
