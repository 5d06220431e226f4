//! Draws cost against cluster size as SVG, one panel for each curve.

const WIDTH: f64 = 300.0;
const HEIGHT: f64 = 230.0;
const MARGIN: f64 = 45.0;

/// A cost at several sizes.
pub struct Curve {
    /// With its unit.
    pub cost: &'static str,
    pub size: &'static str,
    pub points: Vec<(usize, f64)>,
}

pub fn svg(curves: &[Curve]) -> String {
    let width = WIDTH * curves.len() as f64;
    let panels: String = curves.iter().zip(0..).map(|(curve, index)| panel(curve, WIDTH * f64::from(index))).collect();
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{HEIGHT}" font-family="sans-serif" font-size="12" text-anchor="middle">
<rect width="100%" height="100%" fill="#fff"/>
{panels}</svg>
"##
    )
}

/// Size is on a logarithmic axis; cost is on a linear one that starts at zero.
fn panel(Curve { cost, size, points }: &Curve, left: f64) -> String {
    let decades = |point: Option<&(usize, f64)>| point.map_or(0.0, |(size, _)| (*size as f64).log10());
    let (first, span) = (decades(points.first()), decades(points.last()) - decades(points.first()));
    let highest = points.iter().map(|(_, cost)| *cost).fold(f64::MIN_POSITIVE, f64::max);
    let (floor, middle) = (HEIGHT - MARGIN, WIDTH / 2.0);
    let (mut line, mut marks) = (String::new(), String::new());
    for point @ (size, cost) in points {
        let x = MARGIN + (WIDTH - 2.0 * MARGIN) * (decades(Some(point)) - first) / span.max(f64::MIN_POSITIVE);
        let y = floor - (floor - MARGIN - 10.0) * cost / highest;
        line += &format!("{x:.0},{y:.0} ");
        marks += &format!(
            r##"<circle cx="{x:.0}" cy="{y:.0}" r="3" fill="#1f6feb"/><text x="{x:.0}" y="{y:.0}" dy="-9">{cost:.0}</text><text x="{x:.0}" y="{floor}" dy="16">{size}</text>"##
        );
    }
    format!(
        r##"<g transform="translate({left})">
<text x="{middle}" y="22" font-weight="bold">{cost}</text><text x="{middle}" y="{floor}" dy="34">{size}</text>
<path d="M20 {MARGIN}V{floor}H{}" fill="none" stroke="#888"/><text x="12" y="{floor}">0</text>
<polyline points="{line}" fill="none" stroke="#1f6feb" stroke-width="2"/>
{marks}
</g>
"##,
        WIDTH - 20.0
    )
}
