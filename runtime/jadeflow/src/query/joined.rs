//! The tables of a query's branches, side by side, with a row for each group and window of any.

use std::collections::BTreeMap;

use jadeflow_flow::{Column, Schema, Table, Timestamp, Type, Value};

/// A window's start, and a group's keys.
type Place<'a> = (Option<Timestamp>, Vec<&'a str>);

pub(super) struct Joined<'a> {
    tables: &'a [Table],
    /// How many columns all tables begin with: the keys, and any `start` and `end`.
    labels: usize,
    /// Each table's row, which is empty if it has none there.
    rows: BTreeMap<Place<'a>, Vec<Vec<Value<'a>>>>,
}

impl<'a> Joined<'a> {
    pub fn new(tables: &'a [Table], keys: usize, has_windows: bool) -> Self {
        let mut rows = BTreeMap::new();
        for (number, table) in tables.iter().enumerate() {
            for row in table.rows() {
                let group = row[..keys].iter().map(|key| key.text().unwrap_or_default()).collect();
                let place = (has_windows.then(|| row[keys].time()).flatten(), group);
                rows.entry(place).or_insert_with(|| vec![Vec::new(); tables.len()])[number] = row;
            }
        }
        Self { tables, labels: keys + if has_windows { 2 } else { 0 }, rows }
    }

    /// The columns that all tables share.
    pub fn labels(&self) -> (Schema, Vec<Column>) {
        let schema = self.tables[0].schema.select(&Vec::from_iter(0..self.labels));
        let column = |(at, value_type)| {
            let cells = self.rows.values().filter_map(|rows| rows.iter().find_map(|r| r.get(at)));
            Column::collect(value_type, cells.copied())
        };
        let columns = schema.types().enumerate().map(column).collect();
        (schema, columns)
    }

    /// One of a table's aggregates, with `absent` where it has no row.
    pub fn column(&self, table: usize, aggregate: usize, absent: Value<'a>) -> Column {
        let at = self.labels + aggregate;
        let cells = self.rows.values().map(|rows| *rows[table].get(at).unwrap_or(&absent));
        Column::collect(self.tables[table].schema.fields[at].value_type, cells)
    }

    /// `seconds` as shares of the time from `start` to `end`, for as many series as each group has
    /// at most. Each argument is the number of one of the table's aggregates.
    pub fn shares(&self, table: usize, [seconds, start, end, series]: [usize; 4]) -> Column {
        let [seconds, start, end, series] =
            [seconds, start, end, series].map(|at| self.column(table, at, Value::Null));
        let mut most_series = BTreeMap::<_, f64>::new();
        for ((_, group), series) in self.rows.keys().zip(series.numbers()) {
            let most = most_series.entry(group).or_default();
            *most = most.max(*series);
        }
        let share = |(row, (_, group)): (usize, &Place)| {
            let whole = most_series[group] * (end.numbers()[row] - start.numbers()[row]);
            let share = seconds.numbers()[row] / whole;
            // Sums of seconds are rounded, and a whole window should show as just that.
            Value::Number(if share.is_finite() { (share * 1e9).round() / 1e9 } else { 0.0 })
        };
        Column::collect(Type::Number, self.rows.keys().enumerate().map(share))
    }
}
