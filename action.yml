name: Valhalla gate
description: Block a pull request that breaks a binding, a required chain or a rule

inputs:
  source:
    description: The folder to check
    default: .
  base:
    description: The commit to compare with. By default, the one that the change was merged onto
    default: ""
  sarif:
    description: A file to write SARIF to, for code scanning
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.11"
        update-environment: false
    - uses: actions/cache@v5
      with:
        path: ${{ runner.temp }}/valhalla-cache
        key: valhalla-${{ runner.os }}-${{ github.sha }}
        restore-keys: valhalla-${{ runner.os }}-
    - name: Install Valhalla
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      # -I keeps the pull request's own files off Python's path.
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/valhalla"
        "$RUNNER_TEMP/valhalla/bin/python" -I -m pip install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"
    - name: Run the gate
      shell: bash
      env:
        SOURCE: ${{ inputs.source }}
        BASE: ${{ inputs.base }}
        STATED: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
        SARIF: ${{ inputs.sarif }}
      run: |
        export VALHALLA_CACHE="$RUNNER_TEMP/valhalla-cache"
        gate() { "$RUNNER_TEMP/valhalla/bin/valhalla" gate --base="$BASE" --format="$1" -- "$SOURCE"; }
        head=$(git -C "$SOURCE" rev-parse HEAD)
        # The base that a pull request's event states can be older than the one in GitHub's merge commit.
        if [ -z "$BASE" ] && [ "${GITHUB_EVENT_NAME:-}" = pull_request ] && [ "${GITHUB_SHA:-$head}" = "$head" ]; then
          BASE=$(git -C "$SOURCE" cat-file commit HEAD | sed -n '2s/^parent //p')
        fi
        BASE=${BASE:-${STATED:-}}
        if ! git -C "$SOURCE" rev-parse --quiet --verify --end-of-options "$BASE^{commit}" >/dev/null; then
          git -C "$SOURCE" fetch --quiet --no-tags --depth=1 --end-of-options origin "$BASE"
          BASE=$(git -C "$SOURCE" rev-parse FETCH_HEAD)
        fi
        status=0
        gate github || status=$?
        if [ "$status" -le 1 ]; then
          gate markdown >>"$GITHUB_STEP_SUMMARY" || true
          [ -z "$SARIF" ] || gate sarif >"$SARIF" || true
        fi
        exit "$status"
