//! Rolling a fleet out, and who may do what in it.

mod certificates;
mod impostors;
mod limits;
mod rollout;

use crate::support::Site;

const HOSTS: [&str; 4] = ["cloud", "north", "school", "bakery"];

impl Site {
    /// Makes a host's bundle from a topology, and runs it with a state folder of its own.
    fn roll_out(&mut self, topology: &str, host: &str) {
        self.run(&format!("bundle {host} -t {topology}")).succeeded();
        self.spawn(host, &format!("up --bundle {host}.bundle --state {host}.state"));
    }

    fn rolled_out(mut self) -> Self {
        HOSTS.into_iter().for_each(|host| self.roll_out("topology.toml", host));
        self.run("certs").succeeded();
        self.until_sum(36);
        self
    }

    #[track_caller]
    fn until_sum(&self, sum: u32) {
        self.until("query power --format json", |it| {
            it.code == 0 && it.json()["rows"][0]["sum"] == sum
        });
    }

    /// How often a host has started in its process.
    fn starts(&self, log: &str, host: &str) -> usize {
        self.read(&format!("{log}.log")).matches(&format!("host {host} is up")).count()
    }
}
