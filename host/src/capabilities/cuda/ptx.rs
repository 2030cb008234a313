//! Reading the kernels' parameters out of PTX. The driver takes their number and sizes on trust.

use std::collections::HashMap;

use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Error, Result};

/// The size of each parameter of each kernel.
pub type Signatures = HashMap<String, Vec<usize>>;

pub fn signatures(ptx: &str) -> Result<Signatures> {
    let (code, mut all) = (without_comments(ptx), Signatures::new());
    for entry in code.split(".entry").skip(1) {
        let head = entry.split(['{', ';']).next().unwrap_or_default();
        let name = head.split(['(', '.']).next().unwrap_or_default().trim();
        let list = head.split(['(', ')']).nth(1).unwrap_or_default();
        let sizes = list.split_terminator(',').filter(|it| !it.trim().is_empty()).map(size_of);
        let is_new = |sizes| all.insert(name.into(), sizes).is_none();
        if !sizes.collect::<Option<_>>().is_some_and(is_new) {
            let name = excerpt(name, 80);
            return Err(Error::invalid(format_args!("the parameters of `{name}` are unreadable")));
        }
    }
    if all.is_empty() { Err(Error::invalid("the module has no kernel")) } else { Ok(all) }
}

/// Of a declaration such as `.param .u64 name` or `.param .align 8 .b8 name[24]`.
fn size_of(parameter: &str) -> Option<usize> {
    let bits = |word: &str| word.strip_prefix(['b', 'u', 's', 'f'])?.parse::<usize>().ok();
    let bits = parameter.split('.').find_map(|part| bits(part.split_whitespace().next()?))?;
    let count = parameter.split(['[', ']']).nth(1).map_or(Some(1), |it| it.trim().parse().ok())?;
    (bits / 8).checked_mul(count)
}

/// Without the strings too, which are the names of files.
fn without_comments(mut ptx: &str) -> String {
    let mut code = String::with_capacity(ptx.len());
    while let Some(at) = ptx.find(['/', '"']) {
        code += &ptx[..at];
        code.push(' ');
        let kinds = [("//", "\n"), ("/*", "*/"), ("\"", "\""), ("/", "")];
        let skip = |(open, close)| {
            Some(ptx[at..].strip_prefix(open)?.split_once(close).map_or("", |(_, rest)| rest))
        };
        ptx = kinds.into_iter().find_map(skip).unwrap_or_default();
    }
    code + ptx
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_come_from_types_and_array_lengths() {
        let ptx = r#"// .entry hidden(.param .u8 a)
            .file 1 "a//b.entry" /* .entry also_hidden( */
            .func helper(.param .b32 x) { ret; }
            .visible .entry first(
                .param .u64 .ptr .global .align 16 p, .param .f32 s8,
                .param .align 8 .b8 record[24]
            ) .maxntid 1024, 1, 1 { ld.param.u64 %rd1, [p]; }
            .entry second() {}
            .entry third .maxntid 32 {}"#;
        let wanted = [("first", vec![8, 4, 24]), ("second", vec![]), ("third", vec![])];
        assert_eq!(signatures(ptx), Ok(wanted.map(|(name, it)| (name.into(), it)).into()));
    }

    #[test]
    fn what_is_unclear_is_refused() {
        for ptx in ["", ".entry a(.param .texref t) {}", ".entry a() {} .entry a(.param .u8 b) {}"]
        {
            assert!(signatures(ptx).is_err(), "{ptx}");
        }
    }
}
