"""Prints how many Key-Write frames a second scapy's RoCE layer builds."""
import struct
import time
import zlib

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

frame = (Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02") / IP(src="192.0.2.1", dst="192.0.2.2", flags="DF")
         / UDP(sport=49152, dport=4791, chksum=0) / BTH(opcode=10, dqpn=17) / bytes(24))
bth, count, start = frame[BTH], 0, time.perf_counter()
while time.perf_counter() - start < 0.25:
    key = struct.pack("<I", count // 2)
    slot = zlib.crc32(key + bytes([count % 2])) % (1 << 20)
    bth.psn = count
    bth.payload.load = struct.pack(">QII", 8 * slot, 1, 8) + struct.pack("<I", zlib.crc32(key)) + key[::-1]
    assert len(bytes(frame)) == 82
    count += 1
print(count / (time.perf_counter() - start))
