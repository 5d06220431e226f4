//! Prints figures as they come, and judges them against their targets.

use std::path::Path;

use super::*;

/// Measurements of one side.
#[derive(Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    pub fn p99(&self) -> f64 {
        self.quantile(0.99)
    }

    /// By nearest rank. No samples give NaN, which meets no target.
    fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let rank = (share * sorted.len() as f64).ceil() as usize;
        sorted.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
    }

    pub fn print(&self, what: &str, unit: &str) {
        println!("  {what:<66} median {:>8.2}  p99 {:>8.2} {unit}  (n={})", self.median(), self.p99(), self.0.len());
    }
}

/// Prints a figure that has no target.
pub fn figure(what: &str, value: f64, unit: &str) {
    println!("  {what:<66} {value:>15.2} {unit}");
}

/// The targets and curves of a run.
#[derive(Default)]
pub struct Report {
    targets: Vec<String>,
    pub curves: Vec<Curve>,
}

impl Report {
    /// Prints a figure that should be at most `limit`.
    pub fn target(&mut self, what: &str, value: f64, limit: f64, unit: &str) {
        let verdict = if value <= limit { "met" } else { "MISSED" };
        let line = format!("  {what:<66} {value:>15.2} {unit}  at most {limit}: {verdict}");
        println!("{line}");
        self.targets.push(line);
    }

    /// Repeats the targets, and draws the curves.
    pub fn finish(self, plot: &Path) -> Result<()> {
        println!("\nTargets\n{}", self.targets.join("\n"));
        if !self.curves.is_empty() {
            std::fs::write(plot, plot::svg(&self.curves))?;
            println!("\nThe plot is in {}", plot.display());
        }
        Ok(())
    }
}
