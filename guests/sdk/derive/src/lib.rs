//! The derive macros of `h5zwasm-sdk`, which documents them.
#![forbid(unsafe_code)]

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Attribute, Data, DeriveInput, Error, Expr, Field, Fields, Lit, LitStr, Result};

/// Declares a struct's fields as a compressor's options.
#[proc_macro_derive(Options, attributes(option))]
pub fn derive_options(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    syn::parse(input).and_then(options).unwrap_or_else(Error::into_compile_error).into()
}

/// Lets an enum be the type of an option.
#[proc_macro_derive(Choice)]
pub fn derive_choice(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    syn::parse(input).and_then(choice).unwrap_or_else(Error::into_compile_error).into()
}

fn options(input: DeriveInput) -> Result<TokenStream> {
    let name = &input.ident;
    let fields = match &input.data {
        Data::Struct(data) if !matches!(data.fields, Fields::Unnamed(_)) => &data.fields,
        _ => return Err(Error::new(name.span(), "options are a struct with named fields")),
    };
    let (declarations, readings): (Vec<_>, Vec<_>) =
        fields.iter().map(option).collect::<Result<_>>()?;
    Ok(quote! {
        impl ::h5zwasm_sdk::Options for #name {
            fn declare() -> ::std::vec::Vec<::h5zwasm_sdk::derived::Declaration> {
                ::std::vec![#(#declarations)*]
            }

            fn read(given: &::h5zwasm_sdk::derived::Values) -> ::h5zwasm_sdk::Result<Self> {
                ::std::result::Result::Ok(Self { #(#readings)* })
            }
        }
    })
}

/// A field's entry in the list of declarations, and its part of the struct's literal.
fn option(field: &Field) -> Result<(TokenStream, TokenStream)> {
    let Field { ident, ty, attrs, .. } = field;
    let mut name = ident.as_ref().map(|it| it.unraw().to_string()).unwrap_or_default();
    let (mut settings, mut from_host) = (Vec::new(), false);
    for attribute in attrs.iter().filter(|attribute| attribute.path().is_ident("option")) {
        attribute.parse_nested_meta(|meta| {
            let key = meta.path.require_ident()?.to_string();
            match key.as_str() {
                "default" | "min" | "max" => {
                    let value = match meta.value()?.parse()? {
                        Expr::Lit(text) if matches!(text.lit, Lit::Str(_)) => quote!(#text.into()),
                        other => quote!(#other),
                    };
                    settings.push(quote!((#key, #value)));
                }
                "host" => {
                    name = format!("host:{}", meta.value()?.parse::<LitStr>()?.value());
                    from_host = true;
                }
                _ => return Err(meta.error("expected `default`, `min`, `max` or `host`")),
            }
            Ok(())
        })?;
    }
    let help = help(attrs);
    let declaration = if from_host {
        quote!()
    } else {
        quote!(::h5zwasm_sdk::derived::declare::<#ty>(#name, #help, ::std::vec![#(#settings),*]),)
    };
    Ok((declaration, quote!(#ident: ::h5zwasm_sdk::derived::read(given, #name)?,)))
}

/// The first paragraph of a doc comment.
fn help(attributes: &[Attribute]) -> String {
    let line = |attribute: &Attribute| match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) => Some(text.value().trim().to_owned()),
        _ => None,
    };
    let lines = attributes.iter().filter(|it| it.path().is_ident("doc")).filter_map(line);
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

fn choice(input: DeriveInput) -> Result<TokenStream> {
    let name = &input.ident;
    let cases: Vec<_> = match &input.data {
        Data::Enum(data)
            if data.variants.iter().all(|case| matches!(case.fields, Fields::Unit)) =>
        {
            data.variants.iter().map(|case| &case.ident).collect()
        }
        _ => return Err(Error::new(name.span(), "a choice is an enum whose cases hold nothing")),
    };
    let words: Vec<_> = cases.iter().map(|case| kebab(&case.unraw().to_string())).collect();
    Ok(quote! {
        const _: () = {
            use ::h5zwasm_sdk::derived::{Kind, Value};
            use ::std::option::Option::{self, None, Some};

            impl Kind for #name {
                type Plain = Self;
                const NAME: &'static str = "text";
                const CHOICES: &'static [&'static str] = &[#(#words),*];

                fn lower(plain: Self) -> Value {
                    Value::Text(match plain { #(Self::#cases => #words,)* }.into())
                }

                fn lift(_: &str, value: Option<&Value>) -> Option<Self> {
                    match value? {
                        #(Value::Text(word) if word == #words => Some(Self::#cases),)*
                        _ => None,
                    }
                }
            }
        };
    })
}

fn kebab(camel: &str) -> String {
    let mut word = String::new();
    for letter in camel.chars() {
        if letter.is_uppercase() && !word.is_empty() {
            word.push('-');
        }
        word.extend(letter.to_lowercase());
    }
    word
}
