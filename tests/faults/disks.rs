//! Hosts that come back with an empty disk, or with an old copy of theirs.

use std::{fs, io, process::Command};

use super::{COPY, COPY_FILE, Fleet, NODES, volume::Volume};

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
    let previous = ".jadeflow/hosts/a/outputs/totals/a/seen.csv.previous";
    assert!(!fleet.site.path(previous).exists(), "the node lost its state");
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

#[test]
#[ignore = "mounts a file system"]
fn a_node_whose_disk_is_full_still_hands_over_its_backlog_and_goes_on_once_there_is_room() {
    let fleet = Fleet::new();
    let disk = Volume::new(&fleet, "c", "64M");
    let mut fleet = fleet.started();
    fleet.site.kill("south");
    fleet.write_minutes(&NODES, 0..4);
    fleet.site.terminate("c");
    let mut filler = fs::File::create(disk.folder.join("filler")).unwrap();
    fs::remove_file(disk.folder.join("store.reserve")).unwrap();
    io::copy(&mut io::repeat(0), &mut filler).unwrap_err();
    // It has spent most of its reserve.
    filler.set_len(filler.metadata().unwrap().len() - (1 << 20)).unwrap();

    fleet.site.start(&["c", "south"]);
    fleet.assert_sums(&[3; 3]);
    fleet.site.until("status", |it| it.stderr.contains("a node's disk is full"));
    filler.set_len(0).unwrap();
    fleet.write_minutes(&NODES, 4..6);
    fleet.assert_sums(&[3; 5]);
}

#[test]
fn a_restored_master_is_filled_again_though_nothing_new_comes() {
    let mut fleet = Fleet::with_backup_of("cloud");
    fleet.copy_folder("backup", "cloud");
    fleet.site.start(&["cloud"]);
    fleet.site.logged("cloud", "an old copy");
    fleet.assert_sums(&[3; 4]);
}

#[test]
fn a_pinned_graph_begins_again_when_a_host_has_lost_its_disk() {
    let mut fleet = Fleet::new().started();
    fleet.site.write("copy.toml", COPY);
    fleet.submit("copy.toml");
    fleet.write_minutes(&["a"], 0..3);
    fleet.await_rows(COPY_FILE, 3);
    fleet.site.kill("a");
    fs::remove_dir_all(fleet.site.path(".jadeflow/hosts/a")).unwrap();
    fleet.site.start(&["a"]);
    fleet.write_minutes(&["a"], 1..5);
    fleet.await_rows(COPY_FILE, 4);
    fleet.await_rows(&format!("{COPY_FILE}.previous"), 3);
}

#[test]
fn a_node_that_moves_to_another_cluster_counts_once() {
    let mut fleet = Fleet::with_backup_of("b");
    ["north", "south"].iter().for_each(|host| fleet.site.terminate(host));
    fleet.site.edit(
        "topology.toml",
        "host = 'b'\ncluster = 'north'",
        "host = 'b'\ncluster = 'south'",
    );
    fleet.site.run("certs").succeeded();
    // It closes windows before its new cluster is there to take them.
    fleet.site.start(&["b"]);
    fleet.write_minutes(&["b"], 5..7);
    fleet.await_rows(".jadeflow/hosts/b/outputs/totals/b/seen.csv", 7);
    fleet.site.kill("b");
    fleet.site.start(&["north"]);
    fleet.site.until("retire b", |it| it.code == 0);
    fleet.site.start(&["south", "b"]);
    fleet.write("b", &[(0, 0, 100)]);
    fleet.write_minutes(&NODES, 5..8);
    fleet.assert_sums(&[3; 7]);
}
