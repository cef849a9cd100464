//! The sensor source `file`: a table's cells as readings.

use std::path::{Path, PathBuf};

use jadeflow_flow::{Error, Length, OpenSource, Settings, Source, Zone, usual_ahead};

use super::{
    findings::Findings, input::text::TextFile, live::Live, options::Options, readings::Readings,
    resume::Resumable, roles,
};

/// The settings of a sensor's source with `type = "file"`.
#[derive(Debug, Clone)]
pub struct SensorFile {
    options: Options,
    ahead: Option<Length>,
}

impl SensorFile {
    /// Checks a source's table, without its `type`.
    ///
    /// Relative paths start at `folder`, and `zone` is the site's clock.
    pub fn read(settings: &mut Settings<'_>, folder: &Path, zone: &Zone) -> Option<Self> {
        let (keys, ahead) = (Vec::from_iter(settings.optional("key")), settings.optional("ahead"));
        let options = Options { is_sensor: true, ..Options::read(settings, folder, keys, zone)? };
        Some(Self { options, ahead })
    }

    /// Opens the file as it stands, or a pipe once it has ended. Each series then comes in order.
    pub fn open_whole(&self) -> Result<(Box<dyn Source>, Findings), Error> {
        let table = roles::assign(&self.options, TextFile::open_all(&self.options)?)?;
        let readings = Readings::new(&table, self.ahead.unwrap_or(usual_ahead(false)))?;
        let findings = Findings { table, ahead: self.ahead, omitted: readings.omitted.clone() };
        Ok((Resumable::boxed(readings), findings))
    }

    pub(crate) fn interval(&self) -> Option<Length> {
        self.options.interval
    }

    /// Only the header can tell whether a `value` with a comma is one name or several.
    pub(crate) fn is_keyed(&self) -> bool {
        let Options { keys, values, .. } = &self.options;
        !keys.is_empty() || values.len() > 1 || values.iter().any(|name| name.contains([',', '*']))
    }
}

impl OpenSource for SensorFile {
    fn open(&self) -> Result<Box<dyn Source>, Error> {
        if !self.options.is_live() {
            return Ok(self.open_whole()?.0);
        }
        let ahead = self.ahead.unwrap_or(usual_ahead(true));
        Ok(Box::new(Live::open(&self.options, Some(ahead))?))
    }

    fn file(&self) -> Option<&Path> {
        (!self.options.is_live()).then_some(&self.options.location.path)
    }

    fn is_endless(&self) -> bool {
        self.options.follows
    }

    fn files(&self) -> Vec<PathBuf> {
        self.options.location.canonical_paths()
    }
}
