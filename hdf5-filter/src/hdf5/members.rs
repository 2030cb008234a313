//! What a compound type is made of, and whether it is a complex number.

use std::ffi::{CStr, c_int};

use h5zwasm::Element;
use h5zwasm_format::members::Member;

use super::datatype::{H5T_ARRAY, H5T_COMPOUND};
use super::{Id, Io};

const H5T_ENUM: c_int = 8;
const H5T_COMPLEX: c_int = 11;
/// A member takes two bytes or more of the 1 KiB of parameters, which the spec must share.
const MAX_MEMBERS: usize = 200;
/// How deep types may be nested, beyond which they count as bytes.
const MAX_DEPTH: usize = 16;
/// How h5py and netCDF, MATLAB and Octave, and other programs call the two parts.
const PART_NAMES: [[&CStr; 2]; 5] =
    [[c"r", c"i"], [c"real", c"imag"], [c"re", c"im"], [c"Re", c"Im"], [c"real", c"imaginary"]];

impl Io {
    /// The members of a compound or array type, with nested ones spelt out and gaps as bytes. It is
    /// empty if there is nothing to take apart.
    pub fn members(self, datatype: Id) -> Vec<Member> {
        let is_composite = matches!(
            (self.hdf5.call.H5Tget_class)(datatype),
            H5T_COMPOUND | H5T_ARRAY | H5T_COMPLEX
        );
        let members =
            is_composite.then(|| self.flattened(datatype, 0)).flatten().unwrap_or_default();
        if matches!(members[..], [Member::Bytes(_)]) { Vec::new() } else { members }
    }

    /// The float of the real and the imaginary part and whether it is big-endian, if the type is
    /// HDF5's own complex one or a compound that stands for it.
    pub fn complex_part(self, datatype: Id) -> Option<(Element, bool)> {
        // SAFETY: the name is a C string.
        let has =
            |name: &&CStr| unsafe { (self.call.H5Tget_member_index)(datatype, name.as_ptr()) } >= 0;
        let is_named = || PART_NAMES.iter().any(|names| names.iter().all(has));
        match self.members(datatype)[..] {
            [part @ Member::Numbers { element, big_endian, count: 1 }, other]
                if part == other
                    && element.is_float()
                    && match (self.hdf5.call.H5Tget_class)(datatype) {
                        H5T_COMPOUND => is_named(),
                        class => class == H5T_COMPLEX,
                    } =>
            {
                Some((element, big_endian))
            }
            _ => None,
        }
    }

    fn flattened(self, datatype: Id, depth: usize) -> Option<Vec<Member>> {
        let (element, big_endian) = self.hdf5.element(datatype);
        let size = element.size();
        let inner = |id: Id| self.flattened(self.own(id).ok()?.id, depth + 1);
        let base = || inner((self.call.H5Tget_super)(datatype));
        let members = match (self.hdf5.call.H5Tget_class)(datatype) {
            _ if element.is_number() => vec![Member::Numbers { element, big_endian, count: 1 }],
            _ if depth == MAX_DEPTH => Vec::new(),
            H5T_ENUM => base()?,
            H5T_COMPLEX => base()?.repeat(2),
            H5T_ARRAY => match base()?[..] {
                [Member::Numbers { element, big_endian, .. }] => {
                    vec![Member::Numbers { element, big_endian, count: size / element.size() }]
                }
                ref item => {
                    let count = size.checked_div(total(item))?;
                    if count * item.len() > MAX_MEMBERS { Vec::new() } else { item.repeat(count) }
                }
            },
            H5T_COMPOUND => {
                let count = u32::try_from((self.call.H5Tget_nmembers)(datatype)).ok()?;
                let mut order: Vec<_> = (0..count)
                    .map(|it| ((self.call.H5Tget_member_offset)(datatype, it), it))
                    .collect();
                order.sort_unstable();
                let mut members = Vec::new();
                for (offset, index) in order.into_iter().take(MAX_MEMBERS) {
                    pad(&mut members, offset)?;
                    members.extend(inner((self.call.H5Tget_member_type)(datatype, index))?);
                }
                members
            }
            _ => Vec::new(),
        };
        let mut members: Vec<_> = members.into_iter().take(MAX_MEMBERS).collect();
        pad(&mut members, size).map(|()| members)
    }
}

fn total(members: &[Member]) -> usize {
    members.iter().map(|member| member.size()).sum()
}

/// Adds bytes up to an offset. It fails if the members reach beyond that.
fn pad(members: &mut Vec<Member>, offset: usize) -> Option<()> {
    let gap = offset.checked_sub(total(members))?;
    members.extend((gap > 0).then_some(Member::Bytes(gap)));
    Some(())
}
