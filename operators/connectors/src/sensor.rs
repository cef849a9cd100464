//! A sensor's `source` table.

use std::path::{Path, PathBuf};

use jadeflow_flow::{Error, Length, OpenSource, Settings, Source, Zone, unknown};

use crate::{
    feed::{Shape, Treatment},
    file::SensorFile,
    influx::InfluxSource,
    simulator::Simulator,
};

/// Where a sensor's readings come from. It yields batches of [`jadeflow_flow::reading::schema`].
#[derive(Debug, Clone)]
pub struct SensorSource(Origin);

#[derive(Debug, Clone)]
enum Origin {
    File(Box<SensorFile>),
    Simulator(Simulator),
    Influx(InfluxSource),
    /// The program that embeds the host.
    Input,
    /// A graph's `store` sink.
    Graph,
    Feed(Shape, Treatment),
}

impl SensorSource {
    /// The types that are no feed's.
    pub const TYPES: [&str; 5] = ["file", "graph", "influx", "input", "simulator"];

    /// One of the sensors of a feed.
    pub fn fed(shape: Shape, treatment: Treatment) -> Self {
        Self(Origin::Feed(shape, treatment))
    }

    /// Checks a `source` table, `type` included, without opening anything.
    ///
    /// Relative paths start at `folder`, and `zone` is the site's clock.
    pub fn read(settings: &mut Settings<'_>, folder: &Path, zone: &Zone) -> Option<Self> {
        let origin = match settings.required::<String>("type").as_deref() {
            Some("file") => Origin::File(Box::new(SensorFile::read(settings, folder, zone)?)),
            Some("simulator") => Origin::Simulator(Simulator::read(settings)?),
            Some("influx") => Origin::Influx(InfluxSource::read(settings)?),
            Some("input") => Origin::Input,
            Some("graph") => Origin::Graph,
            other => {
                if let Some(name) = other {
                    settings.refuse("type", unknown("source type", name, Self::TYPES));
                }
                // Without a type, the other keys cannot be judged.
                settings.rest();
                return None;
            }
        };
        Some(Self(origin))
    }

    /// The time that each reading covers, if it is known.
    pub fn interval(&self) -> Option<Length> {
        match &self.0 {
            Origin::File(file) => file.interval(),
            Origin::Simulator(simulator) => Some(simulator.interval()),
            Origin::Influx(lines) => lines.interval,
            Origin::Feed(_, treatment) => treatment.interval,
            Origin::Input | Origin::Graph => None,
        }
    }

    /// Whether readings carry keys, and so may form several series.
    pub fn is_keyed(&self) -> bool {
        match &self.0 {
            Origin::File(file) => file.is_keyed(),
            Origin::Simulator(simulator) => simulator.is_keyed(),
            Origin::Influx(lines) => lines.is_keyed(),
            Origin::Feed(shape, _) => shape.is_keyed,
            Origin::Input | Origin::Graph => true,
        }
    }

    /// Whether the readings are made up.
    pub fn is_simulated(&self) -> bool {
        matches!(self.0, Origin::Simulator(_))
    }

    /// Whether the program that embeds the host sends the readings, so that there is nothing to open.
    pub fn is_input(&self) -> bool {
        matches!(self.0, Origin::Input)
    }

    /// Whether a graph's `store` sink writes the readings.
    pub fn is_derived(&self) -> bool {
        matches!(self.0, Origin::Graph)
    }

    /// What is done to its readings, if a feed gives them.
    pub fn treatment(&self) -> Option<Treatment> {
        if let Origin::Feed(_, treatment) = self.0 { Some(treatment) } else { None }
    }

    /// Which lines it takes, if it is written to in InfluxDB's line protocol.
    pub fn influx(&self) -> Option<&InfluxSource> {
        if let Origin::Influx(lines) = &self.0 { Some(lines) } else { None }
    }

    /// Whether it is opened and read, and not sent its readings.
    pub fn is_polled(&self) -> bool {
        self.origin().is_some()
    }

    fn origin(&self) -> Option<&dyn OpenSource> {
        match &self.0 {
            Origin::File(file) => Some(file.as_ref()),
            Origin::Simulator(simulator) => Some(simulator),
            Origin::Influx(_) | Origin::Input | Origin::Graph | Origin::Feed(..) => None,
        }
    }
}

impl OpenSource for SensorSource {
    fn open(&self) -> Result<Box<dyn Source>, Error> {
        self.origin().ok_or_else(|| Error::Input("this source cannot be polled".to_owned()))?.open()
    }

    fn file(&self) -> Option<&Path> {
        self.origin()?.file()
    }

    fn is_endless(&self) -> bool {
        self.origin().is_some_and(OpenSource::is_endless)
    }

    fn files(&self) -> Vec<PathBuf> {
        self.origin().map_or(Vec::new(), OpenSource::files)
    }
}
