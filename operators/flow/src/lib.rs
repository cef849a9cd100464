//! Jadeflow's stream engine: batches, expressions, windows and plans.
//!
//! This crate does no I/O and depends on no other Jadeflow crate. Files and devices reach it through
//! [`Source`] and [`Sink`].
//!
//! A [`Plan`] names its steps. A [`Registry`] builds them into a [`Dataflow`], which is driven from
//! outside on one machine, and which a [`Job`] spreads over a fleet.

mod aggregate;
mod area;
mod arena;
mod batch;
mod builder;
pub mod codec;
mod connector;
mod courier;
mod dataflow;
mod error;
mod expression;
mod job;
mod key;
mod operator;
mod period;
mod plan;
pub mod reading;
mod registry;
mod row;
mod scalar;
mod schema;
mod settings;
mod sorter;
pub mod standing;
mod steps;
mod summary;
mod table;
pub mod task;
mod text;
mod time;

pub use aggregate::Aggregate;
pub use area::Area;
pub use batch::{BATCH_ROWS, Batch, Column, Value};
pub use connector::{
    Appender, OpenSink, OpenSource, Polled, Position, Reject, Rejects, Sink, Source, usual_ahead,
};
pub use courier::{Courier, portions};
pub use dataflow::{Dataflow, Deliver, Exposure, Output, Snapshot};
pub use error::{Error, Mistake, Mistakes, unknown};
pub use expression::{Expression, Shift};
pub use job::{Job, Partial, Scope, Selection};
pub use key::Key;
pub use operator::{
    Build, BuildOperator, Handover, Haste, Needs, Operator, Piece, Placement, StateLimit,
};
pub use period::Period;
pub use plan::{Plan, Step};
pub use registry::Registry;
pub use row::{Row, RowReader, RowWriter};
pub use scalar::{ColumnWriter, Scalar};
pub use schema::{Field, Schema, Type};
pub use settings::Settings;
pub use sorter::Sorter;
pub use steps::{Context, FilterWith, MapWith, Process};
pub use table::Table;
pub use text::{Dictionary, Interner, Texts};
pub use time::{Length, Timestamp, Zone};
