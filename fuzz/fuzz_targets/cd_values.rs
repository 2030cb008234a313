//! Any words are refused, or mean what they still mean when written again.
#![no_main]

use h5zwasm_hdf5::Params;

libfuzzer_sys::fuzz_target!(|words: Vec<u32>| {
    if let Ok(params) = Params::from_words(&words) {
        assert_eq!(Params::from_words(&params.to_words().unwrap()), Ok(params));
    }
});
