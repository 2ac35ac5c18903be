# yaml-language-server: $schema=../../config.schema.json
# Key-Write against its redundancy, for postcards of 4 bytes and paths of 20, as in the DTA paper.
#   rocegen lab --config keywrite.yaml -- rocegen bench --config keywrite.yaml --output keywrite.json
version: 1
collector: 192.0.2.2
label: Key-Write
primitive: keywrite
trial: 200ms
repeat: 3
sweep:
  size: [4, 20]
  redundancy: [1, 2, 3, 4]
