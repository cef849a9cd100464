//! A web server that gives set answers, and keeps the requests that it took.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, Weak},
    thread,
};

use jadeflow::contract::Rig;

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    answer: (u16, String),
    is_down: bool,
    taken: Vec<Request>,
}

#[derive(Debug, Clone)]
pub struct Request {
    /// The request line and the headers.
    pub head: String,
    pub body: String,
}

impl Server {
    /// It refuses a body that has `poison` in it, and never answers at `/hang`.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state =
            Arc::new(Mutex::new(State { answer: (200, String::new()), ..State::default() }));
        let shared = Arc::downgrade(&state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| shared.strong_count() > 0) {
                let shared = shared.clone();
                thread::spawn(move || serve(stream, &shared));
            }
        });
        Self { url, state }
    }

    pub fn answer(&self, status: u16, body: &str) {
        self.state.lock().unwrap().answer = (status, body.to_owned());
    }

    /// The requests that it has answered with 200.
    pub fn taken(&self) -> Vec<Request> {
        self.state.lock().unwrap().taken.clone()
    }
}

impl Rig for Server {
    fn stop(&mut self) {
        self.state.lock().unwrap().is_down = true;
    }

    fn start(&mut self) {
        self.state.lock().unwrap().is_down = false;
    }
}

fn serve(stream: TcpStream, state: &Weak<Mutex<State>>) -> io::Result<()> {
    let (mut reader, mut head, mut body) = (BufReader::new(&stream), String::new(), String::new());
    while reader.read_line(&mut head)? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let length = if head.contains(" /hang") { u64::MAX } else { length.unwrap_or(0) };
    reader.take(length).read_to_string(&mut body)?;
    let Some(state) = state.upgrade().filter(|_| length < u64::MAX) else { return Ok(()) };
    let mut state = state.lock().unwrap();
    let (status, answer) =
        if body.contains("poison") { (400, String::new()) } else { state.answer.clone() };
    if state.is_down {
        return Ok(());
    }
    state.taken.extend((status == 200).then_some(Request { head, body }));
    let head =
        format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}", answer.len());
    (&stream).write_all(format!("{head}\r\n\r\n{answer}").as_bytes())
}
