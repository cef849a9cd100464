//! Runs one graph over the same rows in every way there is.

use std::{array, fmt::Write, fs};

use jadeflow::{
    File, Graph, Harness, Row, Rows, Sensor, Source, Stream, Timestamp,
    flow::{Batch, Job, codec, standing::Post},
};
use rand::{
    RngExt, SeedableRng,
    seq::{IndexedMutRandom, IndexedRandom, SliceRandom},
};
use rand_pcg::Pcg64;
use tempfile::TempDir;

use crate::hosts::Hosts;
use crate::support::{AREAS, By, ROUNDING, Reading, assert_same, batch};

const SOURCES: [&str; 2] = ["left", "right"];
const HOSTS: [&str; 3] = ["a", "b", "c"];

/// Adds the steps under test to the sources.
pub type Build<'a, Out> = &'a dyn Fn(&[Stream<Reading>]) -> Stream<Out>;

/// A graph's inputs, and the dice that decide how their rows arrive.
pub struct Trial<'a> {
    inputs: Vec<Input<'a>>,
    dice: Pcg64,
    runs_as_job: bool,
    tolerance: f64,
}

#[derive(Clone, Copy)]
struct Input<'a> {
    rows: &'a [Reading],
    is_table: bool,
}

/// What can happen to a [`Harness`].
#[derive(Clone, Debug)]
pub enum Event {
    Push { input: usize, rows: Vec<Reading> },
    Advance(Timestamp),
    Restart,
}

impl<'a> Trial<'a> {
    /// A trial with one stream, whose rows are in order of time.
    pub fn of(rows: &'a [Reading], seed: u64) -> Self {
        let (inputs, dice) = (vec![Input { rows, is_table: false }], Pcg64::seed_from_u64(seed));
        Self { inputs, dice, runs_as_job: false, tolerance: ROUNDING }
    }

    /// Adds a second input. A table's `time` is a column like any other.
    pub fn and(mut self, rows: &'a [Reading], is_table: bool) -> Self {
        self.inputs.push(Input { rows, is_table });
        self
    }

    /// Whether to spread it over a fleet too, which takes a graph that aggregates.
    pub fn over_a_fleet_too(self, runs_as_job: bool) -> Self {
        Self { runs_as_job, ..self }
    }

    pub fn within(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    #[track_caller]
    pub fn assert_gives<Out: Row>(mut self, build: Build<Out>, expected: &[Out]) {
        let tolerance = self.tolerance;
        let check = |found: Vec<Out>, way| assert_same(&found, expected, tolerance, way);
        check(self.by_hand(build), "by hand");
        // A run over rows in order takes one pass and any other starts again, so try one of each.
        let mut disorders = [0.0, *[0.1, 10.0].choose(&mut self.dice).unwrap()];
        disorders.shuffle(&mut self.dice);
        check(self.over_rows(build, disorders[0]), "over rows");
        check(self.over_files(build, disorders[1]), "over files");
        check(self.pinned(build), "pinned to three hosts");
        if self.runs_as_job {
            check(self.over_a_fleet(build), "over a fleet");
            check(self.standing(build), "standing on a fleet");
        }
    }

    fn by_hand<Out: Row>(&mut self, build: Build<Out>) -> Vec<Out> {
        let sources = self.sources(&Graph::new(), |_, input| input.described(Rows::of([])));
        let mut events = self.arrivals(|_| true, false);
        // The first watermark ends a table, so its rows may come at any point before that.
        for (input, Input { rows, .. }) in self.inputs.iter().enumerate().filter(|i| i.1.is_table) {
            let pushes = events.iter().take_while(|e| matches!(e, Event::Push { .. })).count();
            for rows in rows.chunks(rows.len() / 3 + 1).map(Vec::from) {
                events.insert(self.dice.random_range(0..=pushes), Event::Push { input, rows });
            }
        }
        for _ in 0..self.dice.random_range(0..5) {
            events.insert(self.dice.random_range(0..=events.len()), Event::Restart);
        }
        let (rows, late) = play(&sources, &build(&sources), &events);
        assert_eq!(late, 0, "no row came after its watermark");
        rows
    }

    fn over_rows<Out: Row>(&mut self, build: Build<Out>, disorder: f64) -> Vec<Out> {
        let inputs = self.disordered_inputs(disorder);
        let graph = Graph::new();
        let output =
            build(&self.sources(&graph, |number, input| {
                input.described(Rows::of(inputs[number].clone()))
            }));
        self.run(&graph, &output)
    }

    fn over_files<Out: Row>(&mut self, build: Build<Out>, disorder: f64) -> Vec<Out> {
        let (inputs, folder) = (self.disordered_inputs(disorder), TempDir::new().unwrap());
        let graph = Graph::new();
        let output = build(&self.sources(&graph, |number, input| {
            let path = folder.path().join(format!("{number}.csv"));
            fs::write(&path, csv(&inputs[number])).unwrap();
            input.described(if input.is_table { File::table(path) } else { File::open(path) })
        }));
        self.run(&graph, &output)
    }

    fn run<Out: Row>(&mut self, graph: &Graph, output: &Stream<Out>) -> Vec<Out> {
        let (rows, threads) = (output.collect(), self.dice.random_range(1..=3));
        let report = graph.prepare().unwrap().threads(threads).run_blocking().unwrap();
        let given = self.inputs.iter().map(|input| input.rows.len() as u64).sum();
        assert_eq!((report.read, report.late), (given, 0), "{report:?}");
        rows.take()
    }

    /// Each area is a node, which reports to the top tier either directly or through a cluster.
    fn over_a_fleet<Out: Row>(&mut self, build: Build<Out>) -> Vec<Out> {
        let output = build(&self.sensors(&Graph::new()));
        let tier = || Harness::job(&output).unwrap();
        let report = |from: Job, to: &mut Job| {
            let message = codec::encode(&from.into_partial().unwrap()).unwrap();
            to.merge(&codec::decode(&message).unwrap()).unwrap();
        };
        let (mut top, mut cluster) = (tier(), tier());
        for area in AREAS {
            let mut node = tier();
            for event in self.arrivals(|row| row.area == area, node.needs_order()) {
                match event {
                    Event::Push { input, rows } => {
                        node.push(input, &without_area(&rows), &area.parse().unwrap()).unwrap();
                    }
                    Event::Advance(time) => (0..node.selections().len())
                        .for_each(|input| node.advance(input, time).unwrap()),
                    Event::Restart => {}
                }
            }
            report(node, if self.dice.random() { &mut cluster } else { &mut top });
        }
        report(cluster, &mut top);
        top.finish().unwrap()[0].rows_as().unwrap()
    }

    /// Each sensor is on a host at random, and so are half of the steps and sinks.
    fn pinned<Out: Row>(&mut self, build: Build<Out>) -> Vec<Out> {
        let graph = Graph::new();
        let mut sources = self.sensors(&graph);
        for (source, _) in sources.iter_mut().zip(&self.inputs).filter(|(_, i)| !i.is_table) {
            *source = source.clone().run_on(HOSTS.choose(&mut self.dice).unwrap());
        }
        let output = build(&sources);
        let mut plan = Harness::standing(&output).unwrap();
        for step in plan.steps.iter_mut().chain(&mut plan.sinks) {
            let host = HOSTS.get(self.dice.random_range(0..2 * HOSTS.len()));
            host.into_iter().for_each(|host| step.set("run_on", (*host).into()));
        }
        let posts = HOSTS.map(|host| (host, Post::Pinned(host.into()))).into();
        let mut hosts = Hosts::new(plan, graph.registry(), posts, self.dice.random());
        for event in self.arrivals(|_| true, false) {
            match event {
                Event::Push { input, rows } => {
                    rows.chunk_by(|a, b| a.area == b.area).for_each(|rows| {
                        hosts.push(
                            &hosts.reader_of(input),
                            input,
                            &without_area(rows),
                            &rows[0].area,
                        );
                    })
                }
                Event::Advance(time) => HOSTS.iter().for_each(|host| hosts.advance(host, time)),
                Event::Restart => {}
            }
        }
        hosts.finish().rows_as().unwrap()
    }

    /// Each area is a node of one cluster. They take turns at random, each at its own event time.
    fn standing<Out: Row>(&mut self, build: Build<Out>) -> Vec<Out> {
        let graph = Graph::new();
        let plan = Harness::standing(&build(&self.sensors(&graph))).unwrap();
        let mut posts = vec![("cluster", Post::Cluster), ("master", Post::Master)];
        posts.extend(AREAS.map(|area| (area, Post::Node)));
        let mut hosts = Hosts::new(plan, graph.registry(), posts, self.dice.random());
        let arrivals =
            AREAS.map(|area| (area, self.arrivals(|row| row.area == area, false).into_iter()));
        let mut arrivals = Vec::from(arrivals);
        while let Some((area, events)) = arrivals.choose_mut(&mut self.dice) {
            match events.next() {
                Some(Event::Push { input, rows }) => {
                    hosts.push(area, input, &without_area(&rows), area)
                }
                Some(Event::Advance(time)) => hosts.advance(area, time),
                _ => arrivals.retain(|(_, events)| events.len() > 0),
            }
        }
        hosts.finish().rows_as().unwrap()
    }

    fn sensors(&self, graph: &Graph) -> Vec<Stream<Reading>> {
        self.sources(graph, |_, input| match input.is_table {
            true => input.described(Rows::of(input.rows.to_vec())),
            false => Sensor::named("power").set("to", "2200-01-01"),
        })
    }

    /// The streams' rows in batches, some followed by the tightest watermark that makes none late.
    fn arrivals(&mut self, keeps: impl Fn(&Reading) -> bool, in_order: bool) -> Vec<Event> {
        let mut rows = Vec::new();
        for (number, input) in self.inputs.iter().enumerate().filter(|i| !i.1.is_table) {
            rows.extend(input.rows.iter().filter(|row| keeps(row)).map(|row| (number, row)));
        }
        rows.sort_by_key(|(_, row)| row.time);
        let disorder = *[0.0, 0.01, 0.03, 0.3].choose(&mut self.dice).unwrap();
        let disorder = if in_order { 0.0 } else { disorder };
        let rows = disordered(&rows, |(_, row)| row.time, disorder, &mut self.dice);
        let largest_batch = rows.len() / self.dice.random_range(1..30) + 1;
        let (mut events, mut rest) = (Vec::new(), &rows[..]);
        while !rest.is_empty() {
            let batch;
            (batch, rest) =
                rest.split_at(self.dice.random_range(1..=largest_batch).min(rest.len()));
            for input in (0..self.inputs.len()).filter(|input| !self.inputs[*input].is_table) {
                let rows = batch.iter().filter(|row| row.0 == input).map(|row| row.1.clone());
                events.push(Event::Push { input, rows: rows.collect() });
            }
            let earliest_to_come = rest.iter().map(|(_, row)| row.time).min();
            events.extend(earliest_to_come.filter(|_| self.dice.random()).map(Event::Advance));
        }
        events
    }

    fn disordered_inputs(&mut self, disorder: f64) -> Vec<Vec<Reading>> {
        let disordered =
            |input: &Input| disordered(input.rows, |row| row.time, disorder, &mut self.dice);
        self.inputs.iter().map(disordered).collect()
    }

    fn sources(
        &self,
        graph: &Graph,
        open: impl Fn(usize, Input) -> Source<Reading>,
    ) -> Vec<Stream<Reading>> {
        let add = |(number, input): (usize, &Input)| {
            graph.source(open(number, *input)).named(SOURCES[number])
        };
        self.inputs.iter().enumerate().map(add).collect()
    }
}

impl Input<'_> {
    /// Names the keys and the time, as a sensor does of itself.
    fn described(self, source: Source<Reading>) -> Source<Reading> {
        let source = source.set("key", By::Series.columns());
        if self.is_table { source } else { source.time("time") }
    }
}

/// Streams in `graph` that only a [`Harness`] feeds.
pub fn hand_fed<const N: usize>(graph: &Graph) -> [Stream<Reading>; N] {
    let stream = Input { rows: &[], is_table: false };
    array::from_fn(|number| graph.source(stream.described(Rows::of([]))).named(SOURCES[number]))
}

/// The rows that `events` and the end of the stream cause, and how many rows came too late.
pub fn play<Out: Row>(
    sources: &[Stream<Reading>],
    output: &Stream<Out>,
    events: &[Event],
) -> (Vec<Out>, u64) {
    let (mut harness, mut found) = (Harness::new(output).unwrap(), Vec::new());
    for event in events.iter().cloned() {
        match event {
            Event::Push { input, rows } => {
                found.extend(harness.push(&sources[input], rows).unwrap())
            }
            Event::Advance(time) => found.extend(harness.advance(time).unwrap()),
            Event::Restart => harness.restart().unwrap(),
        }
    }
    found.extend(harness.finish().unwrap());
    (found, harness.late())
}

/// Delays each row by up to a share of the time that all of them span.
///
/// Rows with equal stamps keep their order, which is all that tells a step which came last.
fn disordered<T: Clone>(
    rows: &[T],
    time_of: impl Fn(&T) -> Timestamp,
    share: f64,
    dice: &mut Pcg64,
) -> Vec<T> {
    let (Some(first), Some(last)) = (rows.first(), rows.last()) else { return Vec::new() };
    let lateness = time_of(last).0.abs_diff(time_of(first).0) as f64 * share;
    let mut arrivals = Vec::new();
    for tied in rows.chunk_by(|a, b| time_of(a) == time_of(b)) {
        let mut delay = 0;
        for row in tied {
            delay = dice.random_range(delay..=lateness as i64);
            arrivals.push((time_of(row).shifted(delay), row));
        }
    }
    arrivals.sort_by_key(|(arrival, _)| *arrival);
    arrivals.into_iter().map(|(_, row)| row.clone()).collect()
}

fn without_area(rows: &[Reading]) -> Batch {
    Batch::new(batch(rows).columns()[1..].to_vec())
}

fn csv(rows: &[Reading]) -> String {
    let mut text = "area,key,time,value\n".to_owned();
    for Reading { area, key, time, value } in rows {
        let value = value.map(|value| value.to_string()).unwrap_or_default();
        writeln!(text, "{area},{key},{time},{value}").unwrap();
    }
    text
}
