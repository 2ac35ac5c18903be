# yaml-language-server: $schema=../../config.schema.json
# Whole paths a second against the flows that are on their way at once, for three caches, as in the DTA paper.
#   rocegen lab --config postcards.yaml -- rocegen bench --config postcards.yaml --output postcards.json
version: 1
collector: 192.0.2.2
label: Postcarding
primitive: postcard
trial: 200ms
repeat: 3
sweep:
  cache: [8Ki, 16Ki, 32Ki]
  interleave: [1, 100, 1k, 5k, 10k]
