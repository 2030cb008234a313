//! Kernels: their PTX, and its compiled form on each device that has needed it.
#![allow(unsafe_code, reason = "the driver is a C library")]

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};
use std::ptr::without_provenance_mut;
use std::sync::{Arc, Mutex};

use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Error, Result};
use h5zwasm_nvrtc::Nvrtc;
use h5zwasm_platform::PerProcess;
use sha2::{Digest, Sha256};

use super::Device;
use super::api::{self, Handle, cu};
use super::ptx::{Signatures, signatures};
use crate::base::counters::Counter;
use crate::base::lock;

/// Beyond this many, those that nobody holds are unloaded.
const MAX_KEPT: usize = 64;

pub struct Module {
    ptx: CString,
    signatures: Signatures,
    loaded: Mutex<Vec<(&'static Device, Handle)>>,
}

impl Module {
    pub fn from_ptx(ptx: &str) -> Result<Arc<Self>> {
        Self::cached(["PTX", ptx], || Ok(ptx.into()))
    }

    pub fn compile(source: &str) -> Result<Arc<Self>> {
        Self::cached(["CUDA C", source], || {
            Counter::named("cuda.compilations").add(1);
            let nvrtc = Nvrtc::find().map_err(Error::unavailable)?;
            let failed = |messages: String| Error::invalid(excerpt(messages.trim(), 1000));
            nvrtc.compile("source", source, &[]).map_err(failed)
        })
    }

    fn cached(key: [&str; 2], ptx: impl FnOnce() -> Result<String>) -> Result<Arc<Self>> {
        static KEPT: PerProcess<Mutex<HashMap<[u8; 32], Arc<Module>>>> = PerProcess::empty();
        let key = Sha256::new().chain_update(key[0]).chain_update(key[1]).finalize().into();
        let kept = KEPT.get_or_init(Mutex::default);
        if let Some(module) = lock(kept).get(&key) {
            return Ok(Arc::clone(module));
        }
        let ptx = ptx()?;
        let signatures = signatures(&ptx)?;
        // This also keeps out the binary formats, whose lengths the driver would take on trust.
        let is_text =
            |ptx: &CString| ptx.as_bytes().iter().take(4).all(|&it| (9..127).contains(&it));
        let ptx = CString::new(ptx).ok().filter(is_text);
        let ptx = ptx.ok_or_else(|| Error::invalid("the module is not PTX text"))?;
        let mut kept = lock(kept);
        if kept.len() >= MAX_KEPT {
            kept.retain(|_, module| Arc::strong_count(module) > 1);
        }
        let new = || Arc::new(Self { ptx, signatures, loaded: Mutex::default() });
        Ok(Arc::clone(kept.entry(key).or_insert_with(new)))
    }

    /// A kernel, if it takes arguments of these sizes.
    pub(super) fn function(
        &self,
        device: &'static Device,
        name: &str,
        sizes: impl Iterator<Item = usize>,
    ) -> Result<Handle> {
        let (wanted, given) = (self.signatures.get(name), sizes.collect::<Vec<_>>());
        let (Some(wanted), Ok(symbol)) = (wanted, CString::new(name)) else {
            return Err(Error::invalid(format_args!(
                "the module has no kernel `{}`; is it declared extern \"C\"?",
                excerpt(name, 80)
            )));
        };
        if *wanted != given {
            return Err(Error::invalid(format_args!(
                "`{name}` takes arguments of {wanted:?} bytes, not of {given:?}"
            )));
        }
        let (module, mut function) = (self.on(device)?, Handle::NULL);
        // SAFETY: the module is loaded, the name is a C string, and the pointer is to one handle.
        unsafe { cu!(device, cuModuleGetFunction(&raw mut function, module, symbol.as_ptr())) }?;
        Ok(function)
    }

    fn on(&self, device: &'static Device) -> Result<Handle> {
        let mut loaded = lock(&self.loaded);
        if let Some((_, module)) = loaded.iter().find(|(there, _)| *there == device) {
            return Ok(*module);
        }
        let (mut module, mut log) = (Handle::NULL, [0_u8; 1024]);
        let mut options = [api::JIT_ERROR_LOG, api::JIT_ERROR_LOG_SIZE];
        let mut values: [*mut c_void; 2] =
            [log.as_mut_ptr().cast(), without_provenance_mut(log.len() - 1)];
        let (text, options, values) =
            (self.ptx.as_ptr(), options.as_mut_ptr(), values.as_mut_ptr());
        // SAFETY: the PTX is a C string, and there are two options, which describe `log`.
        unsafe {
            cu!(device, cuModuleLoadDataEx(&raw mut module, text.cast(), 2, options, values))
        }
        .map_err(|error| {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            Error::new(error.kind(), format!("{error} {log}").trim())
        })?;
        loaded.push((device, module));
        Ok(module)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        for (device, module) in lock(&self.loaded).drain(..) {
            // SAFETY: the handle is open, and a queue holds the modules of its pending launches.
            _ = unsafe { cu!(device, cuModuleUnload(module)) };
        }
    }
}
