//! Where rows come from and where they go.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{Batch, Courier, Error, Field, Length, Schema, Texts, Type};

/// How far into the future a stamp may lie, unless its source says. A file may hold tomorrow's prices.
pub const fn usual_ahead(is_live: bool) -> Length {
    Length::seconds(if is_live { 15 * 60 } else { 2 * 86_400 })
}

/// A source's checked settings, from which it can be opened any number of times.
pub trait OpenSource: Send + Sync {
    /// Opens the source at its beginning. Mistakes have paths relative to the source's table.
    fn open(&self) -> Result<Box<dyn Source>, Error>;

    /// The path that the source reads to its end, if it reads one.
    fn file(&self) -> Option<&Path> {
        None
    }

    /// Every file that it reads or follows, of which a pattern may name many.
    fn files(&self) -> Vec<PathBuf> {
        Vec::from_iter(self.file().map(PathBuf::from))
    }

    /// Whether it waits for more rows for ever, so that sinks must not wait for the end.
    fn is_endless(&self) -> bool {
        false
    }

    /// Whether it ends, and gives the same rows each time it is opened. Those may then come in any
    /// order. Other sources are live, and obey their `lateness`.
    fn is_replayable(&self) -> bool {
        self.file().is_some()
    }
}

/// A stream of batches. A poll may block, though a live source's should return within 100 ms.
pub trait Source: Send {
    /// The columns of the batches to come.
    fn schema(&self) -> &Schema;

    /// Says, before the first poll, that only `columns` are needed, in ascending order. A source
    /// that skips the others narrows its schema to match.
    fn select(&mut self, _columns: &[usize]) {}

    /// Says, before the first poll, how many threads it may keep busy. Its rows, and their order,
    /// must not depend on that. Until told, it uses only the thread that polls it.
    fn use_threads(&mut self, _threads: usize) {}

    /// The share of its input that has been polled, if it knows.
    fn progress(&self) -> Option<f64> {
        None
    }

    /// The rows that are ready now. Rows that cannot be read go to `rejects`.
    fn poll(&mut self, rejects: &mut Rejects) -> Result<Polled, Error>;

    /// The place just after the rows polled so far.
    fn position(&self) -> Position {
        Position(Vec::new())
    }

    /// Resumes, before the first poll, from a position that an earlier opening reported. If that no
    /// longer applies, as when a file was replaced, stays at the beginning and returns false.
    fn seek(&mut self, _position: &Position) -> Result<bool, Error> {
        Ok(false)
    }
}

/// What a poll found.
#[derive(Debug)]
pub enum Polled {
    /// Some rows.
    Rows(Batch),
    /// Nothing now; more is expected after this long.
    Idle(Duration),
    /// Nothing ever again.
    End,
}

/// A place in a source. Only the source understands it, and it versions what it writes here.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position(#[serde(with = "serde_bytes")] pub Vec<u8>);

/// A row that could not be read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reject {
    /// Where it stands, such as `meters.csv:17`.
    pub place: String,
    /// What is wrong with it.
    pub reason: String,
    /// The row as it was written.
    pub text: String,
}

impl Reject {
    /// The columns of a stream of them.
    pub fn schema() -> Schema {
        let fields = ["place", "reason", "text"].map(|name| Field::new(name, Type::Text));
        Schema { fields: fields.into(), ..Schema::default() }
    }

    /// Some of them, as rows of that stream.
    pub fn batch(rows: &[Self]) -> Batch {
        let column = |cell: fn(&Self) -> &String| Texts::from_iter(rows.iter().map(cell)).into();
        Batch::new(vec![column(|r| &r.place), column(|r| &r.reason), column(|r| &r.text)])
    }
}

/// How many rows could not be read, and the first few of them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejects {
    /// All rejected rows.
    pub count: u64,
    /// The earliest ones.
    pub first: Vec<Reject>,
    /// Whether `first` takes every row, because a side stream wants them.
    pub keeps_all: bool,
}

impl Rejects {
    const KEPT: usize = 5;

    /// Counts the rows that another has.
    pub fn absorb(&mut self, other: Self) {
        self.count += other.count - other.first.len() as u64;
        other.first.into_iter().for_each(|reject| self.add(|| reject));
    }

    /// Counts a row. `describe` is called only if the row is kept.
    pub fn add(&mut self, describe: impl FnOnce() -> Reject) {
        self.count += 1;
        if self.keeps_all || self.first.len() < Self::KEPT {
            self.first.push(describe());
        }
    }
}

/// A sink's checked settings.
pub trait OpenSink: Send + Sync {
    /// Opens the sink for rows of `schema`. Mistakes have paths relative to the sink's table.
    ///
    /// Unless this is overridden, the rows go to its appender.
    fn open(&self, schema: &Schema) -> Result<Box<dyn Sink>, Error> {
        self.open_appender(schema, None).map(Courier::boxed)
    }

    /// Says that other nodes run this sink too, and that this one is called `node`.
    fn set_node(&mut self, _node: &str) {}

    /// Opens the sink for a run that may never end, and so shows rows as they come.
    fn open_endless(&self, schema: &Schema) -> Result<Box<dyn Sink>, Error> {
        self.open(schema)
    }

    /// Opens the sink for a graph that never ends, and takes back whatever came after `resume`. With
    /// no such position it begins afresh, and with an empty one it goes on after what is there.
    ///
    /// Checks open a sink that has no file too, so it should connect only once it has rows.
    fn open_appender(
        &self,
        _: &Schema,
        _resume: Option<&Position>,
    ) -> Result<Box<dyn Appender>, Error> {
        Err(Error::at(&["type"], "this sink needs a graph that ends"))
    }

    /// The file that the sink replaces, if it writes one.
    fn file(&self) -> Option<&Path> {
        None
    }

    /// Whether it leaves no trace when it is dropped unfinished. If not, its rows wait on disk while
    /// a run may still have to start again.
    fn takes_back(&self) -> bool {
        self.file().is_some()
    }
}

/// Takes a standing graph's output.
pub trait Appender: Send {
    /// Makes some rows visible and durable. Returns the position after them.
    ///
    /// [`Error::Input`] refuses them for good, and must leave none of them written. After any other
    /// error they are offered again, perhaps once the sink has been opened again.
    fn append(&mut self, batches: &[Batch]) -> Result<Position, Error>;

    /// The most rows that one call may be given. A failure repeats no more than those.
    fn rows_at_once(&self) -> usize {
        usize::MAX
    }
}

/// Takes a graph's output. Dropped unfinished, it takes back whatever it can.
pub trait Sink: Send {
    /// Takes some rows.
    fn write(&mut self, batch: &Batch) -> Result<(), Error>;

    /// Does all that may fail before [`Self::finish`], which is called on no sink until then.
    fn flush(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// Makes all rows visible and durable.
    fn finish(self: Box<Self>) -> Result<(), Error>;
}
