//! Aligned columns, as kubectl prints them.

use super::{Line, Page, Tone};

const GUTTER: usize = 3;

/// Rows of `N` cells. A column with nothing in it is left out, and a table with no row prints nothing.
pub struct Table<const N: usize> {
    header: Option<[Line; N]>,
    rows: Vec<[Line; N]>,
}

impl<const N: usize> Table<N> {
    /// A table with a header.
    pub fn new(header: &[&str; N]) -> Self {
        Self { header: Some(header.map(|name| Tone::Faint.of(name))), rows: Vec::new() }
    }

    /// A table with no header.
    pub fn bare() -> Self {
        Self { header: None, rows: Vec::new() }
    }

    /// Adds a row.
    pub fn row(&mut self, cells: [Line; N]) {
        self.rows.push(cells);
    }
}

impl<const N: usize> From<Table<N>> for Page {
    fn from(Table { header, rows }: Table<N>) -> Self {
        let used: Vec<usize> = (0..N).filter(|&column| rows.iter().any(|row| row[column].width() > 0)).collect();
        let rows: Vec<_> = header.filter(|_| !rows.is_empty()).into_iter().chain(rows).collect();
        let widths: [usize; N] = std::array::from_fn(|at| rows.iter().map(|row| row[at].width()).max().unwrap_or(0));
        let line = |row: &[Line; N]| {
            let (mut line, mut padding) = (Line::default(), 0);
            for &column in &used {
                let width = row[column].width();
                if width > 0 {
                    line = line + " ".repeat(std::mem::take(&mut padding)) + row[column].clone();
                }
                padding += widths[column] - width + GUTTER;
            }
            line
        };
        rows.iter().map(line).collect()
    }
}
