//! Any text is refused, or has a canonical form that means the same.
#![no_main]

use h5zwasm::Spec;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(spec) = text.parse::<Spec>() {
        assert_eq!(spec.to_string().parse(), Ok(spec));
    }
});
