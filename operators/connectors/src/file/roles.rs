//! Opens a table, and finds the columns that its settings name or leave to the file.

use glob::{MatchOptions, Pattern};
use jadeflow_flow::{Error, Mistakes, Type};

use super::{
    flaw::only,
    input::text::TextFile,
    json::senml,
    mapping::Mapping,
    options::{Marks, Options},
    parts, step,
    table::Table,
    times,
    wide::Spread,
};
use crate::format::Format;

/// Reports all wrong names at once.
pub fn assign(options: &Options, files: Vec<TextFile>) -> Result<Table, Error> {
    let mut table = Table::new(options, parts::lay_out(files, options)?)?;
    let mut mistakes = Mistakes::default();
    spread_days(&mut table)?;
    for (name, wanted) in &options.types {
        table.declare(&["types", name], name, *wanted, &mut mistakes);
    }
    for name in &options.keys {
        let key = table.declare(&["key"], name, Type::Text, &mut mistakes);
        table.schema.keys.extend(key);
    }
    if let Some(names) = &options.time {
        times::find(&mut table, names, &mut mistakes)?;
    }
    match table.value {
        None => find_values(&mut table, &mut mistakes),
        Some(value) if table.has_role(value) => {
            mistakes.add(&["value"], "a day's readings cannot also be the time or a key");
        }
        Some(value) => table.fix_type(value, Type::Number),
    }
    match options.condition.as_ref().map(|text| text.to_lowercase()) {
        _ if !options.is_sensor => table.settle_types(|_| true)?,
        Some(text) => table.settle_types(|name| text.contains(&name.to_lowercase()))?,
        None => {}
    }
    if let Err(error) = Mapping::new(&table, Vec::new()) {
        mistakes.absorb(&[], error);
    }
    let mut table = mistakes.or_ok(Some(table))?;
    if options.marks == Some(Marks::End) && !table.states_start {
        table.stamp_delay = options.interval.map_or_else(|| step::usual(&table), Ok)?;
    }
    Ok(table)
}

/// Spreads a table with a row for each day, unless a setting picks one of its columns.
fn spread_days(table: &mut Table) -> Result<(), Error> {
    let Options { time, values, .. } = &table.options;
    let has_date_alone = time.as_ref().is_some_and(|names| names.len() < 2);
    if has_date_alone && !values.iter().any(|name| table.find(name).is_ok()) {
        let spread = Spread::of_day(&table.parts[0].layout.names);
        let spread = spread.map_err(|cause| Error::Input(format!("{} {cause}", table.name())))?;
        table.clock = spread.map(|spread| table.spread(spread)[0]);
    }
    Ok(())
}

fn find_values(table: &mut Table, mistakes: &mut Mistakes) {
    let is_list = |name: &str| name.contains([',', '*']) && table.find(name).is_err();
    let names = match &table.options.values[..] {
        [] if table.options.is_sensor => return guess_value(table, mistakes),
        [] => return,
        [list] if is_list(list) => list.split(',').map(str::to_owned).collect(),
        [name] => {
            table.value = table.declare(&["value"], &name.clone(), Type::Number, mistakes);
            return;
        }
        names => names.to_vec(),
    };
    if table.options.is_sensor && !table.schema.keys.is_empty() {
        mistakes.add(&["key"], "each column in `value` is a series, so there can be no `key`");
    }
    let mut columns = Vec::new();
    for name in &names {
        match &matching(table, name)[..] {
            [] => columns.extend(table.declare(&["value"], name, Type::Number, mistakes)),
            matches => columns.extend(matches),
        }
    }
    columns.sort_unstable();
    columns.dedup();
    if let Some(twin) =
        columns.iter().find_map(|at| table.find(&table.schema.fields[*at].name).err())
    {
        mistakes.add(&["value"], twin);
    }
    if mistakes.0.is_empty() {
        let [series, _] = table.spread(Spread::of_series(&table.parts[0].layout.names, &columns));
        table.schema.keys.push(series);
    }
}

/// The columns that could hold readings and whose names match, if `pattern` has a `*`.
fn matching(table: &Table, pattern: &str) -> Vec<usize> {
    let pieces = Vec::from_iter(pattern.split('*').map(Pattern::escape));
    let pattern = Pattern::new(&pieces.join("*")).ok().filter(|_| pieces.len() > 1);
    let any_case = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    let is_match = |column: &usize| {
        let name = &table.schema.fields[*column].name;
        pattern.as_ref().is_some_and(|pattern| pattern.matches_with(name, any_case))
    };
    table.columns().filter(|column| could_hold_values(table, *column)).filter(is_match).collect()
}

fn guess_value(table: &mut Table, mistakes: &mut Mistakes) {
    let holds_values = |column| could_hold_values(table, column);
    let is_unclaimed = |column| table.is_guessed(column);
    table.value =
        only(table.columns(), holds_values).or_else(|| only(table.columns(), is_unclaimed));
    match table.value {
        Some(column) => table.fix_type(column, Type::Number),
        None => {
            let several = "if each column of numbers is a meter, set value = \"*\"";
            mistakes.add(&["value"], format!("{}; {several}", table.ask_for("the readings")));
        }
    }
}

/// A column that is empty so far could, unless the rows stop short of it.
fn could_hold_values(table: &Table, column: usize) -> bool {
    let reach = table.parts.iter().map(|part| part.layout.syntax.usual_width()).max();
    let names_series = table.parts[0].file.format == Format::Senml
        && senml::SERIES.contains(&table.schema.fields[column].name.as_str());
    match table.sample(column) {
        _ if names_series => false,
        Some(sample) if sample.values == 0 => {
            reach.is_none_or(|reach| reach == 0 || column < reach)
        }
        Some(sample) => sample.is_mostly(sample.numbers),
        None => table.type_of(column) == Type::Number,
    }
}
