//! The histogram of a plane's errors, and its spectra, as SVG.

use std::error::Error;
use std::f64::consts::TAU;

use h5zwasm::Result;
use maud::{Markup, PreEscaped};
use plotters::coord::Shift;
use plotters::prelude::*;
use rustfft::FftPlanner;
use rustfft::num_complex::Complex;

use super::plane::Plane;
use crate::output::{problem, rounded};

const SIZE: (u32, u32) = (300, 220);
const FONT: (&str, u32) = ("sans-serif", 13);
const BINS: usize = 41;
/// The spectra are the mean of at most so many lines.
const MAX_LINES: usize = 128;
const CURVES: [(&str, RGBColor); 3] = [
    ("original", RGBColor(0, 90, 170)),
    ("decoded", RGBColor(230, 140, 0)),
    ("error", RGBColor(120, 120, 120)),
];

/// No text from a file goes into it.
fn svg(
    draw: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Result<(), Box<dyn Error>>,
) -> Result<Markup> {
    let mut text = String::new();
    let area = SVGBackend::with_string(&mut text, SIZE).into_drawing_area();
    draw(&area).map_err(problem)?;
    area.present().map_err(problem)?;
    drop(area);
    Ok(PreEscaped(text))
}

pub fn histogram(plane: &Plane) -> Result<Markup> {
    let (max, mut counts) = (plane.max_error().max(f64::MIN_POSITIVE), [0_u32; BINS]);
    for error in plane.errors() {
        counts[(((error / max + 1.0) / 2.0 * BINS as f64) as usize).min(BINS - 1)] += 1;
    }
    let (highest, edge) =
        (counts.into_iter().fold(1, u32::max), |bin| 2.0 * bin as f64 / BINS as f64 - 1.0);
    svg(|area| {
        let mut chart = ChartBuilder::on(area)
            .margin(8)
            .margin_right(24)
            .x_label_area_size(34)
            .y_label_area_size(50)
            .build_cartesian_2d(-1.0..1.0001, 0..highest)?;
        let label = |at: &f64| rounded(at * max, 2);
        let mut mesh = chart.configure_mesh();
        mesh.disable_mesh().label_style(FONT).x_labels(3).y_labels(5).x_label_formatter(&label);
        mesh.x_desc("decoded less original").draw()?;
        let bar = |(bin, count)| {
            Rectangle::new([(edge(bin), 0), (edge(bin + 1), count)], CURVES[0].1.filled())
        };
        chart.draw_series(counts.into_iter().enumerate().map(bar))?;
        Ok(())
    })
}

pub fn spectra(plane: &Plane) -> Result<Markup> {
    let curves = log_spectra(plane);
    let points = || curves.iter().flatten();
    let (left, low) = points().fold((-1.0_f64, 0.0_f64), |(x, y), it| (x.min(it.0), y.min(it.1)));
    svg(|area| {
        let mut chart = ChartBuilder::on(area)
            .margin(8)
            .x_label_area_size(34)
            .y_label_area_size(50)
            .build_cartesian_2d(left..0.5_f64.log10(), low.min(-1.0)..0.0)?;
        let (frequency, power) =
            (|it: &f64| rounded(10_f64.powf(*it), 1), |it: &f64| format!("{:.0}", 10.0 * it));
        let mut mesh = chart.configure_mesh();
        mesh.disable_mesh().label_style(FONT).x_labels(4).y_labels(5);
        mesh.x_label_formatter(&frequency).y_label_formatter(&power);
        mesh.x_desc("cycles per value").y_desc("dB below the peak").draw()?;
        for (width, (points, (name, colour))) in
            [4, 1, 1].into_iter().zip(curves.iter().zip(CURVES))
        {
            let line =
                move |(x, y)| PathElement::new([(x, y), (x + 14, y)], colour.stroke_width(2));
            let series = LineSeries::new(points.iter().copied(), colour.stroke_width(width));
            chart.draw_series(series)?.label(name).legend(line);
        }
        let mut legend = chart.configure_series_labels();
        legend
            .label_font(FONT)
            .legend_area_size(18)
            .position(SeriesLabelPosition::UpperRight)
            .draw()?;
        Ok(())
    })
}

/// For each of [`CURVES`], the logarithms of frequency and of power, where the peak of all is 1.
///
/// The lines run along the rows, unless those are much shorter than the columns. Each loses its mean
/// and gets a Hann window, and its gaps count as the mean.
fn log_spectra(plane: &Plane) -> [Vec<(f64, f64)>; 3] {
    let (width, height) = (plane.width, plane.height());
    let ([len, step], [lines, stride]) = if 8 * width < height {
        ([height, width], [width, 1])
    } else {
        ([width, 1], [height, width])
    };
    let unit = plane.pairs.iter().flatten().fold(f64::MIN_POSITIVE, |max, it| it.abs().max(max));
    let transform = FftPlanner::new().plan_fft_forward(len);
    let values: [fn([f64; 2]) -> f64; 3] = [|it| it[0], |it| it[1], |it| it[1] - it[0]];
    let powers = values.map(|value| {
        let mut power = vec![0.0; len / 2];
        for start in (0..lines).step_by(lines.div_ceil(MAX_LINES)).map(|line| line * stride) {
            let line = || (0..len).map(|at| value(plane.pairs[start + at * step]) / unit);
            let valid = || line().filter(|it| !it.is_nan());
            let mean = valid().sum::<f64>() / valid().count() as f64;
            let tapered = |(at, value): (usize, f64)| {
                let weight = 1.0 - (TAU * at as f64 / len as f64).cos();
                Complex::from(if value.is_nan() { 0.0 } else { (value - mean) * weight })
            };
            let mut waves: Vec<_> = line().enumerate().map(tapered).collect();
            transform.process(&mut waves);
            power.iter_mut().zip(&waves[1..]).for_each(|(sum, wave)| *sum += wave.norm_sqr());
        }
        power
    });
    let peak = powers.iter().flatten().fold(0.0, |max, it| it.max(max));
    powers.map(|power| {
        let point = |(at, power): (usize, f64)| {
            (((at + 1) as f64 / len as f64).log10(), (power / peak).log10())
        };
        power.into_iter().enumerate().map(point).filter(|it| it.1.is_finite()).collect()
    })
}
