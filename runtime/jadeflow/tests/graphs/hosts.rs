//! Plays a standing graph's parts on several hosts, whose links are slow and who restart at times.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jadeflow::{
    Graph, Harness, Registry, Row, Sensor, Session, Timestamp, Tumbling, count,
    flow::{
        Batch, Plan, Table, Texts, codec, reading,
        standing::{Item, Link, Outlet, Part, Post},
    },
};
use rand::{RngExt, SeedableRng, seq::IteratorRandom};
use rand_pcg::Pcg64;

use crate::support::SECOND;

pub struct Hosts {
    plan: Plan,
    registry: Registry,
    /// By the name under which each sends.
    parts: BTreeMap<String, (Post, Part)>,
    /// The encoded items on their way, by sender and link.
    wires: BTreeMap<(String, Link), VecDeque<Vec<u8>>>,
    output: Table,
    dice: Pcg64,
    acts: u32,
}

impl Hosts {
    pub fn new(plan: Plan, registry: Registry, posts: Vec<(&str, Post)>, seed: u64) -> Self {
        let part = |(name, post): (&str, Post)| {
            let part = Part::new(&plan, &registry, &post, None).unwrap();
            (name.to_owned(), (post, part))
        };
        let mut parts = BTreeMap::from_iter(posts.iter().cloned().map(part));
        for (_, part) in parts.values_mut() {
            for (inlet, link) in part.inlets().to_vec().into_iter().enumerate() {
                let senders = posts.iter().filter(|(_, post)| *post == link.from);
                part.expect(inlet, &BTreeSet::from_iter(senders.map(|s| s.0.to_owned()))).unwrap();
            }
        }
        let output = Table { schema: Default::default(), batches: Vec::new() };
        Self {
            plan,
            registry,
            parts,
            wires: BTreeMap::new(),
            output,
            dice: Pcg64::seed_from_u64(seed),
            acts: 0,
        }
    }

    /// The host that reads a selection, in a pinned graph.
    pub fn reader_of(&self, selection: usize) -> String {
        let reads = |(_, (_, part)): &(_, &(_, Part))| part.own_selections().contains(&selection);
        self.parts.iter().find(reads).unwrap().0.clone()
    }

    pub fn push(&mut self, host: &str, selection: usize, readings: &Batch, area: &str) {
        self.act(host, |part| part.push(selection, readings, &area.parse().unwrap()).unwrap());
        self.deliver_some();
    }

    pub fn advance(&mut self, host: &str, watermark: Timestamp) {
        self.act(host, |part| {
            let own = part.own_selections().to_vec();
            own.into_iter().for_each(|selection| part.advance(selection, watermark).unwrap());
        });
        self.deliver_some();
    }

    /// Delivers all that is on its way, and then has a node begin again with no state.
    fn wipe(&mut self, host: &str) {
        while self.deliver_one() {}
        let (post, part) = self.parts.get_mut(host).unwrap();
        *part = Part::new(&self.plan, &self.registry, post, None).unwrap();
    }

    pub fn names(&self) -> Vec<String> {
        self.parts.keys().cloned().collect()
    }

    /// Ends every stream, and returns what the sink was given.
    pub fn finish(self) -> Table {
        let (output, late) = self.finish_counting_late();
        assert_eq!(late, 0);
        output
    }

    fn finish_counting_late(mut self) -> (Table, u64) {
        self.names().iter().for_each(|host| self.advance(host, Timestamp::MAX));
        while self.deliver_one() {}
        assert!(self.parts.values().all(|(_, part)| part.watermark() == Timestamp::MAX));
        (self.output, self.parts.values().map(|(_, part)| part.late()).sum())
    }

    fn act(&mut self, host: &str, action: impl FnOnce(&mut Part)) {
        let (post, part) = self.parts.get_mut(host).unwrap();
        action(part);
        for outlet in part.outlets() {
            if let Outlet::Sink(_, schema) = outlet {
                self.output.schema = *schema.clone();
            }
        }
        for (outlet, item) in part.take_output().unwrap() {
            match (part.outlets()[outlet].link(), item) {
                (None, Item::Rows(batch)) => self.output.batches.push(batch),
                (link, item) => {
                    let wire = self.wires.entry((host.to_owned(), link.unwrap().clone()));
                    wire.or_default().push_back(codec::encode(&item).unwrap());
                }
            }
        }
        self.acts += 1;
        // Restarts grow rarer, so that long runs stay quick.
        if self.dice.random_ratio(1, 10 + self.acts / 2) {
            let saved = codec::decode(&codec::encode(&part.save().unwrap()).unwrap()).unwrap();
            *part = Part::new(&self.plan, &self.registry, post, Some(saved)).unwrap();
        }
    }

    fn deliver_some(&mut self) {
        while self.dice.random_ratio(2, 3) && self.deliver_one() {}
    }

    fn deliver_one(&mut self) -> bool {
        let busy = self.wires.iter_mut().filter(|(_, wire)| !wire.is_empty());
        let Some(((sender, link), wire)) = busy.choose(&mut self.dice) else { return false };
        let (sender, link, item) = (sender.clone(), link.clone(), wire.pop_front().unwrap());
        let receiver = self.parts.iter().find(|(_, (post, _))| *post == link.to).unwrap().0.clone();
        self.act(&receiver, |part| {
            let inlet = part.inlets().iter().position(|inlet| *inlet == link).unwrap();
            part.receive(inlet, &sender, codec::decode(&item).unwrap()).unwrap();
        });
        true
    }
}

#[test]
fn a_node_that_begins_again_from_its_history_counts_nothing_twice() {
    for window in [Tumbling::of("100s"), Session::with_gap("10s")] {
        let graph = Graph::new();
        let counts = graph
            .source::<crate::support::Reading>(Sensor::named("power"))
            .window(window)
            .aggregate([count()]);
        let plan = Harness::standing(&counts.typed::<Counted>()).unwrap();
        let posts = vec![("node", Post::Node), ("cluster", Post::Cluster), ("top", Post::Master)];
        let mut hosts = Hosts::new(plan, graph.registry(), posts, 1);
        let times = [0, 1, 100, 150, 151].map(|second| Timestamp(second * SECOND));
        let history = reading::batch(Texts::repeat("m", 5), times.into(), vec![1.0; 5]);
        hosts.push("node", 0, &history, "north");
        hosts.advance("node", times[2]);
        hosts.wipe("node");
        hosts.push("node", 0, &history, "north");
        let (output, late) = hosts.finish_counting_late();
        let counted: u64 = output.rows_as::<Counted>().unwrap().iter().map(|row| row.count).sum();
        assert_eq!((counted, late), (5, 1));
    }
}

#[derive(Row)]
struct Counted {
    count: u64,
}
