name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    container:
      image: node:20-bookworm
      # The tests record with perf, trace with ptrace and turn address randomisation off.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run
      - run: scripts/build
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist/
