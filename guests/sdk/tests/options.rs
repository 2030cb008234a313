//! One declaration gives both the description and the parsing.

use h5zwasm_sdk::derived::Value;
use h5zwasm_sdk::{Choice, Options};

#[derive(Choice, Debug, PartialEq)]
enum Predictor {
    Left,
    RowAbove,
}

#[derive(Options, Debug, PartialEq)]
struct Settings {
    /// Higher is smaller
    /// and slower
    ///
    /// This is no part of the help.
    #[option(default = 3, max = 9)]
    level: u8,
    #[option(default = Predictor::RowAbove)]
    predictor: Predictor,
    #[option(default = "x")]
    r#type: String,
    #[option(min = 0.0)]
    abs: Option<f64>,
    #[option(host = "fill")]
    fill: Option<Vec<u8>>,
    seed: i64,
}

#[test]
fn fields_are_described() {
    let show = |option: h5zwasm_sdk::derived::Declaration| {
        format!("{} {} {:?} {:?}", option.name, option.kind, option.help, option.more)
    };
    assert_eq!(
        Settings::declare().into_iter().map(show).collect::<Vec<_>>(),
        [
            r#"level int "Higher is smaller and slower" [("min", Int(0)), ("default", Int(3)), ("max", Int(9))]"#,
            r#"predictor text "" [("choice", Text("left")), ("choice", Text("row-above")), ("default", Text("row-above"))]"#,
            r#"type text "" [("default", Text("x"))]"#,
            r#"abs real "" [("min", Real(0.0))]"#,
            r#"seed int "" [("required", Flag(true))]"#,
        ]
    );
}

#[test]
fn values_are_parsed() {
    let mut given = vec![
        ("level".into(), Value::Int(9)),
        ("predictor".into(), Value::Text("left".into())),
        ("type".into(), Value::Text("y".into())),
        ("seed".into(), Value::Int(-1)),
        ("host:fill".into(), Value::Bytes(vec![7])),
        ("host:later".into(), Value::Flag(true)),
    ];
    let (predictor, r#type, fill) = (Predictor::Left, "y".into(), Some(vec![7]));
    let expected = Settings { level: 9, predictor, r#type, abs: None, fill, seed: -1 };
    assert_eq!(Settings::read(&given), Ok(expected));
    given[0].1 = Value::Int(256);
    assert!(Settings::read(&given).unwrap_err().to_string().contains("`level`"));
    assert!(Settings::defaults().unwrap_err().to_string().contains("`seed`"));
}
