version: "2"
run:
  tests: true
linters:
  default: standard
  enable: [depguard, errorlint, misspell, unconvert, copyloopvar, revive, nolintlint]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    revive:
      rules: [{name: exported, arguments: [disableStutteringCheck]}, {name: package-comments}, {name: context-as-argument}, {name: error-return}]
    depguard:
      # Imports run one way: cmd → sender, collector → endpoint, dta → cm, rc → roce, and endpoint → datapath.
      rules:
        datapath:
          files: ["**/datapath/**", "!$test"]
          deny:
            - {pkg: github.com/rocegen/rocegen/roce, desc: the datapath moves bytes and knows no protocol}
            - {pkg: github.com/rocegen/rocegen/internal/roce, desc: the datapath moves bytes and knows no protocol}
            - {pkg: github.com/rocegen/rocegen/internal/bench, desc: imports run one way}
        machines:
          files: ["**/cm/*.go", "**/rc/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/rocegen/rocegen/roce$, github.com/rocegen/rocegen/internal/stamp, github.com/rocegen/rocegen/internal/clock]
        wire:
          files: ["**/roce/*.go", "**/stamp/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/rocegen/rocegen/roce$, github.com/rocegen/rocegen/internal/crc, github.com/rocegen/rocegen/internal/simd]
        core:
          files: ["**/endpoint/*.go", "**/dta/**", "!$test"]
          deny:
            - {pkg: github.com/rocegen/rocegen/internal/bench, desc: imports run one way}
            - {pkg: github.com/rocegen/rocegen/internal/sender, desc: imports run one way}
            - {pkg: github.com/rocegen/rocegen/internal/collector, desc: imports run one way}
            - {pkg: github.com/rocegen/rocegen/internal/station, desc: imports run one way}
  exclusions:
    rules:
      # Deferred closes are of things that were only read, or whose writes were checked.
      - {linters: [errcheck], source: 'defer .*(\.Close\(\)|os\.RemoveAll)'}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
