//! The spec parser.

use h5zwasm_format::Spec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn canonical(text: &str) -> String {
    text.parse::<Spec>().map_or_else(|error| error.to_string(), |spec| spec.to_string())
}

#[test]
fn spaces_and_the_case_of_names_do_not_matter() {
    for text in [
        "shuffle|zstd(level=3)",
        " Shuffle | ZSTD ( Level = 3 , ) ",
        "\u{feff}shuffle()\u{a0}|\r\n\tzstd(level='3')\n",
    ] {
        assert_eq!(canonical(text), "shuffle|zstd(level=3)");
    }
    assert_eq!(
        canonical("opt(psnr=6E+1, A=[x|y(k=\"a b\")], b=[z])"),
        "opt(psnr=6E+1,a=[x|y(k=\"a b\")],b=[z])"
    );
}

#[test]
fn errors_give_the_position_and_the_cause() {
    for (text, position, cause) in [
        ("", 1, "expected a compressor's name, but found the end"),
        ("shuffle||zstd", 9, "found `|`"),
        ("shuffle zstd", 9, "expected `|` or the end"),
        ("zstd(level=3", 13, "expected `,` or `)`"),
        ("zstd(3)", 7, "name=value"),
        ("zstd(level=)", 12, "expected a value"),
        ("zstd(level=\u{2212}3)", 12, "U+2212"),
        ("zstd(level=1, LEVEL=2)", 15, "`level` is given twice"),
        ("a(b=[c)", 7, "expected `]`, or `|`"),
        ("a(b='c)", 8, "closing quote"),
        ("../zstd", 1, "found `.`"),
        ("a/b", 2, "found `/`"),
    ] {
        let message = canonical(text);
        assert!(
            message.contains(&format!("position {position} ")) && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn limits_are_stated() {
    assert!(canonical(&"a(b=[".repeat(500)).contains("nest at most 8 deep"));
    assert!(canonical(&"a|".repeat(17)).contains("at most 16 stages"));
    assert!(canonical(&"a".repeat(65)).contains("at most 64 characters"));
    assert!(canonical(&" ".repeat(1 << 20)).contains("the limit is 4096"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_is_refused_or_has_a_stable_canonical_form(
        text in r#"([aB1]{1,2}(\(([a-c]=(1|'"'|"é "|\[a\]|\[),?){0,2}\))?\|?|[ ()\[\]=,'"\PC\x00\x1b]){0,4}"#,
    ) {
        match text.parse::<Spec>() {
            Ok(spec) => prop_assert_eq!(spec.to_string().parse(), Ok(spec)),
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
        }
    }
}
