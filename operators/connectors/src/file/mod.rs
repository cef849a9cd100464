//! Reads tables as people save them.
//!
//! | Layer | Gives |
//! |---|---|
//! | `text` | UTF-8, from any encoding |
//! | `records` | Blocks of rows and cells |
//! | `layout` | The delimiter, the header and the first row of data |
//! | `table` | Named and typed columns, and answers that take the whole file |
//! | `column` | A block's values, by way of `number`, `stamp` and `clock` |
//! | `reader` | Batches, and rejected rows |
//! | `readings` | A sensor's series, checked and in order |
//! | `graph`, `sensor` | Sources, which `resume` lets continue after a restart |

mod clock;
mod column;
mod flaw;
mod graph;
mod layout;
mod number;
mod options;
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

pub use graph::GraphFile;
pub use sensor::SensorFile;
