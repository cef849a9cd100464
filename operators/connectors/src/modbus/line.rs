//! Requests and their replies, none of which is taken for that of another.

use std::{
    collections::HashMap,
    io,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use jadeflow_flow::Settings;
use rmodbus::{ErrorKind, ModbusProto, client::ModbusRequest};

use super::{
    Span, Table,
    wire::{Port, Wire},
};
use crate::net;

/// No reply is expected to come later than this.
const LATEST_REPLY: Duration = Duration::from_secs(30);
/// With noise on the line, only so much is searched for a reply.
const MAX_NOISE_BYTES: usize = 4096;

/// Why a request has no answer.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The line itself is down.
    #[error("cannot use {0}: {1}")]
    Line(String, io::Error),
    /// The unit has not answered in time, or its gateway says so.
    #[error("no reply within {0:?}")]
    Silent(Duration),
    /// The unit has answered with an exception of this code.
    #[error("exception {0}, {meaning}", meaning = meaning(*.0))]
    Refused(u8),
}

/// The settings `address`, `serial`, `baud`, `parity`, `stop_bits` and `timeout`, and what they open.
pub struct Line {
    wire: Wire,
    timeout: Duration,
    port: Option<Port>,
    transaction: u16,
    /// By unit.
    debts: HashMap<u8, Debt>,
}

/// When an RTU unit last failed to answer a read, and a marker.
#[derive(Clone, Copy, Default)]
struct Debt {
    read: Option<Instant>,
    marker: Option<Instant>,
    /// Whether a marker's late reply may come before the read's. No marker then proves anything.
    is_muddled: bool,
}

impl Line {
    /// Checks its settings, and opens nothing.
    pub fn read(settings: &mut Settings<'_>, folder: &Path) -> Option<Self> {
        let timeout = net::timeout(settings, Duration::from_secs(1));
        let wire = Wire::read(settings, folder)?;
        Some(Self { wire, timeout, port: None, transaction: 0, debts: HashMap::new() })
    }

    pub(super) fn reopened(&self) -> Self {
        Self { wire: self.wire.clone(), port: None, debts: HashMap::new(), ..*self }
    }

    pub(super) fn claim(&self) -> Option<String> {
        self.wire.claim()
    }

    /// Makes sure that a unit has no late reply still to give.
    ///
    /// An RTU reply does not say which request it answers. But a unit answers in order, so once it has
    /// answered a marker, even with an exception, all before is past. That is a request for an `unused` table.
    pub(super) fn settle(&mut self, unit: u8, unused: Option<Table>) -> Result<(), Fault> {
        let debt = self.debts.get(&unit).copied().unwrap_or_default();
        if !may_yet_answer(debt.read) {
            return Ok(());
        }
        let table = unused.filter(|_| !debt.is_muddled).ok_or(Fault::Silent(self.timeout))?;
        match self.ask_again_if_closed(unit, Span { table, start: 0, count: 1 }) {
            Ok(_) | Err(Fault::Refused(_)) => {
                _ = self.debts.insert(unit, Debt { read: None, ..debt })
            }
            Err(fault) => {
                self.debts.insert(unit, Debt { marker: Some(Instant::now()), ..debt });
                return Err(fault);
            }
        }
        Ok(())
    }

    /// Reads registers, or bits as 0 and 1.
    pub fn ask(&mut self, unit: u8, span: Span) -> Result<Vec<u16>, Fault> {
        let outcome = self.ask_again_if_closed(unit, span);
        match outcome {
            Err(Fault::Silent(_)) if !matches!(self.wire, Wire::Tcp(_)) => {
                let marker = self.debts.get(&unit).and_then(|debt| debt.marker);
                let (read, is_muddled) = (Some(Instant::now()), may_yet_answer(marker));
                self.debts.insert(unit, Debt { read, marker, is_muddled });
            }
            Ok(_) | Err(Fault::Refused(_)) => _ = self.debts.remove(&unit),
            Err(_) => {}
        }
        outcome
    }

    fn ask_again_if_closed(&mut self, unit: u8, span: Span) -> Result<Vec<u16>, Fault> {
        // Gateways close a connection that has been idle, which shows only when it is used.
        let is_reused = matches!(self.port, Some(Port::Socket(_)));
        match self.ask_once(unit, span) {
            Err(Fault::Line(..)) if is_reused => self.ask_once(unit, span),
            outcome => outcome,
        }
    }

    fn ask_once(&mut self, unit: u8, span: Span) -> Result<Vec<u16>, Fault> {
        let is_tcp = matches!(self.wire, Wire::Tcp(_));
        let port = self.port.take().map_or_else(|| self.wire.open(self.timeout), Ok);
        let mut port = port.map_err(|cause| Fault::Line(self.wire.name(), cause))?;
        let mut request =
            ModbusRequest::new(unit, if is_tcp { ModbusProto::TcpUdp } else { ModbusProto::Rtu });
        self.transaction = self.transaction.wrapping_add(1);
        request.tr_id = self.transaction;
        let reply = self.exchange(&mut port, &mut request, span);
        let reply = reply.map_err(|cause| Fault::Line(self.wire.name(), cause))?;
        // A silent connection may be one whose other end has gone.
        self.port = Some(port).filter(|port| reply.is_some() || matches!(port, Port::Serial(_)));
        match reply {
            Some(Ok(data)) if span.table.has_bits() => {
                let bit = |at: u16| u16::from(data[usize::from(at / 8)] >> (at % 8) & 1);
                Ok((0..span.count).map(bit).collect())
            }
            Some(Ok(data)) => {
                Ok(data.as_chunks().0.iter().copied().map(u16::from_be_bytes).collect())
            }
            None | Some(Err(0x0A | 0x0B)) => Err(Fault::Silent(self.timeout)),
            Some(Err(code)) => Err(Fault::Refused(code)),
        }
    }

    /// Returns the reply's data or its exception code, if one comes in time.
    fn exchange(
        &self,
        port: &mut Port,
        request: &mut ModbusRequest,
        span: Span,
    ) -> io::Result<Option<Result<Vec<u8>, u8>>> {
        let generate = match span.table {
            Table::Coil => ModbusRequest::generate_get_coils,
            Table::Discrete => ModbusRequest::generate_get_discretes,
            Table::Holding => ModbusRequest::generate_get_holdings,
            Table::Input => ModbusRequest::generate_get_inputs,
        };
        let mut frame = Vec::new();
        generate(request, span.start, span.count, &mut frame).map_err(io::Error::other)?;
        let data_bytes =
            if span.table.has_bits() { span.count.div_ceil(8) } else { 2 * span.count };
        let mut patience = self.timeout;
        if let (Wire::Serial(_, baud, ..), Port::Serial(serial)) = (&self.wire, &*port) {
            // Frames are parted by 3.5 characters of silence, and at least 1.75 ms.
            let character = Duration::from_secs(11) / *baud;
            thread::sleep((character * 7 / 2).max(Duration::from_micros(1750)));
            serial.discard_input_buffer()?;
            patience += character * (13 + u32::from(data_bytes));
        }
        port.send(&frame)?;
        let (deadline, mut heard, mut buffer) = (Instant::now() + patience, Vec::new(), [0; 512]);
        while let Some(left) =
            deadline.checked_duration_since(Instant::now()).filter(|it| !it.is_zero())
            && heard.len() < MAX_NOISE_BYTES
        {
            let count = port.receive(&mut buffer, left)?;
            heard.extend(&buffer[..count]);
            // An adapter may echo the request, which can look like a reply of three bytes.
            let heard = heard
                .strip_prefix(&frame[..])
                .filter(|_| request.proto == ModbusProto::Rtu)
                .unwrap_or(&heard);
            if let Some(reply) = find_reply(heard, request, data_bytes.into()) {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }
}

fn may_yet_answer(given_up: Option<Instant>) -> bool {
    given_up.is_some_and(|then| then.elapsed() < LATEST_REPLY)
}

/// Looks past noise, and past the late replies of other units.
pub(super) fn find_reply(
    heard: &[u8],
    request: &ModbusRequest,
    data_bytes: usize,
) -> Option<Result<Vec<u8>, u8>> {
    let (header, checksum) = if request.proto == ModbusProto::Rtu { (0, 2) } else { (6, 0) };
    let function = request.func as u8;
    (0..heard.len()).find_map(|start| {
        let frame = |data_bytes| heard.get(start..start + header + 3 + data_bytes + checksum);
        match *heard.get(start + header + 1..)?.first_chunk()? {
            [code, length] if code == function && usize::from(length) == data_bytes => {
                Some(Ok(request.parse_slice(frame(data_bytes)?).ok()?.to_vec()))
            }
            [code, exception] if code == function | 0x80 => match request.parse_ok(frame(0)?) {
                Err(ErrorKind::FrameBroken | ErrorKind::FrameCRCError) => None,
                _ => Some(Err(exception)),
            },
            _ => None,
        }
    })
}

fn meaning(exception: u8) -> &'static str {
    match exception {
        1 => "it has no such table",
        2 => "it has no such register; addresses count from 0, so 40001 is holding register 0",
        3 => "it does not give so many registers at once",
        4 => "it has failed",
        6 => "it is busy",
        _ => "which its manual may explain",
    }
}
