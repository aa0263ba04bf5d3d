name: Release

on:
  release:
    types: [published]

permissions:
  contents: read

jobs:
  publish:
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      contents: read
      id-token: write # trusted publishing
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install build && python -m build
      - name: Check that the tag is the version, and that the wheel runs
        run: |
          pip install dist/*.whl
          test "$(stged --version)" = "stged ${GITHUB_REF_NAME#v}"
          cd "$RUNNER_TEMP" && stged demo
      - uses: pypa/gh-action-pypi-publish@release/v1
