//! Hosts that come back with an empty disk, or with an old copy of theirs.

use std::{fs, process::Command};

use super::{Fleet, NODES};

impl Fleet {
    fn copy_folder(&self, from: &str, to: &str) {
        let [from, to] = [from, to].map(|name| self.site.path(&format!(".jadeflow/hosts/{name}")));
        _ = fs::remove_dir_all(&to);
        assert!(Command::new("cp").arg("-r").args([from, to]).status().unwrap().success());
    }

    /// Has minutes 0 to 3 closed and minute 4 open, with a copy of a host from minute 2.
    fn with_backup_of(host: &str) -> Self {
        let mut fleet = Self::new().started();
        fleet.write_minutes(&NODES, 0..3);
        fleet.assert_sums(&[3; 2]);
        fleet.site.kill(host);
        fleet.copy_folder(host, "backup");
        fleet.site.start(&[host]);
        fleet.write_minutes(&NODES, 3..5);
        fleet.assert_sums(&[3; 4]);
        // This acknowledges what came before, so that no sender has it any more.
        fleet.site.until("status --format json", |it| {
            it.code == 0 && it.json()["graphs"][0]["waiting_bytes"] == 0
        });
        fleet.site.terminate(host);
        fleet
    }
}

#[test]
fn a_wiped_or_restored_node_takes_nothing_from_closed_windows_and_adds_nothing_twice() {
    for is_wiped in [false, true] {
        let mut fleet = Fleet::with_backup_of("a");
        match is_wiped {
            true => fs::remove_dir_all(fleet.site.path(".jadeflow/hosts/a")).unwrap(),
            false => fleet.copy_folder("backup", "a"),
        }
        fleet.site.start(&["a"]);
        // Its sender has lost minute 3 for good, and sends the others again.
        fleet.write_minutes(&["a"], 0..3);
        fleet.write_minutes(&NODES, 4..8);
        fleet.assert_sums(&[3; 7]);
    }
}

#[test]
fn a_wiped_cluster_is_filled_again_from_its_nodes() {
    let mut fleet = Fleet::with_backup_of("north");
    fs::remove_dir_all(fleet.site.path(".jadeflow/hosts/north")).unwrap();
    fleet.write_minutes(&NODES, 5..8);
    fleet.site.start(&["north"]);
    fleet.assert_sums(&[3; 7]);
}

#[test]
fn a_restored_cluster_or_master_gets_again_what_it_has_lost() {
    for host in ["north", "cloud"] {
        let mut fleet = Fleet::with_backup_of(host);
        fleet.copy_folder("backup", host);
        fleet.write_minutes(&NODES, 5..8);
        fleet.site.start(&[host]);
        fleet.assert_sums(&[3; 7]);
    }
}
