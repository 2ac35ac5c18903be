# yaml-language-server: $schema=../../config.schema.json
# What the program of a ring collector consumes. The lab's collector reads this file too.
#   rocegen lab --config ring.yaml -- rocegen bench --config ring.yaml --output ring.json
version: 1
collector: 192.0.2.2
label: ring
record:
  - time: le64=now
  - seq: le64=seq
  - flow: be32=key
  - sum: le32=crc32
ring: {offset: 128, slots: 1024, tail: le64@0, head: le64@64}
batch: 8
trial: 200ms
commands:
  lab:
    collect: --config ring.yaml
  collect:
    consume-rate: 20k
