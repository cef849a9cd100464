//! `jadeflow modbus probe`: what some registers would mean in each type and order.

use std::path::Path;

use clap::{Args, Subcommand};
use jadeflow_connectors::modbus::{Format, Line, Order, Span, Table};
use jadeflow_flow::{Mistakes, Settings};
use serde_json::{Value, json};

use super::output::{self, FormatOption, tabulate};
use crate::Error;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Read some registers once, and show them in each type and word order
    Probe(Probe),
}

#[derive(Args)]
pub(super) struct Probe {
    /// HOST[:PORT], rtu+tcp://HOST:PORT, or a serial device such as /dev/ttyUSB0
    device: String,
    /// The first register's address, counted from 0
    #[arg(long, default_value_t = 0)]
    register: u16,
    /// How many registers to read
    #[arg(long, default_value_t = 2, value_parser = 1..=i64::from(Span::MAX_COUNT))]
    count: i64,
    /// The table that they are in
    #[arg(long, default_value = "holding", value_parser = ["holding", "input", "coil", "discrete"])]
    table: String,
    /// The unit's id
    #[arg(long, alias = "unit", default_value_t = 1)]
    unit_id: u8,
    /// A serial line's speed [default: 9600]
    #[arg(long)]
    baud: Option<u32>,
    /// A serial line's parity: none (the default), even or odd
    #[arg(long)]
    parity: Option<String>,
    /// A serial line's stop bits [default: 1]
    #[arg(long)]
    stop_bits: Option<u8>,
    /// How long to wait for the reply [default: 1s]
    #[arg(long)]
    timeout: Option<String>,
    #[command(flatten)]
    output: FormatOption,
}

pub(super) fn execute(Command::Probe(probe): Command) -> Result<(), Error> {
    let Probe { device, register, count, table, unit_id, baud, parity, stop_bits, timeout, output } =
        probe;
    let is_serial = device.starts_with(['/', '.']) || device.starts_with("COM");
    let mut line = json!({
        if is_serial { "serial" } else { "address" }: device,
        "table": table, "baud": baud, "parity": parity, "stop_bits": stop_bits, "timeout": timeout,
    });
    line.as_object_mut().into_iter().for_each(|line| line.retain(|_, value| !value.is_null()));
    let mut mistakes = Mistakes::default();
    let read = Settings::read(&line, &[""; 0], &mut mistakes, |settings| {
        settings.required::<Table>("table").zip(Line::read(settings, Path::new("")))
    });
    let (table, mut line) = mistakes.or_ok(read).map_err(|it| Error::Invalid(it.to_string()))?;
    let span = Span { table, start: register, count: count as u16 };
    if span.end() > 1 << 16 {
        return Err(Error::Invalid("the last register is 65535; lower --count".to_owned()));
    }
    let registers =
        line.ask(unit_id, span).map_err(|it| Error::Failed(format!("unit {unit_id}: {it}")))?;
    let rows = (0..registers.len())
        .flat_map(|at| meanings(usize::from(register) + at, &registers[at..], table));
    output::table(&tabulate(&Vec::from_iter(rows)), output.format)
}

/// A row for the first of `registers` alone, and one for each order of it and the next.
fn meanings(address: usize, registers: &[u16], table: Table) -> Vec<Value> {
    let row = |order: Order, [unsigned, signed]: [Format; 2]| {
        let words = &registers[..unsigned.width().into()];
        let float = (words.len() == 2).then(|| Format::F32.decode(words, order));
        json!({
            "register": address,
            "bits": 16 * words.len(),
            "order": float.map(|_| format!("{order:?}").to_uppercase()),
            "hex": Vec::from_iter(words.iter().map(|word| format!("{word:04X}"))).join(" "),
            "unsigned": unsigned.decode(words, order),
            "signed": signed.decode(words, order),
            "float": float,
        })
    };
    let orders = Order::ALL.into_iter().filter(|_| registers.len() > 1 && !table.has_bits());
    let wide = orders.map(|order| row(order, [Format::U32, Format::I32]));
    [row(Order::Abcd, [Format::U16, Format::I16])].into_iter().chain(wide).collect()
}
