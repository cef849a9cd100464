//! A TOML file, read as a topology and as a graph. Nothing that it names is opened.

#![no_main]

use jadeflow_flow::{
    Job, Mistakes, Selection,
    task::{Holder, Split},
};
use jadeflow_fuzz::{REGISTRY, file_with};
use jadeflow_topology::{GraphFile, Topology, mermaid};

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    let file = file_with(content);
    match GraphFile::load(file) {
        Ok(graph) if graph.looks_like_one() => check(graph),
        Ok(_) => match Topology::load(file) {
            Ok(topology) => {
                _ = (mermaid::of_topology(&topology), topology.designs(&REGISTRY));
                assert!(topology.hosts.keys().all(|host| !topology.differs_for(host, &topology)));
            }
            Err(problems) => assert!(!problems.to_string().is_empty()),
        },
        Err(problems) => assert!(!problems.to_string().is_empty()),
    }
});

fn check(mut graph: GraphFile) {
    graph.excuse_sinks();
    let (plan, mut mistakes) = (graph.plan(), Mistakes::default());
    for sink in &plan.sinks {
        REGISTRY.configure_sink(sink, graph.folder(), &mut mistakes);
    }
    let holder = |_: &Selection, node: Option<&String>| {
        let node = node.cloned().unwrap_or_default();
        Ok(Holder { shares_rows: node.len() > 1, shares_keys: true, meaning: None, node })
    };
    _ = Split::new(plan, &REGISTRY, &holder);
    _ = (mermaid::of_plan(plan), Job::new(plan, &REGISTRY), graph.judge(mistakes.or_ok(Some(()))));
}
