"""Two pymodbus meters, behind a line that logs requests and can make replies late.

Usage: modbus_meters.py tcp|rtu+tcp|serial PORT_OR_LINK EVERY_NTH_LATE SECONDS_LATE FIRST_VALUE
"""

import asyncio
import logging
import os
import socket
import struct
import sys
import threading
import time
import tty

from pymodbus import FramerType
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

KIND, PLACE = sys.argv[1:3]
NTH_LATE, LATENESS, FIRST = int(sys.argv[3]), float(sys.argv[4]), int(sys.argv[5])
HEADER = 6 if KIND == "tcp" else 0


def meter(unit: int) -> SimDevice:
    def words(address: int, *values: int) -> SimData:
        return SimData(address, values=list(values), datatype=DataType.REGISTERS)

    high, low = struct.unpack(">HH", struct.pack(">f", 230.1))
    swapped = struct.unpack("<HH", struct.pack(">f", 230.1))
    wide = struct.unpack(">HHHH", struct.pack(">q", -5_000_000_000))
    holding = [
        words(0, FIRST * unit, 0xFFFE, 0xFFFF, 2301),
        words(10, high, low, low, high, *swapped, *reversed(swapped), *wide),
        words(100, 222 * unit),
    ]
    bits = [SimData(0, values=[False, True] * 8, datatype=DataType.BITS)]
    return SimDevice(unit, (bits, bits, holding, [words(0, 7)]))


def terminal() -> tuple[int, str]:
    master, slave = os.openpty()
    tty.setraw(slave)
    return master, os.ttyname(slave)


def relay(client: int, server: int, replies: list[int]) -> None:
    """One request at a time, as on a serial line. Only units 1 and 2 are there."""
    size = 12 if HEADER else 8
    request = b""
    while more := os.read(client, size - len(request)):
        request += more
        if len(request) < size:
            continue
        unit, table, start, count = struct.unpack_from(">BBHH", request, HEADER)
        print(unit, table, start, count, flush=True)
        if unit in (1, 2):
            os.write(server, request)
            reply = os.read(server, 512)
            replies[0] += 1
            if NTH_LATE and replies[0] % NTH_LATE == 0:
                time.sleep(LATENESS)
            os.write(client, reply)
        request = b""


def relay_sockets(server: tuple[str, int]) -> None:
    replies = [0]
    with socket.create_server(("127.0.0.1", int(PLACE))) as listener:
        print("ready", flush=True)
        while True:
            with listener.accept()[0] as near, socket.create_connection(server) as far:
                try:
                    relay(near.fileno(), far.fileno(), replies)
                except ConnectionError:
                    continue


async def main() -> None:
    logging.disable()
    meters = [meter(1), meter(2)]
    if KIND == "serial":
        (near, link), (far, port) = terminal(), terminal()
        await ModbusSerialServer(meters, port=port).serve_forever(background=True)
        os.symlink(link, PLACE + ".new")
        os.replace(PLACE + ".new", PLACE)
        print("ready", flush=True)
        threading.Thread(target=relay, args=(near, far, [0]), daemon=True).start()
    else:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = probe.getsockname()
        framer = FramerType.SOCKET if HEADER else FramerType.RTU
        server = ModbusTcpServer(meters, framer=framer, address=address)
        await server.serve_forever(background=True)
        threading.Thread(target=relay_sockets, args=(address,), daemon=True).start()
    await asyncio.sleep(600)


asyncio.run(main())
