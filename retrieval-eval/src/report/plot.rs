//! A bar for each topic's difference, as inline SVG.

use std::fmt::{self, Write};

use htmlescape::encode_minimal as escape;

const WIDTH: f64 = 960.0;
const HEIGHT: f64 = 260.0;
const LEFT: f64 = 84.0;
/// Where a difference of 0 lies, and how far the largest reaches from there.
const MIDDLE: f64 = 120.0;
const REACH: f64 = 106.0;

/// Plots `differences`, which are sorted from the largest gain to the largest loss.
pub fn write_plot(page: &mut String, differences: &[(&str, f64)]) -> fmt::Result {
    let largest = differences
        .iter()
        .map(|(_, difference)| difference.abs())
        .fold(0.0, f64::max);
    let limit = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5]
        .into_iter()
        .find(|&limit| largest <= limit)
        .unwrap_or(1.0);
    let y_of = |difference: f64| MIDDLE - difference / limit * REACH;
    writeln!(
        page,
        r#"<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="The difference on each topic">"#
    )?;
    for share in [1.0, 0.5, 0.0, -0.5, -1.0] {
        let (value, y) = (share * limit, y_of(share * limit));
        let sign = if value > 0.0 { "+" } else { "" };
        writeln!(
            page,
            r#"<line x1="{LEFT}" x2="{WIDTH}" y1="{y}" y2="{y}"/>"#
        )?;
        writeln!(
            page,
            r#"<text x="{}" y="{}" text-anchor="end">{sign}{value}</text>"#,
            LEFT - 8.0,
            y + 4.0
        )?;
    }
    let step = (WIDTH - LEFT) / differences.len() as f64;
    let width = if step > 3.0 { step * 0.8 } else { step };
    for (position, &(topic, difference)) in differences
        .iter()
        .enumerate()
        .filter(|(_, pair)| pair.1 != 0.0)
    {
        let class = if difference > 0.0 { "gain" } else { "loss" };
        let x = LEFT + position as f64 * step + (step - width) / 2.0;
        let (y, height) = (y_of(difference.max(0.0)), difference.abs() / limit * REACH);
        write!(
            page,
            r#"<rect class="{class}" x="{x:.2}" y="{y:.2}" width="{width:.2}" height="{height:.2}">"#
        )?;
        writeln!(
            page,
            "<title>{}: {difference:+.4}</title></rect>",
            escape(topic)
        )?;
    }
    let (x, y, count) = ((LEFT + WIDTH) / 2.0, HEIGHT - 10.0, differences.len());
    writeln!(
        page,
        r#"<text x="{x}" y="{y}" text-anchor="middle">{count} topics, from most helped to most hurt</text>"#
    )?;
    writeln!(page, "</svg>")
}
