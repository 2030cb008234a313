//! A plane's values as a coloured image, with its scale.

use base64::prelude::{BASE64_STANDARD, Engine};
use colorous::Gradient;
use h5zwasm::Result;
use maud::{Markup, html};

use super::plane::Plane;
use crate::output::{number, problem};

/// Of a larger plane, evenly spaced rows and columns are shown.
const MAX_PIXELS: [usize; 2] = [300, 190];
/// The colours for values. One more stands for no data.
const LEVELS: u8 = 63;
const GREY: [u8; 3] = [160; 3];

pub fn original(plane: &Plane) -> Result<Markup> {
    let values = || plane.pairs.iter().map(|pair| pair[0]);
    let ends = [values().fold(f64::NAN, f64::min), values().fold(f64::NAN, f64::max)];
    map(plane, |[old, _]| old, ends, colorous::VIRIDIS)
}

pub fn error(plane: &Plane) -> Result<Markup> {
    let max = plane.max_error();
    map(plane, |[old, new]| new - old, [-max, max], colorous::RED_BLUE)
}

fn map(
    plane: &Plane,
    value: fn([f64; 2]) -> f64,
    [low, high]: [f64; 2],
    gradient: Gradient,
) -> Result<Markup> {
    let (width, height) = (plane.width.min(MAX_PIXELS[0]), plane.height().min(MAX_PIXELS[1]));
    let level = |(y, x): (usize, usize)| {
        let at = y * plane.height() / height * plane.width + x * plane.width / width;
        match value(plane.pairs[at]) {
            it if it.is_nan() => LEVELS,
            _ if low == high => LEVELS / 2,
            it => (((it / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0) * f64::from(LEVELS)) as u8)
                .min(LEVELS - 1),
        }
    };
    let places = (0..height).rev().flat_map(|y| (0..width).map(move |x| (y, x)));
    let colour = |level: usize, count: usize| gradient.eval_rational(level, count);
    let palette = (0..LEVELS.into()).map(|it| colour(it, LEVELS.into()).as_array()).chain([GREY]);

    let mut png = Vec::new();
    let mut encoder = png::Encoder::new(&mut png, width as u32, height as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(palette.flatten().collect::<Vec<_>>());
    let mut writer = encoder.write_header().map_err(problem)?;
    writer.write_image_data(&places.map(level).collect::<Vec<_>>()).map_err(problem)?;
    writer.finish().map_err(problem)?;

    let stops: Vec<_> = (0..9).map(|it| format!("#{:x}", colour(it, 9))).collect();
    let [low, high] = [low, high].map(number);
    Ok(html! {
        img src={ "data:image/png;base64," (BASE64_STANDARD.encode(png)) } alt={ "A map from " (low) " to " (high) };
        div.colours style={ "background: linear-gradient(to right, " (stops.join(", ")) ")" } {}
        div.ends { span { (low) } span { (high) } }
    })
}
