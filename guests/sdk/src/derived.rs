//! What the derive macros' output calls. It is public for them alone.

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Flag(bool),
    Int(i64),
    Real(f64),
    Text(String),
    Bytes(Vec<u8>),
}

pub type Values = Vec<(String, Value)>;

/// The WIT interface's `option-info`.
pub struct Declaration {
    pub name: &'static str,
    pub kind: &'static str,
    pub help: &'static str,
    pub more: Values,
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be the type of an option",
    note = "use bool, an integer, f64, String, Child, Metrics, an enum that derives Choice, or an Option of one"
)]
pub trait Kind: Sized {
    /// The type of a default or a limit.
    type Plain;
    const NAME: &'static str;
    const CHOICES: &'static [&'static str] = &[];
    /// The type's own limits.
    const RANGE: [Option<i64>; 2] = [None; 2];

    fn lower(plain: Self::Plain) -> Value;
    fn lift(name: &str, value: Option<&Value>) -> Option<Self>;
}

/// `settings` are the default and the limits.
pub fn declare<T: Kind>(
    name: &'static str,
    help: &'static str,
    settings: Vec<(&str, T::Plain)>,
) -> Declaration {
    let has = |key| settings.iter().any(|setting| setting.0 == key);
    let mut more = Values::new();
    for (key, limit) in ["min", "max"].into_iter().zip(T::RANGE) {
        more.extend(limit.filter(|_| !has(key)).map(|limit| (key.into(), Value::Int(limit))));
    }
    if !has("default") && T::lift(name, None).is_none() {
        more.push(("required".into(), Value::Flag(true)));
    }
    more.extend(T::CHOICES.iter().map(|word| ("choice".into(), Value::Text((*word).into()))));
    more.extend(settings.into_iter().map(|(key, value)| (key.into(), T::lower(value))));
    Declaration { name, kind: T::NAME, help, more }
}

pub fn read<T: Kind>(given: &Values, name: &str) -> Result<T> {
    T::lift(name, given.iter().find(|(key, _)| key == name).map(|(_, value)| value)).ok_or_else(
        || Error::bad_option(format_args!("the option `{name}` is missing or out of range")),
    )
}

impl<T: Kind> Kind for Option<T> {
    type Plain = T::Plain;
    const NAME: &'static str = T::NAME;
    const CHOICES: &'static [&'static str] = T::CHOICES;
    const RANGE: [Option<i64>; 2] = T::RANGE;

    fn lower(plain: T::Plain) -> Value {
        T::lower(plain)
    }

    fn lift(name: &str, value: Option<&Value>) -> Option<Self> {
        value.map_or(Some(None), |_| T::lift(name, value).map(Some))
    }
}

macro_rules! kinds {
    ($($type:ty => $case:ident $name:literal),*) => {$(
        impl Kind for $type {
            type Plain = Self;
            const NAME: &'static str = $name;

            fn lower(plain: Self) -> Value {
                Value::$case(plain)
            }

            fn lift(_: &str, value: Option<&Value>) -> Option<Self> {
                if let Value::$case(value) = value? { Some(value.to_owned()) } else { None }
            }
        }
    )*};
}
kinds!(
    bool => Flag "flag", i64 => Int "int", f64 => Real "real", String => Text "text",
    Vec<u8> => Bytes "bytes"
);

macro_rules! integers {
    ($($type:ty: $min:expr, $max:expr;)*) => {$(
        impl Kind for $type {
            type Plain = Self;
            const NAME: &'static str = "int";
            const RANGE: [Option<i64>; 2] = [Some($min as i64), Some($max as i64)];

            fn lower(plain: Self) -> Value {
                Value::Int(i128::try_from(plain).map_or(i64::MAX, |it| it.min(i64::MAX.into()) as i64))
            }

            fn lift(_: &str, value: Option<&Value>) -> Option<Self> {
                i64::lift("", value)?.try_into().ok()
            }
        }
    )*};
}
integers! {
    u8: 0, u8::MAX;
    i8: i8::MIN, i8::MAX;
    u16: 0, u16::MAX;
    i16: i16::MIN, i16::MAX;
    u32: 0, u32::MAX;
    i32: i32::MIN, i32::MAX;
    u64: 0, i64::MAX;
    usize: 0, u32::MAX;
}
