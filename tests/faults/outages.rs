//! Sites that are cut off, and graphs that change while they run.

use std::time::Duration;

use super::{Fleet, NODES, TOTALS, TOTALS_FILE};
use crate::support::assert_mentions;

#[test]
fn a_window_that_closed_without_a_site_is_revised_when_its_backlog_arrives() {
    let mut fleet = Fleet::new().started();
    fleet.write_minutes(&NODES, 0..2);
    fleet.assert_sums(&[3]);
    fleet.wires["south"].cut(Duration::from_hours(1));
    fleet.write_minutes(&NODES, 2..4);
    let partial = fleet.await_rows(TOTALS_FILE, 3).split_off(1);
    assert!(partial.iter().all(|row| row[3..] == ["2", "2", "1", "partial"]), "{partial:?}");

    // The backlog is on the node's disk.
    fleet.site.kill("c");
    fleet.site.start(&["c"]);
    fleet.wires["south"].cut(Duration::ZERO);
    fleet.assert_sums(&[3; 3]);
    fleet.write("b", &[(0, 0, 8)]);
    fleet.assert_sums(&[10, 3, 3]);
}

#[test]
fn retiring_a_site_makes_the_windows_that_closed_without_it_whole() {
    let mut fleet = Fleet::new().started();
    fleet.site.kill("b");
    fleet.write_minutes(&["a", "c"], 0..3);
    fleet.await_rows(TOTALS_FILE, 2);
    fleet.site.until("retire b", |it| it.code == 0);
    fleet.assert_sums(&[2, 2]);
}

#[test]
fn a_node_goes_on_collecting_and_alerting_through_a_restart_while_its_parents_are_away() {
    let mut fleet = Fleet::new().started();
    ["cloud", "north", "a"].iter().for_each(|host| fleet.site.kill(host));
    fleet.site.start(&["a"]);
    fleet.write_minutes(&NODES, 0..5);
    fleet.await_rows(".jadeflow/hosts/a/outputs/totals/a/seen.csv", 5);
    fleet.site.start(&["north", "cloud"]);
    fleet.assert_sums(&[3; 4]);
}

#[test]
fn a_changed_graph_keeps_its_unchanged_steps_and_says_which_begin_again() {
    let fleet = Fleet::new().started();
    fleet.write_minutes(&NODES, 0..3);
    fleet.assert_sums(&[3; 2]);
    let peaks = "
        steps.highest = { type = 'window', input = 'power', size = '1m', by = [], aggregate = { kw = 'max(value)' } }
        sinks.seen = { type = 'file', input = 'highest', path = 'peaks.csv' }";
    let (unchanged, _) = TOTALS.rsplit_once('\n').unwrap();
    fleet.site.write("totals.toml", &(unchanged.replace("'1s'", "'1h'") + peaks));
    let said = fleet.site.run("submit totals.toml").succeeded().stderr;
    assert_mentions(&said, &["their state: minutely, totals.", "stored history: highest, seen."]);

    fleet.write_minutes(&NODES, 3..5);
    fleet.assert_sums(&[3; 4]);
    fleet.await_rows(".jadeflow/hosts/cloud/outputs/totals/peaks.csv", 4);
    assert!(!fleet.site.path(&format!("{TOTALS_FILE}.previous")).exists(), "it was begun again");
}

#[test]
fn sigterm_passes_on_what_was_acknowledged_before_the_host_stops() {
    let mut fleet = Fleet::new().started();
    fleet.write_minutes(&["a"], 0..2000);
    fleet.site.terminate("a");
    assert_eq!(fleet.rows(".jadeflow/hosts/a/outputs/totals/a/seen.csv").len(), 2000);
}

#[test]
fn a_file_that_is_not_the_sinks_own_is_set_aside_and_never_cut() {
    let mut fleet = Fleet::new().started();
    let seen = ".jadeflow/hosts/a/outputs/totals/a/seen.csv";
    for (minute, ending) in [(0, "previous"), (1, "previous-2")] {
        fleet.write_minutes(&["a"], minute..minute + 1);
        fleet.await_rows(seen, 1);
        fleet.site.terminate("a");
        fleet.site.write(seen, &"someone's notes\n".repeat(50));
        fleet.site.start(&["a"]);
        fleet.await_rows(&format!("{seen}.{ending}"), 49);
    }
}
