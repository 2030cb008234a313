//! Whether compressors can be lent CUDA devices.

use h5zwasm::device::Device;

use super::Level::{self, Fault, Note};
use super::{Finding, Situation};

const GRANTS: &str = "H5ZWASM_CUDA";

pub fn check(situation: &Situation) -> Vec<Finding> {
    let grant = situation.runtime.grant_in_force();
    let is_granted = |name: &String| {
        grant.get(None, &format!("/{name}:cuda:devices")).is_ok_and(|devices| devices != "none")
    };
    let installed = situation.runtime.installed().into_iter().map(|it| it.name);
    let granted: Vec<_> = installed.filter(is_granted).collect();
    let asked = std::env::var(GRANTS).ok().filter(|text| !text.trim().is_empty());

    let mut findings = Vec::new();
    if let Some(text) = asked.as_ref().filter(|_| granted.is_empty()) {
        let finding = Fault.says(format!("{GRANTS}=\"{text}\" names no installed compressor"));
        findings.push(finding.remedy(format!("It takes their names, as in {GRANTS}=quant")));
    }
    match Device::all() {
        Ok(devices) => {
            findings.extend(devices.iter().map(describe));
            findings.push(match granted.is_empty() {
                false => Level::Ok.says(format!("these get the devices: {}", granted.join(", "))),
                true => Note
                    .says("no compressor gets a device, unless the program grants one")
                    .remedy(format!("To grant them, run: export {GRANTS}=quant")),
            });
        }
        Err(cause) if asked.is_none() => findings.push(Note.says(cause.to_string())),
        Err(cause) => findings.push(Fault.says(cause.to_string()).remedy(
            "See that nvidia-smi works here, and that CUDA_VISIBLE_DEVICES doesn't hide the devices",
        )),
    }
    findings
}

fn describe(device: &Device) -> Finding {
    match device.check_for_kernels() {
        Ok(()) => Level::Ok.says(format!("{device} is {}", device.name())),
        Err(cause) => Note.says(cause.to_string()),
    }
}
