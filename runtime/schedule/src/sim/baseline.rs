//! The schedulers that task graphs are compared under.

use std::str::FromStr;

use crate::placement::{
    Candidate, Choose, Class, Cluster, Field, Machine, Objection, Rule, Task, Tier,
};

/// A way to place subtasks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placer {
    /// One that a fleet can use.
    Own(Rule),
    /// Kubernetes' default scores, LeastAllocated and BalancedAllocation.
    Kubernetes,
    /// The same, with control work kept in its cell, time-sensitive work on the site, and batch work
    /// in the cloud.
    KubernetesWithAffinity,
    /// Each subtask where it ends first (Topcuoglu, Hariri and Wu).
    Heft,
    /// The same, with batch work in the cloud.
    HeftWithBatchInCloud,
}

impl Placer {
    const NAMES: [(Self, &str); 6] = [
        (Self::Own(Rule::EarliestFinish), "earliest-finish"),
        (Self::Own(Rule::Tstss), "tstss"),
        (Self::Kubernetes, "kubernetes"),
        (Self::KubernetesWithAffinity, "kubernetes-affinity"),
        (Self::Heft, "heft"),
        (Self::HeftWithBatchInCloud, "heft-cloud"),
    ];

    /// What [`FromStr`] reads.
    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(placer, _)| *placer == self).map_or("", |(_, name)| name)
    }
}

impl FromStr for Placer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::NAMES.iter().find(|(_, name)| *name == text);
        let names = Self::NAMES.map(|(_, name)| name).join(", ");
        found.map(|(placer, _)| *placer).ok_or(format!("{text:?} is none of {names}"))
    }
}

impl Choose for Placer {
    fn spared_pods(&self, class: Class, machine: &Machine) -> usize {
        if let Self::Own(rule) = self { rule.spared_pods(class, machine) } else { 0 }
    }

    fn choose(
        &self,
        cluster: &Cluster,
        at @ (_, task): (f64, &Task),
        candidates: &[Candidate],
        objections: &mut Vec<(usize, Objection)>,
    ) -> Candidate {
        if let Self::Own(rule) = self {
            return rule.choose(cluster, at, candidates, objections);
        }
        let mut field = Field::new(candidates, objections);
        let is_welcome = |it: &Candidate| {
            let is_cloud = cluster.machines[it.machine].tier == Tier::Cloud;
            match (self, task.class) {
                (Self::Kubernetes | Self::Heft, _) => true,
                (_, Class::Batch) => is_cloud,
                (Self::KubernetesWithAffinity, Class::TimeSensitive) => !is_cloud,
                (Self::KubernetesWithAffinity, Class::Control) => {
                    task.origin().map(super::plant::cell) == Some(super::plant::cell(it.machine))
                }
                _ => true,
            }
        };
        field.prefer(is_welcome, |_| Objection::KeptFree);
        if matches!(self, Self::Heft | Self::HeftWithBatchInCloud) {
            field.prefer(|it| it.has_memory_then, |_| Objection::Reserved);
            return field.best(|it| it.finish, Objection::Later);
        }
        field.prefer(Candidate::fits, |_| Objection::Reserved);
        let least_allocated = |it: &Candidate| f64::midpoint(it.free_cpu, it.free_memory);
        let balanced = |it: &Candidate| 1.0 - (it.free_cpu - it.free_memory).abs() / 2.0;
        field.best(|it| -least_allocated(it) - balanced(it), |_| Objection::Weaker)
    }
}
