//! The graph sources `file` and `table`: any of a table's columns, in the order of its rows.

use std::{
    hash::Hash,
    path::{Path, PathBuf},
};

use jadeflow_flow::{Batch, Error, OpenSource, Rejects, Schema, Settings, Source, Timestamp, Zone};

use super::{
    input::text::TextFile,
    live::Live,
    mapping::Mapping,
    options::Options,
    reader::Reader,
    resume::{Replay, Resumable, Setting},
    roles,
    table::Table,
};

/// The settings of a graph's source with `type = "file"` or `type = "table"`.
pub struct GraphFile {
    options: Options,
    /// However a sink spells this file, the engine must see that it would overwrite it.
    canonical_path: PathBuf,
}

impl GraphFile {
    /// Checks a source's table, without its `type`. Relative paths start at `folder`.
    pub fn read(settings: &mut Settings<'_>, folder: &Path) -> Option<Self> {
        let keys = settings.list("key").unwrap_or_default();
        Options::read(settings, folder, keys, &Zone::UTC).map(Self::new)
    }

    /// Like [`Self::read`], for a file whose rows have no event time.
    pub fn read_table(settings: &mut Settings<'_>, folder: &Path) -> Option<Self> {
        let keys = settings.list("key").unwrap_or_default();
        Options::read_timeless(settings, folder, keys, &Zone::UTC).map(Self::new)
    }

    fn new(options: Options) -> Self {
        let path = &options.location.path;
        Self { canonical_path: path.canonicalize().unwrap_or_else(|_| path.clone()), options }
    }
}

impl OpenSource for GraphFile {
    fn open(&self) -> Result<Box<dyn Source>, Error> {
        if self.options.is_live() {
            return Ok(Box::new(Live::open(&self.options, None)?));
        }
        let table = roles::assign(&self.options, TextFile::open_all(&self.options)?)?;
        Ok(Resumable::boxed(Ending { selection: Selection::all_of(table), pass: None }))
    }

    fn file(&self) -> Option<&Path> {
        (!self.options.is_live()).then_some(&self.canonical_path)
    }

    fn is_endless(&self) -> bool {
        self.options.follows
    }

    fn files(&self) -> Vec<PathBuf> {
        self.options.location.canonical_paths()
    }
}

/// The columns of a table that a graph uses.
pub struct Selection {
    pub table: Table,
    pub schema: Schema,
    columns: Vec<usize>,
}

impl Selection {
    pub fn all_of(table: Table) -> Self {
        Self { schema: table.schema.clone(), columns: table.columns().collect(), table }
    }

    pub fn narrow(&mut self, columns: &[usize]) {
        self.columns = columns.iter().map(|column| self.columns[*column]).collect();
        self.schema = self.schema.select(columns);
    }

    pub fn mapping(&self) -> Result<Mapping, Error> {
        Mapping::new(&self.table, self.columns.clone())
    }
}

/// The rows of files that do not grow.
struct Ending {
    selection: Selection,
    pass: Option<(Reader, Mapping)>,
}

impl Replay for Ending {
    fn schema(&self) -> &Schema {
        &self.selection.schema
    }

    fn select(&mut self, columns: &[usize]) {
        self.selection.narrow(columns);
    }

    fn origin(&self) -> impl Hash {
        (self.selection.table.fingerprint(), &self.selection.columns)
    }

    fn progress(&self) -> f64 {
        self.pass.as_ref().map_or(0.0, |(reader, _)| reader.progress())
    }

    fn next(&mut self, setting: Setting, rejects: &mut Rejects) -> Result<Option<Batch>, Error> {
        let (reader, mapping) = match &mut self.pass {
            Some(pass) => pass,
            unopened => {
                let mapping = self.selection.mapping()?;
                // A run sets aside the future for sources of every type.
                unopened.insert((Reader::new(&mapping, Timestamp::MAX, setting.threads)?, mapping))
            }
        };
        Ok(reader.next(rejects)?.map(|rows| mapping.narrow(rows.batch)))
    }
}
