//! The graph sink `file`, which shows all of its rows or none, unless they may never end.

use std::{
    fs::{self, File},
    io::{self, Seek, Write},
    path::{Path, PathBuf},
    slice,
};

use jadeflow_flow::{Appender, Batch, Error, OpenSink, Position, Schema, Settings, Sink};
use tempfile::NamedTempFile;

#[cfg(feature = "parquet")]
use crate::writer::parquet::ParquetWriter;
use crate::{format::Format, growing::Growing, writer::RowWriter};

/// Extensions that promise something else. Graphs and topologies are among them.
const OTHER_FORMATS: [&str; 6] = ["gz", "json", "sqlite", "toml", "xls", "xlsx"];

/// The settings of a sink with `type = "file"`.
#[derive(Clone)]
pub struct FileSink {
    name: String,
    format: Format,
    target: Target,
}

#[derive(Clone)]
enum Target {
    /// An ordinary file, by its path with no links in it.
    File(PathBuf),
    /// A device, a pipe or a descriptor such as `/dev/stdout`: written to, never replaced.
    Stream(PathBuf),
}

impl FileSink {
    pub fn read(settings: &mut Settings<'_>, folder: &Path) -> Option<Self> {
        let name: Option<String> = settings.required("path");
        let (format, name) =
            (Format::read(settings, name.as_deref()).unwrap_or(Format::Csv), name?);
        let extension = Path::new(&name).extension().unwrap_or_default().to_ascii_lowercase();
        let promises_other = OTHER_FORMATS.iter().any(|other| extension == *other);
        let key = if settings.has("format") { "format" } else { "path" };
        if format.is_document() || promises_other && !settings.has("format") {
            settings.refuse(
                key,
                "a sink writes CSV, JSON Lines or Parquet; name a .csv, .jsonl or .parquet file",
            );
        }
        if extension.to_string_lossy().starts_with("sqlite") && settings.has("format") {
            settings.refuse("path", "a sink never replaces a store");
        }
        #[cfg(not(feature = "parquet"))]
        if format == Format::Parquet {
            settings.refuse(key, crate::format::NO_PARQUET);
        }
        let path = if name == "-" { "/dev/stdout".into() } else { folder.join(&name) };
        let target = Target::find(path).map_err(|cause| cannot_write(&name, cause));
        Some(Self { target: settings.check("path", target)?, format, name })
    }

    fn check_can_grow(&self) -> Result<(), Error> {
        let cause = "Parquet needs a graph that ends; write CSV or JSON Lines";
        if self.format == Format::Parquet { Err(Error::at(&["path"], cause)) } else { Ok(()) }
    }
}

impl OpenSink for FileSink {
    fn open(&self, schema: &Schema) -> Result<Box<dyn Sink>, Error> {
        let names = || schema.fields.iter().map(|field| &field.name);
        if self.format != Format::Csv
            && let Some(name) = names().find(|name| names().filter(|n| n == name).count() > 1)
        {
            let cause = format!("two columns are called {name:?}, which only CSV allows");
            return Err(Error::at(&["input"], cause));
        }
        let writer = self.target.draft().and_then(|draft| Encoder::new(draft, schema, self.format));
        let writer =
            writer.map_err(|cause| Error::at(&["path"], cannot_write(&self.name, cause)))?;
        Ok(Box::new(Draft { sink: self.clone(), writer: Some(writer), written: None }))
    }

    fn open_endless(&self, schema: &Schema) -> Result<Box<dyn Sink>, Error> {
        let Target::Stream(path) = &self.target else {
            return Ok(Box::new(Flowing::File(self.open_appender(schema, None)?)));
        };
        self.check_can_grow()?;
        let rows = open_stream(path).and_then(|stream| RowWriter::new(stream, schema, self.format));
        let rows = rows.map_err(|cause| cannot_write(&self.name, cause))?;
        Ok(Box::new(Flowing::Stream { name: self.name.clone(), rows }))
    }

    fn open_appender(
        &self,
        schema: &Schema,
        resume: Option<&Position>,
    ) -> Result<Box<dyn Appender>, Error> {
        let Target::File(path) = &self.target else {
            return Err(Error::at(&["path"], "a fleet writes only ordinary files"));
        };
        self.check_can_grow()?;
        let opened = Growing::open(path, schema, self.format, resume);
        Ok(Box::new(opened.map_err(|cause| cannot_write(&self.name, cause))?))
    }

    fn file(&self) -> Option<&Path> {
        match &self.target {
            Target::File(path) => Some(path),
            Target::Stream(_) => None,
        }
    }
}

/// Rows wait in a temporary file, even for a stream: a run may fail, or start again.
struct Draft {
    sink: FileSink,
    /// Gives way to `written` when the rows have ended.
    writer: Option<Encoder>,
    written: Option<NamedTempFile>,
}

enum Encoder {
    Text(RowWriter<NamedTempFile>),
    #[cfg(feature = "parquet")]
    Parquet(Box<ParquetWriter<NamedTempFile>>),
}

impl Sink for Draft {
    fn write(&mut self, batch: &Batch) -> Result<(), Error> {
        let written = match &mut self.writer {
            Some(Encoder::Text(rows)) => rows.write(batch),
            #[cfg(feature = "parquet")]
            Some(Encoder::Parquet(rows)) => rows.write(batch),
            None => Err(io::Error::other("its rows have ended")),
        };
        written.map_err(|cause| cannot_write(&self.sink.name, cause))
    }

    fn flush(&mut self) -> Result<(), Error> {
        let Some(writer) = self.writer.take() else { return Ok(()) };
        let flushed =
            writer.finish().and_then(|draft| self.sink.target.flush(self.written.insert(draft)));
        flushed.map_err(|cause| cannot_write(&self.sink.name, cause))
    }

    fn finish(mut self: Box<Self>) -> Result<(), Error> {
        self.flush()?;
        let published = self.written.map_or(Ok(()), |draft| self.sink.target.publish(draft));
        published.map_err(|cause| cannot_write(&self.sink.name, cause))
    }
}

/// Rows show as they come.
enum Flowing {
    File(Box<dyn Appender>),
    Stream { name: String, rows: RowWriter<Box<dyn Write + Send>> },
}

impl Sink for Flowing {
    fn write(&mut self, batch: &Batch) -> Result<(), Error> {
        match self {
            Self::File(file) => file.append(slice::from_ref(batch)).map(drop),
            Self::Stream { name, rows } => (rows.write(batch).and_then(|()| rows.output().flush()))
                .map_err(|cause| cannot_write(name, cause)),
        }
    }

    fn finish(self: Box<Self>) -> Result<(), Error> {
        Ok(())
    }
}

impl Encoder {
    fn new(draft: NamedTempFile, schema: &Schema, format: Format) -> io::Result<Self> {
        match format {
            #[cfg(feature = "parquet")]
            Format::Parquet => Ok(Self::Parquet(ParquetWriter::new(draft, schema)?.into())),
            _ => RowWriter::new(draft, schema, format).map(Self::Text),
        }
    }

    fn finish(self) -> io::Result<NamedTempFile> {
        match self {
            Self::Text(rows) => rows.finish(),
            #[cfg(feature = "parquet")]
            Self::Parquet(rows) => rows.finish(),
        }
    }
}

impl Target {
    /// Follows links one at a time, because `/dev/stdout` may lead on to an ordinary file.
    fn find(path: PathBuf) -> io::Result<Self> {
        const MAX_LINKS: usize = 40;
        let mut path = std::path::absolute(path)?;
        for _ in 0..MAX_LINKS {
            let name = path.file_name().filter(|_| !path.is_dir());
            let name = name.ok_or(io::ErrorKind::IsADirectory)?;
            let folder = folder_of(&path).canonicalize()?;
            let is_descriptor = folder.starts_with("/proc") || folder.starts_with("/dev/fd");
            if is_descriptor || path.metadata().is_ok_and(|found| !found.is_file()) {
                return Ok(Self::Stream(path));
            }
            match path.read_link() {
                Ok(link) => path = folder.join(link),
                Err(_) => return Ok(Self::File(folder.join(name))),
            }
        }
        Err(io::Error::other("its links form a loop"))
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let Self::File(path) = self else { return NamedTempFile::new() };
        // Created like any other file, so that the umask decides who may read it.
        let draft = tempfile::Builder::new()
            .prefix(".jadeflow-")
            .make_in(folder_of(path), |path| File::create_new(path))?;
        if let Ok(replaced) = path.metadata() {
            fs::set_permissions(&draft, replaced.permissions())?;
        }
        Ok(draft)
    }

    /// A stream cannot take rows back, so it gets them before any file is replaced.
    fn flush(&self, draft: &mut NamedTempFile) -> io::Result<()> {
        let Self::Stream(path) = self else { return draft.as_file().sync_all() };
        draft.rewind()?;
        let mut stream = open_stream(path)?;
        io::copy(draft.as_file_mut(), &mut stream)?;
        stream.flush()
    }

    fn publish(&self, draft: NamedTempFile) -> io::Result<()> {
        let Self::File(path) = self else { return Ok(()) };
        draft.persist(path)?;
        File::open(folder_of(path))?.sync_all()
    }
}

/// A redirected standard stream, if opened again, has an offset of its own. Whatever is printed
/// next would then overwrite the rows.
fn open_stream(path: &Path) -> io::Result<Box<dyn Write + Send>> {
    Ok(match path.to_str() {
        Some("/dev/fd/1" | "/proc/self/fd/1") => Box::new(io::stdout()),
        Some("/dev/fd/2" | "/proc/self/fd/2") => Box::new(io::stderr()),
        _ => Box::new(File::options().append(true).open(path)?),
    })
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub fn cannot_write(name: &str, cause: io::Error) -> Error {
    Error::Failed(format!("cannot write {name}: {cause}"))
}
