//! Reads tables as people save them.
//!
//! | Layer | Gives |
//! |---|---|
//! | `input` | Runs of whole lines of UTF-8, into which `json` and `parquet` turn their formats |
//! | `records` | Each `block` of rows and cells, as `csv` or `json` splits it and `wide` spreads it |
//! | `layout`, `parts` | The names of the columns, and the first row of data in each file |
//! | `table` | Named and typed columns, and answers that take the whole file |
//! | `roles` | The columns of the `times`, the keys and the values, and the usual `step` |
//! | `column` | A block's values, by way of `digits`, `number`, `range`, `stamp` and `clock` |
//! | `pass` | Blocks in order, which `parser` has worked on in a `pool` of threads |
//! | `sieve` | Batches, and a `verdict` on each row |
//! | `reader`, `live` | The rows that a `mapping` asks for, from files that end or that grow |
//! | `readings` | A sensor's `series`, checked and, if need be by `sorting`, in order |
//! | `graph`, `sensor` | Sources, which `resume` lets continue after a restart |
//! | `findings` | What was decided on the way |

mod block;
mod clock;
mod column;
mod csv;
mod digits;
mod findings;
mod flaw;
mod graph;
mod input;
mod json;
mod layout;
mod live;
mod mapping;
mod number;
mod options;
#[cfg(feature = "parquet")]
mod parquet;
mod parser;
mod parts;
mod pass;
mod pool;
mod range;
mod reader;
mod readings;
mod records;
mod resume;
mod roles;
mod sample;
mod scanner;
mod sensor;
mod series;
mod sieve;
mod stamp;
mod step;
mod table;
mod times;
mod verdict;
mod wide;

pub(crate) use clock::WallClock;
pub use findings::{Findings, Omitted};
pub use graph::GraphFile;
pub(crate) use options::Marks;
pub use sensor::SensorFile;
pub(crate) use stamp::{EpochUnit, StampParser};
