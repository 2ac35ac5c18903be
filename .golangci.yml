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
      # Imports run one way, as the table in docs/architecture.md lists the packages.
      rules:
        commands:
          files: ["**/cmd/**", "!$test"]
          deny:
            - {pkg: github.com/rocegen/rocegen/internal/sender, desc: commands go through the root package}
            - {pkg: github.com/rocegen/rocegen/internal/collector, desc: commands go through the root package}
            - {pkg: github.com/rocegen/rocegen/internal/endpoint, desc: commands go through the root package}
            - {pkg: github.com/rocegen/rocegen/internal/rc, desc: commands go through the root package}
        # Each of the next rules keeps one layer from those below it, so its files are all but the layers above.
        root:
          files: ["**/internal/**", "**/datapath/**", "**/scenario/*.go", "**/roce/**", "!**/cmd/**", "!**/e2e/**", "!$test"]
          deny:
            - {pkg: github.com/rocegen/rocegen$, desc: imports run one way}
        jobs:
          files: ["**/internal/**", "**/datapath/**", "!$test", "!**/{cmd,bench,e2e,translator,reporter,check,expect}/**"]
          deny:
            - {pkg: github.com/rocegen/rocegen/internal/translator, desc: imports run one way}
            - {pkg: github.com/rocegen/rocegen/internal/reporter, desc: imports run one way}
            - {pkg: github.com/rocegen/rocegen/internal/check, desc: imports run one way}
            - {pkg: github.com/rocegen/rocegen/internal/expect, desc: imports run one way}
        ends:
          files: ["**/internal/**", "**/datapath/**", "!$test", "!**/{cmd,bench,e2e,translator,reporter,check,expect,sender,collector}/**"]
          deny:
            - {pkg: github.com/rocegen/rocegen/internal/sender, desc: imports run one way}
            - {pkg: github.com/rocegen/rocegen/internal/collector, desc: imports run one way}
        connectors:
          files: ["**/internal/**", "**/datapath/**", "!$test", "!**/{cmd,bench,e2e,translator,reporter,check,expect,analyze,sender,collector,connect,verify}/**"]
          deny:
            - {pkg: github.com/rocegen/rocegen/internal/connect, desc: imports run one way}
            - {pkg: github.com/rocegen/rocegen/internal/verify, desc: imports run one way}
        node:
          files: ["**/internal/**", "**/datapath/**", "!$test", "!**/{cmd,bench,e2e,translator,reporter,check,expect,analyze,sender,collector,connect,verify,node}/**"]
          deny:
            - {pkg: github.com/rocegen/rocegen/internal/node, desc: imports run one way}
        scenario:
          files: ["**/scenario/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/rocegen/rocegen/datapath, github.com/rocegen/rocegen/roce$]
        datapath:
          files: ["**/datapath/**", "**/internal/host/**", "!$test"]
          deny:
            - {pkg: github.com/rocegen/rocegen/roce, desc: the datapath moves bytes and knows no protocol}
            - {pkg: github.com/rocegen/rocegen/internal/cm, desc: the datapath moves bytes and knows no protocol}
            - {pkg: github.com/rocegen/rocegen/internal/rc, desc: the datapath moves bytes and knows no protocol}
            - {pkg: github.com/rocegen/rocegen/internal/dta, desc: the datapath moves bytes and knows no protocol}
        facts:
          files: ["**/datapath/**", "!$test"]
          deny:
            - {pkg: github.com/rocegen/rocegen/internal/option, desc: the datapath states facts and names no option}
            - {pkg: github.com/rocegen/rocegen/scenario, desc: imports run one way}
        machines:
          files: ["**/cm/*.go", "**/rc/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/rocegen/rocegen/roce$
            - github.com/rocegen/rocegen/internal/stamp
            - github.com/rocegen/rocegen/internal/simd
            - github.com/rocegen/rocegen/internal/clock
        wire:
          files: ["**/roce/*.go", "**/stamp/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/rocegen/rocegen/roce$
            - github.com/rocegen/rocegen/internal/crc
            - github.com/rocegen/rocegen/internal/simd
        core:
          files: ["**/endpoint/*.go", "**/dta/*.go", "**/dta/store/*.go", "!$test"]
          deny:
            - {pkg: github.com/rocegen/rocegen/internal/workload, desc: imports run one way}
  exclusions:
    rules:
      # Deferred closes are of things that were only read, or whose writes were checked.
      - {linters: [errcheck], source: 'defer .*(\.Close\(\)|os\.RemoveAll)'}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
