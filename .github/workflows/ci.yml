name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    # With empty caches, a run also downloads the parts and builds every dependency.
    timeout-minutes: 90
    steps:
      - name: Make room for the parts and the builds
        run: sudo rm -rf /usr/share/dotnet /usr/local/lib/android /usr/local/.ghcup /opt/hostedtoolcache/CodeQL
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
        with:
          workspaces: |
            .
            examples/gpt2
      # These files pin the parts. Some folders keep their name when a pin changes, so no older cache will do.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/cuvise-parts
          key: >-
            parts-${{ hashFiles('crates/xtask/src/parts.rs', 'crates/xtask/src/candle.rs',
            'crates/xtask/src/clients/*', 'crates/xtask/src/outside.rs', 'crates/xtask/src/toolkits.rs',
            'crates/xtask/src/windows.rs') }}
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /home/runner/.local/bin/micromamba
          init-shell: none
      - run: .ci/run
