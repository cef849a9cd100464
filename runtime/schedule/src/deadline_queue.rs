//! The order in which a node's pods take subtasks.

use std::collections::BTreeMap;

/// A bounded queue that serves the earliest deadline first, and equal deadlines in order of arrival.
pub struct DeadlineQueue<Time, Work> {
    waiting: BTreeMap<(Time, u64), Work>,
    arrivals: u64,
    capacity: usize,
}

impl<Time: Ord, Work> DeadlineQueue<Time, Work> {
    /// An empty queue with room for `capacity` pieces of work.
    pub fn new(capacity: usize) -> Self {
        Self { waiting: BTreeMap::new(), arrivals: 0, capacity }
    }

    /// Adds work that should start by `deadline`, or hands it back if there is no room.
    pub fn push(&mut self, deadline: Time, work: Work) -> Result<(), Work> {
        if self.waiting.len() >= self.capacity {
            return Err(work);
        }
        self.arrivals += 1;
        self.waiting.insert((deadline, self.arrivals), work);
        Ok(())
    }

    /// Takes the most urgent work.
    pub fn pop(&mut self) -> Option<Work> {
        self.waiting.pop_first().map(|(_, work)| work)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urgent_work_goes_first_and_a_full_queue_refuses() {
        let mut queue = DeadlineQueue::new(3);
        for (deadline, work) in [(5, "first of two"), (5, "second of two"), (1, "urgent")] {
            queue.push(deadline, work).unwrap();
        }
        assert_eq!(queue.push(0, "too many"), Err("too many"));
        let order: Vec<_> = std::iter::from_fn(|| queue.pop()).collect();
        assert_eq!(order, ["urgent", "first of two", "second of two"]);
    }
}
