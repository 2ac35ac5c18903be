# Paths are in the folder that dist.sh stages. The package runs no script, so its units are not enabled.
name: rocegen
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: net
maintainer: The rocegen authors
license: MIT
description: |-
  RoCEv2 traffic generator over AF_XDP
  rocegen connects to an RDMA collector with RDMA-CM and streams RDMA WRITE
  telemetry to it, as the Tofino translator of Direct Telemetry Access does.
# All but the first are for `rocegen lab`.
suggests: [tcpdump, qemu-system-x86, busybox-static, iproute2, ibverbs-providers]
contents:
  - {src: rocegen, dst: /usr/bin/rocegen}
  - {src: man/*, dst: /usr/share/man/man1/}
  - {src: completions/rocegen.bash, dst: /usr/share/bash-completion/completions/rocegen}
  - {src: completions/rocegen.zsh, dst: /usr/share/zsh/vendor-completions/_rocegen}
  - {src: completions/rocegen.fish, dst: /usr/share/fish/vendor_completions.d/rocegen.fish}
  - {src: systemd/*.service, dst: /usr/lib/systemd/system/}
  - {src: systemd/collect.env, dst: /etc/rocegen/collect.env, type: config|noreplace}
  - {src: systemd/translate.env, dst: /etc/rocegen/translate.env, type: config|noreplace}
  - {src: docs, dst: /usr/share/doc/rocegen/docs, type: tree}
  # Small container images leave out /usr/share/doc.
  - {src: docs/examples/verbs-collector, dst: /usr/share/rocegen/verbs-collector, type: tree}
  - {src: docs/examples/experiments, dst: /usr/share/rocegen/experiments, type: tree}
  - {src: docs/examples/ring-collector, dst: /usr/share/rocegen/ring-collector, type: tree}
  - {src: README.md, dst: /usr/share/doc/rocegen/README.md}
  - {src: CHANGELOG.md, dst: /usr/share/doc/rocegen/CHANGELOG.md}
  - {src: LICENSE, dst: /usr/share/doc/rocegen/copyright}
  - {src: NOTICES, dst: /usr/share/doc/rocegen/NOTICES}
