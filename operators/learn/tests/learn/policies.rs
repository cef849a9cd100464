//! When each policy pushes.

use std::num::NonZero;

use jadeflow_learn::{Learner, LearnerId, Policy, Reason, Server, Syncing};

use crate::support::{Clouds, fleet, gaussian, teach};

/// Three learners that each have a row at every tick. The period is 10.
struct Stage {
    server: Server,
    learners: Vec<Learner>,
}

impl Stage {
    /// All have joined, and none has uploaded since tick 0.
    fn new(policy: Policy) -> Self {
        let sync = Syncing { period: NonZero::new(10).unwrap(), ..policy.into() };
        let (server, learner) = (Server::new(&gaussian(1), sync), Learner::new(&gaussian(1), sync));
        let mut stage = Self { server, learners: vec![learner; 3] };
        (0..3).for_each(|id| assert!(stage.upload(id, 0, 0)));
        stage.poll(0);
        stage
    }

    /// Returns whether the learner wanted to upload at `sent`.
    fn upload(&mut self, id: LearnerId, sent: i32, transit: i32) -> bool {
        let learner = &mut self.learners[id as usize];
        teach(learner, sent.into(), &[sent.into()], f64::from(sent));
        let Some(upload) = learner.poll_upload() else { return false };
        self.server.receive((sent + transit).into(), id, &upload, transit.into()).unwrap();
        true
    }

    /// Who is pushed to, and why.
    fn poll(&mut self, now: i32) -> Option<(Vec<LearnerId>, Reason)> {
        let pushes = self.server.poll(now.into());
        pushes.iter().for_each(|(id, push)| self.learners[*id as usize].receive(push).unwrap());
        let recipients = Vec::from_iter(pushes.iter().map(|(id, _)| *id));
        (!recipients.is_empty()).then(|| (recipients, self.server.last_reason().unwrap()))
    }
}

#[test]
fn all_waits_for_everyone_but_not_for_ever() {
    let mut stage = Stage::new(Policy::All);
    assert!(stage.upload(0, 10, 1) && stage.upload(1, 10, 2));
    assert_eq!(stage.poll(12), None);
    assert!(!stage.upload(0, 20, 1), "it waits for the push");
    assert!(stage.upload(2, 10, 15));
    assert_eq!(stage.poll(25), Some((vec![0, 1, 2], Reason::Everyone)));

    assert!(stage.upload(0, 30, 1) && stage.upload(1, 30, 1));
    assert_eq!((stage.poll(31), stage.server.next_poll()), (None, Some(110.0)));
    assert_eq!(stage.poll(110), Some((vec![0, 1, 2], Reason::Timeout)));
    assert!(stage.upload(0, 120, 1) && stage.upload(1, 120, 1));
    assert_eq!(stage.poll(121).unwrap().1, Reason::Everyone, "the dead one is no longer expected");
}

#[test]
fn a_quorum_ends_a_round_and_a_late_upload_is_kept_for_the_next() {
    let mut stage = Stage::new(Policy::Quorum);
    assert!(stage.upload(0, 10, 1));
    assert_eq!(stage.poll(11), None);
    assert!(stage.upload(1, 10, 2));
    assert_eq!(stage.poll(12), Some((vec![0, 1, 2], Reason::Quorum)));
    assert!(stage.upload(2, 10, 8) && stage.upload(0, 20, 1));
    assert_eq!(stage.poll(21), None);
    assert_eq!(stage.server.holds(2), stage.learners[2].last_upload());
}

#[test]
fn a_deadline_counts_from_when_the_first_upload_was_sent() {
    let mut stage = Stage::new(Policy::Deadline);
    assert!(stage.upload(0, 10, 3));
    assert_eq!(stage.poll(13), None);
    assert_eq!(stage.poll(14), Some((vec![1, 2], Reason::Deadline)));
}

#[test]
fn only_bounded_holds_back_a_learner_that_is_ahead() {
    for (policy, is_held) in [(Policy::Async, false), (Policy::Bounded, true)] {
        let mut stage = Stage::new(policy);
        assert!(stage.upload(0, 10, 1));
        assert_eq!(stage.poll(11), Some((vec![0], Reason::Reply)));
        assert!(stage.upload(0, 20, 1));
        assert_eq!(stage.poll(21).is_none(), is_held);
        assert!(stage.upload(1, 20, 2) && stage.upload(2, 20, 2));
        assert_eq!(stage.poll(22).unwrap().0.contains(&0), is_held);
    }
}

#[test]
fn adaptive_passes_on_only_uploads_that_are_fresh_for_this_fleet() {
    let mut stage = Stage::new(Policy::Adaptive);
    let mut is_passed_on = |round: i32| {
        assert!(stage.upload(0, round * 5000, 40));
        stage.poll(round * 5000 + 40).is_some()
    };
    assert_eq!(Vec::from_iter((1..6).map(&mut is_passed_on)), [false, false, true, true, true]);
}

#[test]
fn fittest_waits_for_some_stragglers_and_not_for_others() {
    let mut fleet = fleet(&gaussian(6), Policy::Fittest, 5, 1.0, 1);
    Clouds::new(2, 1).rows(5000, 0.01).iter().for_each(|(x, y)| fleet.deal(x, y).unwrap());
    let syncs = &fleet.outcome().syncs;
    assert!(syncs[&Reason::NotWorthWaiting] > 20 && syncs[&Reason::Everyone] > 5, "{syncs:?}");
}

#[test]
fn static_syncs_once_and_none_never() {
    for (policy, uploads) in [(Policy::Static, 5), (Policy::None, 0)] {
        let mut fleet = fleet(&gaussian(6), policy, 5, 1.0, 1);
        Clouds::new(2, 1).rows(5000, 0.0).iter().for_each(|(x, y)| fleet.deal(x, y).unwrap());
        assert_eq!(fleet.outcome().uploads, uploads);
    }
}
