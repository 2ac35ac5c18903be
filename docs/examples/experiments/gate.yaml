# yaml-language-server: $schema=../../config.schema.json
# A gate for CI: the exit status is 1 unless the collector takes 2,000 reports a second.
#   rocegen lab --config gate.yaml -- rocegen bench --config gate.yaml --output gate.json
version: 1
collector: 192.0.2.2
label: gate
trial: 200ms
min-rate: 2k/s
commands:
  lab:
    # This stands in for your collector. Replace it with `guest: ./your-collector`.
    collect: --max-rate 10k
