use std::{
    collections::BTreeMap,
    fs::{self, File},
    net::{Ipv4Addr, UdpSocket},
    path::PathBuf,
    process::{self, Child, Command},
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

/// A folder to run commands in, and the hosts that were started there. They end with it.
pub struct Site {
    hosts: BTreeMap<String, Child>,
    folder: TempDir,
    pub log_filter: &'static str,
    /// The binary that runs commands and hosts.
    pub program: &'static str,
    /// The network namespace in which they are started from now on.
    pub namespace: Option<String>,
    /// What hosts find in their environment.
    pub host_variables: Vec<(&'static str, String)>,
}

/// What a command left behind.
#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Site {
    pub fn empty() -> Self {
        Self {
            hosts: BTreeMap::new(),
            folder: TempDir::new().unwrap(),
            log_filter: "info",
            program: env!("CARGO_BIN_EXE_jadeflow"),
            namespace: None,
            host_variables: Vec::new(),
        }
    }

    /// A master, the cluster `north`, and two nodes. `power` sums to 6 on the hill and 30 in the port.
    pub fn with_two_nodes(more_topology: &str) -> Self {
        let site = Self::empty();
        let mut topology = format!(
            "name = 'test'\n[master]\nhost = 'cloud'\n[clusters.north]\nhost = 'north'\n\
             [hosts.cloud]\naddress = '{}'\n[hosts.north]\naddress = '{}'\n",
            free_address(),
            free_address()
        );
        for (node, area, values) in [("school", "hill", [1, 2, 3]), ("bakery", "port", [5, 10, 15])]
        {
            let rows = values.iter().zip(0..).map(|(v, h)| format!("2024-01-01T0{h}:00:00Z,{v}\n"));
            site.write(&format!("{node}.csv"), &format!("ts,kw\n{}", String::from_iter(rows)));
            topology += &format!(
                "[hosts.{node}]\n[nodes.{node}]\nhost = '{node}'\ncluster = 'north'\n\
                 area = 'north/{area}'\n[nodes.{node}.sensors.power]\nunit = 'kW'\n\
                 source = {{ type = 'file', path = '{node}.csv' }}\n"
            );
        }
        site.write("topology.toml", &(topology + more_topology));
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Replaces each `old` in a file.
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        self.write(name, &self.read(name).replace(old, new));
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into_owned()
    }

    /// The names of its files, in order.
    pub fn files(&self) -> Vec<String> {
        let names = fs::read_dir(&self.folder).unwrap().map(|file| file.unwrap().file_name());
        let mut names = Vec::from_iter(names.map(|name| name.into_string().unwrap()));
        names.sort();
        names
    }

    /// Runs a command, whose arguments are parted by spaces, to its end. A no-break space stands
    /// for one inside an argument.
    pub fn run(&self, arguments: &str) -> Outcome {
        self.run_with(arguments, |command| command)
    }

    /// As [`Self::run`], once `adjust` has given the command more.
    pub fn run_with(
        &self,
        arguments: &str,
        adjust: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Outcome {
        let output = adjust(&mut self.command(arguments)).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let code = output.status.code().unwrap();
        Outcome { code, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Starts each host in a process of its own, which logs to `HOST.log`.
    pub fn start(&mut self, hosts: &[&str]) {
        for host in hosts {
            self.spawn(host, &format!("up --host {host}"));
        }
    }

    pub fn spawn(&mut self, name: &str, arguments: &str) {
        let log = File::options().create(true).append(true).open(self.path(&format!("{name}.log")));
        let mut command = self.command(arguments);
        command.envs(self.host_variables.clone());
        let child = command.env("JADEFLOW_LOG", self.log_filter).stderr(log.unwrap()).spawn();
        assert!(self.hosts.insert(name.to_owned(), child.unwrap()).is_none());
    }

    /// Ends a host with SIGKILL.
    pub fn kill(&mut self, host: &str) {
        let mut child = self.hosts.remove(host).unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
    }

    /// Ends a host with SIGTERM, and checks that it stops in good order.
    #[track_caller]
    pub fn terminate(&mut self, host: &str) {
        assert_eq!(self.signal(host, "TERM"), Some(0));
    }

    /// Returns the exit code.
    fn signal(&mut self, name: &str, signal: &str) -> Option<i32> {
        let mut child = self.hosts.remove(name).unwrap();
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} {}", child.id())])
            .status()
            .unwrap();
        child.wait().unwrap().code()
    }

    /// Starts a command, and presses Ctrl-C once it has begun a file. Checks that the file goes.
    #[track_caller]
    pub fn assert_cleans_up_when_interrupted(&mut self, arguments: &str) {
        let draft =
            |site: &Self| site.files().into_iter().find(|name| name.starts_with(".jadeflow-"));
        self.spawn("writer", arguments);
        eventually(|| draft(self).ok_or(self.read("writer.log")));
        assert_eq!((self.signal("writer", "INT"), draft(self)), (Some(1), None));
    }

    /// Repeats a command until its outcome is as `wanted`.
    #[track_caller]
    pub fn until(&self, arguments: &str, wanted: impl Fn(&Outcome) -> bool) -> Outcome {
        eventually(|| {
            let outcome = self.run(arguments);
            if wanted(&outcome) { Ok(outcome) } else { Err(format!("{outcome:?}")) }
        })
    }

    /// The rows of a query, once its answer is whole.
    #[track_caller]
    pub fn whole_answer(&self, query: &str) -> Value {
        self.until(&format!("query {query} --format json"), |o| o.code == 0).json()["rows"].take()
    }

    /// The first line of a host's log that has `part`, once there is one.
    #[track_caller]
    pub fn logged(&self, host: &str, part: &str) -> String {
        eventually(|| {
            let log = self.read(&format!("{host}.log"));
            log.lines().find(|line| line.contains(part)).map(String::from).ok_or(log.clone())
        })
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(self.program);
        if let Some(namespace) = &self.namespace {
            command = Command::new("ip");
            command.args(["netns", "exec", namespace, self.program]);
        }
        let arguments = arguments.split(' ').map(|argument| argument.replace('\u{a0}', " "));
        command.args(arguments).current_dir(&self.folder).env_remove("JADEFLOW_LOG");
        command
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        for child in self.hosts.values_mut() {
            _ = child.kill().and_then(|()| child.wait());
        }
    }
}

impl Outcome {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, 0, "{self:?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON in {self:?}"))
    }

    /// Checks for a refusal in one line that has each of `parts`.
    #[track_caller]
    pub fn assert_refused(&self, code: i32, parts: &[&str]) {
        assert_eq!((self.code, self.stderr.lines().count()), (code, 1), "{self:?}");
        assert_mentions(&self.stderr, parts);
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

/// A loopback address whose port lies below those that the kernel hands out, so that it stays free
/// while its host is down.
pub fn free_address() -> String {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let candidates = std::iter::repeat_with(|| {
        10_000 + (process::id() % 100 * 100 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 10_000
    });
    let bind = |port| UdpSocket::bind((Ipv4Addr::LOCALHOST, port as u16)).ok();
    candidates.take(10_000).find_map(bind).unwrap().local_addr().unwrap().to_string()
}

/// The limit only keeps a broken build from hanging.
#[track_caller]
pub fn eventually<T>(attempt: impl Fn() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) if started.elapsed() > Duration::from_secs(180) => panic!("stuck at {last}"),
            Err(_) => thread::sleep(Duration::from_millis(100)),
        }
    }
}
