//! A disk that can fill up or lose power.

use std::{fs, path::PathBuf, process::Command};

use super::Fleet;

/// A host's folder, on an ext4 file system of its own.
pub struct Volume {
    image: PathBuf,
    pub folder: PathBuf,
}

impl Volume {
    pub(super) fn new(fleet: &Fleet, host: &str, size: &str) -> Self {
        let image = tempfile::NamedTempFile::new().unwrap().into_temp_path().keep().unwrap();
        let disk = Self { image, folder: fleet.site.path(&format!(".jadeflow/hosts/{host}")) };
        disk.run(&format!(
            r#"mkdir -p "$2" && mkfs.ext4 -q "$1" {size} && mount -o loop "$1" "$2""#
        ));
        disk
    }

    /// Stops the file system without writing out its cache or its journal, and mounts it again.
    pub fn lose_power(&self) {
        let canary = self.folder.join("unsynced");
        fs::write(&canary, "this was never synced").unwrap();
        self.run(r#"xfs_io -x -c shutdown "$2" && umount "$2" && mount -o loop "$1" "$2""#);
        assert_eq!(fs::read_to_string(canary).unwrap_or_default(), "", "the cut discarded nothing");
    }

    fn run(&self, script: &str) {
        let done = Command::new("sh")
            .args(["-c", script, "sh"])
            .args([&self.image, &self.folder])
            .output();
        assert!(done.as_ref().unwrap().status.success(), "{script}: {done:?}");
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        _ = Command::new("umount").arg("--lazy").arg(&self.folder).status();
        _ = fs::remove_file(&self.image);
        _ = self.folder.ancestors().nth(3).map(fs::remove_dir_all);
    }
}
