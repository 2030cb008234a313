//! `delta`: delta coding, which replaces each element by its difference from the one before it.
//!
//! It goes by memory order, and takes an element's bits as an integer whatever its type. The
//! differences are zigzagged, so that small ones of either sign have zeros in their high bytes.

use h5zwasm_predict::{Word, add_up, subtract, with_word};
use h5zwasm_sdk::{Block, Compressor, Element, Error, Info, Layout, Result, Stage};

struct Delta;

impl Compressor for Delta {
    type Options = ();

    fn describe() -> Info {
        let summary = "Takes differences between neighbours, to help the next stage";
        Info::new("delta", env!("CARGO_PKG_VERSION"), summary)
    }

    fn plan(_: &(), input: &Layout) -> Result<Stage> {
        let sizes = [Element::U8, Element::U16, Element::U32, Element::U64];
        let element =
            sizes.into_iter().find(|it| it.size() == input.element.size()).ok_or_else(unfit)?;
        Ok(Stage::default().output(Layout { element, shape: input.shape.clone() }))
    }

    fn encode(_: &(), mut block: Block) -> Result<Vec<u8>> {
        with_word!(block.layout().element.size(), W => {
            let values = block.values_mut::<W>()?;
            let mut differences = values.to_vec();
            subtract(&mut differences, &[values.len()], 1);
            values.iter_mut().zip(differences).for_each(|(value, it)| *value = it.zigzag());
        }, else return Err(unfit()));
        Ok(block.into_bytes())
    }

    fn decode(output: &Layout, _: u32, stream: Vec<u8>) -> Result<Block> {
        let mut block = Block::from_bytes(output, stream)?;
        with_word!(output.element.size(), W => {
            let values = block.values_mut::<W>()?;
            values.iter_mut().for_each(|value| *value = value.unzigzag());
            add_up(values, &[output.count()], 1);
        }, else return Err(unfit()));
        Ok(block)
    }
}

fn unfit() -> Error {
    Error::unsupported("it takes elements of 1, 2, 4 or 8 bytes")
}

h5zwasm_sdk::export!(Delta);
