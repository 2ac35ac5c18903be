# yaml-language-server: $schema=../../config.schema.json
# Append against its batch size, for a short list and a long one, as in the DTA paper.
#   rocegen lab --config append.yaml -- rocegen bench --config append.yaml --output append.json
version: 1
collector: 192.0.2.2
label: Append
primitive: append
trial: 200ms
repeat: 3
sweep:
  region-len: [1Mi, 64Mi]
  batch: [1, 2, 4, 8, 16]
commands:
  lab:
    collect: --slots 16Mi --lists 1
