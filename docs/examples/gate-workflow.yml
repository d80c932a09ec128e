name: Valhalla

on: pull_request

permissions:
  contents: read
  security-events: write

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: OWNER/valhalla@COMMIT # where your copy of Valhalla is hosted
        with:
          sarif: valhalla.sarif
      - if: ${{ !cancelled() && hashFiles('valhalla.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v3
        with:
          sarif_file: valhalla.sarif
