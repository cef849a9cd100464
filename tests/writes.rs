//! The InfluxDB-compatible endpoint.

use std::{
    io::{self, Read, Write},
    net::TcpStream,
    process::Command,
    thread,
};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::support::{Site, assert_mentions, eventually, free_address};

pub const TOKEN: &str = "Authorization: Token s3cret\r\n";
const LIMIT: usize = 16 << 20;

/// One host, `edge`, whose node `school` keeps the `watts` of `power` by `meter`.
pub struct Edge {
    pub site: Site,
    pub address: String,
}

impl Edge {
    /// `more` goes at the end of the host's table.
    pub fn new(more: &str) -> Self {
        let (site, address) = (Site::empty(), free_address());
        let topology = format!(
            "master.host = 'edge'\nclusters.north.host = 'edge'\n\
             [nodes.school]\nhost = 'edge'\ncluster = 'north'\narea = 'hill'\n\
             [nodes.school.sensors.power]\nshare_keys = true\n\
             source = {{ type = 'influx', measurement = 'power', field = 'watts', key = 'meter' }}\n\
             [hosts.edge]\naddress = '{address}'\nhttp = '{address}'\ntoken = 's3cret'\n{more}"
        );
        site.write("topology.toml", &topology);
        site.run("certs").succeeded();
        Self { site, address }
    }

    pub fn started(mut self) -> Self {
        self.site.start(&["edge"]);
        eventually(|| post(&self.address, "/write", TOKEN, b"").map_err(|cause| cause.to_string()));
        self
    }

    pub fn post(&self, target: &str, headers: &str, body: impl AsRef<[u8]>) -> (u16, String) {
        post(&self.address, target, headers, body.as_ref()).unwrap()
    }

    /// Writes lines whose times are in seconds, and returns the status.
    pub fn write(&self, lines: &str) -> u16 {
        self.post("/api/v2/write?precision=s", TOKEN, lines).0
    }

    pub fn totals(&self) -> Value {
        self.site.whole_answer("power --agg count,sum")[0].take()
    }
}

/// The status and the body of the reply. Each of `headers` ends in CRLF.
pub fn post(address: &str, target: &str, headers: &str, body: &[u8]) -> io::Result<(u16, String)> {
    let mut stream = begin(address, target, headers, body.len())?;
    stream.write_all(body)?;
    reply(stream)
}

fn begin(address: &str, target: &str, headers: &str, length: usize) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect(address)?;
    let head = format!("Host: {address}\r\nConnection: close\r\nContent-Length: {length}");
    stream.write_all(format!("POST {target} HTTP/1.1\r\n{head}\r\n{headers}\r\n").as_bytes())?;
    Ok(stream)
}

fn reply(mut stream: TcpStream) -> io::Result<(u16, String)> {
    let mut text = String::new();
    stream.read_to_string(&mut text)?;
    let (head, body) = text.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok((head["HTTP/1.1 ".len()..][..3].parse().unwrap(), body.to_owned()))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn acknowledged_writes_survive_a_kill_and_count_once_when_sent_again() {
    let mut edge = Edge::new("").started();
    let send_all = |edge: &Edge| {
        let send = |meter| {
            let line = |time| format!("power,meter={meter} watts=2 {time}");
            (0..25).for_each(|time| assert_eq!(edge.write(&line(time)), 204));
        };
        thread::scope(|scope| (0..8).for_each(|meter| _ = scope.spawn(move || send(meter))));
    };
    send_all(&edge);
    edge.site.kill("edge");
    let edge = edge.started();
    assert_eq!(edge.totals(), json!({ "count": 200, "sum": 400 }));
    send_all(&edge);
    assert_eq!(edge.totals(), json!({ "count": 200, "sum": 400 }));
}

#[test]
fn a_write_needs_the_token_which_is_never_logged() {
    let mut edge = Edge::new("");
    edge.site.log_filter = "trace";
    let edge = edge.started();
    let attempts = [
        ("/write?db=x", "", 401),
        ("/write?p=s3cre", "", 401),
        ("/api/v2/write", "Authorization: Token s3cret2\r\n", 401),
        ("/query?q=CREATE+DATABASE+x", "", 401),
        ("/api/v2/write?bucket=x&org=y", TOKEN, 204),
        ("/write?u=me&p=s3cret", "", 204),
        ("/write", "Authorization: Basic bWU6czNjcmV0\r\n", 204),
        ("/query?q=CREATE+DATABASE+x", TOKEN, 200),
    ];
    for (time, (target, headers, status)) in attempts.into_iter().enumerate() {
        let line = format!("power,meter=a watts=1 {time}");
        assert_eq!(edge.post(target, headers, line).0, status, "{target} {headers}");
    }
    assert_eq!(edge.totals()["count"], 3);
    assert!(!edge.site.read("edge.log").contains("s3cret"));

    edge.site.edit("topology.toml", "token = 's3cret'", "");
    edge.site.run("check").assert_refused(2, &["topology.toml:", "needs `http`", "`token`"]);
}

#[test]
fn a_malformed_line_is_kept_as_a_reject_and_the_others_are_stored() {
    let edge = Edge::new("").started();
    let lines = "power,meter=a watts=1 1\npower,meter=a watts=oops 2\ncpu idle=9 2\n\
                 power,meter=a watts=2 3";
    let (status, reply) =
        edge.post("/write", &format!("{TOKEN}Content-Encoding: gzip\r\n"), gzip(lines));
    assert_eq!(status, 400);
    assert_mentions(&reply, &["partial write", "watts=oops", "line 2", "dropped=1"]);
    assert_eq!(edge.totals(), json!({ "count": 2, "sum": 3 }));
    assert_mentions(&edge.site.run("status").stderr, &["rejected line 2", "no number"]);
    edge.site.logged("edge", "no sensor takes lines such as \"cpu idle=9 2\"");
    assert_eq!(edge.write("powr,meter=a watts=1 4"), 400);
}

#[test]
fn overload_gets_503_and_a_write_past_a_limit_is_refused() {
    let edge = Edge::new("").started();
    let packed = format!("{TOKEN}Content-Encoding: gzip\r\n");
    assert_eq!(reply(begin(&edge.address, "/write", TOKEN, LIMIT + 1).unwrap()).unwrap().0, 413);
    assert_eq!(edge.post("/write", &packed, gzip(&"\n".repeat(LIMIT + 1))).0, 413);
    assert_eq!(edge.post("/write", &packed, "power,meter=a watts=1").0, 400);
    assert_eq!(edge.post("/write?precision=d", TOKEN, "").0, 400);

    let stall = |_| {
        let expecting = format!("{TOKEN}Expect: 100-continue\r\n");
        let mut stream = begin(&edge.address, "/write", &expecting, LIMIT).unwrap();
        stream.read_exact(&mut [0; "HTTP/1.1 100".len()]).unwrap();
        stream
    };
    let stalled = [(); 4].map(stall);
    assert_eq!(edge.write(""), 503);
    drop(stalled);
    eventually(|| (edge.write("") == 204).then_some(()).ok_or("still refused".to_owned()));
}

#[test]
#[ignore = "needs JADEFLOW_TEST_PYTHON, with influxdb and influxdb-client"]
fn the_official_python_clients_can_write() {
    let edge = Edge::new("").started();
    let mut python = Command::new(std::env::var("JADEFLOW_TEST_PYTHON").unwrap());
    python.args(["-c", include_str!("influx_clients.py"), &edge.address, "s3cret"]);
    assert!(python.status().unwrap().success());
    let rows = edge.site.whole_answer("power --by key --agg count,sum,time_of_max");
    let row = |key: &str, count: u32| {
        let time = "2024-01-01T06:00:00Z";
        json!({ "key": key, "count": count, "sum": count * (count + 1) / 2, "time_of_max": time })
    };
    assert_eq!(rows, json!([row("one, a=b", 6), row("two, a=b", 4)]));
}
