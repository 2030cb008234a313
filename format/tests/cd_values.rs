//! The `cd_values` parser.

use h5zwasm_format::Params;
use h5zwasm_format::{Array, Contents, Element, Layout};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

fn params(spec: &str, shape: &[usize]) -> Params {
    let mut array = Array::new(Layout::new(Element::F64, shape).unwrap());
    (array.big_endian, array.fill, array.trailer) = (true, Some(vec![7; 8]), 4);
    let mut params = Params::new(spec.parse().unwrap());
    params.contents = Some(array.into());
    params
}

#[test]
fn a_usual_dataset_fits_the_16_words_that_all_clients_take() {
    let params = params("bitshuffle|zstd(level=19)", &[200, 200, 300, 300]);
    let words = params.to_words().unwrap();
    assert!(words.len() <= 16);
    assert_eq!(Params::from_words(&words), Ok(params));
}

#[test]
fn the_limit_is_256_words() {
    let with_text =
        |len| Params::new(format!("a(b={})", "c".repeat(len)).parse().unwrap()).to_words();
    let mut words = with_text(1013).unwrap();
    assert_eq!(words.len(), 256);
    assert!(Params::from_words(&words).is_ok());
    assert!(with_text(1014).unwrap_err().to_string().contains("257 words"));
    words.push(0);
    assert!(Params::from_words(&words).unwrap_err().to_string().contains("257 words"));
}

#[test]
fn no_words_mean_the_default_and_foreign_ones_are_named() {
    assert_eq!(Params::from_words(&[]).unwrap().spec.to_string(), "auto");
    assert!(Params::from_words(&[3]).unwrap_err().to_string().contains("h5zwasm cd-values"));
    assert!(Params::from_words(&[0x4835_5a02]).unwrap_err().to_string().contains("version 2"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 50_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn damaged_words_are_refused_or_stay_within_the_limits(
        changes in prop::collection::vec((any::<Index>(), prop_oneof![any::<u32>(), (0..32).prop_map(|bit| 1_u32 << bit)]), 0..3),
        extra in prop::collection::vec(any::<u32>(), 0..3),
        len in 1_usize..20,
    ) {
        let mut words = params("shuffle|zstd", &[300, 2, 70_000]).to_words().unwrap();
        words.truncate(len);
        for (at, bits) in changes {
            *at.get_mut(&mut words) ^= bits;
        }
        words.extend(extra);
        if let Ok(params) = Params::from_words(&words) {
            prop_assert!(params.contents.iter().map(Contents::max_len).all(|len| len <= Layout::MAX_BYTES + 256));
            prop_assert_eq!(Params::from_words(&params.to_words().unwrap()), Ok(params));
        }
    }
}
