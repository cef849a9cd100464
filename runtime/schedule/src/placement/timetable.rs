//! What is reserved on one machine's pods, and when they will get to it.
//!
//! A node starts the most urgent subtask that is ready as soon as a pod is free, whatever was planned.
//! The timetable follows that, or it would see gaps that are not there.

use std::{cmp::Reverse, collections::BinaryHeap};

#[derive(Debug, Clone, Default)]
pub(super) struct Timetable {
    /// Each with its start.
    running: Vec<(Booking, f64)>,
    /// By the time at which they are ready.
    waiting: Vec<Booking>,
    /// When a pod was last freed.
    last_release: f64,
}

/// It holds from a subtask's placement until its release.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Booking {
    pub id: u64,
    /// When its inputs are expected, and whether some have yet to be made.
    pub ready: f64,
    pub is_blocked: bool,
    pub length: f64,
    pub due: f64,
    pub memory: f64,
}

/// A wait that was not foreseen costs more than one that did not come. So a running subtask is
/// given this share of its time on top, and always needs that much more until it is seen to end.
const OVERRUN: f64 = 0.25;

impl Timetable {
    /// When a subtask would start, if `spared` of the `pods` are not for its like.
    pub fn start_of(&self, newcomer: &Booking, (pods, spared): (usize, usize), now: f64) -> f64 {
        let end = |(it, start): &(Booking, f64)| (start + it.length).max(now) + OVERRUN * it.length;
        let mut ends = Vec::from_iter(self.running.iter().map(end));
        ends.resize(pods.max(ends.len()).min(ends.len() + self.waiting.len() + 1 + spared), now);
        // Times are never negative, so they sort as their bits do.
        let mut ends = BinaryHeap::from_iter(ends.into_iter().map(|end| Reverse(end.to_bits())));
        for _ in 0..spared {
            ends.pop();
        }
        let (mut coming, mut ready) = (self.waiting.iter().peekable(), BinaryHeap::new());
        let mut time = now;
        while let Some(Reverse(free)) = ends.pop() {
            time = time.max(f64::from_bits(free));
            if ready.is_empty() {
                time = time.max(coming.peek().map_or(f64::MAX, |it| it.ready).min(newcomer.ready));
            }
            while let Some(booking) = coming.next_if(|it| it.ready <= time) {
                ready.push(Reverse((booking.due.to_bits(), booking.length.to_bits())));
            }
            match ready.pop() {
                Some(Reverse((due, length)))
                    if time < newcomer.ready || f64::from_bits(due) <= newcomer.due =>
                {
                    ends.push(Reverse((time + f64::from_bits(length)).to_bits()));
                }
                _ => break,
            }
        }
        time.max(newcomer.ready)
    }

    /// Takes the subtasks that have got a pod by `now` to be running.
    pub fn catch_up(&mut self, pods: usize, now: f64) {
        while self.running.len() < pods {
            let start = |it: &Booking| it.ready.max(self.last_release);
            let ready = self.waiting.iter().enumerate().take_while(|(_, it)| it.ready <= now);
            let first = ready.filter(|(_, it)| !it.is_blocked).min_by(|(_, a), (_, b)| {
                start(a).total_cmp(&start(b)).then(a.due.total_cmp(&b.due))
            });
            let Some((place, start)) = first.map(|(place, it)| (place, start(it))) else { return };
            self.running.push((self.waiting.remove(place), start));
        }
    }

    pub fn book(&mut self, booking: Booking) {
        let place = self.waiting.partition_point(|other| other.ready <= booking.ready);
        self.waiting.insert(place, booking);
    }

    /// Notes news of a subtask's inputs.
    pub fn expect(&mut self, id: u64, ready: f64, is_blocked: bool) {
        let booking = self.waiting.extract_if(.., |it| it.id == id).next();
        booking.into_iter().for_each(|booking| self.book(Booking { ready, is_blocked, ..booking }));
    }

    pub fn release(&mut self, id: u64, now: f64) {
        self.waiting.retain(|it| it.id != id);
        if self.running.extract_if(.., |(it, _)| it.id == id).next().is_some() {
            self.last_release = now;
        }
    }

    pub fn bookings(&self) -> impl Iterator<Item = &Booking> {
        self.running.iter().map(|(booking, _)| booking).chain(&self.waiting)
    }
}
