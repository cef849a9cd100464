//! The graph sources `file` and `table`: any of a table's columns, in the order of its rows.

use std::{hash::Hash, path::Path};

use jadeflow_flow::{Batch, Error, Mistakes, OpenSource, Rejects, Schema, Settings, Source, Zone};

use super::{
    options::Options,
    reader::Reader,
    resume::{Replay, Resumable},
    table::Table,
};

/// The settings of a graph's source with `type = "file"` or `type = "table"`.
pub struct GraphFile(Options);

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

    fn new(mut options: Options) -> Self {
        // However a sink spells this file, the engine must see that it would overwrite it.
        options.path = options.path.canonicalize().unwrap_or(options.path);
        Self(options)
    }
}

impl OpenSource for GraphFile {
    fn open(&self) -> Result<Box<dyn Source>, Error> {
        let mut mistakes = Mistakes::default();
        let table = Table::open(&self.0, None, &mut mistakes)?;
        let mut table = mistakes.or_ok(Some(table))?;
        table.settle_types(|_| true)?;
        let (schema, columns) = (table.schema.clone(), table.columns().collect());
        Ok(Resumable::boxed(Selection { table, schema, columns, reader: None }))
    }

    fn file(&self) -> Option<&Path> {
        Some(&self.0.path)
    }
}

struct Selection {
    table: Table,
    schema: Schema,
    columns: Vec<usize>,
    reader: Option<Reader>,
}

impl Replay for Selection {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn select(&mut self, columns: &[usize]) {
        self.columns = columns.iter().map(|column| self.columns[*column]).collect();
        self.schema = self.schema.select(columns);
    }

    fn origin(&self) -> impl Hash {
        (self.table.fingerprint(), &self.columns)
    }

    fn progress(&self) -> f64 {
        self.reader.as_ref().map_or(0.0, Reader::progress)
    }

    fn next(&mut self, threads: usize, rejects: &mut Rejects) -> Result<Option<Batch>, Error> {
        let reader = match &mut self.reader {
            Some(reader) => reader,
            unopened => unopened.insert(Reader::new(&self.table, &self.columns, None, threads)?),
        };
        Ok(reader.next(rejects)?.map(|rows| rows.batch))
    }
}
