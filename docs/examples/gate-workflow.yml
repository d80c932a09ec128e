name: Valhalla

on: pull_request

permissions:
  actions: read # upload-sarif needs it in a private repository
  contents: read
  security-events: write

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: OWNER/valhalla@COMMIT # where your copy of Valhalla is hosted
        with:
          sarif: valhalla.sarif
      - if: ${{ !cancelled() && hashFiles('valhalla.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: valhalla.sarif
