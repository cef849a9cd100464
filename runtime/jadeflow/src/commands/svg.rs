//! What the commands' charts share.

use std::{fs, path::Path};

use plotters::{coord::Shift, prelude::*};

use crate::Error;

pub(super) type Panel<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub(super) type Drawn = Result<(), Box<dyn std::error::Error>>;

pub(super) const FONT: &str = "sans-serif";
// Okabe and Ito's colours, which colour-blind readers can tell apart.
pub(super) const BLUE: RGBColor = RGBColor(0, 114, 178);
pub(super) const GREEN: RGBColor = RGBColor(0, 158, 115);
pub(super) const ORANGE: RGBColor = RGBColor(230, 159, 0);
pub(super) const PURPLE: RGBColor = RGBColor(204, 121, 167);
pub(super) const VERMILION: RGBColor = RGBColor(213, 94, 0);

/// Writes what `draw` puts on a white page of that width and height.
pub(super) fn write(
    file: &Path,
    size: (u32, u32),
    draw: impl FnOnce(&Panel) -> Drawn,
) -> Result<(), Error> {
    let write = || -> Drawn {
        let mut svg = String::new();
        let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        page.fill(&WHITE)?;
        draw(&page)?;
        page.present()?;
        drop(page);
        Ok(fs::write(file, svg)?)
    };
    write().map_err(|cause| Error::Failed(format!("cannot write {}: {cause}", file.display())))
}
