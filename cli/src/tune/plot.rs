//! The trials as an SVG image, with a panel for each dataset and direction.

use std::error::Error;
use std::iter;

use h5zwasm::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::Tuning;
use crate::output::{printable, problem};

const PANEL: (u32, u32) = (640, 440);
const FONT: &str = "sans-serif";
const BEST: RGBColor = RGBColor(0, 90, 170);
const OTHER: RGBColor = RGBColor(175, 175, 175);
/// The height of a label, in pixels.
const LINE: i32 = 13;

pub fn draw(tunings: &[Tuning]) -> Result<String> {
    let mut svg = String::new();
    let page = SVGBackend::with_string(&mut svg, (2 * PANEL.0, tunings.len() as u32 * PANEL.1))
        .into_drawing_area();
    page.fill(&WHITE).map_err(problem)?;
    for (index, area) in page.split_evenly((tunings.len(), 2)).into_iter().enumerate() {
        panel(&area, &tunings[index / 2], index % 2).map_err(problem)?;
    }
    page.present().map_err(problem)?;
    drop(page);
    Ok(svg)
}

/// `way` is 0 for encoding and 1 for decoding.
fn panel(
    area: &DrawingArea<SVGBackend, Shift>,
    tuning: &Tuning,
    way: usize,
) -> Result<(), Box<dyn Error>> {
    let Tuning { path, trials, .. } = tuning;
    let speeds = || trials.iter().map(|trial| trial.speeds()[way].clamp(1e-3, 1e7));
    let (slowest, fastest) = (speeds().fold(f64::MAX, f64::min), speeds().fold(0.0, f64::max));
    let (lowest, highest) = (trials[trials.len() - 1].ratio, trials[0].ratio);
    let margin = (highest - lowest).max(highest / 10.0) / 10.0;
    // The labels need room on the right.
    let right = fastest * (fastest / slowest).max(4.0).powf(0.4);
    let mut chart = ChartBuilder::on(area)
        .caption(printable(path), (FONT, 18))
        .margin(14)
        .x_label_area_size(42)
        .y_label_area_size(56)
        .build_cartesian_2d(
            (slowest / 1.3..right).log_scale(),
            lowest - margin..highest + margin,
        )?;
    let (mut mesh, label) = (chart.configure_mesh(), |speed: &f64| format!("{speed:.0}"));
    mesh.x_desc(["encoding, MB/s", "decoding, MB/s"][way])
        .y_desc("ratio")
        .x_label_formatter(&label);
    mesh.label_style((FONT, 15))
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.08))
        .draw()?;

    let mut labels: Vec<(i32, i32)> = Vec::new();
    for (trial, speed) in iter::zip(trials, speeds()) {
        let (x, mut y) = chart.backend_coord(&(speed, trial.ratio));
        let dot = Circle::new((0, 0), 4, if trial.is_best { BEST } else { OTHER }.filled());
        let at = EmptyElement::at((speed, trial.ratio)) + dot;
        if !trial.is_best {
            chart.plotting_area().draw(&at)?;
            continue;
        }
        // Ratios fall from trial to trial, so a label that is in the way lies above.
        let own = y;
        y = labels.iter().filter(|it| it.0.abs_diff(x) < 130).fold(y, |y, it| y.max(it.1 + LINE));
        labels.push((x, y));
        let style = (FONT, 14).into_font().color(&BEST);
        chart
            .plotting_area()
            .draw(&(at + Text::new(trial.spec.clone(), (8, y - own - LINE / 2), style)))?;
    }
    Ok(())
}
