//! Encodings, sizes and paths.

use std::{fs, path::Path};

use jadeflow_topology::{STARTER, Topology};

use crate::support::{assert_problems, problems, registry, saved, starter_reading};

#[test]
fn files_saved_on_windows_read_the_same() {
    let text = format!("\u{feff}{}", STARTER.replace("hill", "forêt").replace('\n', "\r\n"));
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), utf16] {
        let topology = Topology::load(&saved(bytes).1).unwrap();
        assert_eq!(topology.nodes["school"].area.as_str(), "north/forêt");
    }
}

#[test]
fn another_encoding_is_refused_at_its_line() {
    assert_problems(&problems(b"[hosts.a]\n# for\xeat\n"), &[(2, "save this file as UTF-8")]);
}

#[test]
fn an_absent_empty_or_huge_file_is_refused_as_a_whole() {
    let absent = Topology::load(saved("").0.path().join("absent.toml")).unwrap_err().0;
    for (found, message) in [
        (absent, "cannot read it"),
        (problems(""), "needs a [hosts.NAME] table"),
        (problems(vec![b' '; (16 << 20) + 1]), "over the limit of 16 MiB"),
    ] {
        assert_eq!((found.len(), found[0].line), (1, None));
        assert!(found[0].message.contains(message), "{found:?}");
    }
}

#[test]
fn deep_nesting_is_refused_without_overflowing_the_stack() {
    for text in [format!("a = {}", "[".repeat(10_000)), format!("{}a = 1", "a.".repeat(10_000))] {
        assert!(problems(text).iter().any(|problem| problem.message.contains("recurs")));
    }
}

#[test]
fn state_lives_beside_the_file_unless_moved() {
    let topology = Topology::parse(STARTER, "site/topology.toml").unwrap();
    assert_eq!(topology.certificates(), Path::new("site/.jadeflow/certs"));
    assert_eq!(topology.store("north"), Path::new("site/.jadeflow/hosts/north/store.sqlite"));
    assert_eq!(topology.with_state("elsewhere").certificates(), Path::new("elsewhere/certs"));
}

#[test]
fn a_relative_path_starts_at_the_topologys_folder() {
    let (text, line) = starter_reading("school.csv");
    let (folder, file) = saved(text);
    fs::write(folder.path().join("school.csv"), "time,power\n2024-01-01T00:00:00Z,3\n").unwrap();
    assert_problems(&Topology::check(&file, &registry()).unwrap().1, &[]);

    fs::write(folder.path().join("school.csv"), "time,powr\n2024-01-01T00:00:00Z,3\n").unwrap();
    assert_problems(&Topology::check(&file, &registry()).unwrap_err().0, &[(line, "powr")]);
}

#[test]
fn an_absent_sensor_file_stops_only_its_own_host() {
    let (text, line) = starter_reading("school.csv");
    let (_folder, file) = saved(text);
    let (topology, warnings) = Topology::check(file, &registry()).unwrap();
    assert_problems(&warnings, &[(line, "school.csv")]);
    assert_eq!(topology.check_hosts(&["bakery".to_owned()]), Ok(()));
    let refusal = topology.check_hosts(&["school".to_owned()]).unwrap_err();
    assert_problems(&refusal.0, &[(line, "school.csv")]);
}
