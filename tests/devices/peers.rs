//! Programs that we did not write, each on a port of its own.

use std::{
    env,
    fs::File,
    io::Write,
    net::TcpStream,
    process::{Child, Command, Stdio},
};

use jadeflow::contract::Rig;
use serde_json::Value;

use crate::{
    support::{Site, eventually, free_address},
    writes::post,
};

/// A server, which ends with this. It logs to `log` in its folder.
pub struct Peer {
    pub folder: Site,
    pub address: String,
    pub line: Vec<String>,
    /// What it prints once it serves. With none, its port says so.
    greeting: Option<&'static str>,
    child: Option<Child>,
}

impl Peer {
    fn new(line: &[&str]) -> Self {
        let line = line.iter().map(|word| (*word).to_owned()).collect();
        Self { folder: Site::empty(), address: free_address(), line, greeting: None, child: None }
    }

    pub fn port(&self) -> &str {
        self.address.rsplit(':').next().unwrap()
    }

    /// A mosquitto that has not started, with the settings that the manual gives and these.
    pub fn broker(settings: &str) -> Self {
        let broker = Self::new(&["mosquitto", "-c", "config"]);
        let manual = include_str!("../../docs/devices.md").split("```");
        let advised = String::from_iter(manual.filter_map(|block| block.strip_prefix("conf")));
        let (port, folder) = (broker.port(), broker.folder.path(""));
        let own =
            format!("user root\npersistence_location {}\nallow_anonymous true", folder.display());
        broker
            .folder
            .write("config", &format!("{advised}\n{own}\nlistener {port} 127.0.0.1\n{settings}\n"));
        broker
    }

    pub fn influxdb() -> Self {
        let server = Self::new(&["influxd", "-config", "config"]);
        let (address, backups) = (&server.address, free_address());
        let config = format!(
            "reporting-enabled = false\nbind-address = '{backups}'\n[meta]\ndir = 'meta'\n\
             [data]\ndir = 'data'\nwal-dir = 'wal'\n[monitor]\nstore-enabled = false\n\
             [http]\nbind-address = '{address}'\n"
        );
        server.folder.write("config", &config);
        let server = server.started();
        server.influxql("CREATE+DATABASE+town");
        server
    }

    /// Meters of pymodbus, whose every `nth` reply is 0.5 s late. Returns how a feed reaches them too.
    pub fn meters(kind: &str, nth: u32) -> (Self, String) {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/modbus_meters.py");
        let python = env::var("JADEFLOW_TEST_PYTHON").unwrap();
        let mut meters = Self::new(&[&python, script, kind]);
        let link = meters.folder.path("tty").display().to_string();
        let (place, setting) = match kind {
            "serial" => (link.clone(), format!("serial = '{link}'")),
            _ => (meters.port().to_owned(), format!("address = '{kind}://{}'", meters.address)),
        };
        meters.line.extend([place, nth.to_string(), "0.5".to_owned(), "111".to_owned()]);
        meters.greeting = Some("ready");
        (meters.started(), setting)
    }

    pub fn started(mut self) -> Self {
        self.start();
        self
    }

    /// One of mosquitto's clients.
    pub fn client(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(["-h", "127.0.0.1", "-p", self.port(), "-q", "1"]).args(arguments);
        command.current_dir(self.folder.path(""));
        command
    }

    /// Returns once the broker has acknowledged it.
    pub fn publish(&self, topic: &str, payload: impl AsRef<[u8]>, options: &[&str]) {
        let mut client = self.client("mosquitto_pub", &["-t", topic]);
        let mode = if options.contains(&"-l") { None } else { Some("-s") };
        let mut client = client.args(options).args(mode).stdin(Stdio::piped()).spawn().unwrap();
        client.stdin.take().unwrap().write_all(payload.as_ref()).unwrap();
        assert!(client.wait().unwrap().success());
    }

    /// The rows of InfluxDB's answer.
    pub fn influxql(&self, query: &str) -> Vec<Value> {
        let ask = || post(&self.address, &format!("/query?db=town&q={query}"), "", b"");
        let (_, answer) = eventually(|| ask().map_err(|cause| cause.to_string()));
        let json = &answer[answer.find('{').unwrap()..=answer.rfind('}').unwrap()];
        let rows =
            &serde_json::from_str::<Value>(json).unwrap()["results"][0]["series"][0]["values"];
        rows.as_array().cloned().unwrap_or_default()
    }
}

impl Rig for Peer {
    /// With SIGTERM, so that it saves what it has.
    fn stop(&mut self) {
        let mut child = self.child.take().unwrap();
        Command::new("sh").args(["-c", &format!("kill {}", child.id())]).status().unwrap();
        child.wait().unwrap();
    }

    fn start(&mut self) {
        let log = File::create(self.folder.path("log")).unwrap();
        let mut command = Command::new(&self.line[0]);
        command.args(&self.line[1..]).current_dir(self.folder.path(""));
        self.child = Some(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        eventually(|| {
            let log = self.folder.read("log");
            let is_up = self
                .greeting
                .map_or_else(|| TcpStream::connect(&self.address).is_ok(), |it| log.contains(it));
            is_up.then_some(()).ok_or(log)
        });
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        _ = self.child.as_mut().map(|child| child.kill().and_then(|()| child.wait()));
    }
}
