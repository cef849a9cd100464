//! Reads tables as people save them.
//!
//! | Layer | Gives |
//! |---|---|
//! | `text` | UTF-8, from any encoding |
//! | `chunks` | Runs of whole lines |
//! | `records` | Each `block` of rows and cells, as `csv` or `jsonl` splits it |
//! | `layout`, `fields` | The names of the columns, and the first row of data |
//! | `table` | Named and typed columns, and answers that take the whole file |
//! | `column` | A block's values, by way of `digits`, `number`, `stamp` and `clock` |
//! | `pass` | Blocks in order, which `parser` has worked on in a `pool` of threads |
//! | `reader` | Batches, and a `verdict` on each row |
//! | `readings` | A sensor's series, checked and in order |
//! | `graph`, `sensor` | Sources, which `resume` lets continue after a restart |

mod block;
mod chunks;
mod clock;
mod column;
mod csv;
mod digits;
mod fields;
mod flaw;
mod graph;
mod jsonl;
mod layout;
mod number;
mod options;
mod parser;
mod pass;
mod pool;
mod reader;
mod readings;
mod records;
mod resume;
mod sample;
mod scanner;
mod sensor;
mod stamp;
mod table;
mod text;
mod verdict;

pub use graph::GraphFile;
pub use sensor::SensorFile;
