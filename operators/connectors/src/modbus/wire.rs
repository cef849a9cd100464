//! A serial line, or a TCP connection.

use std::{
    io::{self, Read, Write},
    net::TcpStream,
    path::{Path, PathBuf, absolute},
    time::Duration,
};

use jadeflow_flow::Settings;
use serial2::{Parity, SerialPort, StopBits};

use crate::net::{Address, bytes_read};

#[derive(Clone)]
pub(super) enum Wire {
    Tcp(Address),
    /// A gateway that passes the serial line's bytes through as they are.
    RtuOverTcp(Address),
    Serial(PathBuf, u32, Parity, StopBits),
}

pub(super) enum Port {
    Socket(TcpStream),
    Serial(SerialPort),
}

impl Wire {
    pub fn read(settings: &mut Settings<'_>, folder: &Path) -> Option<Self> {
        let address = settings.optional::<String>("address");
        let serial = settings.optional::<PathBuf>("serial");
        Some(match (address, serial) {
            (Some(address), None) => {
                let parsed = Address::parse(&address, &[("tcp", 502), ("rtu+tcp", 502)]);
                match settings.check("address", parsed)? {
                    (address, "tcp") => Self::Tcp(address),
                    (address, _) => Self::RtuOverTcp(address),
                }
            }
            (None, Some(device)) => {
                let baud = settings.optional("baud").map_or(9600, std::num::NonZeroU32::get);
                let parity =
                    settings.optional::<String>("parity").map_or(Ok(Parity::None), |name| {
                        Parity::from_str(&name)
                            .map_err(|_| "expected \"none\", \"even\" or \"odd\"")
                    });
                let stop_bits =
                    StopBits::try_from(settings.optional::<u8>("stop_bits").unwrap_or(1));
                let stop_bits =
                    settings.check("stop_bits", stop_bits.map_err(|_| "expected 1 or 2"));
                Self::Serial(
                    folder.join(device),
                    baud,
                    settings.check("parity", parity)?,
                    stop_bits?,
                )
            }
            _ => {
                settings.refuse_table("give either an `address` or a `serial` device");
                return None;
            }
        })
    }

    /// What it leads to, if two masters on that would take each other's replies.
    pub fn claim(&self) -> Option<String> {
        match self {
            Self::Tcp(_) => None,
            Self::RtuOverTcp(address) => Some(address.to_string()),
            Self::Serial(device, ..) => Some(
                device.canonicalize().or_else(|_| absolute(device)).ok()?.display().to_string(),
            ),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Tcp(address) | Self::RtuOverTcp(address) => address.to_string(),
            Self::Serial(device, ..) => device.display().to_string(),
        }
    }

    pub fn open(&self, timeout: Duration) -> io::Result<Port> {
        match self {
            Self::Tcp(address) | Self::RtuOverTcp(address) => {
                address.connect(timeout).map(Port::Socket)
            }
            Self::Serial(device, baud, parity, stop_bits) => {
                let configure = |mut settings: serial2::Settings| {
                    settings.set_raw();
                    settings.set_parity(*parity);
                    settings.set_stop_bits(*stop_bits);
                    settings.set_baud_rate(*baud).map(|()| settings)
                };
                SerialPort::open(device, configure).map(Port::Serial)
            }
        }
    }
}

impl Port {
    pub fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        match self {
            Self::Socket(socket) => socket.write_all(frame),
            Self::Serial(serial) => serial.write_all(frame),
        }
    }

    pub fn receive(&mut self, buffer: &mut [u8], timeout: Duration) -> io::Result<usize> {
        bytes_read(match self {
            Self::Socket(it) => it.set_read_timeout(Some(timeout)).and_then(|()| it.read(buffer)),
            Self::Serial(it) => it.set_read_timeout(timeout).and_then(|()| it.read(buffer)),
        })
    }
}
