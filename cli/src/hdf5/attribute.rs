//! The attributes of an object.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use h5zwasm::Result;
use h5zwasm_format::number::{self, Number};
use h5zwasm_format::with_number;
use hdf5_metno_sys::h5i::hid_t;
use hdf5_metno_sys::{h5a, h5p, h5t};

use super::link::order;
use super::space::Space;
use super::{DEFAULT, Datatype, Id, Object, Part, Values, c_string, check};

pub struct Attribute {
    id: Id,
    space: Space,
    pub datatype: Datatype,
}

impl Object {
    /// In the order in which they must be made again.
    pub fn attribute_names(&self) -> Result<Vec<CString>> {
        unsafe extern "C" fn keep(
            _: hid_t,
            name: *const c_char,
            _: *const h5a::H5A_info_t,
            names: *mut c_void,
        ) -> c_int {
            // SAFETY: HDF5 passes a C string, and the pointer from below.
            unsafe { (*names.cast::<Vec<CString>>()).push(CStr::from_ptr(name).into()) };
            0
        }
        let (mut flags, mut names) = (0, Vec::<CString>::new());
        call!(h5p::H5Pget_attr_creation_order, &self.creation_list()?, &mut flags)?;
        let ((index, order), context) = (order(flags), (&raw mut names).cast());
        // SAFETY: `keep` takes a pointer to such a vector.
        check(unsafe { h5a::H5Aiterate2(self.0.0, index, order, &mut 0, Some(keep), context) })?;
        Ok(names)
    }

    pub fn has_attribute(&self, name: &CStr) -> Result<bool> {
        Ok(call!(h5a::H5Aexists, &self.0, name)? > 0)
    }

    pub fn attribute(&self, name: &CStr) -> Result<Attribute> {
        let id = Id::own(call!(h5a::H5Aopen, &self.0, name, DEFAULT)?);
        Ok(Attribute {
            space: Space::own(call!(h5a::H5Aget_space, &id)?),
            datatype: Datatype::new(Id::own(call!(h5a::H5Aget_type, &id)?))?,
            id,
        })
    }

    /// Adds an attribute with the shape and settings of `model`.
    pub fn add_attribute(
        &self,
        name: &CStr,
        model: &Attribute,
        datatype: &Datatype,
        values: &Values,
    ) -> Result<()> {
        assert_eq!(values.len, model.space.len());
        let (space, list) = (&model.space.0, Id::own(call!(h5a::H5Aget_create_plist, &model.id)?));
        let id =
            Id::own(call!(h5a::H5Acreate2, &self.0, name, &datatype.id, space, &list, DEFAULT)?);
        if values.len > 0 {
            // SAFETY: there are as many valid elements as the attribute has.
            check(unsafe {
                h5a::H5Awrite(id.0, values.datatype.id.0, values.bytes.as_ptr().cast())
            })?;
        }
        Ok(())
    }

    /// Adds an attribute with the text of `model`, and then one more line.
    pub fn add_extended(&self, name: &CStr, model: &Attribute, line: &str) -> Result<()> {
        let mut strings = model.strings()?;
        let Some(last) = strings.last_mut() else { return self.add_text(name, line) };
        last.extend(last.last().is_some_and(|byte| *byte != b'\n').then_some(b'\n'));
        last.extend(line.as_bytes());
        if model.datatype.is_self_contained() {
            let datatype = model.datatype.sized(strings.iter().map(Vec::len).max().unwrap_or(0))?;
            strings.iter_mut().for_each(|string| string.resize(datatype.size, 0));
            let values = Values::of_bytes(&datatype, strings.concat())?;
            return self.add_attribute(name, model, &datatype, &values);
        }
        let strings = strings.into_iter().map(c_string).collect::<Result<Vec<_>>>()?;
        let starts: Vec<_> = strings.iter().map(|string| string.as_ptr()).collect();
        assert_eq!(starts.len() as u64, model.space.len());
        // SAFETY: there is a C string for each element.
        unsafe {
            self.add_raw(name, &model.datatype.copy()?.id, &model.space, starts.as_ptr().cast())
        }
    }
}

impl Attribute {
    pub fn shape(&self) -> Result<Vec<u64>> {
        self.space.extents().map(|[shape, _]| shape)
    }

    pub fn values(&self) -> Result<Values> {
        self.values_as(&self.datatype)
    }

    fn values_as(&self, datatype: &Datatype) -> Result<Values> {
        // SAFETY: there is room for all its elements.
        let read = |datatype, start| unsafe { h5a::H5Aread(self.id.0, datatype, start) };
        Values::read(datatype, self.space.len(), read)
    }

    /// Its strings, or its numbers or their parts as text. Any other type gives none.
    pub fn texts(&self) -> Result<Vec<String>> {
        if let Some(element) = self.datatype.number_or_part() {
            let values = self.values_as(&self.datatype.little_endian()?)?;
            let text = |bytes: &[u8]| match element.is_float() {
                true => format!("{:?}", number::value(element, bytes)),
                false => with_number!(element, T => T::read(bytes).to_string(), else String::new()),
            };
            return Ok(values.bytes.chunks(element.size()).map(text).collect());
        }
        let text = |string: &Vec<u8>| {
            let start = string.split(|byte| *byte == 0).next().unwrap_or_default();
            String::from_utf8_lossy(start).trim().into()
        };
        Ok(self.strings()?.iter().map(text).collect())
    }

    /// Its strings as bytes, without the zeros that pad them. Any other type gives none.
    pub fn strings(&self) -> Result<Vec<Vec<u8>>> {
        if !self.datatype.is_text() {
            return Ok(Vec::new());
        }
        let (mut strings, is_fixed) = (Vec::new(), self.datatype.is_self_contained());
        self.values()?.walk(|part| {
            match part {
                Part::Bytes(all) if is_fixed => {
                    let end =
                        |it: &[u8]| it.iter().rposition(|byte| *byte != 0).map_or(0, |at| at + 1);
                    strings.extend(
                        all.chunks(self.datatype.size.max(1)).map(|it| it[..end(it)].into()),
                    );
                }
                Part::Bytes(one) => strings.push(one.into()),
                _ => {}
            }
            Ok(())
        })?;
        Ok(strings)
    }

    /// Replaces its numbers. They are converted to its type.
    pub fn set_numbers(&self, numbers: &[f64]) -> Result<()> {
        assert_eq!(numbers.len() as u64, self.space.len());
        // SAFETY: there are as many numbers as it has elements.
        check(unsafe { h5a::H5Awrite(self.id.0, *h5t::H5T_NATIVE_DOUBLE, numbers.as_ptr().cast()) })
            .map(drop)
    }
}
