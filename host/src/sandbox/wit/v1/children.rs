//! `h5zwasm:children/children`.

use h5zwasm_format::{Layout, Result};
use h5zwasm_platform::with_room_for_guest;

use super::generated::h5zwasm::children::children::{
    Domain as GuestDomain, Encoded, Host, Planned,
};
use super::{Answer, GuestLayout, GuestOptions, GuestValue, lift_options};
use crate::sandbox::imports::Imports;
use crate::sandbox::instance::StoreState;
use crate::sandbox::{Domain, OptionInfo};

impl StoreState {
    /// Runs a child or a metric on a block, within the caller's caps.
    pub(super) fn with_other_guest<T>(
        &self,
        layout: GuestLayout,
        work: impl FnOnce(&Imports, Layout) -> Result<T>,
    ) -> Answer<T> {
        let context = self.context()?;
        let result = layout.try_into().and_then(|layout| {
            context.check_child_block(&layout)?;
            let work = || work(&context.imports, layout);
            self.discounting(context.discount(), || with_room_for_guest(work))
        });
        Ok(result.map_err(Into::into))
    }
}

impl Host for StoreState {
    fn plan(
        &mut self,
        child: String,
        overrides: GuestOptions,
        input: GuestLayout,
    ) -> Answer<Planned> {
        // A call of `plan` has no block to go by, and a plan allocates none.
        let (children, overrides) = (&self.context()?.imports.children, lift_options(overrides));
        let planned = Layout::try_from(input)
            .and_then(|input| with_room_for_guest(|| children.plan(&child, &overrides, input)));
        Ok(planned.map_err(Into::into).map(|planned| {
            let more =
                planned.block_size.map(|size| ("block-size".into(), GuestValue::Int(size as i64)));
            Planned {
                traits: planned.traits.names().map(Into::into).collect(),
                more: more.into_iter().collect(),
            }
        }))
    }

    fn encode(
        &mut self,
        child: String,
        overrides: GuestOptions,
        input: GuestLayout,
        data: Vec<u8>,
    ) -> Answer<Encoded> {
        self.with_other_guest(input, |imports, input| {
            let (data, time) =
                imports.children.encode(&child, &lift_options(overrides), input, &data)?;
            let more = vec![("nanoseconds".into(), GuestValue::Int(time.as_nanos() as i64))];
            Ok(Encoded { data, more })
        })
    }

    fn describe_option(&mut self, child: String, name: String) -> Answer<Option<GuestDomain>> {
        let option = self.context()?.imports.children.option(&child, &name);
        Ok(option.map(|it| it.map(lower_domain)).map_err(Into::into))
    }

    fn decode(&mut self, child: String, output: GuestLayout, data: Vec<u8>) -> Answer<Vec<u8>> {
        self.with_other_guest(output, |imports, output| {
            imports.children.decode(&child, output, &data)
        })
    }
}

fn lower_domain(option: OptionInfo) -> GuestDomain {
    let limits = |limits: [Option<GuestValue>; 2]| {
        let named = ["min", "max"].into_iter().zip(limits);
        named.filter_map(|(key, it)| Some((key.into(), it?))).collect()
    };
    let choice = |text| ("choice".into(), GuestValue::Text(text));
    let (kind, more) = match option.domain {
        Domain::Int(min, max) => ("int", limits([min, max].map(|it| it.map(GuestValue::Int)))),
        Domain::Real(min, max) => ("real", limits([min, max].map(|it| it.map(GuestValue::Real)))),
        Domain::Flag => ("flag", Vec::new()),
        Domain::Text(choices) => ("text", choices.into_iter().map(choice).collect()),
        Domain::Pipeline => ("pipeline", Vec::new()),
        Domain::Metrics => ("metrics", Vec::new()),
    };
    GuestDomain { kind: kind.into(), more }
}
